"""Opens an escalation for an agent's handoff, or recognises the handoff as a repeat."""

from dataclasses import dataclass

from django.db import IntegrityError
from django.db.models import Model

from escalations.actions.intake.evidence import (
    close_settled,
    merge_evidence,
    record_arrival,
    record_refused,
    salvage,
)
from escalations.actions.intake.open_by_server import follow_routing, routing_facts
from escalations.actions.intake.raised_amounts import salvage_amount
from escalations.actions.intake.reopening import question_endings
from escalations.actions.remediation.callback_signing import same_origin
from escalations.actions.unit_of_work import (
    Work,
    working_on,
    working_on_new_transaction,
    working_on_transaction,
)
from escalations.domain import labels
from escalations.domain.checklist import checklist_of
from escalations.domain.permits import may_lack_permits
from escalations.domain.routing import explain, first_route, shared_route
from escalations.domain.situation import Situation, load_situations
from escalations.models import Escalation, Event, PausedAction
from escalations.models.choices import EventKind, Reason
from escalations.schemas.escalations import Handoff, PostedPausedAction, approvals_needed
from escalations.selectors.access import RELATED
from loose_ends.core.db.fast import bulk_write, prepared
from loose_ends.core.encryption import seal
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.exact_json import dumps
from loose_ends_client.rules import AttemptOutcome
from transactions import merging
from transactions.evidence import StepEvidence
from transactions.models import Agent, Expectation, Step, Transaction
from transactions.schemas.evidence import PostedStep
from transactions.schemas.parsing import digest

_MAIN_STEP = "main"
_REFERRED_TO = (Transaction, Step, Expectation, Event)
_EXISTING_AND_IDS = f"""
    SELECT EXISTS(SELECT FROM escalations_escalation WHERE agent_id = %s AND key = %s),
        EXISTS(SELECT FROM transactions_transaction WHERE agent_id = %s AND external_id = %s),
        {", ".join(map(bulk_write.reserve_ids_sql, _REFERRED_TO))}"""
# These fields are not redacted, so they are kept off the timeline.
_PRIVATE = ("resume", "callback_url")


@dataclass(frozen=True)
class Receipt:
    situation: Situation
    created: bool


def hand_over(handoff: Handoff, *, actor: Agent) -> Receipt:
    """Store the handoff, in a fixed number of queries however many steps, attempts and checks it has."""
    if handoff.callback_url and not _may_be_called(handoff.callback_url, actor):
        raise Invalid(
            "callback_url", "This must have the scheme, host and port of the agent's registered URL."
        )
    content = handoff.without_defaults().content()
    fingerprint, size = digest(content), len(dumps(content))
    key_in_use, ids = _check_and_reserve_ids(handoff, actor)
    if ids and not handoff.later_evidence:
        try:
            with working_on_new_transaction(handoff.transaction_id, ids, actor=actor) as work:
                opened = _open(work, handoff, fingerprint, size=size, actor=actor)
            return Receipt(opened, created=True)
        except IntegrityError:  # Another request has just taken the key, or the transaction's id.
            key_in_use = _is_key_in_use(handoff, actor)
    if not key_in_use:
        try:
            with working_on_transaction(handoff.transaction_id, actor=actor) as work:
                opened = _open(work, handoff, fingerprint, size=size, actor=actor)
                for posted in handoff.later_evidence:
                    # In the same commit, so that nobody sees the handoff without its later evidence.
                    merge_evidence(work, opened.escalation, posted, actor=actor)
            return Receipt(work.situation(opened.escalation), created=True)
        except (IntegrityError, merging.EvidenceConflict) as error:
            # Another request with this key may have won the race, in which case this one is its repeat.
            if not _is_key_in_use(handoff, actor):
                if isinstance(error, merging.EvidenceConflict):
                    _record_conflict(handoff, error, actor=actor)
                raise
    first = Escalation.objects.select_related(*RELATED).get(agent=actor, key=handoff.key)
    if first.digest != fingerprint:
        raise _record_reused_key(first, handoff, actor=actor)
    return Receipt(load_situations([first])[0], created=False)


