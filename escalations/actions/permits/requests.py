"""Answers an agent that asks before a write: has this been done, and may I do it now?

The checks and attempts in a request are stored even if it is refused. The rest is stored only with a permit,
so that a refused request adds no step to a plan and cancels no decision. Only a step that waits for a
held name is stored without one.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from escalations.actions.held_names.asking import require_same_names, take_names
from escalations.actions.intake.evidence import raise_revision
from escalations.actions.intake.open_by_server import follow_routing
from escalations.actions.intake.overdue_agents import is_resumed, track_progress
from escalations.actions.lookups.before_writes import after_a_fresh_look
from escalations.actions.lookups.freshness import look_needed
from escalations.actions.permits import refusals
from escalations.actions.permits.claims import require_no_other_claim
from escalations.actions.permits.overdue import expire_permits, is_due, store_evidence, watch
from escalations.actions.permits.refusals import Asking
from escalations.actions.permits.standing import Standing
from escalations.actions.unit_of_work import Work, working_on_transaction
from escalations.models.choices import EventKind
from escalations.schemas.permits import PermitRequest
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client import rules
from loose_ends_client.rules.idempotency import default_key
from loose_ends_client.rules.phrases import quoted
from transactions import merging
from transactions.models import Agent, Permit, Status, Step
from transactions.permitted_input import PermittedInput
from transactions.schemas.evidence import PostedStep
from transactions.starts import new_key


@dataclass(frozen=True)
class Granted:
    permit: Permit
    created: bool
    warnings: list[str]

    @property
    def seconds_left(self) -> float:
        return max((self.permit.act_before - timezone.now()).total_seconds(), 0)


def request_permit(request: PermitRequest, *, actor: Agent) -> Granted:
    """Return a new permit or the runner's own, or raise the Conflict that says why there is none."""
    if any(step.attempts or step.checks for step in request.steps.values()):
        _store_records(request, actor)
    return after_a_fresh_look(lambda has_tried: _request(request, actor, has_tried))


def _request(request: PermitRequest, actor: Agent, has_tried: bool) -> Granted:
    while True:
        with working_on_transaction(request.transaction.id, actor=actor) as work:
            work.transaction.agent = actor
            if not is_due(work):
                answer = _answer(work, request, actor, has_tried)
                break
            # Do the sweep's work first, and commit it, since a refusal is rolled back.
            watch(Standing(work), expire_permits(work))
    if isinstance(answer, Conflict):
        # Raised after the commit, so that a person can be given the step if the wait lasts.
        raise answer
    return answer


def _store_records(request: PermitRequest, actor: Agent) -> None:
    """Store the attempts and checks of known steps, and any sign that a new step was written."""
    try:
        with working_on_transaction(request.transaction.id, actor=actor) as work:
            work.transaction.agent = actor
            standing, expired = Standing(work), expire_permits(work)
            arrival, known = (
                merging.Arrival(work.evidence, work.now, prefix="transaction."),
                work.evidence.steps,
            )
            steps = {
                path: step for path, step in request.steps.items() if _has_records(step, step.id in known)
            }
            if steps:
                _begin_using_permits(work)
                if work.is_new:
                    merging.merge_details(arrival, request.transaction.model_copy(update={"status": None}))
                merging.merge_steps_at(arrival, steps)
                store_evidence(standing, arrival, size=request.size, actor=actor)
            watch(standing, expired)
    except merging.EvidenceConflict:
        with working_on_transaction(request.transaction.id, actor=actor) as work:
            standing, arrival = Standing(work), merging.Arrival(work.evidence, work.now)
            merging.salvage_writes(arrival, list(request.steps.values()))
            store_evidence(standing, arrival, size=0, actor=actor)
            watch(standing, expire_permits(work))
        raise


def _has_records(step: PostedStep, is_known: bool) -> bool:
    records = step if is_known else merging.signs_of_writes(step)
    return bool(records.attempts or records.checks)


def _begin_using_permits(work: Work) -> None:
    transaction = work.transaction
    transaction.uses_permits = True
    # Until it has an escalation, it is kept for as long as the agent's queue keeps evidence.
    transaction.kept_in = transaction.kept_in or transaction.agent.queue_id or 0


