"""Waking the worker for notifications. What a wake-up misses, the sweep finds."""

import time

from escalations.project.celery import wake

# One wake-up takes every waiting notice, so a storm of handoffs need not pay for one each.
_AT_MOST_EVERY_SECONDS = 0.25
_last = 0.0


def wake_worker() -> None:
    wake("escalations.notify")


def wake_worker_sparingly() -> None:
    global _last
    if (now := time.monotonic()) - _last >= _AT_MOST_EVERY_SECONDS:
        _last = now
        wake_worker()
