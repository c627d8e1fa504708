"""Group open escalations by cause. This uses the verdicts cached for lists, which decisions never use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet, Sum

from escalations.models import OPEN, BatchItem, Escalation
from escalations.models.batch_choices import ItemState, Part
from reviewers.models import Queue

SMALLEST_STORM = 3


@dataclass
class Tally:
    """Totals for a group of escalations, or for one part of it.

    `amounts` counts each transaction once. `states` leaves out the escalations that are `in_a_batch`.
    """

    count: int = 0
    amounts: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    states: Counter[str] = field(default_factory=Counter)
    in_a_batch: int = 0


@dataclass
class Group:
    id: str
    first_at: datetime
    last_at: datetime
    text: str = ""
    whole: Tally = field(default_factory=Tally)
    parts: dict[Part, Tally] = field(default_factory=lambda: {part: Tally() for part in Part})
    queues: list[str] = field(default_factory=list)

    def tallies(self, verdict_reason: str) -> tuple[Tally, Tally]:
        """Return the totals that an escalation with this verdict counts in."""
        return self.whole, self.parts[Part.of(verdict_reason)]


def newest_causes(rows: QuerySet[Escalation]) -> QuerySet[Escalation, Any]:
    """Return each cause of the open escalations with its `last_at`, the most recent first."""
    by_cause = rows.filter(OPEN).exclude(cause="").values("cause")
    return by_cause.annotate(last_at=Max("created_at")).order_by("-last_at", "-cause")


def is_queued_in_a_batch() -> Exists:
    """Build the condition that an escalation waits in a batch, ignoring checks, which block nothing."""
    waiting = BatchItem.objects.filter(escalation=OuterRef("pk"), state=ItemState.WAITING)
    return Exists(waiting.exclude(batch__kind="verify"))


def load_groups(rows: QuerySet[Escalation], causes: Sequence[str]) -> list[Group]:
    """Return the group for each cause, in order. Causes with nothing open are skipped.

    Call it in `read_snapshot`, because its queries must all see the same escalations.
    """
    members = rows.filter(OPEN, cause__in=causes)
    groups = _count(members)
    _add_shared_amounts(groups, members)
    _count_those_in_batches(groups, members)
    newest = members.filter(created_at__in=[group.last_at for group in groups.values()])
    for cause, text in (
        newest.order_by("cause", "-created_at").distinct("cause").values_list("cause", "cause_text")
    ):
        groups[cause].text = text
    return [groups[cause] for cause in causes if cause in groups]


def _count(members: QuerySet[Escalation]) -> dict[str, Group]:
    """Count the members, from the `groups` index alone. The amounts leave out shared transactions."""
    totals = members.values("cause", "queue", "verdict_reason", "state", "amount_currency").annotate(
        size=Count("*"),
        amount=Sum("counted_amount", filter=Q(shares_transaction=False)),
        first_at=Min("created_at"),
        last_at=Max("created_at"),
    )
    slugs = dict(Queue.with_deleted.filter(pk__in={row["queue"] for row in totals}).values_list("pk", "slug"))
    groups: dict[str, Group] = {}
    for row in totals:
        group = groups.setdefault(row["cause"], Group(row["cause"], row["first_at"], row["last_at"]))
        group.first_at = min(group.first_at, row["first_at"])
        group.last_at = max(group.last_at, row["last_at"])
        group.queues = sorted({*group.queues, slugs[row["queue"]]})
        for tally in group.tallies(row["verdict_reason"]):
            tally.count += row["size"]
            tally.states[row["state"]] += row["size"]
            if row["amount"] is not None:
                tally.amounts[row["amount_currency"]] += row["amount"]
    return groups


def _add_shared_amounts(groups: dict[str, Group], members: QuerySet[Escalation]) -> None:
    """Add the amount of each transaction with several open escalations, under its oldest in each group."""
    shared = members.filter(shares_transaction=True, counted_amount__isnull=False)
    earlier = shared.filter(
        transaction=OuterRef("transaction"), cause=OuterRef("cause"), pk__lt=OuterRef("pk")
    )
    oldest = shared.filter(~Exists(earlier)).values_list("cause", "verdict_reason", "amount_currency")
    for cause, verdict_reason, currency, amount in oldest.annotate(amount=Sum("counted_amount")):
        for tally in groups[cause].tallies(verdict_reason):
            tally.amounts[currency] += amount


def _count_those_in_batches(groups: dict[str, Group], members: QuerySet[Escalation]) -> None:
    waiting = members.filter(is_queued_in_a_batch()).values_list("cause", "verdict_reason", "state")
    for cause, verdict_reason, state, size in waiting.annotate(size=Count("*")):
        for tally in groups[cause].tallies(verdict_reason):
            tally.in_a_batch += size
            tally.states[state] -= size
