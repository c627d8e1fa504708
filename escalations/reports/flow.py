"""Count arrivals, closings and the backlog over time."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F

from escalations.domain.periods import Period, bounds_of
from escalations.models import OPEN
from escalations.reports.scope import Figure, Scope
from escalations.reports.snapshot import select_from

_MOST_BARS = 92
# Counting an index range for each sub-period takes half as long as assigning each row to a sub-period.
_COUNTING = """
    SELECT part, (SELECT count(*) FROM found WHERE at >= since AND at < until) FROM (
        SELECT part, since, lead(since, 1, 'infinity') OVER (ORDER BY part) AS until
        FROM unnest(%s::timestamptz[]) WITH ORDINALITY bounds (since, part)
    ) parts
"""


@dataclass(frozen=True)
class Flow:
    period: Period
    arrived: Figure
    closed: Figure
    backlog: Figure


def flow(scope: Scope, period: Period) -> list[Flow]:
    """Return the counts for each part of the period.

    The backlog is computed backwards from what is open now, so history before the period is never read.
    """
    parts = period.parts(_MOST_BARS)
    arrived, closed = _by_part(scope, "created_at", parts), _by_part(scope, "closed_at", parts)
    after = len(parts) + 1
    backlog = scope.rows.filter(OPEN).count() - arrived[after] + closed[after]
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


def _by_part(scope: Scope, column: str, parts: Sequence[Period]) -> dict[int, int]:
    """Count the rows in each sub-period, numbered from 1. Later rows are counted under one extra number."""
    counted = select_from(scope.rows.values(at=F(column)), _COUNTING, bounds_of(parts))
    return {row["part"]: row["count"] for row in counted}
