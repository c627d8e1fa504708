"""Putting open work in doubt after a restore, since it may have been done after the backup was taken.

This covers more than pending remediations. An undecided approval may since have been decided, carried out and
closed, with every record of that lost. So each unfinished step is treated as if a runner had started it and
never reported.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef

from escalations.actions.batches.lifecycle import stop_unfinished
from escalations.actions.held_names.lasting_conflicts import escalate_waits_after_restore
from escalations.actions.intake.evidence import raise_revision
from escalations.actions.remediation.results import end_without_result
from escalations.actions.transaction_claims import revoke_open_claims
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import Work, working_on_recorded
from escalations.models import OPEN, Escalation
from escalations.models.choices import EventKind
from escalations.notifications.pagers.states import resend_triggers
from loose_ends_client import rules
from loose_ends_client.rules import AttemptOutcome, Kind, StepState
from transactions.merging import Arrival, infer_attempt
from transactions.models import Agent, Attempt, Step, Transaction
from transactions.starts import record_lost_start


def put_in_doubt(taken_at: datetime, restored_at: datetime) -> None:
    """Mark every unfinished step as possibly run, and stop unfinished batches.

    Each transaction is committed separately. A second call with the same times does only what is left.
    """
    revoke_open_claims(restored_at)
    resend_triggers()
    escalate_waits_after_restore()
    watched = Transaction.objects.filter(silent_at__isnull=False)
    Step.objects.filter(transaction__in=watched).exclude(
        transaction__in=Escalation.objects.filter(OPEN).values("transaction")
    ).update(restored_at=restored_at)
    _doubt_permitted_steps(restored_at)

    left = Escalation.objects.filter(OPEN).exclude(transaction__steps__restored_at=restored_at)
    for transaction_id in sorted(set(left.values_list("transaction", flat=True))):
        with working_on_recorded(transaction_id) as work:
            _put_steps_in_doubt(work, taken_at)
            for step in work.evidence.steps.values():
                step.row.restored_at = restored_at
            work.transaction.steps.update(restored_at=restored_at)
    stop_unfinished("Stopped: it was restored from a backup, and some of its cases may have run since.")


def _doubt_permitted_steps(restored_at: datetime) -> None:
    """Make permits wait for a check, and so too any later decision on a step that had not succeeded."""
    Agent.objects.update(restored_at=restored_at)
    succeeded = Attempt.objects.filter(step=OuterRef("pk"), outcome=AttemptOutcome.SUCCEEDED)
    Step.objects.filter(~Exists(succeeded), transaction__uses_permits=True).exclude(
        transaction__in=Escalation.objects.filter(OPEN).values("transaction")
    ).update(restored_at=restored_at)


def _put_steps_in_doubt(work: Work, taken_at: datetime) -> None:
    undos = _end_remediation(work)
    steps = {step.id: step for step in (*_unfinished(work), *undos)}
    # The old installation may have started a runner at its last moment, which can be no later than now.
    act_before = work.now + timedelta(seconds=settings.RESULT_TIMEOUT)
    started = record_lost_start(work.evidence, list(steps.values()), work.now, act_before)
    arrival = Arrival(work.evidence, work.now)
    for step in started:
        infer_attempt(arrival, step, AttemptOutcome.UNKNOWN, step.starts[-1])
    for attempt in arrival.created[Attempt]:
        # A lost start may have issued a new key, so the stored one protects nothing.
        attempt.idempotency_key = ""
    arrival.save()

    summary = (
        f"Restored it from the backup of {taken_at:%Y-%m-%d %H:%M} UTC. Whatever was decided or run after "
        "that is missing here, so no step runs or is undone until a new check shows how it stands."
    )
    for escalation in work.open_escalations:
        work.record(escalation, EventKind.RESTORED, summary, actor=None)
    raise_revision(work, work.open_escalations)


def _end_remediation(work: Work) -> list[rules.Step]:
    """End the remediation in flight. Return the undo steps it would have run, which may not be stored."""
    if (decision := work.in_flight) is None:
        return []
    if decision.started_at and decision.blocks_other_actions:
        end_without_result(work, decision, "The backup holds no result.")
        return []
    undos = []
    if decision.kind == Kind.COMPENSATE:
        situation = work.situation(decision.escalation)
        undos = [each.step for each in rules.plan(Kind.COMPENSATE, situation.case, situation.conditions).run]
    cancel_remediation(
        work, decision, "it was restored from a backup, and may have been carried out since.", actor=None
    )
    return undos


def _unfinished(work: Work) -> Iterator[rules.Step]:
    for each in work.situation(work.open_escalations[0]).assessments.values():
        step = each.step
        # Nobody asked for this undo, and an attempt on it would block the transaction from ever going on.
        is_idle_undo = step.undoes and not step.attempts
        # A step that was only accepted, or that differed, may have been proven absent and retried since.
        is_final = each.state in (StepState.CONFIRMED, StepState.COMPENSATED)
        if not (is_final or step.set_aside or is_idle_undo):
            yield step
