"""Convert Python values for storage in the journal, and to plain data for evidence."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from .errors import UsageError
from .exact_json import canonical
from .responses import body_of, status_of
from .shortened import CYCLE, too_deep

_TAG = "$loose_ends"
# A datetime is also a date, so it comes first.
_TAGGED: dict[type, Callable[[str], Any]] = {
    Decimal: Decimal,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    UUID: UUID,
}
_READERS = {kind.__name__: read for kind, read in _TAGGED.items()}
DEEPEST = 32


def pack(value: Any) -> str:
    """Serialize to JSON so that `unpack` restores the same types, including Decimal, dates and UUID."""
    return json.dumps(value, default=_tag)


def unpack(text: str) -> Any:
    return json.loads(text, object_hook=_untag)


def journalled(value: Any, what: str) -> Any:
    """Return the value as read back from the journal, so that first and resumed runs see the same."""
    try:
        return unpack(pack(value))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{what} cannot be written to the journal: {error}. Use JSON values, Decimal, datetime, date or "
            "UUID; for anything else, pass its id and load it inside the step."
        ) from None


def plain(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Convert any value to plain data. Never raise: the write has happened and must be recorded."""
    if isinstance(value, Enum):
        return plain(value.value, parents)
    if value is None or isinstance(value, (str, int, float, *_TAGGED)):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if id(value) in parents:
        return CYCLE
    parents = (*parents, id(value))
    try:
        if len(parents) > DEEPEST + 1:
            return too_deep(_deep_digest(value))
        if isinstance(value, Mapping):
            return {str(key): plain(item, parents) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item, parents) for item in value]
        return plain(_contents(value), parents)
    except Exception:
        return f"[an unreadable {type(value).__name__}]"


def _deep_digest(value: Any) -> str:
    """Return a digest of the value without using recursion, so that any depth works."""
    hashed, waiting, parents = hashlib.blake2b(digest_size=16), [(0, value)], dict[int, None]()
    while waiting:
        depth, item = waiting.pop()
        while len(parents) > depth:
            parents.popitem()
        if not isinstance(item, Mapping | list | tuple):
            text = canonical(item) if isinstance(item, str | int | float | Decimal | None) else str(item)
        elif id(item) in parents:
            text = CYCLE
        else:
            parents[id(item)] = None
            names = sorted(item, key=str) if isinstance(item, Mapping) else range(len(item))
            waiting += [(depth + 1, item[name]) for name in names]
            text = ascii(names)
        hashed.update(ascii(text).encode())
    return hashed.hexdigest()


def _contents(value: Any) -> Any:
    """Return an object's data: an HTTP response's body, or a model's fields even if one is a status."""
    if status_of(value) and type(value).__name__ == "Response":
        return body_of(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_dict"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return body_of(value) if status_of(value) else repr(value)


def _tag(value: Any) -> dict[str, list[str]]:
    for kind in _TAGGED:
        if isinstance(value, kind):
            return {_TAG: [kind.__name__, str(value)]}
    raise TypeError(f"it holds a {type(value).__name__}")


def _untag(fields: dict[str, Any]) -> Any:
    match fields.get(_TAG):
        case [str(kind), str(text)] if kind in _READERS:
            return _READERS[kind](text)
    return fields
