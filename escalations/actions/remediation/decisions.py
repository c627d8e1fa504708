"""Deciding on a remediation, approving it as a second person, and cancelling it before it starts."""

from collections.abc import Set
from datetime import timedelta
from uuid import UUID

from escalations.actions.lookups.asked_checks import ask_connections
from escalations.actions.ownership.claims import require_free, take_claim
from escalations.actions.ownership.holds import take_off_hold
from escalations.actions.transitions import (
    already_under_way,
    cancel_remediation,
    expire_if_due,
    move_remediation,
    queue_callback,
)
from escalations.actions.unit_of_work import Work, require_revision, working_on, working_on_remediation
from escalations.domain import labels
from escalations.domain.approvals import counts_as, missing_grant, second_approval_reason
from escalations.domain.local_times import in_current_zone
from escalations.domain.situation import Situation
from escalations.domain.standing_order import why_not_covered
from escalations.models import Batch, Escalation, Remediation
from escalations.models.choices import Callback, EventKind, RemediationState
from escalations.schemas.escalations import Decision, Remark
from loose_ends.core.refusals import Conflict, Forbidden, Invalid
from loose_ends_client import rules
from loose_ends_client.rules.phrases import sentence
from reviewers.decision_rights import decidable_kinds, may_give_standing_order, require_kind
from reviewers.models import Reviewer
from transactions.agents import RETIRED


def decide(
    escalation_id: UUID,
    decision: Decision,
    *,
    actor: Reviewer,
    batch: Batch | None = None,
    as_proposal: bool | None = None,
) -> Remediation:
    """Claim the escalation and create the remediation that the actor decided on.

    Pass `batch` when the decision is one item of a running batch. The batch's second approval then covers it.
    Pass `as_proposal` if the actor was told whether a second person must approve, to refuse if not so.
    """
    with working_on(escalation_id, actor=actor) as (work, escalation):
        granted = require_kind(actor, escalation.queue, decision.kind)
        earlier, situation = work.in_flight, work.situation(escalation)
        plan = require_decidable(situation, earlier, decision, actor)
        require_granted(situation, plan, granted)
        if batch:
            _require_covered(situation, plan, batch)
        if as_proposal is not None:
            _require_as_told(situation, plan, as_proposal)

        # Checking a whole group must not assign all of it to one person, nor end anybody's hold.
        is_batch_check = batch is not None and decision.kind == rules.Kind.VERIFY
        if not is_batch_check:
            take_claim(work, escalation, actor)
        if earlier:
            cancel_remediation(work, earlier, "another decision replaced it.", actor=actor)
        if not is_batch_check:
            take_off_hold(work, escalation, None)
        return submit(work, escalation, decision, plan, actor=actor, batch=batch)


def require_decidable(
    situation: Situation, in_flight: Remediation | None, decision: Decision, actor: Reviewer
) -> rules.Plan:
    """Return the decision's plan, or raise if the decision is not allowed now.

    This tests everything except the actor's grant. It changes nothing.
    """
    require_free(situation.escalation, actor)
    if in_flight and in_flight.blocks_other_actions:
        raise already_under_way(in_flight)
    require_revision(situation.escalation, decision.revision)
    return require_plan(situation, decision)


def require_granted(situation: Situation, plan: rules.Plan, granted: Set[rules.Kind]) -> None:
    if why := missing_grant(situation, plan, granted):
        raise Forbidden(why, "kind_not_granted")


def _require_as_told(situation: Situation, plan: rules.Plan, as_proposal: bool) -> None:
    why = second_approval_reason(situation, plan)
    if why and not as_proposal:
        raise Conflict("approval_changed", f"This needs a second person, so you can only propose it. {why}")
    if as_proposal and not why:
        detail = "This needs no second person, so it would go to the agent at once. Read it again first."
        raise Conflict("approval_changed", detail)


def _require_covered(situation: Situation, plan: rules.Plan, batch: Batch) -> None:
    """Raise Conflict unless the batch's approval, or its not needing one, still holds for this escalation."""
    escalation = situation.escalation
    if escalation.queue_id not in batch.queues:
        raise Conflict("stale_revision", "This has moved to another queue since the bulk decision.")
    if batch.approved_by is None:
        if why := second_approval_reason(situation, plan):
            raise Conflict("needs_approval", why)
    elif missing_grant(situation, plan, decidable_kinds(batch.approved_by, escalation.queue)):
        raise Conflict("needs_approval", f"{batch.approved_by} may no longer approve this.")


