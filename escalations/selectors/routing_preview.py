"""Previewing which recent handoffs a routing rule would have matched."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Subquery
from django.db.models.functions import Left

from escalations.domain.routing import Facts, matches
from escalations.models import Escalation, Event
from escalations.models.choices import EventKind
from escalations.schemas.routing import PostedRule
from transactions.models import Step

RECENT = 500


@dataclass(frozen=True)
class Preview:
    """The recent escalations that a rule matches: `taken` by it, or `shadowed` by the named earlier rule."""

    tried: int
    taken: list[Escalation]
    shadowed: list[tuple[Escalation, str]]


def preview(rules: Sequence[PostedRule], position: int) -> Preview:
    recent = _recent()
    *earlier, (_, match) = [(rule.name, rule.match.stored()) for rule in rules[: position + 1]]
    found = Preview(len(recent), [], [])
    for escalation, facts in recent:
        if matches(match, facts):
            if winner := next((name for name, other in earlier if matches(other, facts)), None):
                found.shadowed.append((escalation, winner))
            else:
                found.taken.append(escalation)
    return found


def _recent() -> list[tuple[Escalation, Facts]]:
    """Return recent escalations and their routing facts. Rules route only a transaction's first one."""
    earlier = Escalation.objects.filter(transaction=OuterRef("transaction"), pk__lt=OuterRef("pk"))
    failed = Step.objects.filter(transaction=OuterRef("transaction"), external_id=OuterRef("failed_step"))
    # A failed remediation can change an escalation's reason. Rules see the reason that it arrived with.
    arrival = Event.objects.filter(escalation=OuterRef("pk"), kind=EventKind.HANDED_OVER)
    about = (
        "transaction__workflow",
        "transaction__amount_value",
        "transaction__amount_currency",
        "transaction__other_amounts",
    )
    rows = (
        Escalation.objects.filter(~Exists(earlier))
        .select_related("agent", "queue", "transaction")
        .only("severity", "reason", "created_at", "agent__name", "agent__former_names", "queue__slug", *about)
        .annotate(
            short_title=Left("title", 201),
            system_as_posted=Subquery(failed.values("system")),
            arrival=Subquery(arrival.values("data")[:1]),
        )
        .order_by("-pk")
    )
    return [
        (
            row,
            Facts(
                agent=row.agent.names,
                workflow=row.transaction.workflow,
                system=row.system_as_posted,
                reason=(row.arrival or {}).get("reason", row.reason),
                severity=row.severity,
                amount=row.transaction.amount_value,
                currency=row.transaction.amount_currency,
            ),
        )
        for row in rows[:RECENT]
    ]
