"""A clock synchronized with the server, and the delays between retries."""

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

# A Date header is truncated to the second, and servers refresh it only once a second.
_DATE_LAG = timedelta(seconds=2)
# This time zone marks a time that the server has not confirmed. It survives arithmetic and copying.
_UNCONFIRMED = timezone(timedelta(0), "UTC (unconfirmed)")
_READINGS_KEPT = 10_000


class Clock:
    """The server's time, measured with a monotonic clock.

    Until the server has answered, time is counted from one reading of the wall clock. For a fake clock,
    override `local`, `elapsed`, `boot` and `sleep`.
    """

    def __init__(self) -> None:
        self.has_followed = False
        self._origin: datetime | None = None
        # The wall clock's origin when ours was last set or confirmed, used to detect wall clock jumps.
        self._wall_origin: datetime | None = None
        self._readings: deque[datetime] = deque(maxlen=_READINGS_KEPT)
        self.first_origin: datetime | None = None

    def local(self) -> datetime:
        """Return the wall clock's time, which may be wrong and may jump."""
        return datetime.now(UTC)

    def elapsed(self) -> float:
        """Return the seconds since boot, including suspended time. Every process gets the same value."""
        if type(self).sleep is not Clock.sleep:
            # A fake clock that only pretends to sleep advances `local`, but not the system's clock.
            return self.local().timestamp()
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        elif sys.platform == "darwin":  # noqa: RET505
            return time.clock_gettime(time.CLOCK_MONOTONIC)
        else:
            return time.monotonic()

    def boot(self) -> str:
        """Return an id for this boot of the machine. `elapsed` is comparable only within one boot."""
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
        """Return the origin of a clock that reads `now` at this moment."""
        return now - timedelta(seconds=self.elapsed())

    def now(self) -> datetime:
        return self.origin + timedelta(seconds=self.elapsed())

    def latest(self) -> datetime:
        """Return the latest time that it could be now, for testing deadlines.

        If the wall clock jumps forward, either someone set it, or it is catching up after a pause of the
        virtual machine that `elapsed` missed. Only the server's next response shows which.
        """
        return self.now() + max(self._wall_step(), timedelta(0))

    @property
    def is_confirmed(self) -> bool:
        """Whether the server has answered since the wall clock last jumped."""
        return self.has_followed and abs(self._wall_step()) < _DATE_LAG

    def reading(self) -> datetime:
        """Return `now` for the agent's own code, marked for `gave_unconfirmed` if it is unconfirmed."""
        if self.has_followed:
            return self.now()
        self._readings.append(now := self.now().astimezone(_UNCONFIRMED))
        return now

    def gave_unconfirmed(self, at: datetime) -> bool:
        """Return whether `at` is an unconfirmed `reading`. Until the server answers, any time may be."""
        if not self._readings:
            return False
        return not self.has_followed or at.tzname() == _UNCONFIRMED.tzname(None) or at in self._readings

    def follow(self, date: str | None, *, sent: float) -> None:
        """Synchronize with a response's `Date` header. `sent` is `elapsed()` when the request left.

        The origin moves only if the header rules it out, so that slow responses add no jitter.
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
        # A container's time namespace can offset the kernel's clock.
        offsets = Path("/proc/self/timens_offsets")
        own = offsets.read_text().split() if offsets.exists() else []
        return " ".join([Path("/proc/sys/kernel/random/boot_id").read_text().strip(), *own])
    # Without /proc, use the time of the boot. A jump of the wall clock then looks like a restart.
    return f"{platform.node()} {(time.time() - Clock().elapsed()) // 10:.0f}"


def backoff(tries: int, *, first: float = 0.5, longest: float = 15.0) -> float:
    """Return the seconds to wait after this many tries: exponential backoff, capped, with jitter."""
    return min(first * 2.0 ** min(tries - 1, 20), longest) * random.uniform(0.5, 1.0)


def retry_after(header: str | None, now: datetime) -> float | None:
    """Return the seconds that a `Retry-After` header asks for, whether it has a number or a date."""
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