def submit(
    work: Work,
    escalation: Escalation,
    decision: Decision,
    plan: rules.Plan,
    *,
    actor: Reviewer | None,
    batch: Batch | None = None,
    by_standing_order: bool = False,
) -> Remediation:
    """Send an allowed decision to the agent, or propose it if it needs a second person."""
    approved_by, situation = batch.approved_by if batch else None, work.situation(escalation)
    why = None if approved_by else second_approval_reason(situation, plan)
    if actor is None and (why or decision.kind != rules.Kind.VERIFY):
        raise Conflict("second_person", "Only people can decide this.")
    expires_at = work.now + timedelta(seconds=escalation.queue.start_within_seconds)
    remediation = Remediation(
        escalation=escalation,
        transaction=work.transaction,
        agent_id=escalation.agent_id,
        kind=decision.kind,
        also_counts_as=counts_as(situation, plan)[1:],
        reason=decision.reason,
        edits=decision.edits,
        revision=decision.revision,
        run=[planned.step.id for planned in plan.run],
        decided_by=actor,
        by_standing_order=by_standing_order,
        approved_by=approved_by,
        created_at=work.now,
        expires_at=min(expires_at, plan.until or expires_at),
    )
    to_do = labels.ACTIONS[decision.kind].to_do
    if why:
        move_remediation(work, remediation, RemediationState.PROPOSED)
        kind, summary = EventKind.PROPOSED, f"Proposed to {to_do}."
    else:
        move_remediation(work, remediation, RemediationState.PENDING)
        kind = EventKind.DECIDED
        summary = f"Decided to {to_do}." if actor else "Asked the agent to check again, on schedule."
        if by_standing_order:
            summary = f"Their standing order decided to {to_do}: a connection found the step as intended."
        if batch:
            summary += " It is part of a bulk decision" + (
                f" that {approved_by} approved." if approved_by else "."
            )
    work.record(
        escalation,
        kind,
        summary,
        actor=actor,
        remediation=remediation,
        text=decision.reason,
        data={"verdict": escalation.verdict_reason, "run": remediation.run},
        asides=[[escalation.queue_id, why]] if why else [],
    )
    if not why:
        _send(work, remediation, batch)
    return remediation


def require_plan(situation: Situation, decision: Decision) -> rules.Plan:
    if situation.escalation.agent.retired_at and situation.escalation.needs_the_agent(decision.kind):
        raise Conflict("not_offered", RETIRED)
    offered = situation.escalation.kinds
    to_do = labels.ACTIONS[decision.kind].to_do
    if decision.kind not in offered:
        offers = ", ".join(labels.label(kind, "kind").text for kind in offered) or "nothing"
        raise Conflict("not_offered", f"This agent cannot {to_do}. It offers: {offers}.")
    if decision.kind.needs_reason and not decision.reason.strip():
        raise Invalid("reason", f"Say why you want to {to_do}.")
    try:
        plan = situation.plan(decision.kind, decision.edits)
    except rules.EditError as error:
        raise Invalid(error.path, error.detail) from None
    if not plan.allowed:
        raise Conflict("unsafe", in_current_zone(" ".join(plan.obstacles), situation.now))
    return plan


def approve(remediation_id: UUID, *, actor: Reviewer) -> Remediation:
    with working_on_remediation(remediation_id, actor=actor) as (work, remediation):
        granted = require_kind(actor, remediation.escalation.queue, remediation.kind)
        expire_if_due(work, remediation)
        if remediation.state != RemediationState.PROPOSED:
            refusal = Conflict("not_proposed", f"This no longer needs approval. {_standing(remediation)}")
        elif remediation.decided_by == actor:
            raise Forbidden(
                "You proposed this, so a second, different person must approve it.", "own_proposal"
            )
        elif isinstance(plan := plan_again(work, remediation), Conflict):
            refusal = plan
        else:
            require_granted(work.situation(remediation.escalation), plan, granted)
            remediation.approved_by = actor
            move_remediation(work, remediation, RemediationState.PENDING)
            summary = (
                f"Approved {labels.decision(remediation.kind)}, which {remediation.decided_by} proposed."
            )
            work.record(
                remediation.escalation, EventKind.APPROVED, summary, actor=actor, remediation=remediation
            )
            _send(work, remediation)
            return remediation
    raise refusal


