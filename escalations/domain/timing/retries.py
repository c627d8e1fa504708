"""How long to wait before a failed call is tried again."""

from collections.abc import Sequence
from datetime import timedelta
from random import uniform

LONGEST_WAIT_SECONDS = 3600


def retry_delay(backoff_seconds: Sequence[float], tries: int, retry_after: float = 0) -> timedelta:
    """Return a random wait, so that calls which failed in one outage do not all fall due together.

    It is between half and all of the backoff for this try, and never shorter than the receiver asked for.
    """
    backoff = backoff_seconds[min(tries, len(backoff_seconds)) - 1] * uniform(0.5, 1)
    asked = min(retry_after, LONGEST_WAIT_SECONDS) * uniform(1, 1.25)
    return timedelta(seconds=max(backoff, asked))
