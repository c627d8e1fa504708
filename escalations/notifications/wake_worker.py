"""Queue the worker's notification task. The sweep picks up anything that a missed wake-up leaves."""

import time
from collections import deque

from loose_ends.core.celery import wake

# One task handles every waiting notice, so a storm of handoffs does not need to queue one each.
_MOST, _WITHIN_SECONDS = 4, 10
_latest: deque[float] = deque(maxlen=_MOST)


def wake_worker() -> None:
    wake("escalations.notify")


def wake_worker_throttled() -> None:
    now = time.monotonic()
    if len(_latest) < _MOST or now - _latest[0] >= _WITHIN_SECONDS:
        _latest.append(now)
        wake_worker()