def cancel(remediation_id: UUID, remark: Remark, *, actor: Reviewer) -> Remediation:
    """Cancel a remediation that the agent does not have yet. Any reviewer may, since stopping is safe."""
    with working_on_remediation(remediation_id, actor=actor) as (work, remediation):
        if remediation.state == RemediationState.STARTED and not remediation.can_be_cancelled:
            raise Conflict("already_started", "The agent has already started, so it is too late to cancel.")
        if not remediation.in_flight:
            raise Conflict("not_pending", f"There is nothing left to cancel. {_standing(remediation)}")
        is_declined = remediation.state == RemediationState.PROPOSED and remediation.decided_by != actor
        why = "a second person declined it." if is_declined else "a reviewer called it off."
        cancel_remediation(work, remediation, why, actor=actor, text=remark.reason)
    return remediation


def _standing(remediation: Remediation) -> str:
    state = labels.label(remediation.state, "decision_state").text.lower()
    return f"{sentence(labels.decision(remediation.kind))}: {state}."


def plan_again(work: Work, remediation: Remediation) -> rules.Plan | Conflict:
    """Plan the remediation again, and return the plan if it is still allowed and runs the same steps.

    Otherwise cancel the remediation and return a Conflict, for the caller to raise once the cancellation has
    been committed.
    """
    situation = work.situation(remediation.escalation)
    try:
        plan = situation.plan(remediation.kind, remediation.edits)
    except rules.EditError as error:
        obstacles = [error.detail]
    else:
        remediation.also_counts_as = list(counts_as(situation, plan)[1:])
        obstacles = [f"{who} may no longer decide here." for who in no_longer_granted(remediation)]
        obstacles += plan.obstacles
        is_one_persons = remediation.state == RemediationState.PENDING and not remediation.approved_by_id
        if is_one_persons and (why := second_approval_reason(situation, plan)):
            obstacles.append(f"One person decided this, and it now needs two. {why}")
        if remediation.by_standing_order and not obstacles:
            obstacles += _standing_order_obstacles(situation, plan, remediation)
        if not obstacles and [planned.step.id for planned in plan.run] == remediation.run:
            return plan
    detail = " ".join(obstacles) or "The steps to run are no longer those that the reviewer saw."
    cancel_remediation(work, remediation, "it is no longer safe.", actor=None, text=detail)
    return Conflict("unsafe", in_current_zone(detail, work.now))


def _standing_order_obstacles(situation: Situation, plan: rules.Plan, remediation: Remediation) -> list[str]:
    queue = situation.escalation.queue
    if queue.standing_order_by_id != remediation.decided_by_id:
        return ["The standing order has ended, or is now another manager's."]
    if not (queue.standing_order_by and may_give_standing_order(queue.standing_order_by, queue)):
        return [f"{remediation.decided_by} no longer has the access for a standing order."]
    why = why_not_covered(situation, plan)
    return [f"The standing order no longer covers this. {why}"] if why else []


def no_longer_granted(remediation: Remediation) -> list[Reviewer]:
    """Return the people who decided or approved the remediation and no longer have the grant to."""
    people = filter(None, (remediation.decided_by, remediation.approved_by))
    queue = remediation.escalation.queue
    return [who for who in people if not decidable_kinds(who, queue).issuperset(remediation.kinds)]


def _send(work: Work, remediation: Remediation, batch: Batch | None = None) -> None:
    """Tell the agent of a pending remediation. Connections may carry a person's `verify` out instead."""
    escalation = remediation.escalation
    if remediation.decided_by_id and not escalation.needs_the_agent(remediation.kind):
        ask_connections(work, remediation, has_looked=batch is not None)
    if remediation.state != RemediationState.PENDING:
        return
    queue_callback(
        work, escalation, Callback.STARTED if escalation.agent.push else Callback.REQUESTED, remediation
    )
