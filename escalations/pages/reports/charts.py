"""Lay out the report's bar charts. Positions are percentages, so a narrow screen does not shrink text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from escalations.reports.flow import Flow
from escalations.reports.scope import Figure

_MOST_DATES = 4


@dataclass(frozen=True)
class Bar:
    series: str
    x: str
    y: str
    width: str
    height: str
    title: str
    figure: Figure


@dataclass(frozen=True)
class Chart:
    """A bar chart. `levels` and `dates` are its axes, as (position, label). `gist` is a text summary."""

    bars: list[Bar]
    levels: list[tuple[str, int]]
    dates: list[tuple[str, str]]
    gist: str


def flow_chart(flows: Sequence[Flow]) -> Chart:
    busiest = max(flows, key=lambda each: each.arrived.count)
    series = {"arrived": [each.arrived for each in flows], "closed": [each.closed for each in flows]}
    return _chart(flows, series, f"Most arrivals: {busiest.arrived.count:,}, {busiest.period}.")


def backlog_chart(flows: Sequence[Flow]) -> Chart:
    worst = max(flows, key=lambda each: each.backlog.count)
    gist = f"Largest backlog: {worst.backlog.count:,}, {worst.period}."
    return _chart(flows, {"open": [each.backlog for each in flows]}, gist)


def _chart(flows: Sequence[Flow], series: dict[str, list[Figure]], gist: str) -> Chart:
    top = _round_top(max(figure.count for figures in series.values() for figure in figures))
    slot = 100 / len(flows)
    width = 0.8 * slot / len(series)
    bars = [
        Bar(
            name,
            x=_percent((index + 0.1) * slot + place * width),
            y=_percent(100 - (height := max(100 * figure.count / top, 1))),
            width=_percent(width),
            height=_percent(height),
            title=f"{flows[index].period}: {figure.count:,} {name}",
            figure=figure,
        )
        for place, (name, figures) in enumerate(series.items())
        for index, figure in enumerate(figures)
        if figure.count
    ]
    every = -(-len(flows) // _MOST_DATES)
    dated = [(index, flows[index].period.first) for index in range(every // 2, len(flows), every)]
    year = " %Y" if flows[-1].period.last.year - flows[0].period.first.year > 1 else ""
    return Chart(
        bars,
        [(_percent(100 - 50 * half), top * half // 2) for half in range(3)],
        [(_percent((index + 0.5) * slot), f"{day.day} {day:%b{year}}") for index, day in dated],
        gist,
    )


def _round_top(highest: int) -> int:
    """Return a round, even number at or above `highest`, for the top of the axis."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10, 12, 16))
    return int(next(top for top in tops if top >= highest))


def _percent(value: float) -> str:
    return f"{value:.2f}%"
