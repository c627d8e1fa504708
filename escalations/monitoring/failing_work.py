"""Running the sweep's steps so that one which fails, or its failing records, hold up nothing else.

Each process remembers what failed, tries it again behind the rest, and reports it in its heartbeat.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from django.db.models import QuerySet

from loose_ends.core.db.outages import is_outage

logger = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)

AT_A_TIME = 200
# How many of a step's records may fail again in one sweep before the others wait for the next.
_REPEATED_FAILURES = 10
_WHOLE_STEP = None

# {step: {record: failures in a row}}. The record that was tried longest ago comes first.
_failures: defaultdict[str, dict[Hashable, int]] = defaultdict(dict)
_lock = threading.Lock()


def failing_steps() -> list[str]:
    """Return the steps in which something has failed twice in a row. Once may have been a deadlock."""
    with _lock:
        return sorted(step for step, records in _failures.items() if max(records.values(), default=0) > 1)


def run_step(step: str, action: Callable[[], object]) -> None:
    _try(step, _WHOLE_STEP, action)


def run_each(step: str, action: Callable[[Key], object], due: Sequence[Key] | QuerySet[Any, Key]) -> None:
    """Call `action` with each of the first records that are due."""
    fresh, failed = _choose(step, due, AT_A_TIME)
    for key in fresh:
        _try(step, key, partial(action, key))
    _retry(step, action, failed)


def run_together(
    step: str, action: Callable[[list[Key]], object], due: Sequence[Key] | QuerySet[Any, Key], most: int
) -> None:
    """Call `action` with the first records that are due. If that fails, call it with each one alone."""
    fresh, failed = _choose(step, due, most)
    try:
        if fresh:
            action(fresh)
    except Exception as error:
        if is_outage(error):
            raise
        for key in fresh:
            _try(step, key, partial(action, [key]))
    _retry(step, lambda key: action([key]), failed)


def how_many_to_fetch(step: str, most: int) -> int:
    """Return how many due records hold `most` that have not failed before."""
    return most + len(_failures.get(step, ()))


def _choose(step: str, due: Sequence[Key] | QuerySet[Any, Key], most: int) -> tuple[list[Key], list[Key]]:
    """Return up to `most` records that have not failed, and all that have. Forget those no longer due."""
    keys: dict[Any, None] = dict.fromkeys(due[: how_many_to_fetch(step, most)])
    with _lock:
        known = {key: count for key, count in _failures[step].items() if key in keys or key is _WHOLE_STEP}
        _failures[step] = known
        failed: list[Any] = [key for key in known if key is not _WHOLE_STEP]
        return [key for key in keys if key not in known][:most], failed


def _retry(step: str, action: Callable[[Key], object], failed: list[Key]) -> None:
    room = _REPEATED_FAILURES
    for key in failed[:AT_A_TIME]:
        if not _try(step, key, partial(action, key)) and not (room := room - 1):
            return


def _try(step: str, key: Hashable, action: Callable[[], object]) -> bool:
    try:
        action()
    except Exception as error:
        if is_outage(error):
            raise
        with _lock:
            count = _failures[step][key] = _failures[step].pop(key, 0) + 1
        # The 1st, 2nd, 4th, 8th failure and so on: a sweep every 2 seconds would flood the log.
        if count.bit_count() == 1:
            logger.exception("The sweep could not handle %s%s", step, "" if key is None else f": {key}")
        return False
    with _lock:
        _failures[step].pop(key, None)
    return True
