"""A clock that the sample history sets, so that the real actions record past times."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any
from unittest.mock import patch
from uuid import UUID

from uuid_utils.compat import uuid7


@dataclass
class Clock:
    now: datetime

    def advance(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds)


@contextmanager
def replace_process_clock(start: datetime) -> Iterator[Clock]:
    """Make `timezone.now()` and the time in new ids follow a Clock, in every thread of this process."""
    clock, milliseconds = Clock(start), 0

    class SimulatedDatetime(datetime):
        @classmethod
        def now(cls, tz: tzinfo | None = None) -> Any:
            return clock.now.astimezone(tz)

    def next_id() -> UUID:
        nonlocal milliseconds
        # Given a time, `uuid7` does not order the ids within a millisecond, so each id gets its own.
        milliseconds = max(int(clock.now.timestamp() * 1000), milliseconds + 1)
        return uuid7(nanoseconds=milliseconds * 1_000_000)

    with (
        # Model fields hold `timezone.now` itself as their default, so replace what that function calls.
        patch("django.utils.timezone.datetime", SimulatedDatetime),
        # Lists sort by id, and the history belongs before the live escalations.
        patch("escalations.models.ids.uuid7", next_id),
    ):
        yield clock
