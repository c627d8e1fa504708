"""Permission checks for groups and batches. Anything the actor may not see raises NotFound."""

from collections.abc import Iterable, Mapping
from uuid import UUID

from django.db.models import Q, QuerySet

from escalations.models import Batch, Escalation
from escalations.models.batch_choices import BatchState
from escalations.selectors.access import Actor, parse_id
from loose_ends.core.refusals import Forbidden, NotFound
from loose_ends_client.rules import Kind
from reviewers.grants import Role, roles_of
from reviewers.models import Reviewer


def visible_batches(actor: Reviewer, queue_ids: Iterable[int]) -> QuerySet[Batch]:
    """Return the batches entirely within these queues. An empty batch is visible only to its decider."""
    return Batch.objects.filter(Q(size__gt=0) | Q(decided_by=actor), queues__contained_by=list(queue_ids))


def awaiting_approval(actor: Reviewer, kinds: Mapping[int, frozenset[Kind]]) -> QuerySet[Batch]:
    """Return the proposed batches that `actor` could approve. `kinds` is what they may decide, by queue."""
    covered = Q()
    for kind in Kind:
        is_needed = Q(kind=kind) | Q(also_counts_as__contains=[kind])
        covered &= ~is_needed | Q(queues__contained_by=[queue for queue in kinds if kind in kinds[queue]])
    return Batch.objects.filter(covered, state=BatchState.PROPOSED).exclude(decided_by=actor)


def missing_kind(batch: Batch, kinds: Mapping[int, frozenset[Kind]]) -> str | None:
    """Return the first kind that the batch needs and that `kinds` lacks in one of its queues, or None."""
    lacking = (kind for kind in batch.kinds for queue in batch.queues if kind not in kinds.get(queue, ()))
    return next(lacking, None)


def get_batch(batch_id: UUID | str, *, actor: Actor, role: Role = Role.VIEWER, lock: bool = False) -> Batch:
    if not isinstance(actor, Reviewer):
        raise NotFound
    roles = roles_of(actor)
    found = visible_batches(actor, roles).filter(pk=parse_id(batch_id))
    if lock:
        found = found.select_for_update(no_key=True, of=["self"])
    batch = found.select_related("decided_by", "approved_by").first()
    if batch is None:
        raise NotFound
    if any(roles[queue] < role for queue in batch.queues):
        raise Forbidden(f"This needs the {role} role in every queue that this bulk decision covers.")
    return batch


def require_group(cause: str, *, actor: Actor, role: Role) -> None:
    """Raise unless the actor has `role` in at least one queue that has an escalation with this cause."""
    roles = roles_of(actor) if isinstance(actor, Reviewer) else {}
    with_cause = Escalation.objects.filter(cause=cause)
    if with_cause.filter(queue__in=[queue for queue, held in roles.items() if held >= role]).exists():
        return
    if with_cause.filter(queue__in=list(roles)).exists():
        raise Forbidden(f"This needs the {role} role in one of the group's queues.")
    raise NotFound
