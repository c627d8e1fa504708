"""Waking the worker for notifications. What a wake-up misses, the sweep finds."""

import time
from collections import deque

from loose_ends.core.celery import wake

# One wake-up takes every waiting notice, so a storm of handoffs need not pay for one each.
_MOST, _WITHIN_SECONDS = 4, 10
_latest: deque[float] = deque(maxlen=_MOST)


def wake_worker() -> None:
    wake("escalations.notify")


def wake_worker_sparingly() -> None:
    now = time.monotonic()
    if len(_latest) < _MOST or now - _latest[0] >= _WITHIN_SECONDS:
        _latest.append(now)
        wake_worker()
