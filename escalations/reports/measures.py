"""Counts and waiting times for each group in a report, and in total, from one pass over the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import DateTimeField, F, Func
from django.db.models.expressions import Combinable
from django.db.models.functions import Lower

from escalations.domain.periods import Period, part_of
from escalations.reports.scope import Figure, Scope, Where, counters
from escalations.reports.snapshot import select_from
from reviewers.models import Queue
from transactions.models import Agent

# Each name is both an Escalation column and a list filter.
DIMENSIONS = ("queue", "workflow", "system", "agent")
BY_PERIOD = "period"
_MOST_PARTS = 14
_COUNTED: dict[str, Where] = {
    "arrived": {},
    "open": {"closed": "no"},
    "claimed": {"ever_claimed": "yes"},
    "closed": {"closed": "yes"},
    "missed": {"missed": "claim,close"},
    "retry_unneeded": {"retry_unneeded": "yes"},
    "sample": {"sample": "yes"},
}
_PERCENTS = (50, 90)
# PostgreSQL sorts timestamps faster than intervals or floats, so a wait is held as that long after this.
_ZERO = datetime.fromisoformat("2000-01-01")


def _around_percentiles(waits: str, count: str) -> str:
    """Return SQL for the waits on either side of each percentile. `percentile_cont` takes no timestamps."""
    shares = (
        f"least(({percent} * ({count} - 1) / 100 + {offset}) / greatest({count}, 1), 1)"
        for percent in _PERCENTS
        for offset in (0.5, 1.5)
    )
    picked = f"percentile_disc(ARRAY[{', '.join(shares)}]::float[]) WITHIN GROUP (ORDER BY wait)"
    return f"(SELECT {picked} FROM (SELECT {waits}) waits (wait))"


# A percentile in a GROUP BY would sort whole rows. Gathered into arrays, only the waits are sorted.
_MEASURING = f"""
    SELECT name, {", ".join(f"count_{name}" for name in _COUNTED)},
        {_around_percentiles("unnest(claims)", "count_claimed")} AS to_claim,
        {_around_percentiles("unnest(closings)", "count_closed")} AS to_close
    FROM found WHERE name IN (SELECT name FROM found ORDER BY count_arrived DESC, name LIMIT %s)
    UNION ALL
    SELECT NULL, whole.*,
        {_around_percentiles("unnest(claims) FROM found", "count_claimed")},
        {_around_percentiles("unnest(closings) FROM found", "count_closed")}
    FROM (
        SELECT {", ".join(f"coalesce(sum(count_{name}), 0)::bigint AS count_{name}" for name in _COUNTED)}
        FROM found
    ) whole
"""


@dataclass(frozen=True)
class Wait:
    """The median and the 90th percentile (`slow`) of a wait, in seconds, over the escalations in `figure`."""

    median: float
    slow: float
    figure: Figure


@dataclass(frozen=True)
class Measures:
    label: str
    figures: Mapping[str, Figure]
    to_claim: Wait | None
    to_close: Wait | None


def totals(scope: Scope) -> Measures:
    return _measure(scope, F("queue"), 0)[0]


def breakdown(scope: Scope, period: Period, by: str, most: int) -> tuple[Measures, list[Measures]]:
    """Return the period's totals, and a row for each sub-period or for the `most` busiest values of `by`."""
    scope = scope.within(period.filters)
    if by == BY_PERIOD:
        parts = period.parts(_MOST_PARTS)
        whole, found = _measure(scope, part_of("created_at", parts), len(parts))
        return whole, [
            _to_measures(str(part), scope.within(part.filters), found[number])
            for number, part in enumerate(parts, 1)
            if number in found
        ]
    whole, found = _measure(scope, F(by), most)
    groups = [
        _to_measures(label, scope.within({by: label}), found[name])
        for name, label in _labels(by, list(found))
    ]
    return whole, sorted(groups, key=lambda each: (-each.figures["arrived"].count, each.label))


def _measure(scope: Scope, group: Combinable, most: int) -> tuple[Measures, dict[Any, dict[str, Any]]]:
    gathered = scope.rows.values(name=group).annotate(
        **counters(_COUNTED), claims=_waits_until("first_claimed_at"), closings=_waits_until("closed_at")
    )
    found = {row["name"]: row for row in select_from(gathered, _MEASURING, most)}
    return _to_measures("", scope, found.pop(None)), found


def _waits_until(column: str) -> ArrayAgg:
    wait = F(column) - F("created_at")
    return ArrayAgg(
        Func(wait, template=f"timestamp '{_ZERO}' + %(expressions)s", output_field=DateTimeField())
    )


def _labels(by: str, names: list[Any]) -> list[tuple[Any, str]]:
    """Return (key, label) for each group. Queues and agents are named after grouping, which avoids a join."""
    if by == "queue":
        return list(Queue.objects.filter(pk__in=names).values_list("pk", "slug"))
    if by == "agent":
        return list(Agent.objects.filter(pk__in=names).values_list("pk", Lower("name")))
    return [(name, name) for name in names]


def _to_measures(label: str, scope: Scope, found: Mapping[str, Any]) -> Measures:
    figures = scope.figures(_COUNTED, found)
    to_claim, to_close = (
        _to_wait(found[name], figures[among]) if found[name] else None
        for name, among in (("to_claim", "claimed"), ("to_close", "closed"))
    )
    return Measures(label, figures, to_claim, to_close)


def _to_wait(around: list[datetime], figure: Figure) -> Wait:
    """Interpolate each percentile between the two waits around it."""
    median, slow = (
        (below - _ZERO + (above - below) * (percent * (figure.count - 1) % 100) / 100).total_seconds()
        for percent, below, above in zip(_PERCENTS, around[::2], around[1::2], strict=True)
    )
    return Wait(median, slow, figure)
