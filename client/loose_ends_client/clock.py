"""Time as Loose Ends keeps it, and how long to wait between tries."""

import platform
import random
import sys
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path

# A Date header is cut to the second, and servers refresh it only once a second.
_DATE_LAG = timedelta(seconds=2)
# Marks a time that the server has not confirmed. Adding to the time, or copying it, keeps the mark.
_UNCONFIRMED = timezone(timedelta(0), "UTC (unconfirmed)")
_READINGS_KEPT = 10_000


class Clock:
    """The server's time, counted on a clock that cannot step.

    Until the server has answered, it counts from one reading of the wall clock. To substitute it, override
    the four sources: `local`, `elapsed`, `boot` and `sleep`.
    """

    def __init__(self) -> None:
        self.has_followed = False
        self._origin: datetime | None = None
        # The wall clock's own origin when ours was last set or confirmed. It moves if that clock steps.
        self._wall_origin: datetime | None = None
        self._readings: deque[datetime] = deque(maxlen=_READINGS_KEPT)
        self.first_origin: datetime | None = None

    def local(self) -> datetime:
        """The wall clock, which may be wrong and may step."""
        return datetime.now(UTC)

    def elapsed(self) -> float:
        """Seconds since `boot`, the same in every process, and counting while the machine is suspended."""
        if type(self).sleep is not Clock.sleep:
            # A substitute that only pretends to sleep moves `local`, and not the system's count.
            return self.local().timestamp()
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        elif sys.platform == "darwin":  # noqa: RET505
            return time.clock_gettime(time.CLOCK_MONOTONIC)
        else:
            return time.monotonic()

    def boot(self) -> str:
        """Readings of `elapsed` can be compared only if this is the same."""
        return _boot()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))

    @property
    def origin(self) -> datetime:
        """The time at which `elapsed` was zero."""
        if self._origin is None:
            self._origin = self._wall_origin = self.first_origin = self.origin_of(self.local())
        return self._origin

    def origin_of(self, now: datetime) -> datetime:
        """The origin of a clock that reads `now` at this moment."""
        return now - timedelta(seconds=self.elapsed())

    def now(self) -> datetime:
        return self.origin + timedelta(seconds=self.elapsed())

    def latest(self) -> datetime:
        """The latest that it can be, for deadlines.

        A wall clock that jumps forward may have been set, or may be making up for a pause of the virtual
        machine that `elapsed` missed. Only the server's next answer tells which.
        """
        return self.now() + max(self._wall_step(), timedelta(0))

    @property
    def is_confirmed(self) -> bool:
        """Whether the server has answered since the wall clock last stepped."""
        return self.has_followed and abs(self._wall_step()) < _DATE_LAG

    def reading(self) -> datetime:
        """`now` for the agent's own code. If it is unconfirmed, `gave_unconfirmed` will recognise it."""
        if self.has_followed:
            return self.now()
        self._readings.append(now := self.now().astimezone(_UNCONFIRMED))
        return now

    def gave_unconfirmed(self, at: datetime) -> bool:
        """Whether this time counts from `first_origin`. Until the server answers, all of the agent's do."""
        if not self._readings:
            return False
        return not self.has_followed or at.tzname() == _UNCONFIRMED.tzname(None) or at in self._readings

    def follow(self, date: str | None, *, sent: float) -> None:
        """Take the `Date` of the answer to a request that left when `elapsed` was `sent`.

        It moves only when the header rules the present origin out, so that slow answers add no jitter.
        """
        if (served := _http_date(date)) is None:
            return
        least, most = self.origin_of(served), served - timedelta(seconds=sent) + _DATE_LAG
        if not least <= self.origin <= most:
            self._origin = least + (most - least) / 2
        self._wall_origin, self.has_followed = self.origin_of(self.local()), True

    def _wall_step(self) -> timedelta:
        return self.origin_of(self.local()) - self._wall_origin if self._wall_origin else timedelta(0)


@cache
def _boot() -> str:
    with suppress(OSError):
        # A container can have its own offset to the kernel's count.
        offsets = Path("/proc/self/timens_offsets")
        own = offsets.read_text().split() if offsets.exists() else []
        return " ".join([Path("/proc/sys/kernel/random/boot_id").read_text().strip(), *own])
    # Elsewhere the time of the boot stands in, so a step of the wall clock looks like a restart.
    return f"{platform.node()} {(time.time() - Clock().elapsed()) // 10:.0f}"


def backoff(tries: int, *, first: float = 0.5, longest: float = 15.0) -> float:
    """Seconds to wait after this many tries: doubling, bounded, and spread out so that agents do not herd."""
    return min(first * 2.0 ** min(tries - 1, 20), longest) * random.uniform(0.5, 1.0)


def retry_after(header: str | None, now: datetime) -> float | None:
    """Seconds that a `Retry-After` header asks for, in either of its forms."""
    if header is not None and header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    date = _http_date(header)
    return None if date is None else max((date - now).total_seconds(), 0.0)


def _http_date(header: str | None) -> datetime | None:
    try:
        date = parsedate_to_datetime(header or "")
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)
