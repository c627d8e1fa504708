"""Reads when a token should expire, typed as a date or as a length of time."""

import re
from datetime import UTC, date, datetime, time

from dateutil import parser
from dateutil.relativedelta import relativedelta
from django.utils import timezone

from loose_ends.core.refusals import Invalid

_LENGTH = re.compile(r"(?:in )?(\d{1,4}) ?(h|hours?|d|days?|w|weeks?|months?|y|years?)")
_UNITS = {
    "h": relativedelta(hours=1),
    "d": relativedelta(days=1),
    "w": relativedelta(weeks=1),
    "m": relativedelta(months=1),
    "y": relativedelta(years=1),
}
_LONGEST_TEXT, _MOST_YEARS = 60, 10
_HOW = "Give the expiry as a day with its year, such as 31 March 2030, or as a length, such as 90 days."


def read_expiry(text: str) -> datetime | None:
    """Return the expiry, or None for never. A day lasts to its end, in the current time zone."""
    text, now = " ".join(text.lower().split()), timezone.now()
    if text in ("", "never"):
        return None
    try:
        if length := _LENGTH.fullmatch(text):
            expiry = now + _UNITS[length[2][0]] * int(length[1])
        else:
            expiry = timezone.make_aware(datetime.combine(_day(text), time(23, 59, 59)))
    except (ValueError, OverflowError):
        raise Invalid("expires", _HOW) from None
    if expiry <= now:
        raise Invalid("expires", "That expiry has already passed.")
    if expiry.year > now.year + _MOST_YEARS:
        raise Invalid("expires", f"That expiry is over {_MOST_YEARS} years away. For no expiry, give none.")
    return expiry


def _day(text: str) -> date:
    if len(text) > _LONGEST_TEXT or ":" in text:
        raise ValueError
    # dateutil fills missing parts from the default, so a complete date is the same with two defaults.
    day, again = (parser.parse(text, default=datetime(2000 + n, n, n, tzinfo=UTC)).date() for n in (1, 3))
    if day != again:
        raise ValueError
    # With the year first, the month always comes second.
    other = day if re.match(r"\d{4}", text) else parser.parse(text, dayfirst=True).date()
    if other != day:
        choices = " or ".join(f"{each.day} {each:%B %Y}" for each in (other, day))
        raise Invalid("expires", f"That expiry could be {choices}. Give the month by its name.")
    return day
