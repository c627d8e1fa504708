"""Time as Loose Ends keeps it, and how long to wait between tries."""

import random
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

# A Date header is cut to the second, and servers refresh it only once a second.
_DATE_LAG = 2.0


class Clock:
    """This machine's clock, corrected by the server's `Date` header."""

    def __init__(self) -> None:
        self.offset = 0.0
        self.has_followed = False

    def local(self) -> datetime:
        return datetime.now(UTC)

    def now(self) -> datetime:
        return self.local() + timedelta(seconds=self.offset)

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))

    def follow(self, date: str | None, *, sent: datetime) -> None:
        """Move only when the header rules the present offset out, so that slow answers add no jitter."""
        if (served := _http_date(date)) is None:
            return
        least = (served - self.local()).total_seconds()
        most = (served - sent).total_seconds() + _DATE_LAG
        if not least <= self.offset <= most:
            self.offset = (least + most) / 2
        self.has_followed = True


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
