"""Periods of days in the reader's time zone, and parsing the dates and times in a URL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from django.contrib.postgres.fields import ArrayField
from django.db.models import DateTimeField, Func, IntegerField, Value
from django.utils import timezone
from pydantic import TypeAdapter, ValidationError

from transactions.schemas.values import Time

DAY = timedelta(days=1)
_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", re.ASCII)
# In a URL that nobody encoded, the + of an offset arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")
_TIME = TypeAdapter[datetime](Time)
_YEARS = range(1970, 9999)


def read_day(text: str) -> date:
    found = _DATE.fullmatch(text)
    if not found or int(found[1]) not in _YEARS:
        raise ValueError("Give a date from 1970 on, such as 2026-03-02.")
    try:
        return date(*map(int, found.groups()))
    except ValueError:
        raise ValueError("The calendar has no such date. Give year, month and day: 2026-03-02.") from None


def start_of(text: str) -> datetime:
    """Parse a time or a date. For a date, return the midnight at which it starts."""
    return midnight(read_day(text)) if _DATE.fullmatch(text) else _time(text)


def end_of(text: str) -> datetime:
    """Parse a time or a date. For a date, return the midnight at which it ends."""
    return midnight(read_day(text) + DAY) if _DATE.fullmatch(text) else _time(text)


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


def _time(text: str) -> datetime:
    try:
        return _TIME.validate_python(_LOST_PLUS.sub(r"\1+\2", text))
    except ValidationError:
        raise ValueError(
            "Give a date such as 2026-03-02, or a time with its offset such as 2026-03-02T09:00:00Z."
        ) from None


@dataclass(frozen=True)
class Period:
    """A range of whole days that includes both `first` and `last`."""

    first: date
    last: date

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def filters(self) -> dict[str, str]:
        return {"from": self.first.isoformat(), "to": self.last.isoformat()}

    def __str__(self) -> str:
        first, last = (f"{day.day} {day:%b}" for day in (self.first, self.last))
        if self.first.year != self.last.year:
            return f"{first} {self.first.year} to {last} {self.last.year}"
        return f"{self.first:%a} {first}" if self.days == 1 else f"{first} to {last}"

    def parts(self, most: int) -> list["Period"]:
        """Split the period into at most `most` parts: single days if they fit, otherwise runs of whole weeks.

        Parts are counted back from the last day, so only the first can be short.
        """
        size = 1 if self.days <= most else 7 * -(-self.days // (7 * most))
        ends = range(self.days - 1, -1, -size)
        return [
            Period(self.first + max(end - size + 1, 0) * DAY, self.first + end * DAY)
            for end in reversed(ends)
        ]


def bounds_of(parts: Sequence[Period]) -> list[datetime]:
    """Return the start time of each period, followed by the end time of the last."""
    return [*(midnight(part.first) for part in parts), midnight(parts[-1].last + DAY)]


def part_of(column: str, parts: Sequence[Period]) -> Func:
    """Return an SQL expression for the number of the period that a time column falls in, counting from 1.

    A time before the first period gives 0, and a time after the last gives `len(parts) + 1`.
    """
    thresholds = Value(bounds_of(parts), ArrayField(DateTimeField()))
    return Func(column, thresholds, function="width_bucket", output_field=IntegerField())
