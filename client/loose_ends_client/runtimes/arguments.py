"""Convert tool arguments, so that a tool gets exactly the validated values a reviewer saw or edited.

Validation adds defaults and can change values, so it cannot simply be applied to an edit: a validator that
turns euros into cents would multiply the reviewer's cents again.
"""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from ..errors import NotCalled
from ..values import plain
from .calls import digest

AsData = Callable[[Any], Any]

_WRONG_TYPE = (TypeError, ValueError, ArithmeticError, AttributeError, LookupError)


def shown(validated: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated arguments as data. Values that were only parsed keep the model's form."""
    data = {name: plain(value) for name, value in validated.items()}
    for name in data.keys() & asked.keys():
        with suppress(*_WRONG_TYPE):
            if _retyped(validated[name], asked[name], plain) == validated[name]:
                data[name] = asked[name]
    return data


def with_defaults(asked: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Add a JSON schema's defaults, for a tool that would apply them itself, such as an MCP server's."""
    fields = {name: field for name, field in schema.get("properties", {}).items() if isinstance(field, dict)}
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    return {**defaults, **asked}


def to_validate(
    asked: Mapping[str, Any], validated: Mapping[str, Any], decided: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the model's arguments with the reviewer's edits, so that the tool can validate the edits."""
    return {**asked, **changes(validated, decided)}


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in after.items() if name not in before or not _same(before[name], value)
    }


def as_decided(
    validated: Mapping[str, Any], decided: Mapping[str, Any], as_data: AsData = plain
) -> dict[str, Any]:
    """Return the decided values in their validated types. Raises NotCalled if one cannot be converted."""
    values = dict(validated)
    for name in values.keys() & decided.keys():
        try:
            values[name] = _retyped(values[name], decided[name], as_data)
        except _WRONG_TYPE:
            raise NotCalled(f"The tool cannot be given {name} as the reviewer saw it.") from None
    return values


def _same(one: Any, other: Any) -> bool:
    return digest(one) == digest(other)


def _retyped(old: Any, new: Any, as_data: AsData) -> Any:
    if _same(as_data(old), new):
        return old
    if old is None or new is None:
        return new
    if isinstance(old, Enum):
        return type(old)(new)
    if isinstance(old, Mapping):
        return {name: _retyped(old.get(name), value, as_data) for name, value in new.items()}
    if isinstance(old, list | tuple | set) and isinstance(new, list):
        samples = list(old) or [None]
        return type(old)(
            _retyped(samples[min(index, len(samples) - 1)], item, as_data) for index, item in enumerate(new)
        )
    if isinstance(new, Mapping):
        return _with_fields(old, new, as_data)
    return _scalar(old, new)


def _with_fields(old: Any, new: Mapping[str, Any], as_data: AsData) -> Any:
    """Return an edited copy of a dataclass or model. Building a new one would rerun its validators."""
    changed = copy.copy(old)
    for name, value in changes(as_data(old), new).items():
        object.__setattr__(changed, name, _retyped(getattr(old, name), value, as_data))
    if as_data(changed).keys() != new.keys():
        raise TypeError
    return changed


def _scalar(old: Any, new: Any) -> Any:
    is_number = isinstance(new, int | float | Decimal) and not isinstance(new, bool)
    if isinstance(old, Decimal) and (is_number or isinstance(new, str)):
        return Decimal(str(new))
    if isinstance(old, date | UUID) and isinstance(new, str):
        return UUID(new) if isinstance(old, UUID) else type(old).fromisoformat(new)
    if type(old) is type(new):
        return new
    if is_number and (isinstance(old, float) or (type(old) is int and new == int(new))):
        return type(old)(new)
    raise TypeError
