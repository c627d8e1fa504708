"""Says in a few words what a decision would do, for its button."""

from escalations.domain.situation import Situation
from loose_ends_client import rules
from loose_ends_client.rules import Kind
from transactions.edited_amounts import amount_in
from transactions.money import format_money

_LONGEST_NAME = 40
_WITHOUT_STEPS = {
    Kind.VERIFY: "Changes nothing",
    Kind.REJECT: "The waiting steps never run",
    Kind.ABORT: "Undoes nothing",
}


def effect(situation: Situation, plan: rules.Plan) -> str:
    """Return the words for an enabled button. Its plan is blocked only by a step that can be left out."""
    if not plan.allowed:
        return "Leave out a step first"
    if not plan.run:
        return _WITHOUT_STEPS.get(plan.kind, "No step is left to run")
    first, others = plan.run[0], len(plan.run) - 1
    name = first.step.name or first.step.id
    shown = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
    text = f"Still runs “{shown}”" if plan.kind == Kind.SKIP else shown
    if amount := amount_moved(situation, first):
        text += f", {amount}"
    return f"{text}, and {others} more step{'s' if others > 1 else ''}" if others else text


def amount_moved(situation: Situation, planned: rules.PlannedStep) -> str:
    """Return the amount that the step would move, or "" unless its input names the transaction's amount."""
    transaction, step, moved = situation.transaction, planned.step, planned.input
    if transaction.amount_value is None or transaction.other_amounts:
        return ""
    if moved is None and (undone := situation.assessments.get(step.undoes or "")):
        # If the record differs, or there may be two, nobody can say how much an undo returns.
        if not undone.state.done or len(undone.step.writes) > 1:
            return ""
        step, moved = undone.step, undone.step.input
    currency = transaction.amount_currency
    amount = amount_in(step.unedited_input or step.input, moved, transaction.amount_value, currency)
    return "" if amount is None else format_money(amount, currency)
