"""Starting a remediation: one runner gets the right to act, and the list of steps that it may run."""

from datetime import datetime, timedelta
from typing import Any, NotRequired, cast
from uuid import UUID

from django.conf import settings
from typing_extensions import TypedDict

from escalations.actions.lookups.before_writes import after_a_fresh_look
from escalations.actions.lookups.freshness import LookNeeded, look_needed, wait_for_look
from escalations.actions.remediation.decisions import plan_again
from escalations.actions.transitions import expire_if_due, move_remediation
from escalations.actions.unit_of_work import Work, working_on_remediation
from escalations.domain import labels
from escalations.models import Remediation
from escalations.models.choices import EventKind, RemediationState
from escalations.schemas.escalations import Starting
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Assessment, AttemptOutcome, Kind, StepState
from loose_ends_client.rules.stored_evidence import stored_evidence
from reviewers.tokens import digest_of
from transactions.evidence import StepEvidence
from transactions.models import Agent
from transactions.starts import record_start


class StepToRun(TypedDict):
    step: str
    undoes: str | None
    idempotency_key: str | None
    edits: dict[str, Any]


class StepStanding(TypedDict):
    id: str
    state: StepState
    live: bool
    reference: str | None


class HeldEvidence(TypedDict):
    """The ids of a step's stored records, so that an agent can tell what a restore has lost.

    `disproved` lists the attempts that a person, knowing of them, found to have left nothing. `editable` has
    the values in force of the fields that a reviewer may change.
    """

    step: str
    undoes: str | None
    attempts: list[str]
    checks: list[str]
    disproved: list[str]
    editable: dict[str, Any]


class Instruction(TypedDict):
    """Execute the steps in `run`, in order, and no other declared step. Begin no write after `act_before`."""

    id: str
    kind: Kind
    escalation_id: str
    key: str
    transaction_id: str
    reason: str | None
    decided_by: str | None
    resume: Any
    run: list[StepToRun]
    steps: list[StepStanding]
    act_before: datetime | None
    started_at: NotRequired[datetime | None]
    held: NotRequired[list[HeldEvidence]]


def start(remediation_id: UUID, starting: Starting, *, actor: Agent) -> Instruction:
    return after_a_fresh_look(lambda has_tried: _start(remediation_id, starting, actor, has_tried))


def _start(remediation_id: UUID, starting: Starting, actor: Agent, has_tried: bool) -> Instruction:
    runner = digest_of(starting.runner)
    with working_on_remediation(remediation_id, actor=actor) as (work, remediation):
        repeat = remediation.state == RemediationState.STARTED and remediation.runner == runner
        refusal = None if repeat else begin(work, remediation, runner, has_tried=has_tried)
        if has_tried and isinstance(refusal, LookNeeded):
            wait_for_look(work, remediation, refusal)
        if refusal is None:
            answer = instruction(work, remediation)
            if starting.with_held:
                answer["started_at"] = remediation.started_at
                answer["held"] = [_held(step) for step in work.evidence.steps.values()]
            return answer
    raise refusal


def begin(work: Work, remediation: Remediation, runner: str, *, has_tried: bool = False) -> Conflict | None:
    """Start the remediation and return None, or return the Conflict that says why it cannot start.

    The caller raises the Conflict after committing, so that an expiry or cancellation is not rolled back.
    `has_tried` means that the connections have just been given their chance to look.
    """
    expire_if_due(work, remediation)
    if remediation.state == RemediationState.STARTED:
        return Conflict("already_started", "Another runner has started this. Run nothing.")
    if remediation.state != RemediationState.PENDING:
        return Conflict("not_pending", f"This is {remediation.state}. Run nothing.", state=remediation.state)
    plan = plan_again(work, remediation)
    if isinstance(plan, Conflict):
        return plan
    assessments = work.situation(remediation.escalation).assessments if work.transaction.has_lookups else {}
    to_run = (assessments[step_id] for step_id in remediation.run if step_id in assessments)
    if needed := look_needed(work, to_run, remediation, has_tried=has_tried):
        return needed

    due_at = work.now + timedelta(seconds=settings.RESULT_TIMEOUT)
    safe_until = [planned.verdict.until for planned in plan.run if planned.verdict.until]
    remediation.runner, remediation.started_at, remediation.result_due_at = runner, work.now, due_at
    remediation.act_before = min([due_at, *safe_until])
    record_start(work.evidence, plan, work.now, remediation.act_before)
    escalation = remediation.escalation
    remediation.start_revision = escalation.revision + remediation.blocks_other_actions
    move_remediation(work, remediation, RemediationState.STARTED)

    if remediation.kind != Kind.VERIFY:
        escalation.retest = ""
        # A start can set steps aside or edit them, which changes what the other escalations would run.
        for other in work.open_escalations:
            if other is not escalation:
                other.revision += 1
                summary = f"Started on {labels.decision(remediation.kind)}, in a related case."
                work.record(other, EventKind.STARTED, summary, actor=escalation.agent)
    summary = f"Started on {labels.decision(remediation.kind)}."
    work.record(escalation, EventKind.STARTED, summary, actor=escalation.agent, remediation=remediation)
    return None


def instruction(work: Work, remediation: Remediation) -> Instruction:
    """Build what the agent is told to run.

    Call this only while the remediation is `started`. After that, a later start may have changed the steps'
    keys and edits.
    """
    escalation, steps = remediation.escalation, work.evidence.steps
    situation = work.situation(escalation)
    return {
        "id": str(remediation.pk),
        "kind": Kind(remediation.kind),
        "escalation_id": str(escalation.pk),
        "key": escalation.key,
        "transaction_id": work.transaction.external_id,
        "reason": remediation.reason or None,
        "decided_by": remediation.decided_by.email if remediation.decided_by else None,
        "resume": escalation.resume,
        "run": [
            {
                "step": step_id,
                "undoes": steps[step_id].row.undoes or None,
                "idempotency_key": steps[step_id].starts[-1].idempotency_key or None,
                "edits": steps[step_id].starts[-1].edits,
            }
            for step_id in remediation.run
        ],
        "steps": [
            {
                "id": step_id,
                "state": each.state,
                "live": situation.case.is_live(each.step),
                "reference": _reference(each, from_response=work.transaction.uses_permits),
            }
            for step_id, each in situation.assessments.items()
        ],
        "act_before": remediation.act_before,
    }


def _reference(each: Assessment, *, from_response: bool) -> str | None:
    """Return the id of the step's record. An agent with no journal has forgotten the response that had it."""
    check = each.finding.deciding_check
    answered = (a.reference for a in reversed(each.step.attempts) if a.outcome == AttemptOutcome.SUCCEEDED)
    fallback = next(filter(None, answered), None) if from_response and each.state.applied else None
    return (check and check.whole_reference) or fallback


def _held(step: StepEvidence) -> HeldEvidence:
    attempt_ids = dict(enumerate(row.external_id for row in step.attempts))
    return cast(
        HeldEvidence, stored_evidence(step.record(), attempt_ids, [row.external_id for row in step.checks])
    )
