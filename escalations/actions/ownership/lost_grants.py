"""Taking work away from people who have lost the grant for it. Such work is called an orphan.

A remediation that waits for a retired agent is an orphan too.

Code that removes access calls `release_orphans` afterwards. The sweep also searches for orphans, to catch a
claim or decision that was being committed at that very moment.
"""

from uuid import UUID

from django.db.models import Q, QuerySet

from escalations.actions.batches.lifecycle import orphaned_batches, stop_orphaned_batch
from escalations.actions.remediation.decisions import no_longer_granted
from escalations.actions.remediation.standing_orders import (
    end_orphaned_standing_order,
    orphaned_standing_orders,
)
from escalations.actions.review.recurring import orphaned_failures, reassign_failure
from escalations.actions.transitions import cancel_remediation
from escalations.actions.unit_of_work import working_on
from escalations.models import OPEN, Escalation, Remediation
from escalations.models.choices import NOT_STARTED, EventKind
from escalations.monitoring.failing_work import AT_A_TIME
from escalations.selectors.open_counts import open_by
from loose_ends.core.db.fast.compiled import compiled
from loose_ends_client.rules import Kind
from reviewers.decision_rights import lacks_grant
from reviewers.grants import Role, has_role
from reviewers.models import Reviewer


def release_orphans() -> None:
    """Release the first of them. The sweep finds any others."""
    for escalation_id in orphans()[:AT_A_TIME]:
        release_orphan(escalation_id)
    for batch_id in orphaned_batches():
        stop_orphaned_batch(batch_id)
    for failure_id in orphaned_failures()[:AT_A_TIME]:
        reassign_failure(failure_id)
    for queue_id in orphaned_standing_orders():
        end_orphaned_standing_order(queue_id)


def orphans() -> list[UUID]:
    """Return the ids of escalations that were claimed or decided by someone who has lost the grant."""
    # Decisions come first, because an agent could be about to start them.
    found = [*_decided_without_grant(), *_approved_without_grant(), *_for_retired_agents()]
    for assignee, queue, _ in _held_without_grant():
        found += Escalation.objects.filter(OPEN, assignee=assignee, queue=queue).values_list("pk", flat=True)
    return list(dict.fromkeys(found))


def _waiting_without_grant(person: str) -> QuerySet[Remediation, UUID]:
    lacking = lacks_grant(person, "escalation__queue", "kind")
    for kind in (Kind.APPROVE, Kind.RETRY):
        lacking |= Q(also_counts_as__contains=[kind]) & lacks_grant(person, "escalation__queue", kind)
    void = Remediation.objects.filter(lacking, state__in=NOT_STARTED)
    return void.values_list("escalation", flat=True)


_held_without_grant = compiled(lambda: open_by("assignee", "queue", where=lacks_grant("assignee", "queue")))
_decided_without_grant = compiled(lambda: _waiting_without_grant("decided_by"))
_approved_without_grant = compiled(lambda: _waiting_without_grant("approved_by"))
_for_retired_agents = compiled(
    lambda: Remediation.objects.filter(state__in=NOT_STARTED, agent__retired_at__isnull=False).values_list(
        "escalation", flat=True
    )
)


def release_orphan(escalation_id: UUID) -> None:
    """Cancel an unstarted remediation, and release the claim, of anyone who has lost the grant.

    A remediation that has started is left to finish, because the agent may already have written.
    """
    with working_on(escalation_id, actor=None) as (work, escalation):
        waiting = work.in_flight
        is_waiting = waiting and waiting.escalation is escalation and waiting.state in NOT_STARTED
        if waiting and is_waiting and (people := no_longer_granted(waiting)):
            cancel_remediation(work, waiting, f"{people[0]} {_loss(people[0])}. Nothing ran.", actor=None)
        elif waiting and is_waiting and escalation.agent.retired_at:
            cancel_remediation(work, waiting, f"{escalation.agent} was retired. Nothing ran.", actor=None)
        holder = escalation.assignee
        if holder and not escalation.is_closed and not has_role(holder, escalation.queue, Role.REVIEWER):
            escalation.assignee = None
            summary = f"Released it from {holder}, who {_loss(holder)}."
            work.record(escalation, EventKind.RELEASED, summary, actor=None)


def _loss(person: Reviewer) -> str:
    return "lost access" if person.is_active else "was deactivated"
