"""Lay out the storm pages' charts as SVG attributes, because pages allow no inline styles."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, DateTimeField, F, Func, QuerySet, Value

from escalations.models import OPEN, Escalation
from escalations.storms.groups import Group

_FEWEST_BARS, _BARS = 12, 40
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_THINNEST = 0.8


@dataclass(frozen=True)
class Slice:
    """One segment of a stacked bar. `x` and `width` are percentages, as text."""

    tone: str
    x: str
    width: str


@dataclass(frozen=True)
class Bar:
    x: int
    y: int
    height: int
    count: int


@dataclass(frozen=True)
class Arrivals:
    bars: list[Bar]
    seconds: int
    peak: int

    @property
    def width(self) -> int:
        return max(_FEWEST_BARS * 10, *(bar.x + 8 for bar in self.bars), 0)


def slices(counts: Iterable[tuple[str, int]]) -> list[Slice]:
    """Lay out a stacked bar from (tone, count) pairs. A minimum width keeps tiny counts visible."""
    present = [(tone, count) for tone, count in counts if count]
    total, room = sum(count for _, count in present), 100 - _THINNEST * len(present)
    found, x = [], 0.0
    for tone, count in present:
        width = _THINNEST + room * count / total
        found.append(Slice(tone, f"{x:.2f}%", f"{width:.2f}%"))
        x += width
    return found


def arrivals(rows: QuerySet[Escalation], groups: Sequence[Group]) -> dict[str, Arrivals]:
    """Return a histogram of each group's arrival times, using one query."""
    seconds = {group.id: _seconds_per_bar(group.last_at - group.first_at) for group in groups}
    first = {group.id: group.first_at for group in groups}
    counted = [
        rows.filter(OPEN, cause=group.id, created_at__range=(group.first_at, group.last_at))
        .annotate(bar=_bar_start(seconds[group.id], group.first_at))
        .values_list("cause", "bar")
        .annotate(size=Count("pk"))
        for group in groups
    ]
    counts: dict[str, dict[int, int]] = defaultdict(dict)
    for cause, at, size in counted[0].union(*counted[1:], all=True) if counted else ():
        counts[cause][round((at - first[cause]).total_seconds() / seconds[cause])] = size
    return {group.id: _histogram(counts[group.id], seconds[group.id]) for group in groups}


def _bar_start(seconds: int, origin: datetime) -> Func:
    width = Value(timedelta(seconds=seconds))
    return Func(width, F("created_at"), Value(origin), function="date_bin", output_field=DateTimeField())


def _seconds_per_bar(span: timedelta) -> int:
    least = (span.total_seconds() + 1) / _BARS
    return next((step for step in _STEPS if step >= least), math.ceil(least / _STEPS[-1]) * _STEPS[-1])


def _histogram(counts: dict[int, int], seconds: int) -> Arrivals:
    peak = max(counts.values(), default=1)
    heights = {place: max(2, round(40 * count / peak)) for place, count in sorted(counts.items())}
    return Arrivals(
        [Bar(10 * at, 40 - high, high, counts[at]) for at, high in heights.items()], seconds, peak
    )
