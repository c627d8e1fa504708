"""Parse the amount and currency cells of an export. Ambiguous amounts are refused."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

_LONGEST = 60
_UNIT = r"[A-Za-z]{3}|[A-Z]{0,2}[$€£¥₹]"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<before>{_UNIT})?(?P<inner>-)?"
    rf"(?P<number>[0-9.,]*[0-9])(?P<trailing>-)?(?P<after>{_UNIT})?(?(open)\))"
)
_NOT_AN_AMOUNT = "is not an amount. Choose another column, or correct the file."
_SYMBOLS = {"EUR": "€", "GBP": "£", "JPY": "¥", "USD": "$", "INR": "₹"}


@dataclass(frozen=True)
class Amount:
    """A parsed amount. `unit` is the currency code or symbol, or empty if the cell has none."""

    value: Decimal
    unit: str


def read_amount(cell: str, decimal_mark: str = "") -> Amount:
    """Parse an amount, or raise ValueError with a message that is written to follow the quoted cell."""
    text = unicodedata.normalize("NFKC", cell[: _LONGEST + 1]).replace("\N{MINUS SIGN}", "-")
    found = _AMOUNT.fullmatch(re.sub("[\\s'\N{RIGHT SINGLE QUOTATION MARK}]", "", text))
    if not found or len(cell) > _LONGEST:
        raise ValueError(_NOT_AN_AMOUNT)
    readings = {mark: value for mark in ".," if (value := _read(found["number"], mark)) is not None}
    if decimal_mark and decimal_mark not in readings:
        raise ValueError(
            f"is not an amount with “{decimal_mark}” before its decimals. Check the decimal mark."
        )
    values = {readings[decimal_mark]} if decimal_mark else set(readings.values())
    if not values:
        raise ValueError(_NOT_AN_AMOUNT)
    if len(values) > 1:
        raise ValueError(f"could be {min(values)} or {max(values)}. Choose the file's decimal mark.")
    is_negative = found["open"] or found["sign"] == "-" or found["inner"] or found["trailing"]
    value = values.pop()
    return Amount(value.copy_negate() if is_negative else value, found["before"] or found["after"] or "")


def read_currency(cell: str) -> str:
    """Parse a currency code or symbol, or raise ValueError as `read_amount` does."""
    unit = unicodedata.normalize("NFKC", cell).rstrip(".")
    if unit and not re.fullmatch(_UNIT, unit):
        raise ValueError("is not a currency. Choose another column, or correct the file.")
    return unit.upper()


def could_be(unit: str, currency: str) -> bool:
    """Return whether a currency code or symbol can mean `currency`. Many currencies share a symbol."""
    if not unit or unit.isalpha():
        return unit.upper() in ("", currency)
    return unit[-1] == _SYMBOLS.get(currency, "" if unit[-1] == "€" else unit[-1])


def _read(number: str, mark: str) -> Decimal | None:
    group = "," if mark == "." else "."
    # Indian notation groups digits in twos: 1,00,000.
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{2,3}})*\{group}[0-9]{{3}}"
    if not re.fullmatch(rf"(?:{whole})(?:\{mark}[0-9]+)?", number):
        return None
    return Decimal(number.replace(group, "").replace(mark, "."))
