"""Which cases a queue's standing order may confirm. It leaves to people whatever a preview would warn of."""

from collections.abc import Iterator
from decimal import Decimal

from escalations.domain.approvals import counts_as, second_approval_reason
from escalations.domain.situation import Situation
from escalations.models import Escalation
from escalations.models.choices import Origin, Reason, RoutedBy, State
from loose_ends_client import rules
from loose_ends_client.rules import CheckResult, Kind, Pattern, StepState, VerdictReason
from transactions.models import Check
from transactions.money import format_money


def changes_so_far(escalation: Escalation) -> int:
    """Return a number that grows with the case's revision, and with evidence that raises no revision."""
    return escalation.revision + escalation.transaction.arrivals


def is_candidate(escalation: Escalation) -> bool:
    """Return whether the queue has a standing order, and this is an open case whose failed step happened."""
    return bool(
        escalation.queue.standing_order_by_id
        and escalation.state == State.OPEN
        and escalation.verdict_reason == VerdictReason.ALREADY_APPLIED
    )


def awaits_standing_order(escalation: Escalation) -> bool:
    return is_candidate(escalation) and escalation.standing_order_tested != changes_so_far(escalation)


def why_not_covered(situation: Situation, plan: rules.Plan) -> str:
    """Return why the standing order does not cover this plan to confirm, or "" if it does."""
    reasons = (*_about_the_finding(situation), *_about_the_amount(situation), *_about_the_case(situation))
    return next(iter((*reasons, *_about_the_plan(situation, plan))), "")


def finding_of(situation: Situation) -> Check | None:
    """Return the last answer that a connection gave about the failed step, if it still shows it done."""
    failed = situation.failed
    step = situation.evidence.steps[failed.step.id]
    answers = [each for each in step.checks if each.connection and each.result != CheckResult.INCONCLUSIVE]
    last = max(answers, key=lambda each: each.arrival, default=None)
    is_found = (
        last and last.result == CheckResult.PRESENT and last.authoritative and last.pk not in step.withdrawn
    )
    return (
        last
        if last and is_found and failed.finding.writes.precede(last.at, last.arrival, last.stated_at)
        else None
    )


def _about_the_finding(situation: Situation) -> Iterator[str]:
    if situation.failed.state != StepState.CONFIRMED or finding_of(situation) is None:
        yield "No connection has found the step as intended."


def _about_the_amount(situation: Situation) -> Iterator[str]:
    limits = situation.escalation.queue.standing_order_amounts
    if not situation.transaction.amounts:
        yield "The agent gave no amount."
    for currency, amount in situation.transaction.amounts.items():
        if currency not in limits:
            yield f"It has no limit for {currency}."
        elif amount.copy_abs() >= Decimal(limits[currency]):
            yield f"It covers only amounts under {format_money(Decimal(limits[currency]), currency)}."


def _about_the_case(situation: Situation) -> Iterator[str]:
    escalation = situation.escalation
    was_checked_by_hand = any(
        check.made_by_id for step in situation.evidence.steps.values() for check in step.checks
    )
    if escalation.assignee_id or escalation.first_claimed_at or was_checked_by_hand:
        yield "A person has worked on this case."
    if escalation.routed_by == RoutedBy.TRANSFER:
        yield "A person transferred this case."
    if any(step.row.restored_at for step in situation.evidence.steps.values()):
        yield "This case was restored from a backup, so somebody may have decided it since."
    is_about_doubt = escalation.reason in (Reason.UNKNOWN_OUTCOME, Reason.RETRIES_EXHAUSTED)
    if not is_about_doubt or escalation.origin not in (Origin.HANDOFF, Origin.SILENCE) or escalation.retest:
        yield "This case is about more than whether a step happened."
    labels = {*situation.patterns, *situation.found_patterns} - {Pattern.SILENT_INCOMPLETION}
    if labels or rules.wrong_writes(situation.assessments):
        yield "Something else went wrong in this transaction."
    if any(each["met"] is False for each in situation.transaction.preconditions):
        yield "A condition for going on is not met."


def _about_the_plan(situation: Situation, plan: rules.Plan) -> Iterator[str]:
    kinds = counts_as(situation, plan)
    if not plan.allowed or Kind.CONFIRM not in situation.escalation.offered:
        yield "The agent cannot continue from here."
    if Kind.APPROVE in kinds:
        yield "A step that would run needs approval."
    if Kind.RETRY in kinds:
        yield "Continuing would run a step that was tried before."
    if second_approval_reason(situation, plan):
        yield "Continuing needs a second person."
    if any(rules.cautions(plan, situation.assessments)):
        yield "Continuing comes with a warning that a person must read."
