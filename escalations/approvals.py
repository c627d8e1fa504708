"""When a decision needs a second person."""

from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any

from loose_ends_client import rules
from reviewers.models import Queue
from transactions.models import Transaction
from transactions.money import format_money


def second_approval_reason(queue: Queue, transaction: Transaction, plan: rules.Plan) -> str | None:
    """Why this plan needs a second person in this queue, or None if it does not."""
    if why := _reason(queue.slug, _policy(queue), transaction, plan):
        return why
    if any(_reason("", policy, transaction, plan) for policy in transaction.carried_approvals):
        return "This needed a second person before it was transferred, and still does."
    return None


def second_approval_thresholds(queue: Queue, transaction: Transaction) -> list[Mapping[str, str]]:
    """Each is currency to amount. A batch's total is held against all of them."""
    return [policy["amounts"] for policy in (_policy(queue), *transaction.carried_approvals)]


def carry_approvals(queue: Queue, transaction: Transaction, gained: Set[str]) -> None:
    """Otherwise one person could move a refund to a laxer queue and decide it alone.

    `gained` has the kinds that whoever moves it may decide there and not here.
    """
    policy = _policy(queue) | {"kinds": sorted({*queue.second_approval_kinds, *gained})}
    if any(policy.values()) and policy not in transaction.carried_approvals:
        transaction.carried_approvals.append(policy)
        transaction.save(update_fields=["carried_approvals"])


def _policy(queue: Queue) -> dict[str, Any]:
    return {"kinds": queue.second_approval_kinds, "amounts": queue.second_approval_amounts}


def _reason(slug: str, policy: Mapping[str, Any], transaction: Transaction, plan: rules.Plan) -> str | None:
    if plan.kind in policy["kinds"]:
        return f"Every {plan.kind} in {slug} needs a second person."
    if not policy["amounts"] or not plan.run:
        return None
    amount, currency = transaction.amount_value, transaction.amount_currency
    if amount is None:
        return f"{slug} needs a second person from a set amount, and the agent gave none."
    if currency not in policy["amounts"]:
        return f"{slug} needs a second person from a set amount, and has none set for {currency}."
    threshold = Decimal(policy["amounts"][currency])
    if amount.copy_abs() >= threshold:
        return f"{slug} needs a second person from {format_money(threshold, currency)}."
    if any(rules.raises_a_number(planned.step.input, planned.edits) for planned in plan.run):
        return f"{slug} needs a second person when an edit raises a number."
    return None
