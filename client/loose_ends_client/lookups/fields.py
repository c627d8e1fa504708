"""Read a record's fields, and compare them with a step's values."""

import html
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from enum import IntEnum
from typing import Any

from .. import exact_json

_NUMBER = re.compile(r"[-+]?[0-9]{1,60}(\.[0-9]{1,60})?")
_AMOUNT = re.compile(r"(^|[._])(amount|total|subtotal|price|cents)(_|$|\.value$)")
_CASELESS = re.compile(r"(^|[._])(email|username|currency)$")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MINOR_UNITS = (100, 1000)
_LONGEST_SHOWN = 120


class Likeness(IntEnum):
    DIFFERENT = 0
    # Not equal, but a provider or an agent could have written one for the other.
    SIMILAR = 1
    SAME = 2


def values_at(value: Any, path: str) -> list[Any]:
    """Return the values at a dotted path, without nulls. A list gives the values of all its items."""
    if value is None:
        return []
    if not path:
        return [each for each in value if each is not None] if isinstance(value, list) else [value]
    name, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        # A key of metadata can have a dot in it.
        return values_at(value[path], "") if path in value else values_at(value.get(name), rest)
    if not isinstance(value, list):
        return []
    if name.isdecimal():
        return values_at(value[int(name)], rest) if int(name) < len(value) else []
    return [found for item in value for found in values_at(item, path)]


def value_at(value: Any, path: str) -> Any:
    found = values_at(value, path)
    return found[0] if len(found) == 1 else found or None


def may_have(value: Any, path: str) -> bool:
    """Return whether a path names a field, even an empty one, or leads into something empty."""
    if not path or not value or (isinstance(value, Mapping) and path in value):
        return True
    name, _, rest = path.partition(".")
    if isinstance(value, list):
        return any(may_have(item, rest if name.isdecimal() else path) for item in value)
    return isinstance(value, Mapping) and name in value and may_have(value[name], rest)


def is_amount(field: str) -> bool:
    return bool(_AMOUNT.search(field))


def compare(field: str, wanted: Any, found: list[Any]) -> Likeness:
    """Compare a value with those of a field. One value must be among them, and a list must be all of them."""
    if not isinstance(wanted, list):
        return max((_compare(field, wanted, each) for each in found), default=Likeness.DIFFERENT)
    is_same = sorted(map(text_of, wanted)) == sorted(map(text_of, found))
    return Likeness.SAME if is_same else Likeness.DIFFERENT


def _compare(field: str, wanted: Any, found: Any) -> Likeness:
    if isinstance(wanted, Mapping):
        return Likeness.SAME if text_of(wanted) == text_of(found) else Likeness.DIFFERENT
    if isinstance(found, Mapping | list):
        return Likeness.SIMILAR
    ours, theirs = text_of(wanted), text_of(found)
    if ours == theirs or (_CASELESS.search(field) and ours.strip().casefold() == theirs.casefold()):
        return Likeness.SAME
    is_time = _TIME.match(ours) or _TIME.match(theirs)
    if is_time and (moment := time_of(ours)) and moment == time_of(theirs):
        return Likeness.SAME
    our_number, their_number = number_of(wanted), number_of(found)
    if our_number is not None and their_number is not None:
        # As references, "007" and "7" may be two orders.
        is_numeric = is_amount(field) or not any(isinstance(each, str) for each in (wanted, found))
        if our_number == their_number and is_numeric:
            return Likeness.SAME
        if is_amount(field) and in_other_units(wanted, found):
            return Likeness.SIMILAR
    elif is_amount(field) and (our_number, their_number) != (None, None):
        return Likeness.SIMILAR  # Such as "12,40" or "€12.40".
    return Likeness.SIMILAR if loose_key(wanted) == loose_key(found) else Likeness.DIFFERENT


def in_other_units(one: Any, other: Any) -> bool:
    first, second = number_of(one), number_of(other)
    if not first or not second:
        return False
    return any(first * factor == second or second * factor == first for factor in _MINOR_UNITS)


def index_keys(value: Any) -> list[str]:
    """Return texts of which two values share at least one, if they are the same or similar."""
    moment = time_of(value, UTC)
    return [loose_key(value), *([f"{moment.timestamp():.0f}"] if moment else [])]


def loose_key(value: Any) -> str:
    """Return a text that ignores case, spacing, HTML entities, a leading #, and how a number is written."""
    if isinstance(value, str) and _TIME.match(value) and (moment := time_of(value, UTC)):
        return f"{moment.timestamp():.0f}"
    text = unicodedata.normalize("NFKC", html.unescape(text_of(value))).casefold()
    text = "".join(text.split()).removeprefix("#")
    text = text.replace("-", "") if _UUID.fullmatch(text) else text
    return exact_json.canonical(Decimal(text)) if _NUMBER.fullmatch(text) else text


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping | list):
        return exact_json.dumps(value, sort_keys=True)
    return exact_json.dumps(value).strip('"')


def number_of(value: Any) -> Decimal | None:
    text = text_of(value).strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def time_of(value: Any, zone: tzinfo | None = None) -> datetime | None:
    """Read Unix seconds or milliseconds, or an ISO time. One with no offset needs `zone`."""
    with suppress(ValueError, OverflowError, OSError):
        if (number := number_of(value)) is not None:
            # A smaller number is a placeholder such as 0, or a date such as 20261231.
            seconds = float(number / 1000 if number > 10**11 else number)
            return datetime.fromtimestamp(seconds, UTC) if seconds > 10**8 else None
        if isinstance(value, str) and ":" in value:
            moment = datetime.fromisoformat(value)
            if (moment.tzinfo or zone) and moment.year > 1970:
                # When the clocks go back, the later of the two readings cannot hide a new record.
                return moment if moment.tzinfo else moment.replace(tzinfo=zone, fold=1)
    return None


def shown(value: Any) -> str:
    if value is None:
        return "empty"
    text = exact_json.storable(text_of(value))
    text = text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
    return f"“{text}”" if isinstance(value, str) else text
