"""What became of the escalations that arrived in a period, in a fixed number of queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db.models import Aggregate, Count, DateTimeField, F, FloatField, Func, IntegerField, Value
from django.db.models.functions import Collate, Lower

from escalations.filters import ENDINGS
from escalations.reports.periods import DAY, Period, midnight
from escalations.reports.scope import Figure, Scope, Where, counters
from escalations.reports.unresolved import MOST_ROWS
from loose_ends_client.rules import Kind, Outcome, Pattern

# Each is the value that the filter of the same name tests.
DIMENSIONS: dict[str, Any] = {
    "queue": Collate("queue__slug", "C"),
    "workflow": F("workflow"),
    "system": F("system"),
    "agent": Collate(Lower("agent__name"), "C"),
}
BY_PERIOD = "period"
_MOST_BARS = 92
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


class _Waits(Aggregate):
    """The median and the 90th percentile of the seconds from arrival to a column's time, from one sort."""

    template = "percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY date_part('epoch', %(expressions)s))"
    output_field = ArrayField(FloatField())

    def __init__(self, column: str) -> None:
        super().__init__(F(column) - F("created_at"))


@dataclass(frozen=True)
class Wait:
    """Seconds, over the escalations of `figure`."""

    median: float
    slow: float
    figure: Figure


@dataclass(frozen=True)
class Measures:
    label: str
    figures: Mapping[str, Figure]
    to_claim: Wait | None
    to_close: Wait | None


@dataclass(frozen=True)
class Results:
    """Only what occurred. `remediations` is by kind, then by ending."""

    outcomes: dict[str, Figure]
    patterns: dict[str, Figure]
    remediations: dict[str, dict[str, Figure]]


@dataclass(frozen=True)
class Flow:
    period: Period
    arrived: Figure
    closed: Figure
    backlog: Figure


def totals(scope: Scope) -> Measures:
    return _measures("", scope, scope.rows.aggregate(**_aggregates()))


def breakdown(scope: Scope, period: Period, by: str) -> list[Measures]:
    """Parts of the period in order, or the values with the most arrivals."""
    rows, parts = scope.within(period.filters).rows, period.parts(_MOST_PARTS)
    if by == BY_PERIOD:
        found = rows.values(part=_part("created_at", parts)).annotate(**_aggregates()).order_by("part")
        labelled = [(parts[each["part"] - 1], each) for each in found]
        return [_measures(str(part), scope.within(part.filters), each) for part, each in labelled]
    groups = (
        rows.values(name=DIMENSIONS[by]).annotate(**_aggregates()).order_by(F("count_arrived").desc(), "name")
    )
    return [
        _measures(each["name"], scope.within(period.filters | {by: each["name"]}), each)
        for each in groups[:MOST_ROWS]
    ]


def results(scope: Scope) -> Results:
    """The database groups by the three columns together, which have few combinations between them."""
    outcomes, patterns, endings = Counter[str](), Counter[str](), Counter[str]()
    combinations = scope.rows.values_list("outcome", "patterns", "endings").annotate(count=Count("*"))
    for outcome, labels, ended, count in combinations:
        outcomes[outcome] += count
        patterns.update(dict.fromkeys(labels, count))
        endings.update(dict.fromkeys(ended, count))
    by_kind = {
        kind.value: {
            state: scope.figure(count, {"remediation": f"{kind}:{state}"})
            for state in ENDINGS
            if (count := endings[f"{kind}:{state}"])
        }
        for kind in Kind
    }
    return Results(
        {o.value: scope.figure(outcomes[o], {"outcome": o.value}) for o in Outcome if outcomes[o]},
        {p.value: scope.figure(patterns[p], {"pattern": p.value}) for p in Pattern if patterns[p]},
        {kind: ended for kind, ended in by_kind.items() if ended},
    )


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
    counted = scope.rows.annotate(part=_part(column, parts)).values_list("part").annotate(count=Count("*"))
    return Counter(dict(counted))


def _part(column: str, parts: Sequence[Period]) -> Func:
    """From 1, and one past the last for a later time. The bounds are the filters' own midnights."""
    bounds: list[datetime] = [*(midnight(part.first) for part in parts), midnight(parts[-1].last + DAY)]
    thresholds = Value(bounds, ArrayField(DateTimeField()))
    return Func(column, thresholds, function="width_bucket", output_field=IntegerField())


def _aggregates() -> dict[str, Aggregate]:
    return {**counters(_COUNTED), "to_claim": _Waits("first_claimed_at"), "to_close": _Waits("closed_at")}


def _measures(label: str, scope: Scope, found: Mapping[str, Any]) -> Measures:
    figures = scope.figures(_COUNTED, found)
    to_claim, to_close = (
        Wait(found[name][0], found[name][1], figures[among]) if found[name] else None
        for name, among in (("to_claim", "claimed"), ("to_close", "closed"))
    )
    return Measures(label, figures, to_claim, to_close)
