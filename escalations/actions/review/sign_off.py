"""A manager's sign-off of a closing that rests on a person's word."""

from uuid import UUID

from escalations.actions.unit_of_work import require_revision, working_on
from escalations.domain.labels import label
from escalations.models.choices import EventKind
from escalations.schemas.escalations import SigningOff
from loose_ends.core.refusals import Conflict
from reviewers.grants import Role
from reviewers.models import Reviewer


def sign_off(
    escalation_id: UUID, signing: SigningOff, *, actor: Reviewer, evidence_shown: bool = False
) -> None:
    """Record a manager's sign-off, leaving the outcome unchanged.

    A queue may have only one manager, so signing off one's own closing is allowed, and the event says so.
    The printed record says that the manager saw the evidence only if the caller says that it showed it.
    """
    with working_on(escalation_id, actor=actor, role=Role.MANAGER) as (work, escalation):
        if escalation.signed_off_by:
            raise Conflict("signed_off", f"{escalation.signed_off_by} has already signed this off.")
        if not escalation.needs_sign_off:
            detail = "Only a case that was closed by hand, or without an answer, is signed off."
            raise Conflict("nothing_to_sign_off", detail)
        require_revision(escalation, signing.revision)
        escalation.signed_off_at, escalation.signed_off_by = work.now, actor
        is_own = escalation.events.filter(kind=EventKind.CLOSED, reviewer=actor).exists()
        closing = f"{'their own' if is_own else 'the'} closing “{label(escalation.outcome, 'outcome')}”"
        summary = f"Signed off {closing}{', while it was in question' if escalation.is_in_question else ''}."
        seen = {"evidence_shown": evidence_shown, "in_question": escalation.is_in_question}
        work.record(escalation, EventKind.SIGNED_OFF, summary, actor=actor, text=signing.reason, seen=seen)
