"""Says in a few words what a decision would do, for its button."""

from escalations.domain.approvals import second_approval_reason
from escalations.domain.situation import Situation
from loose_ends_client import rules
from loose_ends_client.rules import Kind
from transactions.edited_amounts import amount_in
from transactions.money import format_money

_LONGEST_NAME = 40
_WITHOUT_STEPS = {
    Kind.VERIFY: "Changes nothing",
    Kind.REJECT: "The waiting steps never run",
    Kind.ABORT: "Gives up. What is done stays",
}


def effect(situation: Situation, plan: rules.Plan) -> str:
    """Return the words for an enabled button, or "" to list it among the minor ones.

    Its plan is blocked only by a step that can be left out.
    """
    if not plan.allowed:
        return "Leave out a step first"
    if plan.kind == Kind.SKIP and situation.failed.state.done:
        # It would run the same steps as Continue.
        return ""
    nothing = (
        "The agent goes on from here" if situation.transaction.more_may_follow else "No step is left to run"
    )
    text = _steps_run(situation, plan) if plan.run else _WITHOUT_STEPS.get(plan.kind, nothing)
    return f"{text}. Needs a second person" if second_approval_reason(situation, plan) else text


def _steps_run(situation: Situation, plan: rules.Plan) -> str:
    first, *others = plan.run
    text = f"Still runs “{_name(first)}”" if plan.kind == Kind.SKIP else _name(first)
    if amount := amount_moved(situation, first):
        text += f", {amount}"
    if len(others) == 1:
        return f"{text}, then “{_name(others[0])}”"
    return f"{text}, then {len(others)} more steps" if others else text


def _name(planned: rules.PlannedStep) -> str:
    name = planned.step.name or planned.step.id
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"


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
