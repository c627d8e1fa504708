"""When a decision needs a second person."""

from decimal import Decimal

from loose_ends_client import rules
from reviewers.models import Queue
from transactions.models import Transaction
from transactions.money import format_money


def second_approval_reason(queue: Queue, transaction: Transaction, plan: rules.Plan) -> str | None:
    """Why this queue wants a second person for this plan, or None if it does not."""
    if plan.kind in queue.second_approval_kinds:
        return f"Every {plan.kind} in {queue.slug} needs a second person."
    if not queue.second_approval_amounts or not plan.run:
        return None
    amount, currency = transaction.amount_value, transaction.amount_currency
    if amount is None:
        return f"{queue.slug} needs a second person from a set amount, and the agent gave none."
    if currency not in queue.second_approval_amounts:
        return f"{queue.slug} needs a second person from a set amount, and has none set for {currency}."
    threshold = Decimal(queue.second_approval_amounts[currency])
    if amount.copy_abs() >= threshold:
        return f"{queue.slug} needs a second person from {format_money(threshold, currency)}."
    if any(rules.raises_a_number(planned.step.input, planned.edits) for planned in plan.run):
        return f"{queue.slug} needs a second person when an edit raises a number."
    return None
