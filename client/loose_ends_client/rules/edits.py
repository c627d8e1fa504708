"""Validate a reviewer's edits to a step's input."""

import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from loose_ends_client.rules.phrases import listed, named, quoted
from loose_ends_client.rules.records import Case, Step
from loose_ends_client.shortened import is_shortened, is_whole

# Maps a step's id to new values for its fields, or a paused action's id to False to drop it.
Edits = Mapping[str, Mapping[str, Any] | bool]

# Such as "40,00", "€1,240.00" or "40 EUR".
_FORMATTED_NUMBER = re.compile(r"\D{0,4}\d[\d.,'\s]{0,40}\D{0,4}")


class EditError(ValueError):
    def __init__(self, path: str, detail: str) -> None:
        super().__init__(detail)
        self.path = f"edits.{path}" if path else "edits"
        self.detail = detail


def json_type(value: Any) -> str:
    if isinstance(value, bool):
        return "true or false"
    if isinstance(value, int | float | Decimal):
        return "a number"
    if isinstance(value, str):
        return "text"
    if isinstance(value, Mapping):
        return "an object"
    return "null" if value is None else "a list"


def editable_fields(step: Step) -> list[str]:
    """Return the editable fields that the input really has. A missing one has no type to preserve."""
    if is_shortened(step.input):
        # An edit based on the shortened text would replace the full value with that text.
        return []
    fields = step.input if isinstance(step.input, Mapping) else {}
    return [name for name in step.editable if name in fields and is_whole(fields[name])]


def validate(edits: Edits, case: Case) -> None:
    steps = {step.id: step for step in case.steps}
    for step_id, edit in edits.items():
        step = steps.get(step_id)
        if step is None:
            raise EditError(step_id, f"There is no step {quoted(step_id)}.")
        if edit is False:
            if step_id not in case.paused_actions:
                raise EditError(
                    step_id, f"{named(step)} is not waiting for a decision, so it cannot be left out."
                )
        elif isinstance(edit, Mapping):
            _validate_fields(step, edit)
        else:
            raise EditError(step_id, "Give an object of new values, or false to drop a paused action.")


def _validate_fields(step: Step, values: Mapping[str, Any]) -> None:
    allowed = dict.fromkeys(editable_fields(step))
    for name, value in values.items():
        path = f"{step.id}.{name}"
        if name not in allowed:
            choice = listed([quoted(field) for field in allowed]) or "no field"
            raise EditError(path, f"{quoted(name)} is not editable. The agent lets you edit {choice}.")
        if json_type(value) != json_type(step.input[name]):
            raise EditError(path, f"{quoted(name)} must stay {json_type(step.input[name])}.")


def raises_a_number(old: Any, new: Any) -> bool:
    """Return whether any number in `new`, nested or written as text, exceeds its counterpart in `old`."""
    if isinstance(new, Mapping):
        fields = old if isinstance(old, Mapping) else {}
        return any(raises_a_number(fields.get(name), value) for name, value in new.items())
    if isinstance(new, list):
        items = old if isinstance(old, list) else []
        return any(raises_a_number(items[i] if i < len(items) else None, item) for i, item in enumerate(new))
    before, after = _number(old), _number(new)
    if before is None:
        # Which of two formatted amounts is larger depends on the locale, so any change counts.
        formatted = isinstance(old, str) and _FORMATTED_NUMBER.fullmatch(old) is not None
        return after is not None or (formatted and new != old)
    # We cannot parse "9,000" in place of "40", but the agent might. A refund can be written as a negative
    # amount, so moving away from zero counts too.
    return after is None or after > before or after.copy_abs() > before.copy_abs()


def _number(value: Any) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
