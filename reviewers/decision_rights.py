"""Which kinds of remediation a person may decide. Their own grant and their teams' add up."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from loose_ends.core.refusals import Forbidden
from loose_ends_client.rules import Kind
from reviewers.grants import PERMISSIONS, Role, grants_of, has_role
from reviewers.models import Queue, Reviewer, ReviewerGrant, TeamGrant

EVERY_KIND = frozenset(Kind)
_REVIEWING = Q(permission__codename=PERMISSIONS[Role.REVIEWER])


def decidable_kinds(reviewer: Reviewer, queue: Queue) -> frozenset[Kind]:
    """Return the kinds that the person may decide or approve in the queue. A viewer has none."""
    return kinds_by_queue(reviewer, queue.pk).get(queue.pk, frozenset())


def kinds_by_queue(reviewer: Reviewer, queue_id: int | None = None) -> dict[int, frozenset[Kind]]:
    """Return the kinds that the person may decide, by queue id, in one query."""
    if not reviewer.is_active:
        return {}
    if reviewer.is_superuser:
        queue_ids = Queue.objects.values_list("pk", flat=True) if queue_id is None else [queue_id]
        return dict.fromkeys(queue_ids, EVERY_KIND)
    found: dict[int, frozenset[Kind]] = {}
    for granted_on, codename, kinds in grants_of(reviewer, queue_id):
        if codename == PERMISSIONS[Role.REVIEWER]:
            granted = EVERY_KIND if kinds is None else frozenset(map(Kind, kinds))
            found[granted_on] = granted | found.get(granted_on, frozenset())
    return found


def may_give_standing_order(reviewer: Reviewer, queue: Queue) -> bool:
    return has_role(reviewer, queue, Role.MANAGER) and Kind.CONFIRM in decidable_kinds(reviewer, queue)


def not_granted(queue: Queue) -> str:
    return f"Your access to {queue} does not include that decision. Ask {queue.owner}."


def require_kind(reviewer: Reviewer, queue: Queue, kind: str) -> frozenset[Kind]:
    """Refuse unless the person may decide `kind` in the queue. Return all the kinds that they may."""
    granted = decidable_kinds(reviewer, queue)
    if kind not in granted:
        raise Forbidden(not_granted(queue), "kind_not_granted")
    return granted


def people_deciding(queue: Queue, *kinds: str) -> QuerySet[Reviewer]:
    """Return the active people who may decide all of these kinds in the queue."""
    people = Reviewer.objects.filter(is_active=True)
    for kind in kinds:
        granted = _REVIEWING & _covering(kind) & Q(content_object=queue)
        people = people.filter(
            Q(is_superuser=True)
            | Q(pk__in=ReviewerGrant.objects.filter(granted).values("user"))
            | Q(pk__in=TeamGrant.objects.filter(granted).values("group__user"))
        )
    return people


def lacks_grant(person: str, queue: str, kind: str | None = None) -> Q:
    """Return a filter for rows whose person may not review in the row's queue, or decide the row's kind.

    The arguments are field names. `kind` may instead be a Kind, which then applies to every row.
    """
    covering = Q() if kind is None else _covering(kind if isinstance(kind, Kind) else OuterRef(kind))
    granted = _REVIEWING & Q(content_object=OuterRef(queue)) & covering
    return Q(**{f"{person}__is_active": False}) | Q(
        ~Exists(ReviewerGrant.objects.filter(granted, user=OuterRef(person))),
        ~Exists(TeamGrant.objects.filter(granted, group__user=OuterRef(person))),
        **{f"{person}__is_superuser": False},
    )


def _covering(kind: str | OuterRef) -> Q:
    return Q(kinds__isnull=True) | Q(kinds__contains=[kind])
