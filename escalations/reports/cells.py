"""Escape CSV cells so that a spreadsheet neither runs them as formulas nor converts them to numbers."""

import re
from decimal import Decimal

LONGEST = 30_000  # Excel holds 32,767 characters in a cell, and spills the rest into a new row.
_EXACT_DIGITS = 15
_FORMULA = r"=+\-@\uff1d\uff0b\uff0d\uff20"
# Includes the apostrophe itself, so that removing one leading apostrophe always restores the text.
_RISKY_START = re.compile(rf"[\s'{_FORMULA}]")
# Where the list separator is a semicolon, Excel starts a new cell at these, quotes or not.
_RISKY_INSIDE = re.compile(rf"(?<=[;\t\r\n])(?=[ \"]{{0,20}}[{_FORMULA}])")
_WORDS_IN_VALUES = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|[ap]m|(?<=\d)[et](?=[-+]?\d)"
)
_VALUE = re.compile(rf"(?=\D*\d)(?:[\d\s.,:/%()$€£¥+-]|{_WORDS_IN_VALUES})+")
_LONGEST_VALUE = 300


def text_cell(text: str) -> str:
    text = text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
    guarded = _RISKY_INSIDE.sub("'", text)
    return f"'{guarded}" if _RISKY_START.match(text) or _reads_as_value(text) else guarded


def number_cell(value: Decimal | None) -> str:
    """Format a number for CSV, as quoted text if a spreadsheet would otherwise round it."""
    if value is None:
        return ""
    written = f"{value:f}"
    digits = written.replace(".", "").strip("-0")
    return written if len(digits) <= _EXACT_DIGITS and value.adjusted() < _EXACT_DIGITS else f"'{written}"


def _reads_as_value(text: str) -> bool:
    lowered = text[:_LONGEST_VALUE].lower().strip()
    return lowered in ("true", "false") or _VALUE.fullmatch(lowered) is not None
