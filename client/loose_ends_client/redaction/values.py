"""Walk a JSON value and apply every kind of redaction."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ..exact_json import rename_keys
from .cards import is_card_number, redact_cards
from .labelled import redact_labelled
from .limit import OverLimit, count_place
from .names import (
    REDACTED,
    has_hint,
    is_credential,
    is_credential_header,
    is_idempotency_key,
    is_identifier,
    squash,
)
from .shapes import redact_shapes

_MAX_PASSES = 5
_SHORTEST_SECRET = len("pin=1")
_LONGEST_CACHED_KEY = 40
_MOST_CACHED_KEYS = 4096
_PLAIN_NAME = re.compile(r"[_-]*+[^\W_][\w-]*+")
_NAME_FIELDS = ("name", "Name", "key", "Key", "header", "field")
_VALUE_FIELDS = ("value", "Value", "values", "Values")

# Keys that redaction is known to leave alone, with the extra fields that it was given.
_clean_keys: set[tuple[str, frozenset[str]]] = set()


def redact(value: Any, *, extra_fields: Iterable[str] = ()) -> Any:
    """Return a copy of a JSON value with secrets redacted. `extra_fields` names more secret fields."""
    return _value(value, "", _squashed(extra_fields))


def redact_text(text: str, *, extra_fields: Iterable[str] = ()) -> str:
    """Return the text with secrets redacted. `extra_fields` names more secret fields."""
    return _text(text, _squashed(extra_fields))


def redact_again(text: str, *, extra_fields: Iterable[str] = ()) -> str:
    """Redact a text that has changed since it was redacted. The repeated work counts towards a limit."""
    try:
        count_place(weight=10)
    except OverLimit:
        return REDACTED
    return redact_text(text, extra_fields=extra_fields)


def has_redaction(value: Any) -> bool:
    """Return whether any part of the value has been redacted."""
    if isinstance(value, str):
        return REDACTED in value
    if isinstance(value, Mapping):
        return any(has_redaction(key) or has_redaction(item) for key, item in value.items())
    return isinstance(value, list | tuple) and any(map(has_redaction, value))


def _squashed(names: Iterable[str]) -> frozenset[str]:
    if not names:
        return frozenset()
    return frozenset(filter(None, map(squash, [names] if isinstance(names, str) else names)))


def _text(text: str, extra: frozenset[str]) -> str:
    if not extra and (len(text) < _SHORTEST_SECRET or (len(text) < 16 and text.isalpha())):
        return text
    # A replacement creates new boundaries, which can reveal another secret. The agent and the server both
    # redact and must agree, so repeat until nothing changes. A text that keeps changing is redacted whole.
    for _ in range(_MAX_PASSES):
        try:
            cleaned = _one_pass(text, extra)
        except OverLimit:
            break
        if cleaned == text:
            return text
        text = cleaned
    return REDACTED


def _one_pass(text: str, extra: frozenset[str]) -> str:
    lowered = text.lower()
    text = redact_shapes(text, lowered)
    if extra or has_hint(lowered):
        text = redact_labelled(text, extra)
    return redact_cards(text)


def _value(value: Any, name: str, extra: frozenset[str], *, in_list: bool = False) -> Any:
    if isinstance(value, str):
        if is_idempotency_key(name):
            return value
        cleaned = _text(value, extra)
        is_number = cleaned != value and value.replace("-", "").isdigit()
        return value if is_number and is_identifier(name) else cleaned
    if isinstance(value, (dict, Mapping)):  # The test for dict is much the faster.
        return _object(value, name, extra)
    if isinstance(value, list | tuple):
        return _array(value, name, extra, is_pair=len(value) == 2 and (in_list or isinstance(value, tuple)))
    if isinstance(value, int) and 10**12 <= value < 10**19 and is_card_number(str(value)):
        return value if is_identifier(name) else REDACTED
    return value


def _object(fields: Mapping[Any, Any], name: str, extra: frozenset[str]) -> dict[Any, Any]:
    cleaned = {}
    for key, item in fields.items():
        label = key if isinstance(key, str) else ""
        if is_credential(label, extra) or (label in _VALUE_FIELDS and _names_its_value(fields, extra)):
            cleaned[key] = _hidden(item)
        else:
            is_reference = name == "references" and not isinstance(item, Mapping)
            cleaned[key] = _value(item, f"{label} reference" if is_reference else label, extra)
    return rename_keys(cleaned, lambda key: _key(key, extra))


def _key(key: Any, extra: frozenset[str]) -> Any:
    # Records are often keyed by their ids, so a key that is only digits stays.
    if not isinstance(key, str) or key.isdigit():
        return key
    if (key, extra) in _clean_keys:
        return key
    cleaned = _text(key, extra)
    if cleaned == key and len(key) <= _LONGEST_CACHED_KEY:
        if len(_clean_keys) >= _MOST_CACHED_KEYS:
            _clean_keys.clear()
        _clean_keys.add((key, extra))
    return cleaned


def _names_its_value(fields: Mapping[Any, Any], extra: frozenset[str]) -> bool:
    names = (fields.get(field) for field in _NAME_FIELDS)
    return any(isinstance(name, str) and is_credential(name, extra) for name in names)


def _array(items: Sequence[Any], name: str, extra: frozenset[str], *, is_pair: bool) -> list[Any]:
    names_next = is_credential if is_pair else is_credential_header
    cleaned: list[Any] = []
    name_before = ""
    for item in items:
        if name_before and (is_pair or isinstance(item, str)) and names_next(name_before, extra):
            kept = _hidden(item)
        else:
            kept = _value(item, name, extra, in_list=True)
        cleaned.append(kept)
        name_before = kept if isinstance(kept, str) and _PLAIN_NAME.fullmatch(kept) else ""
    return cleaned


def _hidden(value: Any) -> Any:
    """Redact a credential unless it is empty, which reveals nothing and is often why the call failed."""
    if isinstance(value, bool) or not (value or isinstance(value, int | float | Decimal)):
        return value
    return REDACTED
