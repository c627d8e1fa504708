"""Which grants a decision needs, and when it needs a second person. Both depend on the steps it would run."""

from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from typing import Any

from escalations.domain import labels
from escalations.domain.situation import Situation
from loose_ends_client import rules
from loose_ends_client.rules import AttemptOutcome, Kind
from reviewers.decision_rights import not_granted
from reviewers.models import Queue
from transactions.evidence import StepEvidence
from transactions.models import Transaction
from transactions.money import format_money

_BECAUSE = {
    Kind.APPROVE: "This would run or edit a step that waits for approval, so it counts as Approve.",
    Kind.RETRY: "This would run a step that was tried before, so it counts as Retry.",
    Kind.CONFIRM: "This goes on because the failed step happened, so it counts as Continue.",
    Kind.REJECT: "This would give up a step that waits for approval, so it counts as Reject.",
}


def counts_as(situation: Situation, plan: rules.Plan) -> list[Kind]:
    """Return the kinds whose grants the plan needs: its own, then any whose writes it would make."""
    kinds = [plan.kind]
    for planned in plan.run:
        step = planned.step
        if situation.awaits_approval(step) or (step.paused and planned.edits):
            kinds.append(Kind.APPROVE)
        was_sent = any(attempt.outcome != AttemptOutcome.NOT_SENT for attempt in step.attempts)
        if plan.kind.goes_on and was_sent:
            kinds.append(Kind.RETRY)
    return list(dict.fromkeys(kinds))


def missing_grant(situation: Situation, plan: rules.Plan, granted: Set[Kind]) -> str:
    """Return why a person with these grants may not decide or approve the plan, or "" if they may."""
    for kind in counts_as(situation, plan):
        if kind not in granted:
            return _because(plan, kind) + not_granted(situation.escalation.queue)
    return ""


def second_approval_reason(situation: Situation, plan: rules.Plan) -> str | None:
    """Return why the plan needs a second person, or None if it does not."""
    queue = situation.escalation.queue
    if why := _reason(queue.slug, _policy(queue), situation, plan):
        return why
    for policy in situation.transaction.carried_approvals:
        if _reason("", policy, situation, plan):
            if policy.get("routed"):
                return "Routing would now send this to another queue, where it needs a second person."
            return "This needed a second person before it was transferred, and still does."
    return None


def second_approval_thresholds(queue: Queue, transaction: Transaction) -> list[Mapping[str, str]]:
    """Return every {currency: amount} threshold that applies. A batch's total is compared with them all."""
    return [policy["amounts"] for policy in (_policy(queue), *transaction.carried_approvals)]


def carry_approvals(queue: Queue, transaction: Transaction, gained: Set[str]) -> None:
    """Keep the old queue's second-approval policy on a transaction that is being transferred.

    Otherwise one person could move a refund to a laxer queue and decide it alone. `gained` has the kinds that
    the person transferring may decide in the new queue but not in the old. Those need a second person too.
    """
    _carry(transaction, _policy(queue) | {"kinds": sorted({*queue.second_approval_kinds, *gained})})


def carry_routed_approvals(queue: Queue, transaction: Transaction) -> None:
    """Add the second-approval policy of the queue that routing would now choose, without moving there."""
    _carry(transaction, _policy(queue) | {"routed": True})


def _carry(transaction: Transaction, policy: dict[str, Any]) -> None:
    if (policy["kinds"] or policy["amounts"]) and policy not in transaction.carried_approvals:
        transaction.carried_approvals.append(policy)
        transaction.save(update_fields=["carried_approvals"])


def _policy(queue: Queue) -> dict[str, Any]:
    return {"kinds": queue.second_approval_kinds, "amounts": queue.second_approval_amounts}


def _because(plan: rules.Plan, kind: Kind) -> str:
    return "" if kind == plan.kind else f"{_BECAUSE[kind]} "


def _reason(slug: str, policy: Mapping[str, Any], situation: Situation, plan: rules.Plan) -> str | None:
    for kind in (*counts_as(situation, plan), *_implied_kinds(situation, plan)) if policy["kinds"] else ():
        if kind in policy["kinds"]:
            name = labels.ACTIONS[kind].button
            return f"{_because(plan, kind)}In {slug}, {name} always needs a second person."
    if not policy["amounts"] or not plan.run:
        return None
    amounts = situation.transaction.amounts
    if not amounts:
        return f"In {slug}, large amounts need a second person, and the agent gave no amount."
    for currency, amount in amounts.items():
        if currency not in policy["amounts"]:
            return f"In {slug}, large amounts need a second person, and no limit is set for {currency}."
        threshold = Decimal(policy["amounts"][currency])
        if amount.copy_abs() >= threshold:
            return f"In {slug}, {format_money(threshold, currency)} or more needs a second person."
    for planned in plan.run:
        for old, new in _edited(situation.evidence.steps.get(planned.step.id), planned):
            if rules.raises_a_number(old, new):
                return f"In {slug}, an edit that raises a number needs a second person."
            if _changes_currency(old, new):
                return f"In {slug}, an edit that changes a currency needs a second person."
    return None


def _implied_kinds(situation: Situation, plan: rules.Plan) -> Iterator[Kind]:
    """Yield the kinds whose judgement the plan implies, such as `confirm` when it goes on past a done step.

    They count for second approval, but add no write and so need no grant of their own.
    """
    if plan.kind.goes_on:
        if situation.failed.state.done:
            yield Kind.CONFIRM
        if not situation.case.paused_actions.isdisjoint(plan.set_aside):
            yield Kind.REJECT


def _edited(step: StepEvidence | None, planned: rules.PlannedStep) -> Iterator[tuple[Any, Any]]:
    """Yield (input, edits) pairs to compare. An earlier start's edits still apply, so they count again."""
    yield planned.step.input, planned.edits
    if step and step.starts:
        yield step.row.input, {**step.starts[-1].edits, **planned.edits}


def _changes_currency(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return any(map(_changes_currency, old, new))
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return False
    return any(
        value != old.get(name) if "currency" in name.lower() else _changes_currency(old.get(name), value)
        for name, value in new.items()
    )
