"""Count the open escalations by amount, age, lateness, queue and assignee."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Count, F, QuerySet

from escalations.models.copies import NONE
from escalations.reports.scope import Figure, Scope, Where, counters
from escalations.reports.snapshot import select_from
from escalations.selectors.filters import NOBODY
from reviewers.models import Queue, Reviewer

STILL_OPEN = {"closed": "no"}
AGES: dict[str, Where] = {
    "Under 1 hour": {"newer_than": "1h"},
    "1 to 4 hours": {"older_than": "1h", "newer_than": "4h"},
    "4 to 24 hours": {"older_than": "4h", "newer_than": "1d"},
    "1 to 7 days": {"older_than": "1d", "newer_than": "7d"},
    "Over 7 days": {"older_than": "7d"},
}
_OWNER_COUNTS: dict[str, Where] = {
    "open": {},
    "unclaimed": {"claimed": "no"},
    "late": {"late": "claim,close"},
}
_NEEDS_ATTENTION: dict[str, Where] = {
    "late_to_claim": {"late": "claim"},
    "late_to_close": {"late": "close"},
    "urgent": {"severity": "critical,high", "claimed": "no"},
    "awaiting_approval": {"state": "awaiting_approval"},
    "unreconciled": {"unreconciled": "yes"},
}


@dataclass(frozen=True)
class Stake:
    """The open total in one currency. `value` is None for the transactions that have no amount."""

    currency: str
    value: Decimal | None
    figure: Figure


@dataclass(frozen=True)
class Unresolved:
    """Counts of open escalations. `queues` and `assignees` give `_OWNER_COUNTS` for each, largest first."""

    figures: dict[str, Figure]
    ages: list[tuple[str, Figure]]
    queues: list[tuple[str, dict[str, Figure]]]
    assignees: list[tuple[str, dict[str, Figure]]]


def at_stake(scope: Scope) -> list[Stake]:
    still_open = scope.within(STILL_OPEN)
    transactions = still_open.rows.values(
        "transaction", code=F("transaction__amount_currency"), value=F("transaction__amount_value")
    ).annotate(escalations=Count("*"))
    sums = select_from(
        transactions,
        "SELECT code, sum(abs(value)) AS total, sum(escalations)::bigint AS escalations"
        " FROM found GROUP BY code ORDER BY code = '', code",
    )
    return [
        Stake(
            each["code"],
            each["total"],
            still_open.figure(each["escalations"], {"currency": each["code"] or NONE}),
        )
        for each in sums
    ]


def unresolved(scope: Scope) -> Unresolved:
    """Count the open escalations in one pass, grouped by queue and assignee."""
    still_open = scope.within(STILL_OPEN)
    ages = {f"age_{index}": where for index, where in enumerate(AGES.values())}
    wanted = _OWNER_COUNTS | _NEEDS_ATTENTION | ages
    groups: list[Any] = list(still_open.rows.values("queue", "assignee").annotate(**counters(wanted)))
    figures = still_open.figures(wanted, _summed(groups, wanted))

    def by(name: str, labels: QuerySet[Any, tuple[int, str]]) -> list[tuple[str, dict[str, Figure]]]:
        named = dict(labels.filter(pk__in={group[name] for group in groups} - {None}))
        held = defaultdict(list)
        for group in groups:
            held[named.get(group[name], NOBODY)].append(group)
        rows = [
            (label, still_open.within({name: label}).figures(_OWNER_COUNTS, _summed(some, _OWNER_COUNTS)))
            for label, some in held.items()
        ]
        return sorted(rows, key=lambda row: (-row[1]["open"].count, row[0]))

    return Unresolved(
        figures,
        [(label, figures[name]) for label, name in zip(AGES, ages, strict=True)],
        by("queue", Queue.objects.values_list("pk", "slug")),
        by("assignee", Reviewer.objects.values_list("pk", "email")),
    )


def _summed(groups: Sequence[Mapping[str, int]], names: Iterable[str]) -> dict[str, int]:
    return {f"count_{name}": sum(group[f"count_{name}"] for group in groups) for name in names}
