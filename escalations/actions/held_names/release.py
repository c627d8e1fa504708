"""A manager's release of a held name."""

from uuid import UUID

from escalations.actions.unit_of_work import working_on_recorded
from escalations.models.choices import EventKind
from escalations.models.held_names import HeldFor
from escalations.schemas.held_names import Release
from escalations.selectors.held_names import get_name
from loose_ends.core.refusals import Conflict
from reviewers.audit import record_change
from reviewers.models import Queue, Reviewer


def release_name(name_id: UUID, release: Release, *, actor: Reviewer) -> None:
    """Let other work use the name. What is known of the holder's steps does not change."""
    with working_on_recorded(get_name(name_id, actor=actor).transaction_id) as work:
        # Again under the lock, because the escalation may have been opened or transferred meanwhile.
        found = get_name(name_id, actor=actor)
        [name] = [each for each in work.names if each.pk == found.pk]
        if not name.held_for:
            raise Conflict("not_held", "This name is no longer held by that transaction.")
        running = work.in_flight
        if name.held_for == HeldFor.PERMIT or (
            running and running.started_at and running.blocks_other_actions
        ):
            raise Conflict("in_flight", "The agent may be changing it right now. Wait for its result.")
        name.released_at, name.released_by, name.release_reason = work.now, actor, release.reason
        if found.case_id:
            work.record(
                work.escalation(found.case_id),
                EventKind.NAME_RELEASED,
                "Released a name that this case held, so other work can use it.",
                actor=actor,
                text=f"{name.name}: {release.reason}",
            )
        # The audit can never be erased, so it gets neither the name nor the reason.
        record_change(
            actor=actor,
            subject=f"name held by {work.transaction.external_id} of {work.transaction.agent}",
            after={"released": True},
            queue=Queue.with_deleted.get(pk=found.case_queue),
        )
