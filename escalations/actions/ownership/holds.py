"""Putting an escalation on hold until a given time, and taking it off hold."""

from datetime import timedelta
from uuid import UUID

from escalations.actions.ownership.claims import require_free, take_claim
from escalations.actions.transitions import already_under_way
from escalations.actions.unit_of_work import Work, working_on
from escalations.models import Escalation
from escalations.models.choices import EventKind, State
from escalations.schemas.escalations import Hold
from loose_ends.core.refusals import Invalid
from reviewers.models import Reviewer

LONGEST_HOLD = timedelta(days=30)


def hold(escalation_id: UUID, posted: Hold, *, actor: Reviewer) -> None:
    """Put the escalation on hold and claim it, so that it has an assignee when the hold ends."""
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_free(escalation, actor)
        if (running := work.in_flight) and running.escalation is escalation and running.blocks_other_actions:
            raise already_under_way(running)
        if not work.now < posted.until <= work.now + LONGEST_HOLD:
            raise Invalid("until", f"Give a time in the future, at most {LONGEST_HOLD.days} days ahead.")
        take_claim(work, escalation, actor)
        escalation.state, escalation.held_until = State.ON_HOLD, posted.until
        summary = f"Put it on hold until {posted.until:%Y-%m-%d %H:%M} UTC."
        data = {"until": posted.until}
        work.record(escalation, EventKind.HELD, summary, actor=actor, text=posted.reason, data=data)


def end_hold(escalation_id: UUID, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_free(escalation, actor)
        take_off_hold(work, escalation, "Took it off hold.", actor=actor)


def take_off_hold(
    work: Work, escalation: Escalation, summary: str | None, *, actor: Reviewer | None = None
) -> None:
    """End the escalation's hold, if it has one. Pass no `summary` if another event already says why."""
    if escalation.held_until and not escalation.is_closed:
        checking = work.in_flight and work.in_flight.escalation is escalation and work.in_flight.decided_by_id
        escalation.state, escalation.held_until = State.REMEDIATING if checking else State.OPEN, None
        if summary:
            work.record(escalation, EventKind.WOKEN, summary, actor=actor)
