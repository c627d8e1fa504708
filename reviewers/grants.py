"""Who may do what in which queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from guardian.shortcuts import assign_perm

from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Forbidden, NotFound
from reviewers.models import Queue, Reviewer, ReviewerGrant, TeamGrant


class Role(IntEnum):
    """Each role includes the ones before it."""

    VIEWER = 1
    REVIEWER = 2
    MANAGER = 3

    def __str__(self) -> str:
        return self.name.lower()


PERMISSIONS = {Role.VIEWER: "view_queue", Role.REVIEWER: "review_queue", Role.MANAGER: "manage_queue"}
ROLES = {codename: role for role, codename in PERMISSIONS.items()}
_ACCESS_LOCK = int.from_bytes(b"LEaccess")


@contextmanager
def changing_access(actor: Reviewer | None, *, as_administrator: bool = False) -> Iterator[None]:
    """Open a database transaction that holds the lock on access changes, and reload the actor's rights.

    Without the lock, two administrators could remove each other, or a person could become a queue's owner
    while being deactivated. With `as_administrator`, refuse an actor who is not one.
    """
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ACCESS_LOCK])
        if actor:
            actor.refresh_from_db(fields=["is_active", "is_superuser"])
            if as_administrator:
                require_administrator(actor)
        yield


def grant(reviewer: Reviewer, queue: Queue, role: Role) -> None:
    """Give the person at least this role, with every kind of remediation. Nothing is taken away."""
    for included, codename in PERMISSIONS.items():
        if included <= role:
            assign_perm(codename, reviewer, queue)
    if role >= Role.REVIEWER:
        ReviewerGrant.objects.filter(user=reviewer, content_object=queue).update(kinds=None)


def roles_of(reviewer: Reviewer, queue_id: int | None = None) -> dict[int, Role]:
    """Return the reviewer's role by queue id, in one query.

    Only grants on a queue count. guardian's own listing would also honour a global permission, and would
    answer for a deactivated person.
    """
    if not reviewer.is_active:
        return {}
    if reviewer.is_superuser:
        queue_ids = Queue.with_deleted.values_list("pk", flat=True) if queue_id is None else [queue_id]
        return dict.fromkeys(queue_ids, Role.MANAGER)
    roles: dict[int, Role] = {}
    for granted_on, codename, _ in grants_of(reviewer, queue_id):
        roles[granted_on] = max(ROLES[codename], roles.get(granted_on, Role.VIEWER))
    return roles


def grants_of(reviewer: Reviewer, queue_id: int | None) -> list[tuple[int, str, list[str] | None]]:
    """Return (queue id, permission, kinds) for the person's and their teams' grants, in one queue or all."""
    return _grants_in_all(reviewer.pk) if queue_id is None else _grants_in_one(reviewer.pk, queue_id)


def _grants(reviewer_id: int, queue_id: int | None = None) -> QuerySet[Any]:
    where = Q() if queue_id is None else Q(content_object=queue_id)
    columns = ("content_object", "permission__codename", "kinds")
    own = ReviewerGrant.objects.filter(where, user=reviewer_id).values_list(*columns)
    return own.union(TeamGrant.objects.filter(where, group__user=reviewer_id).values_list(*columns), all=True)


_grants_in_all, _grants_in_one = compiled(_grants), compiled(_grants)


def has_role(reviewer: Reviewer, queue: Queue, role: Role) -> bool:
    return roles_of(reviewer, queue.pk).get(queue.pk, 0) >= role


def require_role(reviewer: Reviewer, queue: Queue, role: Role) -> Role:
    """Return the person's role if it is at least `role`. With no grant at all, raise NotFound."""
    held = roles_of(reviewer, queue.pk).get(queue.pk)
    if held is None:
        raise NotFound
    if held < role:
        raise Forbidden(
            f"This needs the {role} role in {queue.slug}, and you are a {held}. Ask {queue.owner}."
        )
    return held


def require_administrator(reviewer: Reviewer) -> None:
    if not (reviewer.is_active and reviewer.is_superuser):
        raise Forbidden("Only an administrator can do this.")


def people_with(queue: Queue, role: Role, *, administrators: bool = True) -> QuerySet[Reviewer]:
    """Return the active people who have at least this role in the queue.

    With `administrators=False`, an administrator counts only if they have a grant or own the queue.
    """
    granted = {"content_object": queue, "permission__codename": PERMISSIONS[role]}
    return Reviewer.objects.filter(
        (Q(is_superuser=True) if administrators else Q(is_superuser=True, pk=queue.owner_id))
        | Q(pk__in=ReviewerGrant.objects.filter(**granted).values("user"))
        | Q(pk__in=TeamGrant.objects.filter(**granted).values("group__user")),
        is_active=True,
    )
