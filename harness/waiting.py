"""Polling for a condition, with a time limit."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 240  # Seconds. Only a run that is failing waits this long.


class HarnessError(Exception):
    """A process did not start or answer as expected, so the run cannot go on."""


def wait_until(
    condition: Callable[[], T | None], what: str = "the condition", seconds: float = PATIENCE
) -> T:
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise HarnessError(f"Gave up waiting for {what}.")
        time.sleep(0.05)
    return value
