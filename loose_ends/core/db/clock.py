"""Refusing to work by a clock that disagrees with the database's.

Every process decides by its own clock when an absence counts and when a decision, lease or claim expires.
So the database's clock is the reference, and a process that is too far from it gets no connection.
"""

import psycopg
from django.conf import settings


class WrongClock(psycopg.OperationalError):
    def __init__(self, seconds_ahead: float) -> None:
        self.seconds_ahead = seconds_ahead
        side = "ahead of" if seconds_ahead > 0 else "behind"
        super().__init__(
            f"This machine's clock is {abs(seconds_ahead):,.0f} seconds {side} the database's. "
            "Run NTP on both machines."
        )


def require_agreement(database_time: float, *, asked: float, answered: float) -> None:
    """Raise WrongClock unless the database's time is near the span between our two readings."""
    # Any time within that span means no offset: a slow query is not a wrong clock.
    seconds_ahead = min(max(database_time, asked), answered) - database_time
    if abs(seconds_ahead) > settings.LARGEST_CLOCK_OFFSET:
        raise WrongClock(seconds_ahead)
