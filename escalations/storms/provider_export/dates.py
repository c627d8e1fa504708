"""Parse the dates in an export. An ambiguous date becomes a range that covers every interpretation."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from escalations.storms.provider_export.layouts import column_named
from escalations.storms.provider_export.table import Row, Table

_LONGEST = 80
_YEARS = range(1990, 2200)
_TIME = re.compile(
    r"(?:(?<![\d:])T?|T)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"(?:\s*(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])(0?\d|1[0-4]):?([0-5]\d)?(?:\s*\(?[A-Z]+\)?)?")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(?:\d{4}|\d\d)\b")
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3}|\.\d+)?")
_SPREADSHEET_TIME = re.compile(r"[45]\d{4}(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = datetime.combine(date(1899, 12, 30), time())
_ANY_ZONE = (-12, 14)
# Hours east of UTC. Some names are used in several parts of the world.
_NAMED_ZONES: dict[str, tuple[float, ...]] = {
    "Z": (0,),
    "UTC": (0,),
    "GMT": (0,),
    "WET": (0,),
    "WEST": (1,),
    "BST": (1,),
    "CET": (1,),
    "CEST": (2,),
    "EET": (2,),
    "EEST": (3,),
    "IST": (1, 2, 5.5),
    "SGT": (8,),
    "HKT": (8,),
    "JST": (9,),
    "BRT": (-3,),
    "AEST": (10,),
    "AEDT": (11,),
    "NZST": (12,),
    "NZDT": (13,),
    "EST": (-5,),
    "EDT": (-4,),
    "CST": (-6, 8),
    "CDT": (-5,),
    "MST": (-7,),
    "MDT": (-6,),
    "PST": (-8,),
    "PDT": (-7,),
}


@dataclass(frozen=True, kw_only=True)
class DateFormat:
    """How to parse a date column. `zone` is the default time zone; `order` is "day" or "month" first."""

    column: int
    zone: str = ""
    order: str = ""


@dataclass(frozen=True)
class DateRange:
    """The earliest and latest time that a date cell can mean. `unclear` says why, if they are far apart."""

    earliest: datetime
    latest: datetime
    unclear: str = ""
    # The naive local time, set when only the time zone is missing.
    local: datetime | None = None


UNREADABLE = DateRange(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC), "cannot be read")


class Dates:
    def __init__(self, table: Table, date_format: DateFormat, now: datetime) -> None:
        self._column, self._now = date_format.column, now
        self._time_column = column_named(table.columns, "time")
        self._zone_column = column_named(table.columns, "timezone")
        header = table.columns[date_format.column]
        self._zone: tzinfo | None = ZoneInfo(date_format.zone) if date_format.zone else None
        if re.search(r"(?<![a-z])(utc|gmt)(?![-+a-z])", header, re.IGNORECASE):
            self._zone = UTC
        self._order = date_format.order or _infer_order([row[date_format.column] for row in table.rows])
        # Only a creation date is sure to be close to the time of the request that made the row.
        self.are_of_creation = "creat" in header.casefold()

    def text_of(self, row: Row) -> str:
        cell = row[self._column]
        if cell and ":" not in cell and self._time_column is not None:
            return f"{cell} {row[self._time_column]}".strip()
        return cell

    def of(self, row: Row) -> DateRange:
        text = self.text_of(row)
        if len(text) > _LONGEST:
            return UNREADABLE
        text = unicodedata.normalize("NFKC", text).lstrip("'")
        if unix := _UNIX_TIME.fullmatch(text):
            moment = datetime.fromtimestamp(int(unix[1]), UTC)
            return DateRange(moment, moment)
        if _SPREADSHEET_TIME.fullmatch(text):
            text = f"{_SPREADSHEET_EPOCH + timedelta(days=float(text.replace(',', '.'))):%Y-%m-%d %H:%M:%S}"
        elif _SPREADSHEET_TIME.fullmatch(day := text.partition(" ")[0]) and day.isdecimal():
            text = f"{_SPREADSHEET_EPOCH + timedelta(days=int(day)):%Y-%m-%d}{text.removeprefix(day)}"
        clock = _TIME.search(text)
        days = _days(text[: clock.start()] if clock else text, self._order, self._now.date())
        try:
            start, length = _time_of_day(clock)
        except ValueError:
            return UNREADABLE
        if not days:
            return UNREADABLE
        named = (clock and clock["zone"]) or ("" if self._zone_column is None else row[self._zone_column])
        zones = self._zones(named)
        first, last = datetime.combine(days[0], start), datetime.combine(days[-1], start) + length
        earliest, latest = min(instants(first, zones)), max(instants(last, zones))
        if len(days) > 1:
            return DateRange(earliest, latest, "could have its day or its month first")
        if length > timedelta(minutes=1):
            return DateRange(earliest, latest, "has no time of day")
        if len(zones) > 1:
            return DateRange(earliest, latest, "has no clear time zone", None if named else first)
        return DateRange(earliest, latest, "came twice" if latest - earliest > length else "")

    def _zones(self, named: str) -> list[tzinfo]:
        name = named.strip("() ").upper()
        if offset := _OFFSET.fullmatch(name):
            east = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return [timezone(-east if offset[1] == "-" else east)]
        hours = _NAMED_ZONES.get(name, _ANY_ZONE)
        if len(hours) > 1 and self._zone:
            return [self._zone]
        return [timezone(timedelta(hours=each)) for each in hours]


def instants(local: datetime, zones: Sequence[tzinfo]) -> list[datetime]:
    """Return the UTC times that `local` can be in these zones. A time occurs twice when clocks go back."""
    return [local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for zone in zones for fold in (0, 1)]


def _time_of_day(clock: re.Match[str] | None) -> tuple[time, timedelta]:
    """Return the time of day and how much later it could be. Midnight often means that no time was saved."""
    if clock:
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"].lower() == "p")
        if (found := time(hour, int(clock["minute"]), int(clock["second"] or 0))) != time():
            return found, timedelta(seconds=0 if clock["second"] else 59)
    return time(), timedelta(days=1)


def _infer_order(cells: Sequence[str]) -> str:
    """Infer "day" or "month" first from dates such as 25/03/2026. Return "" if none tells, or they differ."""
    shown = {
        "day" if int(found[1]) > 12 else "month"
        for cell in cells
        if (found := _YEAR_LAST.match(cell)) and max(int(found[1]), int(found[2])) > 12
    }
    return shown.pop() if len(shown) == 1 else ""


@lru_cache(maxsize=1024)
def _days(text: str, order: str, today: date) -> list[date]:
    """Return every date that `text` can mean, sorted, leaving out dates in the future."""
    text = text.strip(" ,")
    # Pairs of dateutil's (dayfirst, yearfirst).
    orders = [(first == "day", False) for first in ("day", "month") if order in ("", first)]
    if re.match(r"\d{4}", text):
        orders = [(False, True)]
    elif re.fullmatch(rf"{today:%y}\D\d\d\D\d\d", text):
        orders.append((False, True))
    found = set()
    for day_first, year_first in orders:
        with suppress(ValueError, OverflowError):
            # dateutil fills missing parts from the default, so a complete date is the same with two defaults.
            one, other = (
                parser.parse(
                    text, default=default, ignoretz=True, dayfirst=day_first, yearfirst=year_first
                ).date()
                for default in (datetime.combine(date(2000 + n, n, n), time()) for n in (1, 3))
            )
            if one == other and one.year in _YEARS:
                found.add(one)
    return sorted(day for day in found if day <= today + timedelta(days=1))
