"""Counts and waiting times for each group in a report, and in total, from one pass over the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import F, FloatField, Func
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
_PERCENTILES = "SELECT percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY seconds)"
# A percentile in a GROUP BY would sort whole rows. Gathered into arrays, only the seconds are sorted.
_MEASURING = f"""
    (SELECT name, {", ".join(f"count_{name}" for name in _COUNTED)},
        ({_PERCENTILES} FROM (SELECT unnest(claims)) own (seconds)) AS to_claim,
        ({_PERCENTILES} FROM (SELECT unnest(closings)) own (seconds)) AS to_close
    FROM found ORDER BY count_arrived DESC, name LIMIT %s)
    UNION ALL
    SELECT NULL, {", ".join(f"coalesce(sum(count_{name}), 0)::bigint" for name in _COUNTED)},
        ({_PERCENTILES} FROM (SELECT unnest(claims) FROM found) every (seconds)),
        ({_PERCENTILES} FROM (SELECT unnest(closings) FROM found) every (seconds))
    FROM found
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
        **counters(_COUNTED), claims=_seconds_until("first_claimed_at"), closings=_seconds_until("closed_at")
    )
    found = {row["name"]: row for row in select_from(gathered, _MEASURING, most)}
    return _to_measures("", scope, found.pop(None)), found


def _seconds_until(column: str) -> ArrayAgg:
    since_arrival = F(column) - F("created_at")
    return ArrayAgg(
        Func(since_arrival, template="date_part('epoch', %(expressions)s)", output_field=FloatField())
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
        Wait(found[name][0], found[name][1], figures[among]) if found[name] else None
        for name, among in (("to_claim", "claimed"), ("to_close", "closed"))
    )
    return Measures(label, figures, to_claim, to_close)
