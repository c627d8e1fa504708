"""Find and redact card numbers by their issuer prefix, length and Luhn check digit."""

import re

from .limit import count_place
from .names import REDACTED, is_identifier

_DIGITS = re.compile(r"[2-6]\d{3}[ -]?\d{4}", re.ASCII)
_CANDIDATE = re.compile(
    r"""
    (?: (?<![0-9A-Za-z]) (?<!\d[.-]) | (?<=\\[nrt]) | (?<=%20) | (?<=%3D) )
    (?= ( [2-6]\d{12,18} | [2-6]\d{3} ([ -]) (?: \d{4}\2\d{4}\2\d{4} | \d{6}\2\d{4,5} ) ) (\2\d{3})?
        (?! [0-9A-Za-z] | [.-]\d ) )
    """,
    re.VERBOSE | re.ASCII,
)
_ISSUED = re.compile(
    r"""
      4\d{12}(?:\d{3}){0,2}                                         # Visa
    | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}  # Mastercard
    | 3[47]\d{13}                                                   # American Express
    | 3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?                            # Diners Club
    | (?:6011|64[4-9]\d|6[25]\d\d|35[2-8]\d|220[0-4])\d{12,15}      # Discover, UnionPay, JCB, Mir
    | (?:50(?:18|20|38)|5893|6304|6759|676[1-3])\d{12,15}           # Maestro
    """,
    re.VERBOSE,
)
_DOUBLED = str.maketrans("0123456789", "0246813579")
_IBAN_START = re.compile(r"\b[A-Z]{2}\d\d(?: [0-9A-Z]{4})* $")
_HEX_GROUP = re.compile(r"[0-9A-Fa-f]{4}-$")
_LABEL = re.compile(r"""[\s\\"':=#/\[_-]{0,24}([A-Za-z][\w -]*)""")
_JSON_FIELD = re.compile(r'(\\*")\s?:\s?$')


def is_card_number(digits: str) -> bool:
    if not _ISSUED.fullmatch(digits):
        return False
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def redact_cards(text: str) -> str:
    if not _DIGITS.search(text):
        return text
    pieces, done = [], 0
    for found in _CANDIDATE.finditer(text):
        start, number, is_grouped = found.start(), found[1], bool(found[2])
        if is_grouped:
            count_place()
        if not _is_written_card(number) and not (found[3] and _is_written_card(number := number + found[3])):
            continue
        count_place()
        before = text[max(0, start - 64) : start]
        if start < done or _is_another_number(before, grouped=is_grouped):
            continue
        # A bare number in JSON becomes a string, so that the JSON still parses.
        quote = field[1] if (field := _JSON_FIELD.search(before)) else ""
        pieces += [text[done:start], quote, REDACTED, quote]
        done = start + len(number)
    return "".join([*pieces, text[done:]])


def _is_written_card(number: str) -> bool:
    return is_card_number(number.replace(" ", "").replace("-", ""))


def _is_another_number(before: str, *, grouped: bool) -> bool:
    if grouped:
        return bool(_IBAN_START.search(before) or _HEX_GROUP.search(before))
    label = _LABEL.match(before[::-1])
    return label is not None and is_identifier(label[1][::-1])
