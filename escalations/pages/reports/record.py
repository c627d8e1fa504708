"""The printable record of an escalation: what each person saw, what they decided and what followed."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from escalations.domain.labels import ATTEMPTS, CHECKS, READINGS, STEP_STATES, Label
from escalations.domain.report_columns import expectation_status
from escalations.domain.situation import Situation
from escalations.domain.summary import explain_outcome
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import VIEWER
from escalations.models import Escalation, Event
from escalations.pages.detail.steps import ShownStep
from escalations.pages.detail.views import situation_of
from escalations.reports.snapshot import read_snapshot
from loose_ends_client.rules import AttemptOutcome, CheckResult, StepState
from transactions.evidence import Evidence
from transactions.models import Attempt, Check, Observation

_EXHIBITS_SHOWN = 4


@dataclass
class Exhibit:
    """An attempt, a check or an observation, numbered in the order in which they were stored."""

    kind: str
    about: str
    row: Attempt | Check | Observation
    label: Label | None = None
    number: int = 0


@dataclass(frozen=True)
class StateAtDecision:
    """A step or expectation as it was at a decision, with its latest exhibits and a count of older ones."""

    row: Any
    label: Label
    exhibits: list[Exhibit]
    earlier: int


@dataclass(frozen=True)
class Decision:
    event: Event
    steps: list[StateAtDecision]
    expectations: list[StateAtDecision]
    followed: list[Event] = field(default_factory=list)


@page("GET", VIEWER)
def printed_record(request: Visit, escalation_id: UUID) -> HttpResponse:
    with read_snapshot():
        situation = situation_of(request, escalation_id)
        related = Escalation.objects.filter(transaction=situation.transaction, queue__in=list(roles(request)))
        keys = dict(related.order_by("pk").values_list("pk", "key"))
        found = Event.objects.filter(escalation__in=keys).select_related("reviewer", "agent", "remediation")
        events = list(found.order_by("pk"))
    escalation, evidence = situation.escalation, situation.evidence
    exhibits = _exhibits(evidence)
    context = {
        "situation": situation,
        "escalation": escalation,
        "transaction": situation.transaction,
        "outcome": explain_outcome(situation) if escalation.is_closed else "",
        "patterns": list(situation.patterns.items()),
        "references": list(situation.transaction.references.items()),
        "decisions": _decisions(situation, [e for e in events if e.escalation_id == escalation.pk], exhibits),
        "steps": [ShownStep(situation, step) for step in evidence.steps.values()],
        "readings": [
            (evidence.expectations[each.expectation.id].row, each, READINGS[expectation_status(each)])
            for each in situation.readings
        ],
        "exhibits": sorted((each for some in exhibits.values() for each in some), key=lambda e: e.number),
        "others": [(pk, key) for pk, key in keys.items() if pk != escalation.pk],
        "history": [(event, keys[event.escalation_id]) for event in events],
    }
    return render(request, "record/page.html", context)


def _exhibits(evidence: Evidence) -> dict[tuple[str, str], list[Exhibit]]:
    """Return the numbered exhibits, keyed by ("steps" or "expectations", the id that the agent gave)."""
    exhibits: dict[tuple[str, str], list[Exhibit]] = {}
    for step_id, step in evidence.steps.items():
        exhibits["steps", step_id] = [
            *(
                Exhibit("attempt", str(step.row), a, ATTEMPTS[AttemptOutcome(a.outcome)])
                for a in step.attempts
            ),
            *(Exhibit("check", str(step.row), check, _check_label(check)) for check in step.checks),
        ]
    for name, expectation in evidence.expectations.items():
        about = str(expectation.row)
        exhibits["expectations", name] = [Exhibit("observation", about, o) for o in expectation.observations]
    every = sorted(
        (each for some in exhibits.values() for each in some), key=lambda e: (e.row.arrival, e.row.at)
    )
    for number, exhibit in enumerate(every, 1):
        exhibit.number = number
    return {name: sorted(some, key=lambda each: each.number) for name, some in exhibits.items()}


def _check_label(check: Check) -> Label:
    if check.withdraws_id:
        return Label("Withdraws an earlier check", "doubt")
    return CHECKS[CheckResult(check.result)]


def _decisions(
    situation: Situation, events: list[Event], exhibits: dict[tuple[str, str], list[Exhibit]]
) -> list[Decision]:
    def state_then(seen: Any, key: tuple[str, str], row: Any, label: Label) -> StateAtDecision:
        by_then = [each for each in exhibits[key] if each.row.arrival <= seen["arrivals"]]
        return StateAtDecision(row, label, by_then[-_EXHIBITS_SHOWN:], len(by_then[:-_EXHIBITS_SHOWN]))

    evidence = situation.evidence
    decisions: list[Decision] = []
    for event in events:
        if seen := event.seen:
            steps = [
                state_then(seen, ("steps", name), evidence.steps[name].row, STEP_STATES[StepState(state)])
                for name, state in seen["steps"].items()
            ]
            expectations = [
                state_then(seen, ("expectations", name), evidence.expectations[name].row, READINGS[standing])
                for name, standing in seen["expectations"].items()
            ]
            decisions.append(Decision(event, steps, expectations))
        elif decisions:
            decisions[-1].followed.append(event)
    return decisions
