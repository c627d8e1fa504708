"""Stores the result of a permit as its attempt. A repeat stores nothing, and a late one is still evidence."""

from uuid import UUID

from escalations.actions.intake.overdue_agents import open_for_silence
from escalations.actions.permits.overdue import expire_permits, store_evidence, watch
from escalations.actions.permits.standing import Standing
from escalations.actions.unit_of_work import working_on_permit
from escalations.models.choices import Reason
from escalations.schemas.permits import PermitResult
from loose_ends.core.db.fast import bulk_write
from loose_ends_client import rules
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules.wire import reference_of
from transactions.evidence import StepEvidence
from transactions.merging import Arrival
from transactions.merging.records import merge_attempts, merge_checks
from transactions.models import Agent, Attempt, Permit
from transactions.schemas.evidence import PostedAttempt, PostedStep


def report_result(
    permit_id: UUID, result: PermitResult, *, actor: Agent
) -> tuple[rules.Assessment, list[str]]:
    """Return the step's assessment, and any warnings."""
    with working_on_permit(permit_id, actor=actor) as work:
        work.transaction.agent = actor
        steps = work.evidence.steps.values()
        step, permit = next((step, each) for step in steps for each in step.permits if each.pk == permit_id)
        standing, expired = Standing(work), expire_permits(work)
        arrival = Arrival(work.evidence, work.now)
        if not _is_repeat(step, permit, result):
            _add_attempt(arrival, step, permit, result)
        # A result is never refused for reusing an id: it may be the only sign of a write.
        checked = PostedStep.model_construct(id=step.row.external_id, checks=result.checks)
        merge_checks(arrival, step, checked, "", salvaging=True)
        if permit.ended_at is None:
            permit.ended_at, arrival.is_new_evidence = work.now, True
            bulk_write.update(permit)
        store_evidence(standing, arrival, size=len(dumps(result.content())), actor=actor)
        assessments = watch(standing, expired)
        assessment = assessments[step.row.external_id]
        if not standing.has_escalated and (wrong := rules.wrong_writes(assessments)):
            why = "a step seems to have happened twice"
            open_for_silence(work, assessment.step, Reason.RECONCILIATION_FAILED, "Done twice", wrong[0], why)
    return assessment, arrival.warnings


def _is_repeat(step: StepEvidence, permit: Permit, result: PermitResult) -> bool:
    """Return whether the permit already has a result with this outcome, and with no other record's id."""
    reference = reference_of(result.response)
    return any(
        row.permit_id == permit.pk
        and not row.gained
        and row.outcome == result.outcome
        and (reference is None or reference_of(row.response) in (reference, None))
        for row in step.attempts
    )


def _add_attempt(arrival: Arrival, step: StepEvidence, permit: Permit, result: PermitResult) -> None:
    fields = {name: getattr(result, name) for name in PostedAttempt.model_fields}
    if result.at is None or result.at < permit.at - rules.CLOCK_TOLERANCE:
        # It cannot have ended before its permit, and an early time would shorten the wait for a check.
        fields["at"] = arrival.now
        if result.at:
            arrival.warn("at is before the permit was issued, so the time of arrival was used.")
    if not result.id or any(a.external_id == result.id and a.arrival < permit.arrival for a in step.attempts):
        fields["id"] = str(permit.pk)
    fields["idempotency_key"] = result.idempotency_key or permit.declared_key
    attempt = PostedAttempt.model_construct(**fields)
    posted = PostedStep.model_construct(id=step.row.external_id, attempts=[attempt])
    merge_attempts(arrival, step, posted, "", salvaging=True)
    for row in arrival.created[Attempt]:
        row.permit = permit
        if not permit.key_is_declared and row.idempotency_key == permit.idempotency_key:
            row.idempotency_key = ""
        if result.input is None:
            row.input_digest = permit.input_digest
            # A step that did not happen can be given other input, so the attempt keeps its own.
            is_current = permit.input_digest == step.digest_of(step.input)
            if is_current and result.outcome != rules.AttemptOutcome.SUCCEEDED:
                row.input = step.input
