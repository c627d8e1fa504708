"""Confirming a case under its queue's standing order, and ending an order whose manager has lost the role."""

from contextlib import suppress

from django.db.models import F
from django.urls import reverse

from escalations.actions.remediation.decisions import require_decidable, submit
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import Work
from escalations.domain.standing_order import changes_so_far, is_candidate
from escalations.models import Escalation
from escalations.notifications.recipients import notify_person
from escalations.notifications.staleness import unchanged
from escalations.schemas.escalations import Decision
from escalations.selectors.standing_order import why_left_to_people
from loose_ends.core.refusals import Conflict
from loose_ends_client.rules import Kind
from reviewers.audit import record_change
from reviewers.decision_rights import may_give_standing_order
from reviewers.grants import changing_access
from reviewers.models import Queue


def follow_standing_order(work: Work, escalation: Escalation) -> None:
    """Confirm the case in the manager's name if the order covers it. Nobody claims it."""
    manager = escalation.queue.standing_order_by if is_candidate(escalation) else None
    if manager is None:
        return
    escalation.standing_order_tested = changes_so_far(escalation)
    situation = work.situation(escalation)
    if why_left_to_people(situation):
        return
    decision = Decision(kind=Kind.CONFIRM, revision=escalation.revision)
    with suppress(Conflict):
        plan = require_decidable(situation, work.in_flight, decision, manager)
        if work.in_flight:
            cancel_remediation(work, work.in_flight, "another decision replaced it.", actor=None)
        submit(work, escalation, decision, plan, actor=manager, by_standing_order=True)


def orphaned_standing_orders() -> list[int]:
    """Return the ids of the queues whose order was given by someone who may no longer give it."""
    ordered = Queue.with_deleted.exclude(standing_order_by=None).select_related("standing_order_by")
    return [queue.pk for queue in ordered if _is_orphaned(queue)]


def end_orphaned_standing_order(queue_id: int) -> None:
    """End the order for good, so that it does not come back unnoticed if its manager regains the role."""
    with changing_access(None):
        queues = Queue.with_deleted.filter(pk=queue_id)
        if not _is_orphaned(queue := queues.get()):
            return
        queues.update(standing_order_by=None, standing_order_amounts={}, version=F("version") + 1)
        because = f"{queue.standing_order_by} no longer has the access for it"
        record_change(
            actor=None,
            subject=f"queue {queue}",
            before={"standing_order_amounts": queue.standing_order_amounts},
            after={"standing_order_amounts": {}, "because": because},
            queue=queue,
        )
        title = f"The standing order in {queue} has ended: {because}"
        link, still_ended = (
            reverse("queue_settings", args=[queue.slug]),
            unchanged(queue, standing_order_by=None),
        )
        notify_person(queue.owner, queue, title=title, link=link, only_while=still_ended)


def _is_orphaned(queue: Queue) -> bool:
    return queue.standing_order_by is not None and not may_give_standing_order(queue.standing_order_by, queue)
