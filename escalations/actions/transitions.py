"""State changes that several actions share. Each runs inside the calling action's `Work`."""

from datetime import timedelta

from django.conf import settings

from escalations.actions.unit_of_work import Work
from escalations.domain import labels
from escalations.domain.local_times import in_current_zone
from escalations.domain.summary import left_out, outcome_in_general
from escalations.models import Delivery, Escalation, Remediation
from escalations.models.choices import (
    STANDING_ORDER,
    Callback,
    EventKind,
    FollowUp,
    Reason,
    RemediationState,
    State,
)
from escalations.models.escalation import IN_QUESTION
from escalations.selectors.access import Actor
from loose_ends.core.celery import wake
from loose_ends.core.refusals import Conflict
from loose_ends_client import rules
from loose_ends_client.rules import Kind, Outcome
from loose_ends_client.rules.phrases import sentence
from transactions.edited_amounts import amount_after

_ESCALATION_STATES = {
    RemediationState.PROPOSED: State.AWAITING_APPROVAL,
    RemediationState.PENDING: State.REMEDIATING,
    RemediationState.STARTED: State.REMEDIATING,
}
_MOST_GAPS = 10


def move_remediation(work: Work, remediation: Remediation, state: RemediationState) -> None:
    """Set the remediation's state, and set its escalation's state to match."""
    remediation.state = state
    if not remediation.in_flight:
        remediation.ended_at = work.now
    remediation.save()
    work.in_flight = remediation if remediation.in_flight else None
    escalation = remediation.escalation
    # A check that runs during a hold does not end the hold, and an automatic check leaves the state alone.
    if not escalation.held_until and remediation.decided_by_id:
        escalation.state = _ESCALATION_STATES.get(state, State.OPEN)
    if remediation.kind != Kind.VERIFY:
        escalation.revision += 1
    if remediation.decided_by_id and not remediation.in_flight:
        counted_as = STANDING_ORDER if remediation.by_standing_order else remediation.kind
        escalation.endings = sorted({*escalation.endings, f"{counted_as}:{state}"})
    if remediation.edits:
        _copy_edited_amount(work, remediation)
    work.touch(escalation)


def _copy_edited_amount(work: Work, remediation: Remediation) -> None:
    transaction = work.transaction
    if transaction.amount_value is not None and not transaction.other_amounts:
        inputs = [(step.row.input, remediation.input_for(step)) for step in work.evidence.steps.values()]
        transaction.edited_amount = amount_after(
            inputs, transaction.amount_value, transaction.amount_currency
        )
        transaction.save(update_fields=["edited_amount"])


def cancel_remediation(
    work: Work, remediation: Remediation, why: str, *, actor: Actor | None, text: str = ""
) -> None:
    move_remediation(work, remediation, RemediationState.CANCELLED)
    summary = f"{sentence(labels.decision(remediation.kind))} was cancelled: {why}"
    work.record(
        remediation.escalation, EventKind.CANCELLED, summary, actor=actor, remediation=remediation, text=text
    )


def already_under_way(remediation: Remediation) -> Conflict:
    """Return the refusal of an action that has to wait for this remediation, with the way forward."""
    advice = "Wait for it, or cancel it."
    if not remediation.can_be_cancelled:
        due = f"{remediation.result_due_at:%Y-%m-%d %H:%M} UTC"
        advice = f"The agent has started, so wait for its result, until about {due} at the latest."
    detail = f"{sentence(labels.decision(remediation.kind))} is already under way. {advice}"
    return Conflict(
        "in_flight", in_current_zone(detail, remediation.created_at), remediation_id=str(remediation.pk)
    )


def expire_if_due(work: Work, remediation: Remediation) -> None:
    """Expire the remediation if it was not approved or started in time."""
    if remediation.started_at or not remediation.in_flight or remediation.expires_at > work.now:
        return
    is_proposal = remediation.state == RemediationState.PROPOSED
    missing = "nobody approved it" if is_proposal else "the agent did not start it"
    move_remediation(work, remediation, RemediationState.EXPIRED)
    summary = f"{sentence(labels.decision(remediation.kind))} expired: {missing} in time. Nothing ran."
    work.record(remediation.escalation, EventKind.EXPIRED, summary, actor=None, remediation=remediation)


