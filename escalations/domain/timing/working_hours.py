"""Counting time in a queue's working hours."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from typing import Any
from zoneinfo import ZoneInfo

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class WorkingHours:
    """A queue's working days and hours.

    If `end` is not after `start`, a shift runs past midnight and belongs to the day on which it starts.
    """

    zone: ZoneInfo
    days: frozenset[int]
    start: time
    end: time
    holidays: frozenset[date] = frozenset()

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "WorkingHours":
        return cls(
            ZoneInfo(stored["time_zone"]),
            frozenset(map(DAYS.index, stored["days"])),
            time.fromisoformat(stored["start"]),
            time.fromisoformat(stored["end"]),
            frozenset(map(date.fromisoformat, stored["holidays"])),
        )

    def after(self, moment: datetime, duration: timedelta) -> datetime:
        """Return the time that is `duration` of working time after `moment`."""
        shifts = self._shifts(moment, 1)
        while True:
            opens, closes = next(shifts)
            opens = max(opens, moment.astimezone(UTC))
            if closes - opens >= duration:
                return opens + duration
            duration -= max(closes - opens, timedelta())

    def before(self, moment: datetime, duration: timedelta) -> datetime:
        """Return the time that is `duration` of working time before `moment`."""
        shifts = self._shifts(moment, -1)
        while True:
            opens, closes = next(shifts)
            closes = min(closes, moment.astimezone(UTC))
            if closes - opens >= duration:
                return closes - duration
            duration -= max(closes - opens, timedelta())

    def _shifts(self, moment: datetime, direction: int) -> Iterator[tuple[datetime, datetime]]:
        # Yield UTC, because Python ignores daylight saving when it subtracts two times in the same zone.
        today = moment.astimezone(self.zone).date()
        for offset in count(-1 if direction > 0 else 0, direction):
            day = today + timedelta(days=offset)
            if day.weekday() in self.days and day not in self.holidays:
                last_day = day + timedelta(days=self.end <= self.start)
                yield (
                    datetime.combine(day, self.start, self.zone).astimezone(UTC),
                    datetime.combine(last_day, self.end, self.zone).astimezone(UTC),
                )
