"""Finds a transaction's amount in a step's input, to tell what a reviewer's edit makes of it.

The result is only for display. Thresholds and routing use the amount that the agent reported.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from transactions.money import OWN_MINOR_UNITS, minor_unit_places

_AMOUNT_NAME = re.compile("amount|total|price|value|sum|cents|refund|charge", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")


class ChangedNumber(NamedTuple):
    """An edited number. If it is the transaction's amount, it has a `currency` and is in whole units."""

    name: str
    old: Decimal
    new: Decimal | None
    currency: str = ""


def changed_numbers(
    declared: Any, edited: Any, amount: Decimal | None, currency: str
) -> Iterator[ChangedNumber]:
    """Yield each number that an edit changed. Text counts only if its field is named like an amount."""
    is_same_currency = not _changes_currency(declared, edited)
    for name, before, after in _fields(declared, edited):
        old, new = _number(before), _number(after)
        if old is None or old == new or (isinstance(before, str) and not _AMOUNT_NAME.search(name)):
            continue
        places = _decimal_places(name, before, amount, currency) if amount and is_same_currency else None
        if places is None:
            yield ChangedNumber(name, old, new)
        else:
            yield ChangedNumber(
                name, old.scaleb(-places), None if new is None else new.scaleb(-places), currency
            )


def amount_in(declared: Any, edited: Any, amount: Decimal, currency: str) -> Decimal | None:
    """Return the amount that one step would send, or None if its input does not clearly name it."""
    if _changes_currency(declared, edited) or not has_amount(declared, amount, currency):
        return None
    if any(change.currency for change in changed_numbers(declared, edited, amount, currency)):
        return amount_after([(declared, edited)], amount, currency)
    return amount


def _changes_currency(declared: Any, edited: Any) -> bool:
    return any("currency" in name.lower() and old != new for name, old, new in _fields(declared, edited))


def has_amount(declared: Any, amount: Decimal, currency: str) -> bool:
    """Return whether a step's input names this amount, in whole or in minor units."""
    fields = _fields(declared, declared)
    return any(_decimal_places(name, value, amount, currency) is not None for name, value, _ in fields)


def amount_after(inputs: Iterable[tuple[Any, Any]], amount: Decimal, currency: str) -> Decimal | None:
    """Return the amount after the edits, given (declared, edited) inputs, or None if unchanged or unclear."""
    found = set()
    for declared, edited in inputs:
        for name, old, new in _fields(declared, edited):
            if old == new:
                continue
            if "currency" in name.lower():
                return None
            if (places := _decimal_places(name, old, amount, currency)) is not None:
                number = _number(new)
                # An agent may send a refund as a negative number, and report it as a positive one.
                sign = -1 if Decimal(str(old)) * amount < 0 else 1
                found.add(None if number is None else sign * number.scaleb(-places))
    return found.pop() if len(found) == 1 and amount not in found else None


def _fields(declared: Any, edited: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(declared, Mapping) and isinstance(edited, Mapping):
        for name, value in declared.items():
            yield from _fields(value, edited.get(name), name)
    elif isinstance(declared, list) and isinstance(edited, list) and len(declared) == len(edited):
        for old, new in zip(declared, edited, strict=True):
            yield from _fields(old, new, path)
    else:
        yield path, declared, edited


def _decimal_places(name: str, value: Any, amount: Decimal, currency: str) -> int | None:
    """Return by how many places the field's value is shifted from the amount, or None if it is not that."""
    number = _number(value) if _AMOUNT_NAME.search(name) else None
    if not number:
        return None
    units = (0, *(minor_unit_places(currency, provider) for provider in ("", *OWN_MINOR_UNITS)))
    return next((places for places in units if abs(number.scaleb(-places)) == abs(amount)), None)


def _number(value: Any) -> Decimal | None:
    is_number = isinstance(value, int | float | Decimal | str) and _NUMBER.fullmatch(str(value))
    return Decimal(str(value)) if is_number else None
