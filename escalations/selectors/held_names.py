"""Who holds a name, who waits for whom, and which held names a person may see."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db.models import BigIntegerField, Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from escalations.models import Escalation, Remediation, TouchedName, TurnedAway
from escalations.models.choices import RemediationState
from escalations.models.held_names import HELD, HeldFor
from escalations.selectors.access import Actor, parse_id
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Forbidden, NotFound
from loose_ends_client.rules import Kind
from reviewers.grants import Role, require_role, roles_of
from reviewers.models import Queue, Reviewer
from transactions.models import Agent

# A TouchedName from `with_cases`.
NameWithCase = Any


def digest_of_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def holders_of(names: Sequence[TouchedName]) -> QuerySet[TouchedName]:
    """Return other transactions' holds on these names of one transaction, the oldest first."""
    same = Q(*(Q(queue=name.queue_id, digest=name.digest) for name in names), _connector=Q.OR)
    held = TouchedName.objects.filter(HELD, same).exclude(transaction=names[0].transaction_id)
    return held.order_by("held_since", "pk")


@compiled
def _held_by_others(digests: list[str], queue_id: int, transaction_id: int) -> QuerySet[TouchedName]:
    held = TouchedName.objects.filter(HELD, digest__in=digests, queue=queue_id)
    return held.exclude(transaction=transaction_id).only("pk")


def is_any_held(names: Sequence[TouchedName]) -> bool:
    """Return quickly whether `holders_of` would find anything. The names must be in one queue."""
    return bool(_held_by_others([name.digest for name in names], names[0].queue_id, names[0].transaction_id))


def carried_out_by(agent: Agent, runner: str, among: Sequence[int]) -> set[int]:
    """Return those transactions on which this runner is carrying out a decision that lets its work go on."""
    started = Remediation.objects.filter(transaction__in=among, state=RemediationState.STARTED)
    started = started.filter(agent=agent, runner=runner)
    resuming = [kind for kind in Kind if kind.goes_on or kind == Kind.REJECT]
    return set(started.filter(kind__in=resuming).values_list("transaction", flat=True))


def all_wait_for(transaction_id: int, holders: Sequence[TouchedName]) -> bool:
    """Return whether each holder is only an open escalation, and waits for this transaction in its turn.

    It may wait through others. Then neither could ever close, so the one that asks may go on.
    """
    if any(name.held_for != HeldFor.ESCALATION for name in holders):
        return False
    found, newest = set[int](), {transaction_id}
    while newest:
        waits = TurnedAway.objects.filter(held__transaction__in=newest)
        waits = waits.exclude(held__held_for="").exclude(asked__waiting_step="")
        newest = set(waits.values_list("asked__transaction", flat=True)) - found
        found |= newest
    return {name.transaction_id for name in holders} <= found


def with_cases(names: QuerySet[TouchedName]) -> QuerySet[NameWithCase]:
    """Add each transaction's escalation, an open one if it has any, and the queue that answers for it.

    That queue is the escalation's, wherever it was routed. Without an escalation, it is the name's own.
    """
    cases = Escalation.objects.filter(transaction=OuterRef("transaction")).order_by("-closed_at", "-pk")
    return names.select_related("transaction__agent", "queue").annotate(
        case_id=Subquery(cases.values("pk")[:1]),
        case_outcome=Subquery(cases.values("outcome")[:1]),
        case_queue=Coalesce(Subquery(cases.values("queue")[:1]), "queue", output_field=BigIntegerField()),
    )


def held_names(roles: Mapping[int, Role], containing: str = "") -> QuerySet[NameWithCase]:
    """Return the names that are held in the queues that a person manages, or by those queues' cases."""
    managed = [queue for queue, role in roles.items() if role >= Role.MANAGER]
    names = with_cases(TouchedName.objects.filter(HELD))
    if containing:
        names = names.filter(Q(name__icontains=containing) | Q(digest=digest_of_name(containing)))
    waits = with_cases(TouchedName.objects.exclude(waiting_step="")).filter(case_queue__in=list(roles))
    counted = TurnedAway.objects.filter(Exists(waits.filter(pk=OuterRef("asked"))), held=OuterRef("pk"))
    waiting = Subquery(counted.values("held").annotate(count=Count("pk")).values("count"))
    names = names.filter(Q(queue__in=managed) | Q(case_queue__in=managed))
    return names.annotate(waiting=Coalesce(waiting, 0))  # type: ignore[no-any-return]


def get_name(name_id: UUID | str, *, actor: Actor, role: Role = Role.MANAGER) -> NameWithCase:
    """Load a name, if the person has this role in the queue that answers for it."""
    name = with_cases(TouchedName.objects.filter(pk=parse_id(name_id))).first()
    if name is None or not isinstance(actor, Reviewer):
        raise NotFound
    roles = roles_of(actor)
    if name.case_queue not in roles and roles.get(name.queue_id) == Role.MANAGER:
        raise Forbidden("A case in another queue holds this name. A manager of that queue can release it.")
    require_role(actor, Queue.with_deleted.select_related("owner").get(pk=name.case_queue), role)
    return name
