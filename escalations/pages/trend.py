"""The geometry of a recurring failure's trend, for a template to draw as SVG."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from escalations.recurring import Trend


@dataclass(frozen=True)
class Bar:
    """In percent of the chart, as text, so that no locale turns the point into a comma."""

    day: date
    count: int
    x: str
    y: str
    height: str
    was_fixed: bool


def bars(trend: Trend, fixed_on: Collection[date] = ()) -> list[Bar]:
    most, step = max(1, *(count for _, count in trend.days)), 100 / len(trend.days)
    # One escalation beside a storm of thousands must still show.
    heights = [max(4, 100 * count / most) if count else 0 for _, count in trend.days]
    return [
        Bar(day, count, f"{index * step:.2f}", f"{100 - height:.2f}", f"{height:.2f}", day in fixed_on)
        for index, ((day, count), height) in enumerate(zip(trend.days, heights, strict=True))
    ]
