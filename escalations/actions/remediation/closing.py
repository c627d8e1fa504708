"""Closing an escalation without a remediation: a reviewer closes it by hand, or the agent withdraws it."""

from uuid import UUID

from escalations.actions.intake.reopening import reopen_for_doubt
from escalations.actions.ownership.claims import require_free, take_claim
from escalations.actions.review.feedback import record_stop_judgement
from escalations.actions.transitions import close
from escalations.actions.unit_of_work import Work, require_open, require_revision, working_on
from escalations.domain.endings import ending_obstacle
from escalations.domain.labels import label
from escalations.models import Escalation
from escalations.schemas.escalations import ClosingByHand, Remark
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Outcome, wrong_writes
from reviewers.models import Reviewer
from transactions.models import Agent


def close_by_hand(escalation_id: UUID, closing: ClosingByHand, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_free(escalation, actor)
        _require_not_running(work, escalation)
        require_revision(escalation, closing.revision)
        outcome = Outcome(closing.outcome)
        if obstacle := ending_obstacle(work.situation(escalation), outcome, work.in_flight):
            raise Conflict("not_shown", obstacle)
        take_claim(work, escalation, actor)
        close(work, escalation, outcome, actor=actor, tell_agent=True, text=closing.reason)
        if closing.stopped:
            record_stop_judgement(work, escalation, closing.stopped, actor)


def withdraw(escalation_id: UUID, remark: Remark, *, actor: Agent) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_open(escalation)
        _require_not_running(work, escalation)
        close(work, escalation, Outcome.WITHDRAWN, actor=actor, tell_agent=False, text=remark.reason)
        # The agent may be finished with it, but only a person can accept a duplicate or an unapproved write.
        if wrong := wrong_writes(work.situation(escalation).assessments):
            reopen_for_doubt(work, escalation.failed_step, wrong[0])


def _require_not_running(work: Work, escalation: Escalation) -> None:
    running = work.in_flight
    if (
        running
        and running.escalation is escalation
        and running.blocks_other_actions
        and not running.can_be_cancelled
    ):
        to_do = label(running.kind, "to_do")
        detail = f"The agent has started to {to_do}. Wait for its result, or for it to time out."
        raise Conflict("in_flight", detail, remediation_id=str(running.pk))
