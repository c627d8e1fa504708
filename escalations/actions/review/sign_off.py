"""A manager's sign-off of an escalation that was closed as attested or unknown."""

from uuid import UUID

from escalations.actions.unit_of_work import require_revision, working_on
from escalations.models.choices import EventKind
from escalations.schemas.escalations import SigningOff
from loose_ends.core.refusals import Conflict
from reviewers.grants import Role
from reviewers.models import Reviewer


def sign_off(escalation_id: UUID, signing: SigningOff, *, actor: Reviewer) -> None:
    """Record a manager's sign-off, leaving the outcome unchanged.

    A queue may have only one manager, so signing off one's own closing is allowed, and the event says so.
    """
    with working_on(escalation_id, actor=actor, role=Role.MANAGER) as (work, escalation):
        if escalation.signed_off_by:
            raise Conflict("signed_off", f"{escalation.signed_off_by} has already signed this off.")
        if not escalation.needs_sign_off:
            raise Conflict("nothing_to_sign_off", "Only a closing as unknown or attested is signed off.")
        require_revision(escalation, signing.revision)
        escalation.signed_off_at, escalation.signed_off_by = work.now, actor
        is_own = escalation.events.filter(kind=EventKind.CLOSED, reviewer=actor).exists()
        summary = f"Signed off {'their own' if is_own else 'the'} closing as {escalation.outcome}."
        work.record(escalation, EventKind.SIGNED_OFF, summary, actor=actor, text=signing.reason)
