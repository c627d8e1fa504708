"""Ending a started remediation, when the agent reports its result or when no result comes in time."""

from uuid import UUID

from escalations.actions.intake.evidence import close_settled, recording_conflicts, store
from escalations.actions.transitions import close_on_evidence, move_remediation, return_to_reviewers
from escalations.actions.unit_of_work import Work, working_on_remediation
from escalations.domain import labels
from escalations.models import Event, Remediation
from escalations.models.choices import EventKind, RemediationState
from escalations.schemas.escalations import Result
from escalations.selectors.access import get_remediation
from loose_ends.core.refusals import Conflict
from loose_ends_client import rules
from loose_ends_client.rules import Kind, ResultOutcome
from loose_ends_client.rules.phrases import sentence
from transactions.evidence import start_record
from transactions.merging import Arrival, infer_attempt, merge_expectations, merge_steps
from transactions.models import Agent
from transactions.schemas.parsing import digest


def report_result(remediation_id: UUID, result: Result, *, actor: Agent) -> Remediation:
    """Store an agent's result. The first result ends the remediation, and a later one only adds evidence."""
    escalation_id = get_remediation(remediation_id, actor=actor).escalation_id
    with (
        recording_conflicts(escalation_id, result, actor),
        working_on_remediation(remediation_id, actor=actor) as (work, remediation),
    ):
        if remediation.started_at is None:
            raise Conflict(
                "not_started", f"This is {remediation.state} and was never started. Call start first."
            )
        escalation, is_first = remediation.escalation, remediation.state == RemediationState.STARTED
        fingerprint = digest([str(remediation.pk), result.content()])
        if not is_first and Event.objects.filter(escalation=escalation, digest=fingerprint).exists():
            return remediation

        arrival = Arrival(work.evidence, work.now)
        if result.outcome == ResultOutcome.SUCCEEDED and remediation.kind != Kind.VERIFY:
            arrival.run_started_at, arrival.is_abort = remediation.started_at, remediation.kind == Kind.ABORT
        merge_steps(arrival, result.steps)
        if is_first:
            _infer_attempts(work, arrival, remediation, result.outcome, has_stopped=not result.still_running)
        merge_expectations(arrival, result.expectations)
        store(work, arrival, escalation, result, actor=actor)

        summary = f"Reported that {labels.decision(remediation.kind)} {labels.RESULTS[result.outcome]}."
        work.record(
            escalation,
            EventKind.RESULT if is_first else EventKind.LATE_RESULT,
            summary if is_first else f"{summary} It had already ended, so only the evidence counts.",
            actor=actor,
            remediation=remediation,
            text=result.detail,
            data={"outcome": result.outcome},
            digest=fingerprint,
        )
        if is_first:
            _end(work, remediation, RemediationState(result.outcome))
        if arrival.is_new_evidence or is_first:
            close_settled(
                work,
                aware=escalation,
                but=escalation if is_first and remediation.kind != Kind.VERIFY else None,
            )
    return remediation


def time_out(remediation_id: UUID) -> None:
    with working_on_remediation(remediation_id, actor=None) as (work, remediation):
        due_at = remediation.result_due_at
        if remediation.state != RemediationState.STARTED or due_at is None or due_at > work.now:
            return
        if remediation.is_unsent:
            fail_unsent(work, remediation, "the agent could not be reached")
            return
        end_without_result(work, remediation, "No result came in time.")
        close_settled(work, aware=None, but=remediation.escalation)


def end_without_result(work: Work, remediation: Remediation, why: str, *, has_stopped: bool = False) -> None:
    """End a started remediation as unknown, because its result never arrived.

    Unless the runner is known to have stopped, it may go on writing until `act_before`.
    """
    escalation = remediation.escalation
    summary = f"{why} Nobody knows how {labels.decision(remediation.kind)} ended. It is not sent again."
    work.record(escalation, EventKind.TIMED_OUT, summary, actor=None, remediation=remediation)
    arrival = Arrival(work.evidence, work.now)
    _infer_attempts(work, arrival, remediation, ResultOutcome.UNKNOWN, has_stopped=has_stopped)
    store(work, arrival, escalation, None, actor=None)
    _end(work, remediation, RemediationState.UNKNOWN)


def fail_unsent(work: Work, remediation: Remediation, why: str) -> None:
    """Fail a pushed remediation that certainly never reached the agent. No step gains an attempt."""
    move_remediation(work, remediation, RemediationState.FAILED)
    summary = f"{sentence(labels.decision(remediation.kind))} failed and nothing ran: {why}."
    work.record(remediation.escalation, EventKind.RESULT, summary, actor=None, remediation=remediation)


def _infer_attempts(
    work: Work, arrival: Arrival, remediation: Remediation, outcome: ResultOutcome, *, has_stopped: bool
) -> None:
    """Add the attempts that the outcome implies and that the agent did not report."""
    run = {step_id: work.evidence.steps[step_id] for step_id in remediation.run}
    if run:
        start = start_record(run[remediation.run[0]].starts[-1])
        records = [step.record() for step in run.values()]
        for step_id, gained in rules.gained_attempts(outcome, records, start, arrival.number).items():
            infer_attempt(arrival, run[step_id], gained, run[step_id].starts[-1], has_stopped=has_stopped)


def _end(work: Work, remediation: Remediation, state: RemediationState) -> None:
    move_remediation(work, remediation, state)
    escalation, kind = remediation.escalation, Kind(remediation.kind)
    succeeded = state == RemediationState.SUCCEEDED
    if kind == Kind.COMPENSATE or (succeeded and kind != Kind.VERIFY):
        escalation.retest = kind
        if succeeded:
            gaps = close_on_evidence(work, escalation, tell_agent=False)
        else:
            gaps = rules.compensation(work.situation(escalation).assessments).gaps
        if not escalation.is_closed:
            return_to_reviewers(work, remediation, gaps)
