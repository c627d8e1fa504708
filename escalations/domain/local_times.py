"""Converting the UTC times inside Loose Ends' own sentences to the reader's time zone."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from django.utils import timezone

from loose_ends_client.rules import Conditions
from loose_ends_client.rules.phrases import clock

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
# A full date and time, or what `clock` writes, which leaves out the current day and year.
_TIME = re.compile(
    r"\b(?P<full>\d{4}-\d\d-\d\d \d\d:\d\d) UTC"
    rf"|\b(?P<time>\d\d:\d\d:\d\d) UTC"
    rf"(?: on (?P<day>\d\d?) (?P<month>{'|'.join(_MONTHS)})(?: (?P<year>\d{{4}}))?)?"
)
# A name may itself contain a quotation.
_NAME = "(?:“(?:[^“”]|“[^“”]*”)*”|“[^”]*”)"
# The line for an observation ends with the agent's own value.
_QUOTED = re.compile(rf"(^{_NAME}: (?:observed|found) .*|{_NAME})", re.MULTILINE)


def outside_quotes(change: Callable[[str], str], text: str) -> str:
    """Apply `change` to everything except other people's words: quoted names and observed values."""
    return "".join(part if index % 2 else change(part) for index, part in enumerate(_QUOTED.split(text)))


def in_current_zone(text: str, written_at: datetime) -> str:
    """Return the text with its UTC times in the active time zone, which for the API is UTC."""
    return _convert(text, written_at, Conditions(timezone.now(), zone=timezone.get_current_timezone()))


def with_full_dates(text: str) -> str:
    """Add the date to each UTC time in a new sentence, to store it in a row that has no time of its own."""
    return _convert(text, timezone.now(), Conditions(datetime(1970, 1, 1, tzinfo=UTC)))


def _convert(text: str, written_at: datetime, reader: Conditions) -> str:
    def convert(found: re.Match[str]) -> str:
        try:
            return clock(_moment(found, written_at.astimezone(UTC)), reader)
        except (ValueError, OverflowError):
            return found[0]

    return outside_quotes(lambda part: _TIME.sub(convert, part), text)


def _moment(found: re.Match[str], written_at: datetime) -> datetime:
    if found["full"]:
        return datetime.fromisoformat(f"{found['full']}Z")
    day = written_at.date()
    if found["day"]:
        day = day.replace(
            int(found["year"] or day.year), _MONTHS.index(found["month"]) + 1, int(found["day"])
        )
    return datetime.fromisoformat(f"{day}T{found['time']}Z")