def _is_key_in_use(handoff: Handoff, agent: Agent) -> bool:
    return Escalation.objects.filter(agent=agent, key=handoff.key).exists()


def _may_be_called(url: str, agent: Agent) -> bool:
    registered = agent.callback_url
    # If the secret key does not open the registered URL, the two are compared when a callback is sent.
    return same_origin(url, registered) if registered else bool(agent.sealed_callback_url)


def _check_and_reserve_ids(handoff: Handoff, agent: Agent) -> tuple[bool, dict[type[Model], list[int]]]:
    """Return whether the key is in use, and ids for the new rows if both key and transaction are new."""
    posted = handoff.transaction
    id_counts = (1, max(len(posted.steps), 1) + len(handoff.paused_actions), len(posted.expectations), 1)
    ((key_in_use, is_recorded, *ids),) = prepared.run(
        _EXISTING_AND_IDS, agent.pk, handoff.key, agent.pk, handoff.transaction_id, *id_counts
    )
    return key_in_use, {} if key_in_use or is_recorded else dict(zip(_REFERRED_TO, ids, strict=True))


def _open(work: Work, handoff: Handoff, fingerprint: str, *, size: int, actor: Agent) -> Situation:
    steps, posted = work.evidence.steps, handoff.transaction
    earlier = work.open_escalations
    shared = shared_route(work.transaction)
    if work.transaction.erased_at:
        work.transaction.erased_at = None
        work.transaction.save(update_fields=["erased_at"])

    arrival = merging.Arrival(work.evidence, work.now, prefix="transaction.")
    merging.merge_details(arrival, posted)
    failed_step = handoff.failed_step or _default_failed_step(handoff, steps)
    needs_main = failed_step == _MAIN_STEP and not posted.steps and not _is_paused(handoff, _MAIN_STEP)
    merging.merge_steps(arrival, [PostedStep(id=_MAIN_STEP)] if needs_main else posted.steps)
    paused_as = {step_id: step.row.name for step_id, step in steps.items() if step.row.paused}
    actions = handoff.paused_actions
    merging.merge_paused(arrival, [action.as_step() for action in actions], approvals_needed(actions))
    if failed_step not in steps:
        raise Invalid("failed_step", f"There is no step “{failed_step}”.")
    if handoff.reason == Reason.APPROVAL_REQUIRED and not steps[failed_step].row.paused:
        merging.merge_approvals(arrival, {failed_step: True})
    if handoff.reason not in (Reason.REJECTED, Reason.APPROVAL_REQUIRED) and not steps[failed_step].attempts:
        merging.infer_attempt(arrival, steps[failed_step], AttemptOutcome.UNKNOWN)
    if work.transaction.uses_permits and may_lack_permits(work.transaction, actor):
        # An agent with no journal cannot know that a step has not run, and a restore has lost our record.
        for step in steps.values():
            if not (step.attempts or step.permits or step.row.undoes):
                merging.infer_attempt(arrival, step, AttemptOutcome.UNKNOWN)
    merging.merge_expectations(arrival, posted.expectations)
    arrival.save(size)

    escalation = Escalation(
        agent=actor,
        transaction=work.transaction,
        key=handoff.key,
        digest=fingerprint,
        title=handoff.title,
        summary=handoff.summary,
        reason=handoff.reason,
        severity=handoff.severity,
        failed_step=failed_step,
        checklist=checklist_of(work.evidence, failed_step, handoff.reason),
        offered=handoff.offered,
        state_snapshot=handoff.state_snapshot,
        resume=handoff.resume,
        sealed_callback_url=handoff.callback_url and seal(handoff.callback_url),
        warnings=[*handoff.warnings, *arrival.warnings],
        created_at=work.now,
    )
    route = shared or first_route(routing_facts(work, escalation)[0], actor)
    escalation.queue, escalation.routed_by, escalation.rule = route.queue, route.by, route.rule
    paused = [_paused(escalation, steps[a.id], a, paused_as.get(a.id, "")) for a in actions]
    opened = work.create(escalation, paused)
    if shared or work.transaction.other_amounts:
        follow_routing(work, [escalation])
    work.record(
        escalation,
        EventKind.HANDED_OVER,
        f"Handed over: {labels.REASONS[handoff.reason].text.lower()}.",
        actor=actor,
        data={"reason": handoff.reason},
        asides=[[route.queue.pk, f"It went to {route.queue} {explain(route.by, route.rule)}."]],
    )
    record_arrival(work, arrival, earlier, actor=actor)
    if arrival.is_new_evidence:
        question_endings(work)
        close_settled(work, aware=None)
    return opened


