"""A recurring failure's trend: its geometry, for a template to draw as SVG, and its linked numbers."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from escalations.domain.periods import Period
from escalations.models import RecurringFailure
from escalations.pages.inbox.listing import EVERYTHING
from escalations.reports.scope import Figure
from escalations.selectors.recurring import Trend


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


def figures(failure: RecurringFailure, trend: Trend) -> dict[str, Figure]:
    """Viewers read these too, so their lists are not limited to managed queues."""
    its = {"view": EVERYTHING, "queue": failure.queue.slug, "cause": failure.cause, "failure": "yes"}
    days = [day for day, _ in trend.days]
    return {
        "total": Figure(trend.total, its),
        "open": Figure(trend.open, its | {"closed": "no"}),
        "this_week": Figure(trend.this_week, its | Period(days[-7], days[-1]).filters),
        "week_before": Figure(trend.week_before, its | Period(days[-14], days[-8]).filters),
    }
