"""Brings in a person when a permit gets no result, or when a permitted step stays in doubt."""

from collections.abc import Collection

from escalations.actions.intake.evidence import close_settled, record_arrival
from escalations.actions.intake.overdue_agents import open_for_silence, track_progress
from escalations.actions.intake.reopening import reopen_if_surprised
from escalations.actions.permits.standing import Standing
from escalations.actions.unit_of_work import Work, working_on_recorded
from escalations.domain.permits import steps_left_to_a_connection, unsettled_steps
from escalations.models.choices import Reason
from loose_ends.core.db.fast import bulk_write
from loose_ends_client import rules
from loose_ends_client.rules.phrases import NOT_DONE, named
from transactions.evidence import unknown_attempt
from transactions.merging import Arrival
from transactions.models import Agent, Status


def handle_due_permits(transaction_id: int) -> None:
    with working_on_recorded(transaction_id) as work:
        if is_due(work):
            watch(Standing(work), expire_permits(work))


def is_due(work: Work) -> bool:
    due_at = work.transaction.permit_due_at
    return due_at is not None and due_at <= work.now


def expire_permits(work: Work) -> list[str]:
    """Store an unknown attempt for each permit whose time is up, and return the ids of their steps."""
    expired = {name: each for name, each in work.evidence.permits_out.items() if each.act_before <= work.now}
    arrival = Arrival(work.evidence, work.now)
    for step_id, permit in expired.items():
        permit.ended_at = work.now
        bulk_write.update(permit)
        step, attempt = work.evidence.steps[step_id], unknown_attempt(permit, permit.act_before)
        attempt.step, attempt.arrival = step.row, arrival.number
        step.attempts.append(attempt)
        arrival.add(attempt)
    arrival.save()
    record_arrival(work, arrival, work.open_escalations, actor=None)
    return list(expired)


def watch(standing: Standing, expired: Collection[str] = ()) -> dict[str, rules.Assessment]:
    """Escalate what is overdue, note when to look again, and return the steps' assessments.

    `expired` has the ids of the steps whose permits have just run out.
    """
    work, assessments = standing.work, standing.assess()
    times = [permit.act_before for permit in work.evidence.permits_out.values()]
    unsettled = list(unsettled_steps(work.evidence, assessments))
    if work.transaction.has_lookups:
        last_closed_id = standing.closed[0].pk if standing.closed else None
        unsettled += steps_left_to_a_connection(work.evidence, assessments, last_closed_id)
    if unsettled and not standing.with_people:
        if overdue := [each for at, each in unsettled if at <= work.now or each.step.id in expired]:
            _escalate(work, overdue[0], has_no_result=overdue[0].step.id in expired)
        else:
            times += [at for at, _ in unsettled]
    if (due_at := min(times, default=None)) != work.transaction.permit_due_at:
        work.transaction.permit_due_at = due_at
        work.touch_transaction()
    return assessments


def _escalate(work: Work, each: rules.Assessment, *, has_no_result: bool) -> None:
    name = named(each.step)
    if has_no_result:
        summary = f"The agent was about to run {name}, and never said how that ended."
        headline, why = "The agent went quiet", "the agent went quiet"
    elif not each.state.in_doubt and each.state != rules.StepState.DIFFERS:
        summary = f"The agent never learnt whether {name} happened, and has said nothing since."
        headline, why = "The agent went quiet", "the agent went quiet"
    else:
        summary = f"{name} {NOT_DONE[each.state]}, and the agent has neither settled that nor handed it over."
        headline, why = "Left unsettled", "the agent left a step unsettled"
    reason = Reason.RECONCILIATION_FAILED if each.state == rules.StepState.DIFFERS else Reason.UNKNOWN_OUTCOME
    open_for_silence(work, each.step, reason, headline, summary, why)


def store_evidence(standing: Standing, arrival: Arrival, *, size: int, actor: Agent) -> None:
    """Save what came with a request for a permit or with a result, and tell the escalations of it."""
    work = standing.work
    arrival.save(size)
    if not arrival.stores_anything:
        return
    if standing.has_escalated:
        record_arrival(work, arrival, work.open_escalations, actor=actor)
        reopen_if_surprised(work, arrival, is_result=True)
        close_settled(work, aware=None)
        # That may have closed an escalation.
        vars(standing).pop("closed", None)
    elif work.transaction.status == Status.RUNNING:
        track_progress(work)
