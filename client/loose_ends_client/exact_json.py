"""Read and write JSON without rounding, so that amounts and ids keep their exact values."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

import simplejson

__all__ = ["MAX_ANSWER_DEPTH", "MAX_DEPTH", "InvalidJSON", "canonical", "dumps", "loads", "storable"]

MAX_DEPTH = 64
# A response nests the posted data a few levels deeper.
MAX_ANSWER_DEPTH = MAX_DEPTH + 16
# The limit on each side of the decimal point. Any double fits, even as jsonb writes it out in full.
_MAX_DIGITS = 400

_ALL_BUT_BRACKETS = re.compile(r'(?>"(?>[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}
# Built once, and with dict first: these tests run for every value of every request.
_AS_THEY_ARE = (str, bool)
_ARRAYS = (list, tuple)
_OBJECTS = (dict, Mapping)
_UNLESS_NOT_PLAIN = suppress(TypeError, ValueError)
_SHORT = 10**20
_NUMBERS = (int, Decimal)
_LITERALS = {None: "null", True: "true", False: "false"}


class InvalidJSON(ValueError):
    """The text was refused. `code` is `invalid_text`, `invalid_json`, `duplicate_field` or `too_deep`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def loads(data: bytes | str, *, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON. Fractions become Decimal, and numbers that are out of range stay as text."""
    try:
        text = data.removeprefix("\ufeff") if isinstance(data, str) else data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = error.start + len(data) - len(error.object)
        raise InvalidJSON(
            "invalid_text",
            f"The text is not valid UTF-8: byte 0x{error.object[error.start]:02X} at position {place}.",
        ) from None
    _refuse_deep_nesting(text, max_depth)
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise InvalidJSON(
            "invalid_json", f"This is not valid JSON: {problem} at line {error.lineno}, column {error.colno}."
        ) from None


def loads_stored(text: str) -> Any:
    """Parse a text that `dumps` wrote. It needs none of the checks that take half the time of `loads`."""
    return _STORED_DECODER.raw_decode(text)[0]


def dumps(
    value: Any, *, indent: int | None = None, sort_keys: bool = False, ensure_ascii: bool = True
) -> str:
    """Write JSON, with exact numbers, times in UTC, and NaN and Infinity as text."""
    if indent is None and ensure_ascii and not sort_keys:
        # Most values hold no Decimal and no NaN, and need no copy that has them rewritten.
        with _UNLESS_NOT_PLAIN:
            return str(value) if type(value) is int else _write_plain(value)
    text: str = simplejson.dumps(
        _writable(value), indent=indent, sort_keys=sort_keys, ensure_ascii=ensure_ascii, use_decimal=True
    )
    return text


def storable(value: Any, after_escaping: Callable[[str], str] | None = None) -> Any:
    """Return the value with the characters that PostgreSQL refuses replaced by escape sequences.

    Each text that had such a character is then passed through `after_escaping`.
    """
    if isinstance(value, str):
        if type(value) is str and value.isascii() and "\x00" not in value:
            return value
        text = value.replace("\x00", "\\u0000").encode(errors="backslashreplace").decode()
        return after_escaping(text) if after_escaping and len(text) > len(value) else text
    if isinstance(value, _OBJECTS):
        fields = {key: storable(item, after_escaping) for key, item in value.items()}
        return rename_keys(fields, lambda key: storable(key, after_escaping))
    if isinstance(value, _ARRAYS):
        return [storable(item, after_escaping) for item in value]
    return value


def canonical(value: Any) -> str:
    """Return a canonical text for the value. Values that are equal as JSON get the same text."""
    return _canonical(value)


def rename_keys(fields: dict[Any, Any], rename: Callable[[Any], Any]) -> dict[Any, Any]:
    """Rewrite an object's keys, numbering those that collide so that no value is lost."""
    renamed: dict[Any, Any] = {}
    for position, (key, item) in enumerate(fields.items(), 1):
        name = rename(key)
        while name != key and (name in fields or name in renamed):
            name = f"{name} ({position})"
        renamed[name] = item
    return renamed


def _refuse_deep_nesting(text: str, max_depth: int) -> None:
    if text.count("[") + text.count("{") <= max_depth:
        return
    depths = accumulate(map(_NESTING.__getitem__, _ALL_BUT_BRACKETS.sub("", text)))
    if any(depth > max_depth for depth in depths):
        raise InvalidJSON("too_deep", f"The JSON is nested more than {max_depth} levels deep.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidJSON(
            "duplicate_field", f'The field "{storable(name[:80])}" is given twice in one object.'
        )
    return fields


def _integer(text: str) -> int | str:
    return int(text) if len(text.lstrip("-")) <= _MAX_DIGITS else text


def _fraction(text: str) -> Decimal | str:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if _fits(number) else text


def _fits(number: Decimal) -> bool:
    exponent = number.as_tuple().exponent
    return isinstance(exponent, int) and exponent >= -_MAX_DIGITS and number.adjusted() < _MAX_DIGITS


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_fraction, parse_constant=str
)
_STORED_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_fraction)


def _writable(value: Any) -> Any:
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if type(value) is datetime:
        return _time(value)
    if isinstance(value, _ARRAYS):
        return [_writable(item) for item in value]
    if isinstance(value, _OBJECTS):
        return {key: item if type(item) is str else _writable(item) for key, item in value.items()}
    if isinstance(value, int):
        # Python refuses to print very long integers; Decimal does not.
        return value if value.bit_length() < 2000 else Decimal(value)
    if isinstance(value, float):
        return _writable(Decimal(float.__repr__(value)))
    if isinstance(value, Decimal):
        return value if value.is_finite() else str(value)
    return _time(value)


def _time(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be written as JSON.")


_write_plain = json.JSONEncoder(allow_nan=False, check_circular=False, default=_time).encode


def _canonical(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, dict):
        fields = [
            f"{_quoted(str(key))}:{_quoted(item) if type(item) is str else _canonical(item)}"
            for key, item in value.items()
        ]
        return "{" + ",".join(sorted(fields)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if value is None or isinstance(value, bool):
        return _LITERALS[value]
    if type(value) is int and 0 < value < _SHORT:
        significant = (written := str(value)).rstrip("0")
        return f"{significant}e{len(written) - len(significant)}"
    if type(value) is datetime:
        return f'"{_time(value)}"'
    plain = _writable(value)
    if not isinstance(plain, _NUMBERS):
        return _canonical(plain)
    # Decimal.normalize() would round to the context's precision.
    sign, digits, exponent = Decimal(plain).as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    if not significant:
        return "0"
    return f"{'-' * sign}{significant}e{int(exponent) + len(digits) - len(significant)}"
