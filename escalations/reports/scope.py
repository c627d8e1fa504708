"""`Scope`, the escalations that a report covers, and `Figure`, a count that links to its list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlencode

from django.db.models import Count, Q, QuerySet

from escalations.models import Escalation
from escalations.selectors.filters import Filters
from reviewers.grants import Role

MANAGED = "managed"
Where = Mapping[str, str]


def managed(roles: Mapping[int, Role]) -> list[int]:
    return [queue for queue, role in roles.items() if role >= Role.MANAGER]


@dataclass(frozen=True)
class Figure:
    """A count of escalations, with the filters (`where`) that list the same escalations."""

    count: int
    where: Where

    @cached_property
    def url(self) -> str:
        return f"/?{urlencode({'view': MANAGED, **self.where})}"


@dataclass(frozen=True)
class Scope:
    """The escalations in `queues` that match the filters in `where`.

    An administrator manages every queue. Not testing each row's queue saves a tenth of a report's time.
    """

    queues: Sequence[int]
    where: Where = field(default_factory=dict)
    of_administrator: bool = False

    def within(self, where: Where) -> "Scope":
        """Return a scope with more filters. A new filter replaces one of the same name."""
        return replace(self, where={**self.where, **where})

    @property
    def rows(self) -> QuerySet[Escalation]:
        allowed = Q() if self.of_administrator else Q(queue__in=self.queues)
        return Filters.of(self.where).narrow(Escalation.objects.filter(allowed))

    def figure(self, count: int, where: Where | None = None) -> Figure:
        return Figure(count, {**self.where, **(where or {})})

    def tally(self, wanted: Mapping[str, Where]) -> dict[str, Figure]:
        """Count the escalations that match each of several named filters, in one query."""
        return self.figures(wanted, self.rows.aggregate(**counters(wanted)))

    def figures(self, wanted: Mapping[str, Where], counted: Mapping[str, int]) -> dict[str, Figure]:
        return {name: self.figure(counted[f"count_{name}"], where) for name, where in wanted.items()}


def counters(wanted: Mapping[str, Where]) -> dict[str, Count]:
    # Count created_at because the reports' indexes include it and not the id.
    return {
        f"count_{name}": Count("created_at", filter=Filters.of(where).condition() or None)
        for name, where in wanted.items()
    }
