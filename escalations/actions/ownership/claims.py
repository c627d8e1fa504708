"""Claiming and releasing an escalation, and adding notes to it."""

from uuid import UUID

from escalations.actions.unit_of_work import Work, require_open, working_on
from escalations.models import Escalation
from escalations.models.choices import EventKind
from escalations.notifications.mentions import mentioned
from escalations.schemas.escalations import Note
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules.phrases import listed
from reviewers.grants import Role, has_role
from reviewers.models import Reviewer


def claim(escalation_id: UUID, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_free(escalation, actor)
        take_claim(work, escalation, actor)


def release(escalation_id: UUID, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_open(escalation)
        if not has_role(actor, escalation.queue, Role.MANAGER):
            require_free(escalation, actor)
        if holder := escalation.assignee:
            escalation.assignee = None
            summary = "Released it." if holder == actor else f"Released it from {holder}."
            work.record(escalation, EventKind.RELEASED, summary, actor=actor)


def add_note(escalation_id: UUID, note: Note, *, actor: Reviewer) -> None:
    with working_on(escalation_id, actor=actor) as (work, escalation):
        to = mentioned(note.text, escalation.queue)
        summary = f"Wrote a note, and mentioned {listed(to, 10)}." if to else "Wrote a note."
        work.record(
            escalation, EventKind.NOTE, summary, actor=actor, text=note.text, data={"to": to} if to else None
        )


def require_free(escalation: Escalation, actor: Reviewer) -> None:
    """Raise Conflict unless the escalation is open and is not assigned to someone else."""
    require_open(escalation)
    if (holder := escalation.assignee) not in (None, actor):
        detail = f"{holder} has claimed this. Ask them, or a manager, to release it."
        raise Conflict("claimed", detail, assignee=str(holder))


def take_claim(work: Work, escalation: Escalation, actor: Reviewer) -> None:
    if escalation.assignee != actor or escalation.claimed_at is None:
        escalation.assignee = actor
        work.record(escalation, EventKind.CLAIMED, "Claimed it.", actor=actor)
