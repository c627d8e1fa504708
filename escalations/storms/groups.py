"""Group open escalations by cause. This uses the verdicts cached for lists, which decisions never use."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, QuerySet, Sum

from escalations.models import OPEN, BatchItem, Escalation
from escalations.models.batch_choices import ItemState, Part
from escalations.models.choices import State
from escalations.selectors.amounts import COUNTED_AMOUNT

SMALLEST_STORM = 3


@dataclass
class Tally:
    """Totals for a group of escalations, or for one part of it.

    `amounts` counts each transaction once. `ready` counts the escalations that can be decided now, by the
    remediation kinds that they offer.
    """

    count: int = 0
    amounts: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    states: Counter[str] = field(default_factory=Counter)
    in_a_batch: int = 0
    ready: Counter[str] = field(default_factory=Counter)


@dataclass
class Group:
    id: str
    text: str
    first_at: datetime
    last_at: datetime
    whole: Tally = field(default_factory=Tally)
    parts: dict[Part, Tally] = field(default_factory=lambda: {part: Tally() for part in Part})
    queues: list[str] = field(default_factory=list)


def causes_among(
    rows: QuerySet[Escalation], smallest: int, *, newest_first: bool = False
) -> QuerySet[Escalation, Any]:
    """Return each cause with `smallest` or more open escalations, and its `size` and `last_at`."""
    by_cause = rows.filter(OPEN).exclude(cause="").values("cause")
    counted = by_cause.annotate(size=Count("pk"), last_at=Max("created_at")).filter(size__gte=smallest)
    return counted.order_by("-last_at" if newest_first else "-size", "-cause")


def is_queued_in_a_batch() -> Exists:
    """Build the condition that an escalation waits in a batch, ignoring checks, which block nothing."""
    waiting = BatchItem.objects.filter(escalation=OuterRef("pk"), state=ItemState.WAITING)
    return Exists(waiting.exclude(batch__kind="verify"))


def load_groups(rows: QuerySet[Escalation], causes: Sequence[str]) -> list[Group]:
    """Return the group for each cause, in order, using one query. Causes with nothing open are skipped."""
    earlier = Escalation.objects.filter(
        OPEN, transaction=OuterRef("transaction"), cause=OuterRef("cause"), pk__lt=OuterRef("pk")
    )
    totals = (
        rows.filter(OPEN, cause__in=causes)
        .annotate(in_a_batch=is_queued_in_a_batch())
        .values(
            *("cause", "queue__slug", "verdict_reason", "state", "offered", "in_a_batch"),
            *("transaction__amount_currency", "transaction__has_lookups"),
        )
        .annotate(
            size=Count("pk"),
            amount=Sum(COUNTED_AMOUNT, filter=~Exists(earlier)),
            text=Min("cause_text"),
            first_at=Min("created_at"),
            last_at=Max("created_at"),
        )
    )
    groups: dict[str, Group] = {}
    for row in totals:
        group = groups.setdefault(
            row["cause"], Group(row["cause"], row["text"], row["first_at"], row["last_at"])
        )
        group.first_at = min(group.first_at, row["first_at"])
        group.last_at = max(group.last_at, row["last_at"])
        if row["queue__slug"] not in group.queues:
            insort(group.queues, row["queue__slug"])
        for tally in (group.whole, group.parts[Part.of(row["verdict_reason"])]):
            tally.count += row["size"]
            if row["amount"] is not None:
                tally.amounts[row["transaction__amount_currency"]] += row["amount"]
            if row["in_a_batch"]:
                tally.in_a_batch += row["size"]
                continue
            tally.states[row["state"]] += row["size"]
            if row["state"] == State.OPEN:
                kinds = row["offered"] + ["verify"] * row["transaction__has_lookups"]
                tally.ready.update(dict.fromkeys(kinds, row["size"]))
    return [groups[cause] for cause in causes if cause in groups]
