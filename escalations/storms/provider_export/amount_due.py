"""The amount a step should have paid. A reviewer's edit changes the step's input, not the transaction."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from escalations.domain.situation import Situation
from escalations.storms.provider_export.amounts import read_amount
from transactions.money import minor_unit_places

_AMOUNT_NAMES = ("amount", "cents", "total", "price", "value")
_Path = tuple[str, ...]


def amount_due(situation: Situation) -> Decimal | None:
    """Return the transaction's amount after any edits, or None if it has none or the edits are ambiguous."""
    transaction, step = situation.transaction, situation.failed.step
    amount = transaction.amount_value
    if amount is None or all(each.unedited_input is None for each in situation.case.steps):
        return amount
    before, after = dict(_fields(step.unedited_input or step.input)), dict(_fields(step.input))
    whole_and_minor = (abs(amount), abs(amount).scaleb(minor_unit_places(transaction.amount_currency, "")))
    amount_fields = {
        path: old
        for path, value in before.items()
        if _names_an_amount(path) and (old := _number(value)) and abs(old) in whole_and_minor
    }
    changed = (path for path in {*before, *after} - {*amount_fields} if before.get(path) != after.get(path))
    if not all(
        _is_plain_text(path, before.get(path)) and _is_plain_text(path, after.get(path)) for path in changed
    ):
        return None
    edited = {
        (new := _number(after.get(path))) and new * (amount / old) for path, old in amount_fields.items()
    }
    return edited.pop() if len(edited) == 1 else None


def could_be_any_amount(situation: Situation) -> bool:
    """Return whether the amount due is unclear, as when an edit was replaced or may be lost in a restore."""
    step = situation.evidence.steps[situation.escalation.failed_step]
    may_have_lost_an_edit = bool(step.row.restored_at and step.row.editable)
    return amount_due(situation) is None or may_have_lost_an_edit or len(step.known_inputs()) > 2


def amounts_in_inputs(situation: Situation) -> Iterator[Decimal]:
    """Yield the amounts in every input that the failed step has had. Their unit is unknown."""
    step = situation.evidence.steps[situation.escalation.failed_step]
    for each in (*step.known_inputs().values(), *(attempt.input for attempt in step.attempts)):
        for path, value in _fields(each):
            if _names_an_amount(path):
                with suppress(ValueError):
                    yield read_amount(str(value), ".").value


def _fields(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, (*path, name))
    else:
        yield path, value


def _names_an_amount(path: _Path) -> bool:
    return bool(path) and any(part in path[-1].casefold() for part in _AMOUNT_NAMES)


def _number(value: Any) -> Decimal | None:
    """Return the value as a number, or None if it is not one, has a currency or is ambiguous."""
    with suppress(ValueError):
        amount = read_amount(str(value), "" if isinstance(value, str) else ".")
        return None if amount.unit else amount.value
    return None


def _is_plain_text(path: _Path, value: Any) -> bool:
    """Return whether a field is plain text that, unlike a quantity or currency, cannot affect the amount."""
    is_about_money = _names_an_amount(path) or "currenc" in " ".join(path).casefold()
    return isinstance(value, str) and _number(value) is None and not is_about_money
