"""Deleting and restoring queues. A deleted queue's escalations stay readable to those who had a grant."""

from django.db.models import Exists, OuterRef
from django.utils import timezone

from escalations.models import OPEN, Escalation
from loose_ends.core.refusals import Conflict
from reviewers.audit import record_change
from reviewers.grants import Role, changing_access, grant, has_role
from reviewers.models import TRIAGE, Queue, Reviewer


def delete_queue(queue: Queue, *, actor: Reviewer) -> None:
    with changing_access(actor, as_administrator=True):
        if obstacle := _obstacle(queue):
            raise Conflict("queue_in_use", obstacle)
        if Queue.objects.filter(pk=queue.pk).update(deleted_at=timezone.now()):
            subject = f"queue {queue}"
            record_change(
                actor=actor, subject=subject, before={"deleted": False}, after={"deleted": True}, queue=queue
            )


def _obstacle(queue: Queue) -> str:
    if queue.slug == TRIAGE:
        return f"{TRIAGE} takes whatever no other queue does, so it stays."
    if count := queue.escalations.filter(OPEN).count():
        return f"{queue} has open cases ({count:,}). Close or transfer them first."
    if agents := ", ".join(map(str, queue.agents.filter(retired_at=None).order_by("name"))):
        return f"{queue} is the queue of {agents}. Give each another queue first."
    if rules := ", ".join(queue.routing_rules.values_list("name", flat=True)):
        return f"Routing rules send work to {queue}: {rules}. Change or remove them first."
    return ""


def restore_queue(queue_id: int, *, actor: Reviewer | None) -> None:
    """Put a deleted queue back in use. With no actor, Loose Ends is restoring it because work arrived."""
    with changing_access(actor, as_administrator=True):
        queue = Queue.with_deleted.select_related("owner").get(pk=queue_id)
        if not queue.deleted_at:
            return
        before = {"deleted": True, "owner": queue.owner}
        # While the queue was deleted, its owner may have lost the grant without a successor being named.
        if not has_role(queue.owner, queue, Role.MANAGER):
            queue.owner = actor or Queue.objects.get(slug=TRIAGE).owner
        queue.deleted_at = None
        queue.save(update_fields=["owner", "deleted_at"])
        grant(queue.owner, queue, Role.MANAGER)
        after = {"deleted": False, "owner": queue.owner} | ({} if actor else {"because": "work arrived"})
        record_change(actor=actor, subject=f"queue {queue}", before=before, after=after, queue=queue)


def restore_queues_with_work() -> None:
    """Restore any deleted queue that has open cases.

    A handoff can race with the deletion, or belong to a transaction that was already in the queue.
    """
    has_work = Exists(Escalation.objects.filter(OPEN, queue=OuterRef("pk")))
    for queue in Queue.with_deleted.filter(has_work, deleted_at__isnull=False):
        restore_queue(queue.pk, actor=None)