def _is_paused(handoff: Handoff, step_id: str) -> bool:
    return any(action.id == step_id for action in handoff.paused_actions)


def _default_failed_step(handoff: Handoff, stored: dict[str, StepEvidence]) -> str:
    if handoff.reason == Reason.APPROVAL_REQUIRED and handoff.paused_actions:
        return handoff.paused_actions[0].id
    attempted = {step.id: bool(step.attempts) for step in handoff.transaction.steps} or {
        step_id: bool(step.attempts)
        for step_id, step in stored.items()
        if step.attempts or not step.row.paused
    }
    last_attempted = next((step_id for step_id, was in reversed(attempted.items()) if was), None)
    return last_attempted or next(iter(attempted), _MAIN_STEP)


def _paused(
    escalation: Escalation, step: StepEvidence, action: PostedPausedAction, earlier_name: str
) -> PausedAction:
    # An LLM can reuse a tool call's id for a new call. Approving the stored call would then run the new one.
    disputed = None
    if earlier_name and action.name and digest(action.name) != digest(earlier_name):
        disputed = {"name": action.name, "input": action.input}
    elif action.input is not None and step.digest_of(action.input) not in step.known_inputs():
        disputed = action.input
    return PausedAction(
        escalation=escalation,
        step=step.row,
        destination=action.destination,
        consequence=action.consequence,
        disputed_input=disputed,
    )


def _record_conflict(handoff: Handoff, conflict: Conflict, *, actor: Agent) -> None:
    with working_on_transaction(handoff.transaction_id, actor=actor) as work:
        salvage(work, handoff.transaction.steps, actor=actor)
        salvage_amount(work, handoff.transaction.amount, actor=actor)
        newest = work.transaction.escalations.order_by("-created_at").values_list("pk", flat=True)[:1]
        escalations = work.open_escalations or [work.escalation(pk) for pk in newest]
        record_refused(work, escalations, _public(handoff), conflict, actor=actor)


def _record_reused_key(first: Escalation, handoff: Handoff, *, actor: Agent) -> Conflict:
    refusal = Conflict(
        "key_reused",
        "This key was used for a handoff with other content. Add to that one as evidence, or use a new key.",
        escalation_id=str(first.pk),
    )
    # The attempts belong to the transaction that the refused handoff names, which may be another one.
    signs = map(merging.signs_of_writes, handoff.transaction.steps)
    is_its_own = first.transaction.external_id == handoff.transaction_id
    if is_its_own or any(step.attempts or step.checks for step in signs):
        with working_on_transaction(handoff.transaction_id, actor=actor) as work:
            salvage(work, handoff.transaction.steps, actor=actor)
    with working_on(first.pk, actor=actor) as (work, escalation):
        if is_its_own:
            salvage_amount(work, handoff.transaction.amount, actor=actor)
        record_refused(work, [escalation], _public(handoff), refusal, actor=actor)
    return refusal


def _public(handoff: Handoff) -> dict[str, object]:
    return {name: value for name, value in handoff.content().items() if name not in _PRIVATE}