def queue_callback(
    work: Work, escalation: Escalation, type: Callback, remediation: Remediation | None = None
) -> None:
    if escalation.agent.sealed_callback_url:
        delivery = Delivery.objects.create(
            escalation=escalation,
            agent=escalation.agent,
            remediation=remediation,
            type=type,
            created_at=work.now,
            due_at=work.now,
            woken_at=work.now,
        )
        wake("escalations.deliver", str(delivery.pk))


def close(
    work: Work,
    escalation: Escalation,
    outcome: Outcome,
    *,
    actor: Actor | None,
    tell_agent: bool,
    text: str = "",
) -> None:
    if work.in_flight and work.in_flight.escalation_id == escalation.pk:
        cancel_remediation(work, work.in_flight, "the case closed.", actor=actor)
    situation = work.situation(escalation)
    final = rules.closing_outcome(outcome, situation.assessments)
    escalation.state, escalation.outcome, escalation.closed_at = State.CLOSED, final, work.now
    why = outcome_in_general(outcome, situation) + (
        " Nobody knows whether one step happened." if final != outcome else ""
    )
    text = text or left_out(outcome, situation)
    summary = f"{labels.closed_label(final)}. {why}"
    work.record(escalation, EventKind.CLOSED, summary, actor=actor, text=text, data={"outcome": final})
    if tell_agent:
        queue_callback(work, escalation, Callback.CLOSED)
    if not work.open_escalations:
        for pk in work.transaction.escalations.filter(IN_QUESTION).values_list("pk", flat=True):
            questioned = work.escalation(pk)
            questioned.follow_up = FollowUp.CLOSED
            work.touch(questioned)


def close_on_evidence(work: Work, escalation: Escalation, *, tell_agent: bool) -> tuple[str, ...]:
    """Close the escalation if its evidence passes the closing test for `retest`. Return what is missing."""
    situation = work.situation(escalation)
    kind = Kind(escalation.retest)
    reckoning = situation.closing_test(kind)
    outcome = reckoning.outcome
    if escalation.erased_at and rules.Pattern.DUPLICATE_COMMITMENT in escalation.patterns:
        # Erasing removed the references that told the two duplicate records apart.
        outcome = None
    if not outcome and kind.goes_on and work.open_escalations[-1] is not escalation:
        outcome = Outcome.SUPERSEDED
    if outcome:
        close(work, escalation, outcome, actor=None, tell_agent=tell_agent)
    transaction = work.transaction
    if escalation.outcome == Outcome.RESUMED and transaction.due_at:
        # Its due time has probably passed while people had it, so it gets as long as a remediation does.
        transaction.silent_at = max(transaction.due_at, work.now + timedelta(seconds=settings.RESULT_TIMEOUT))
        transaction.save(update_fields=["silent_at"])
    return reckoning.gaps


def return_to_reviewers(work: Work, remediation: Remediation, gaps: tuple[str, ...]) -> None:
    """Record why an escalation is still open after a remediation that should have closed it."""
    escalation = remediation.escalation
    if remediation.kind == Kind.COMPENSATE:
        escalation.reason, summary = Reason.COMPENSATION_FAILED, "Still open: the undo is not finished."
    else:
        ended = "finished" if Kind(remediation.kind).goes_on else "stopped"
        escalation.reason = Reason.RECONCILIATION_FAILED
        summary = f"Still open: the checks do not show that it {ended}."
    more = [f"And {len(gaps) - _MOST_GAPS:,} more."] if len(gaps) > _MOST_GAPS else []
    text = "\n".join([*gaps[:_MOST_GAPS], *more])
    work.record(escalation, EventKind.RETURNED, summary, actor=None, remediation=remediation, text=text)
