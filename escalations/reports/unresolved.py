"""Count the open escalations by age, lateness, queue and assignee."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet, Value

from escalations.reports.scope import Figure, Scope, Where, counters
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
class Holder:
    """A queue or an assignee, with its `_OWNER_COUNTS`. `pk` is None for the unassigned escalations."""

    pk: int | None
    name: str
    owner: str
    scope: Scope
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Unresolved:
    """Counts of open escalations. `queues` and `assignees` have the largest first."""

    figures: dict[str, Figure]
    ages: list[tuple[str, Figure]]
    queues: list[Holder]
    assignees: list[Holder]


def unresolved(scope: Scope) -> Unresolved:
    """Count the open escalations in one pass, grouped by queue and assignee."""
    still_open = scope.within(STILL_OPEN)
    ages = {f"age_{index}": where for index, where in enumerate(AGES.values())}
    wanted = _OWNER_COUNTS | _NEEDS_ATTENTION | ages
    groups: list[Any] = list(still_open.rows.values("queue", "assignee").annotate(**counters(wanted)))
    figures = still_open.figures(wanted, _summed(groups, wanted))

    def by(column: str, names: QuerySet[Any, tuple[int, str, str]]) -> list[Holder]:
        held = defaultdict(list)
        for group in groups:
            held[group[column]].append(group)
        named = {pk: (name, owner) for pk, name, owner in names.filter(pk__in=held.keys() - {None})}
        holders = []
        for pk, some in held.items():
            name, owner = named.get(pk, (NOBODY, ""))
            own = still_open.within({column: name})
            holders.append(
                Holder(pk, name, owner, own, own.figures(_OWNER_COUNTS, _summed(some, _OWNER_COUNTS)))
            )
        return sorted(holders, key=lambda each: (-each.figures["open"].count, each.name))

    return Unresolved(
        figures,
        [(label, figures[name]) for label, name in zip(AGES, ages, strict=True)],
        by("queue", Queue.objects.values_list("pk", "slug", "owner__email")),
        by("assignee", Reviewer.objects.values_list("pk", "email", Value(""))),
    )


def _summed(groups: Sequence[Mapping[str, int]], names: Iterable[str]) -> dict[str, int]:
    return {f"count_{name}": sum(group[f"count_{name}"] for group in groups) for name in names}
