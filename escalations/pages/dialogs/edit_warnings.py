"""Warnings about an edited number that is probably a typing mistake."""

from collections.abc import Iterator
from decimal import Decimal

from loose_ends_client import rules
from loose_ends_client.rules.phrases import quoted
from transactions.edited_amounts import ChangedNumber, changed_numbers
from transactions.models import Transaction
from transactions.money import format_money, minor_unit_places

_MOST = 5
_USUAL_PLACES = 2


def edit_warnings(transaction: Transaction, planned: rules.PlannedStep) -> list[str]:
    declared = planned.step.unedited_input or planned.step.input
    changes = changed_numbers(declared, planned.input, transaction.amount_value, transaction.amount_currency)
    return [warning for change in changes for warning in _warnings(change)][:_MOST]


def _warnings(change: ChangedNumber) -> Iterator[str]:
    def shown(number: Decimal) -> str:
        return format_money(number, change.currency) if change.currency else f"{number:f}"

    old, new = change.old, change.new
    field = "The amount" if change.currency else quoted(change.name)
    if new is None:
        yield f"{field} was {shown(old)}, and is no longer a plain number. The system may misread it."
        return
    lead = f"{field} is now {shown(new)}"
    if old and not new:
        yield f"{lead}, and the step would still run. To run nothing, leave it out or reject it."
    elif (new < 0) != (old < 0):
        sign = "negative" if new < 0 else "no longer negative"
        yield f"{lead}, which is {sign}. The system may refuse it, or do the opposite of what you mean."
    if abs(new) > abs(old):
        ratio = abs(new / old) if old else None
        times = f"{ratio:,.0f} times" if ratio and not _places(ratio) else "more than"
        yield f"{lead}, which is {times} the {shown(old)} that the agent asked for."
    if _places(new) > max(_places(old), _allowed_places(change)):
        allowed = f"{change.currency} has" if change.currency else f"{shown(old)} had"
        yield f"{lead}, with more decimals than {allowed}. The system may refuse it or round it."


def _allowed_places(change: ChangedNumber) -> int:
    if change.currency:
        return minor_unit_places(change.currency)
    return 0 if change.old.as_tuple().exponent == 0 else _USUAL_PLACES


def _places(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))
