"""What a step should have paid. A reviewer's edit changes its input, but not its transaction's amount."""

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
    """None if the transaction has no amount, or if it is not certain what an edit made of it."""
    transaction, step = situation.transaction, situation.failed.step
    amount = transaction.amount_value
    if amount is None or all(each.unedited_input is None for each in situation.case.steps):
        return amount
    before, after = dict(_fields(step.unedited_input or step.input)), dict(_fields(step.input))
    spellings = (abs(amount), abs(amount).scaleb(minor_unit_places(transaction.amount_currency, "")))
    stating = {
        path: old
        for path, value in before.items()
        if _names_an_amount(path) and (old := _number(value)) and abs(old) in spellings
    }
    changed = (path for path in {*before, *after} - {*stating} if before.get(path) != after.get(path))
    if not all(
        _is_wording(path, before.get(path)) and _is_wording(path, after.get(path)) for path in changed
    ):
        return None
    followed = {(new := _number(after.get(path))) and new * (amount / old) for path, old in stating.items()}
    return followed.pop() if len(followed) == 1 else None


def could_be_any_amount(situation: Situation) -> bool:
    """Also true if a restore may have lost an edit, or if one edit has replaced another."""
    step = situation.evidence.steps[situation.escalation.failed_step]
    may_have_lost_an_edit = bool(step.row.restored_at and step.row.editable)
    return amount_due(situation) is None or may_have_lost_an_edit or len(step.known_inputs()) > 2


def amounts_in_inputs(situation: Situation) -> Iterator[Decimal]:
    """What each input that its step has had says that it pays, in an unknown unit."""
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
    """Text counts only if it has no currency and can be read in just one way."""
    with suppress(ValueError):
        amount = read_amount(str(value), "" if isinstance(value, str) else ".")
        return None if amount.unit else amount.value
    return None


def _is_wording(path: _Path, value: Any) -> bool:
    """Such as a description. A quantity or a currency could change what is paid."""
    is_about_money = _names_an_amount(path) or "currenc" in " ".join(path).casefold()
    return isinstance(value, str) and _number(value) is None and not is_about_money
