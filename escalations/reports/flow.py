"""Arrivals, closings and the backlog, day by day."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count

from escalations.reports.periods import Period, part_of
from escalations.reports.scope import Figure, Scope

_MOST_BARS = 92


@dataclass(frozen=True)
class Flow:
    period: Period
    arrived: Figure
    closed: Figure
    backlog: Figure


def flow(scope: Scope, period: Period) -> list[Flow]:
    """The backlog is worked back from what is open now, so history before the period is never read."""
    parts, first = period.parts(_MOST_BARS), period.first.isoformat()
    arrived = _by_part(scope.within({"from": first}), "created_at", parts)
    closed = _by_part(scope.within({"closed_from": first}), "closed_at", parts)
    after = len(parts) + 1
    backlog = scope.rows.filter(closed_at=None).count() - arrived[after] + closed[after]
    flows = []
    for number, part in reversed(list(enumerate(parts, 1))):
        days = part.filters
        flows.append(
            Flow(
                part,
                scope.figure(arrived[number], days),
                scope.figure(closed[number], {"closed_from": days["from"], "closed_to": days["to"]}),
                scope.figure(backlog, {"open_on": days["to"]}),
            )
        )
        backlog += closed[number] - arrived[number]
    return flows[::-1]


def _by_part(scope: Scope, column: str, parts: Sequence[Period]) -> Counter[int]:
    counted = scope.rows.annotate(part=part_of(column, parts)).values_list("part").annotate(count=Count("*"))
    return Counter(dict(counted))
