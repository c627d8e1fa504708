"""Apply a reviewer's edits to a step's input, keeping the Python types that its function expects."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID


def edited(input: Mapping[str, Any], edits: Mapping[str, Any]) -> dict[str, Any]:
    """Return the input with the edits applied. Raises ValueError for an invalid date or UUID."""
    return {**input, **{name: _like(input.get(name), value) for name, value in edits.items()}}


def _like(old: Any, new: Any) -> Any:
    """Convert an edited value to the Python type of the value that it replaces."""
    if isinstance(new, Mapping):
        fields = old if isinstance(old, Mapping) else {}
        return {name: _like(fields.get(name), value) for name, value in new.items()}
    if isinstance(new, list):
        return [_like(old[0] if isinstance(old, list) and old else None, item) for item in new]
    if isinstance(new, str) and isinstance(old, date | UUID):
        return UUID(new) if isinstance(old, UUID) else type(old).fromisoformat(new)
    if isinstance(new, bool) or not isinstance(new, int | Decimal):
        return new
    if isinstance(old, Decimal):
        return Decimal(new)
    return int(new) if new == int(new) and not isinstance(old, float) else float(new)
