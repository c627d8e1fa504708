"""Refusing to work by a clock that disagrees with the database's.

Every process decides by its own clock when an absence counts and when a decision, lease or claim expires.
So the database's clock is the reference, and a process that is too far from it can run no query.
"""

import time

import psycopg
from django.conf import settings

# The right time less the monotonic clock's, as of the last comparison with the database.
_right_origin: float | None = None


class WrongClock(psycopg.OperationalError):
    def __init__(self, seconds_ahead: float) -> None:
        side = "ahead of" if seconds_ahead > 0 else "behind"
        super().__init__(
            f"This machine's clock is {abs(seconds_ahead):,.0f} seconds {side} the database's. "
            "Run NTP on both machines."
        )


def require_agreement(database_time: float, *, asked: float) -> None:
    """Raise WrongClock unless our clock agrees with the database's. `asked` is by the monotonic clock."""
    global _right_origin
    origin = _origin()
    # Any time between the question and now means no offset: a slow query is not a wrong clock.
    seconds_ahead = min(max(database_time, origin + asked), origin + time.monotonic()) - database_time
    is_wrong = abs(seconds_ahead) > settings.LARGEST_CLOCK_OFFSET
    _right_origin = origin - seconds_ahead if is_wrong else origin
    if is_wrong:
        raise WrongClock(seconds_ahead)


def is_in_doubt() -> bool:
    """Return whether our clock was wrong at the last comparison, or has been set since."""
    return _right_origin is not None and abs(_origin() - _right_origin) > settings.LARGEST_CLOCK_OFFSET


def right_time() -> float:
    """Return the Unix time by our clock or, if that is in doubt, counted on from the last comparison."""
    now = time.time()
    counted = now if _right_origin is None else _right_origin + time.monotonic()
    return counted if abs(now - counted) > settings.LARGEST_CLOCK_OFFSET else now


def _origin() -> float:
    """Return a number that changes only when the wall clock is set."""
    return time.time() - time.monotonic()