def _answer(work: Work, request: PermitRequest, actor: Agent, has_tried: bool) -> Granted | Conflict:
    transaction, posted, amounts = work.transaction, request.transaction, work.transaction.amounts
    arrival = merging.Arrival(work.evidence, work.now, prefix="transaction.")
    # The new step's text is kept, as a new handoff's is.
    transaction.erased_at = None
    merging.merge_details(arrival, posted.model_copy(update={"status": None}))
    if posted.status not in (None, Status.RUNNING):
        arrival.warn("transaction.status was ignored. Report it with PUT /transactions/{id}.")
    merging.merge_steps_at(arrival, request.steps)
    merging.merge_expectations(arrival, posted.expectations)

    standing, step = Standing(work), work.evidence.steps[request.step.id]
    given = PermittedInput(transaction, request.step.id, request.unredacted_input, request.step.input)
    _declare_default_key(arrival, request.step.id)
    asking = Asking(standing, request, step, given, standing.assess())
    refusals.require_not_written(asking)
    refusals.require_not_escalated(asking)
    if (held := step.permit_out) and held.runner == asking.runner:
        require_same_names(work, request.step.id, request.touches)
        return Granted(held, created=False, warnings=arrival.warnings)
    require_no_other_claim(asking)
    refusals.require_no_other_runner(asking)
    refusals.require_not_in_doubt(asking)
    planned = refusals.require_safe(asking)
    _require_known_remediation(asking)
    # Within a remediation, the start has already had its look.
    if not asking.remediation and (needed := look_needed(work, [asking.assessment], has_tried=has_tried)):
        raise needed

    refusal = take_names(work, request.step.id, request.touches, actor, asking.runner)
    answer = refusal or _issue(asking, arrival, planned)
    _begin_using_permits(work)
    transaction.has_all_steps &= all(row.undoes for row in arrival.created[Step])
    if isinstance(answer, Permit):
        transaction.permit_due_at = min(answer.act_before, transaction.permit_due_at or answer.act_before)
    arrival.save(request.size)
    if (
        posted.due_at
        and transaction.status == Status.RUNNING
        and (not standing.has_escalated or is_resumed(work))
    ):
        track_progress(work)
    if transaction.amounts != amounts:
        follow_routing(work, work.open_escalations)
    if isinstance(answer, Conflict):
        return answer
    _record_on_timelines(asking, actor)
    return Granted(answer, created=True, warnings=arrival.warnings)


def _derived_key(arrival: merging.Arrival, step_id: str) -> str:
    """Return the key that the Python guard would use. It is not random, so it outlives a restore."""
    transaction = arrival.evidence.transaction
    return default_key(transaction.workflow, transaction.external_id, step_id, transaction.agent.public_id)


def _declare_default_key(arrival: merging.Arrival, step_id: str) -> None:
    """Give a key to a step that says how its provider treats keys, and names none."""
    step = arrival.evidence.steps[step_id]
    if not step.key and (step.row.key_expires_at or step.row.replays_errors):
        key = step.permits[-1].idempotency_key if step.permits else _derived_key(arrival, step_id)
        arrival.change(step.row, "idempotency_key", key)


def _require_known_remediation(asking: Asking) -> None:
    """Refuse a remediation that this transaction does not have. One that has ended is simply ignored."""
    named, work = asking.request.remediation, asking.standing.work
    if named and not asking.remediation and not work.transaction.remediations.filter(pk=named).exists():
        raise Invalid("remediation", "This transaction has no such remediation.")


def _issue(asking: Asking, arrival: merging.Arrival, planned: rules.PlannedStep) -> Permit:
    """Return an unsaved permit. A step that has not happened takes the request's input, and a usable key."""
    step, given, remediation, now = asking.step, asking.input, asking.remediation, arrival.now
    last = step.permits[-1] if step.permits else None
    key = step.key or (last.idempotency_key if last else _derived_key(arrival, planned.step.id))
    has_new_input = remediation is None and given.differs_from_stored(step)
    if has_new_input and not step.row.erased:
        arrival.change(step.row, "input", given.redacted)
        arrival.warnings = [each for each in arrival.warnings if not each.startswith("step.input differs")]
    was_sent = any(attempt.outcome != rules.AttemptOutcome.NOT_SENT for attempt in step.attempts)
    if remediation is None and (planned.needs_new_key or (has_new_input and was_sent)):
        key = new_key(asking.request.step.idempotency.key or _derived_key(arrival, planned.step.id))
        if step.key:
            arrival.change(step.row, "idempotency_key", key)

    limits = [now + timedelta(seconds=asking.request.seconds), planned.verdict.until]
    closed = asking.standing.closed
    permit = Permit(
        step=step.row,
        runner=asking.runner,
        arrival=arrival.number,
        at=now,
        act_before=min(filter(None, [*limits, remediation.act_before if remediation else None])),
        idempotency_key=key,
        key_is_declared=bool(step.key),
        input_digest=given.digest if given.is_given else step.digest_of(step.input),
        input_hmac=given.hmac or (last.input_hmac if last and not remediation else ""),
        remediation_id=remediation.pk if remediation else None,
        follows_id=closed[0].pk if closed and not remediation else None,
    )
    step.permits.append(permit)
    arrival.add(permit, counts=False)
    return permit


def _record_on_timelines(asking: Asking, actor: Agent) -> None:
    work, closed = asking.standing.work, asking.standing.closed
    raise_revision(work, work.open_escalations)
    for escalation in work.open_escalations or [work.escalation(each.pk) for each in closed[:1]]:
        summary = "Asked to run a step, and was allowed to."
        text = f"{quoted(str(asking.step.row))}."
        work.record(escalation, EventKind.PERMITTED, summary, actor=actor, text=text)
