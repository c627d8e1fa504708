"""An in-memory journal and a clock that never waits, for tests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from ..clock import Clock


class MemoryJournal:
    def __init__(self) -> None:
        self._records: dict[str, tuple[str, bool]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def read(self, key: str) -> str | None:
        return self._records[key][0] if key in self._records else None

    def write(self, key: str, record: str, *, unfinished: bool) -> None:
        self._records[key] = record, unfinished

    def unfinished(self) -> list[str]:
        return [key for key, (_, unfinished) in list(self._records.items()) if unfinished]

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        lock = self._locks.setdefault(key, threading.Lock())
        is_ours = lock.acquire(blocking=False)
        try:
            yield is_ours
        finally:
            if is_ours:
                lock.release()


class SkippingClock(Clock):
    """A clock that jumps ahead instead of sleeping."""

    def __init__(self) -> None:
        super().__init__()
        self._skipped = timedelta()

    def local(self) -> datetime:
        return super().local() + self._skipped

    def elapsed(self) -> float:
        return Clock().elapsed() + self._skipped.total_seconds()

    def sleep(self, seconds: float) -> None:
        self._skipped += timedelta(seconds=max(seconds, 0))
