"""Transferring an escalation to another queue, or assigning it to a person."""

from uuid import UUID

from django.db.models import Q, QuerySet

from escalations.actions.ownership.claims import require_free
from escalations.actions.ownership.holds import take_off_hold
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import Work, require_open, working_on
from escalations.domain import labels
from escalations.domain.approvals import carry_approvals
from escalations.domain.timing.due_dates import end_claim, start_in_new_queue
from escalations.models import Escalation
from escalations.models.choices import EventKind, RoutedBy
from escalations.schemas.escalations import Transfer
from loose_ends.core.refusals import Conflict, Invalid
from reviewers.decision_rights import decidable_kinds
from reviewers.grants import Role, has_role, people_with, roles_of
from reviewers.models import Queue, Reviewer
from reviewers.people import clean_email


def destinations(person: Reviewer) -> QuerySet[Queue]:
    """Return the queues that this person may transfer to: their own, and those open to transfers."""
    known = Q(pk__in=list(roles_of(person))) | Q(open_to_transfers=True)
    return Queue.objects.filter(known).select_related("owner").order_by("slug")


def transfer(escalation_id: UUID, posted: Transfer, *, actor: Reviewer) -> Queue:
    """Transfer or assign the escalation. Return its new queue, which the actor may have no grant on."""
    with working_on(escalation_id, actor=actor) as (work, escalation):
        require_open(escalation)
        slug = posted.queue.strip().lower()
        queue = destinations(actor).filter(slug=slug).first() if slug else escalation.queue
        if queue is None:
            raise Invalid("queue", "There is no such queue, or you may not transfer to it.")
        assignee = _find_assignee(posted.assignee, queue, actor) if posted.assignee.strip() else None
        moves, is_manager = queue != escalation.queue, has_role(actor, escalation.queue, Role.MANAGER)
        if not is_manager:
            for each in work.open_escalations if moves else [escalation]:
                require_free(each, actor)
        if moves:
            _move(work, escalation.queue, queue, posted.reason, actor=actor)
        if assignee and assignee != escalation.assignee:
            _assign(work, escalation, assignee, "" if moves else posted.reason, actor=actor)
    return queue


def _find_assignee(email: str, queue: Queue, actor: Reviewer) -> Reviewer:
    if not has_role(actor, queue, Role.VIEWER):
        raise Invalid("assignee", f"You have no access to {queue}, so its people choose who takes it.")
    email = clean_email(email, "assignee")
    if found := people_with(queue, Role.REVIEWER).filter(email=email).first():
        return found
    raise Invalid("assignee", f"{email} is not a reviewer in {queue}. {queue.owner} can make them one.")


def _move(work: Work, source: Queue, queue: Queue, reason: str, *, actor: Reviewer) -> None:
    if running := work.in_flight:
        if running.started_at and running.blocks_other_actions:
            detail = f"The agent has started on {labels.decision(running.kind)}. Transfer it once that ends."
            raise Conflict("in_flight", detail, remediation_id=str(running.pk))
        if not running.started_at:
            # It was decided under the old queue's rules, by people who may have no grant on the new queue.
            cancel_remediation(work, running, "the case was transferred before it started.", actor=actor)
    gained = decidable_kinds(actor, queue) - decidable_kinds(actor, source)
    carry_approvals(source, work.transaction, gained)

    asides = [[source.pk, f"From {source}."], [queue.pk, f"To {queue}."]]
    # Closed escalations move too. They share the evidence, and the old queue must not see what is added.
    for pk in work.transaction.escalations.order_by("pk").values_list("pk", flat=True):
        each = work.escalation(pk)
        each.queue, each.routed_by = queue, RoutedBy.TRANSFER
        if each.is_closed:
            summary = "Transferred a later case of this transaction, and this one with it."
            work.record(each, EventKind.TRANSFERRED, summary, actor=actor, asides=asides)
            continue
        each.assignee = None
        start_in_new_queue(each, work.now)
        work.record(each, EventKind.TRANSFERRED, "Transferred it.", actor=actor, text=reason, asides=asides)
        take_off_hold(work, each, None)
        # The verdict can change, because queues differ in how long a check that found nothing stays valid.
        work.copy_for_lists(each)


def _assign(work: Work, escalation: Escalation, assignee: Reviewer, reason: str, *, actor: Reviewer) -> None:
    escalation.assignee = assignee
    end_claim(escalation, work.now)
    summary, data = f"Assigned it to {assignee}.", {"assignee": assignee.email}
    work.record(escalation, EventKind.ASSIGNED, summary, actor=actor, text=reason, data=data)
