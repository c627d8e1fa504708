"""The checklist of what a handoff should contain, and how often each agent's handoffs contain it."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from escalations.models import Escalation
from escalations.models.choices import Origin, Reason, Stopped
from loose_ends_client.rules import AttemptOutcome
from transactions.evidence import Evidence

DAYS = 30


class Item(StrEnum):
    INTENT = auto()
    INPUT = auto()
    ERROR = auto()
    CHECKS = auto()
    KEY = auto()
    EXPECTATIONS = auto()


# Each item's name, and what the agent's developer should add.
ADVICE = {
    Item.INTENT: ("Intent", "Say in transaction.intent what should be true at the end."),
    Item.INPUT: (
        "Details of the failed step",
        "Send the step's input, so that a person can see what would run.",
    ),
    Item.ERROR: ("The error", "Send the failed attempt with its error or response, as it came back."),
    Item.CHECKS: (
        "Checks tried",
        "Look at the system before handing over, and send the check, whatever it found.",
    ),
    Item.KEY: (
        "Duplicate protection",
        "Send the API's idempotency.key with its expiry. It can make a retry safe without a check.",
    ),
    Item.EXPECTATIONS: (
        "Expectations",
        "Declare what must be true at the end. Without that, no result can be checked.",
    ),
}


@dataclass(frozen=True)
class Tally:
    item: Item
    had: int
    lacked: int


@dataclass(frozen=True)
class AgentSummary:
    agent: str
    handoffs: int
    items: list[Tally]
    stopped: dict[Stopped, int]


def checklist_of(evidence: Evidence, failed_step: str, reason: str) -> dict[str, bool]:
    """Return whether the evidence has each checklist item that applies. Call this at the handoff."""
    step = evidence.steps[failed_step]
    reported = [attempt for attempt in step.attempts if not attempt.gained]
    failures = [attempt for attempt in reported if attempt.outcome != AttemptOutcome.SUCCEEDED]
    had = {
        Item.INTENT: bool(evidence.transaction.intent.strip()),
        Item.INPUT: step.input is not None or any(attempt.input is not None for attempt in reported),
        Item.EXPECTATIONS: bool(evidence.expectations),
    }
    if failures or not (reported or reason in (Reason.APPROVAL_REQUIRED, Reason.REJECTED)):
        had[Item.ERROR] = any(attempt.error.strip() or attempt.response is not None for attempt in failures)
    if any(AttemptOutcome(attempt.outcome).may_have_written for attempt in step.attempts):
        had[Item.CHECKS] = bool(step.checks)
        had[Item.KEY] = bool(step.key) or any(attempt.idempotency_key for attempt in reported)
    return {item.value: had[item] for item in Item if item in had}


def recent_handoffs(visible: QuerySet[Escalation]) -> QuerySet[Escalation]:
    return visible.filter(origin=Origin.HANDOFF, created_at__gte=timezone.now() - timedelta(days=DAYS))


def having(item: Item, had: bool) -> Q:
    return Q(checklist__contains={item.value: had})


def summarise(visible: QuerySet[Escalation]) -> list[AgentSummary]:
    counts = {
        f"{item}_{had}": Count("pk", filter=having(item, had)) for item in Item for had in (True, False)
    }
    counts |= {view.value: Count("pk", filter=Q(stopped=view)) for view in Stopped}
    rows: Any = recent_handoffs(visible).values("agent__name").annotate(all=Count("pk"), **counts)
    return [
        AgentSummary(
            agent=row["agent__name"],
            handoffs=row["all"],
            items=[Tally(item, row[f"{item}_True"], row[f"{item}_False"]) for item in Item],
            stopped={view: row[view] for view in Stopped},
        )
        for row in rows.order_by("agent__name")
    ]
