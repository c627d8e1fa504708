"""Escalates a recorded transaction whose agent is overdue, or wrongly reported it complete."""

from typing import Any

from escalations.actions.intake.open_by_server import open_without_handoff
from escalations.actions.intake.reopening import last_closed
from escalations.actions.unit_of_work import Work, working_on_recorded
from escalations.models import Escalation, PausedAction
from escalations.models.choices import Origin, Reason, Severity
from loose_ends_client import rules
from loose_ends_client.rules import AttemptOutcome, Kind, StepState
from loose_ends_client.rules.phrases import listed, named
from transactions import merging
from transactions.models import Status
from transactions.schemas.evidence import PostedStep

_USUAL_KINDS = (Kind.VERIFY, Kind.RETRY, Kind.CONFIRM, Kind.APPROVE, Kind.REJECT, Kind.COMPENSATE, Kind.ABORT)
_MOST_GAPS = 5


def escalate_if_overdue(transaction_id: int) -> None:
    """Open an escalation if the transaction is past its due time. The lock lets only one sweep do so."""
    with working_on_recorded(transaction_id) as work:
        silent_at = work.transaction.silent_at
        if silent_at is None or silent_at > work.now:
            return
        _watch_until_due(work, False)
        if not work.transaction.escalations.exists() or is_resumed(work):
            _escalate(work, "It was still running at its due time, and the agent has said nothing since.")


def is_resumed(work: Work) -> bool:
    """Return whether people have handed the transaction back to its agent, to go on with new steps."""
    closed = last_closed(work) if work.transaction.uses_permits else None
    return closed is not None and closed.outcome == rules.Outcome.RESUMED


def track_progress(work: Work) -> None:
    """Track a running transaction's due time, or escalate a completed one that does not reconcile.

    Call this after the agent records progress on a transaction that was never escalated, or is resumed.
    """
    status, due_at = work.transaction.status, work.transaction.due_at
    is_running = status == Status.RUNNING
    # Closing as `resumed` gave an agent whose due time had passed a later one.
    if not (is_running and due_at and due_at <= work.now and is_resumed(work)):
        _watch_until_due(work, is_running)
    if status == Status.COMPLETED and (gaps := rules.reconcile(*_assess(work)).gaps):
        _escalate(work, " ".join(["The agent reported it complete.", *gaps[:_MOST_GAPS]]))


def _watch_until_due(work: Work, is_watched: bool) -> None:
    silent_at = work.transaction.due_at if is_watched else None
    if silent_at != work.transaction.silent_at:
        work.transaction.silent_at = silent_at
        work.transaction.save(update_fields=["silent_at"])


def _assess(work: Work) -> tuple[rules.Case, dict[str, rules.Assessment]]:
    steps = work.evidence.step_records()
    paused = frozenset(step.id for step in steps if step.paused)
    case = rules.Case(steps, "", paused, work.evidence.expectation_records())
    return case, rules.assess(steps, rules.Conditions(work.now))


def _escalate(work: Work, what_happened: str) -> None:
    transaction, steps = work.transaction, work.evidence.steps
    arrival = merging.Arrival(work.evidence, work.now)
    if not steps:
        merging.merge_steps(arrival, [PostedStep(id="main")])
    case, assessments = _assess(work)
    failed = _failed_step(case, assessments)
    # The agent may have run more steps than it recorded, though not one that it asks about first.
    doubted = [
        each.step
        for each in assessments.values()
        if not (each.state.applied or each.state == StepState.COMPENSATED or _awaits_approval(each.step))
        and not (each.step.set_aside or steps[each.step.id].permits)
    ]
    for step in doubted:
        merging.infer_attempt(arrival, steps[step.id], AttemptOutcome.UNKNOWN)
    arrival.save()

    is_complete = transaction.status == Status.COMPLETED
    headline = "Reported complete too early" if is_complete else "The agent went quiet"
    doubt = (
        f" It may have run {listed([named(step) for step in doubted])} without saying so." if doubted else ""
    )
    why = "the transaction was reported complete and is not" if is_complete else "the agent went quiet"
    open_for_silence(work, failed, _reason(failed, is_complete), headline, what_happened + doubt, why)


def open_for_silence(
    work: Work,
    failed: rules.Step,
    reason: Reason,
    headline: str,
    summary: str,
    why: str,
    origin: Origin = Origin.SILENCE,
) -> None:
    """Open the escalation that the agent should have handed over, with what it recorded for that event."""
    transaction = work.transaction
    asked: dict[str, Any] = transaction.if_silent
    escalation = Escalation(
        origin=origin,
        title=f"{headline}: {asked.get('title') or transaction.intent[:200] or transaction.external_id}",
        summary=summary,
        reason=reason,
        severity=asked.get("severity", Severity.NORMAL),
        failed_step=failed.id,
        offered=_offered(asked.get("remediations", _USUAL_KINDS), failed),
        resume=asked.get("resume"),
    )
    paused = [
        PausedAction(step=step.row, **asked.get("paused_actions", {}).get(step_id, {}))
        for step_id, step in work.evidence.steps.items()
        if step.row.paused
    ]
    open_without_handoff(work, escalation, paused, why)


def _awaits_approval(step: rules.Step) -> bool:
    return step.paused and not step.attempts


def _failed_step(case: rules.Case, assessments: dict[str, rules.Assessment]) -> rules.Step:
    """Return the step from which the agent would resume: the first that is unfinished or not as expected."""
    missing = [e.step for e in assessments.values() if not e.state.done and e.state != StepState.COMPENSATED]
    missing = [step for step in missing if not step.set_aside]
    if case.undo_attempted:
        missing = [step for step in missing if step.undoes] or missing
    unmet = [each.expectation.step for each in rules.read_expectations(case) if not each.met]
    missing += [assessments[step_id].step for step_id in unmet if step_id in assessments]
    return missing[0] if missing else case.steps[-1]


def _reason(failed: rules.Step, is_complete: bool) -> Reason:
    if is_complete:
        return Reason.RECONCILIATION_FAILED
    return Reason.APPROVAL_REQUIRED if _awaits_approval(failed) else Reason.UNKNOWN_OUTCOME


def _offered(kinds: list[str], failed: rules.Step) -> list[str]:
    """Return the kinds that suit the step. A retry must not bypass a queue's two-person rule on approvals."""
    unfit = (Kind.RETRY, Kind.CONFIRM, Kind.SKIP) if _awaits_approval(failed) else (Kind.APPROVE, Kind.REJECT)
    return [kind for kind in kinds if kind not in unfit]
