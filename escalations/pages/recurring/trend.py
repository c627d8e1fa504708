"""The bars of a recurring failure's SVG trend chart, and the totals shown beside it."""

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
    """One day's bar. Sizes are percentages, kept as text so that no locale prints a decimal comma."""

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
    """Return the totals with their inbox links. Viewers use them too, so they cover any visible queue."""
    filters = {"view": EVERYTHING, "queue": failure.queue.slug, "cause": failure.cause, "failure": "yes"}
    days = [day for day, _ in trend.days]
    return {
        "total": Figure(trend.total, filters),
        "open": Figure(trend.open, filters | {"closed": "no"}),
        "this_week": Figure(trend.this_week, filters | Period(days[-7], days[-1]).filters),
        "week_before": Figure(trend.week_before, filters | Period(days[-14], days[-8]).filters),
    }
