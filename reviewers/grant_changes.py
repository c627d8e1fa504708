"""Listing, giving, narrowing and taking away the grants of people and teams."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import Group
from django.db.models import QuerySet
from guardian.shortcuts import assign_perm

from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.rules import Kind
from reviewers.audit import record_change
from reviewers.decision_rights import EVERY_KIND
from reviewers.grants import PERMISSIONS, ROLES, Role, changing_access, grant, require_role
from reviewers.models import Queue, Reviewer, ReviewerGrant, TeamGrant

Holder = Reviewer | Group


@dataclass(frozen=True)
class Grant:
    """A person's or team's role in a queue. `kinds` limits a reviewer to some kinds of remediation."""

    holder: Holder
    queue: Queue
    role: Role
    kinds: list[str] | None

    @property
    def is_to_team(self) -> bool:
        return isinstance(self.holder, Group)


def grants_in(queue: Queue) -> list[Grant]:
    people, teams = (model.objects.filter(content_object=queue) for model in (ReviewerGrant, TeamGrant))
    return _grants_from(teams) + _grants_from(people)


def grants_to(holder: Holder) -> list[Grant]:
    """Return a team's grants, or a person's own grants and those of their teams."""
    own = _grants_from(_rows(holder))
    if isinstance(holder, Group):
        return own
    return own + _grants_from(TeamGrant.objects.filter(group__user=holder))


def set_grant(
    holder: Holder, queue: Queue, role: Role | None, kinds: Collection[Kind] = EVERY_KIND, *, actor: Reviewer
) -> None:
    """Replace the holder's grant in the queue. No `role` removes it, and `kinds` limits only a reviewer."""
    if role == Role.REVIEWER and not kinds:
        raise Invalid("kinds", "Tick at least one kind of decision, or choose the viewer role.")
    is_limited = role == Role.REVIEWER and set(kinds) != EVERY_KIND
    limit = [kind.value for kind in Kind if kind in kinds] if is_limited else None
    with changing_access(actor):
        require_role(actor, queue, Role.MANAGER)
        queue.refresh_from_db(fields=["owner", "deleted_at"])
        if holder == queue.owner and role != Role.MANAGER and not queue.deleted_at:
            raise Conflict("owner", f"{holder} owns {queue}. Make someone else its owner first.")
        rows = _rows(holder).filter(content_object=queue)
        with _auditing(holder, queue, actor):
            rows.delete()
            for included, codename in PERMISSIONS.items():
                if role and included <= role:
                    assign_perm(codename, holder, queue)
            rows.filter(permission__codename=PERMISSIONS[Role.REVIEWER]).update(kinds=limit)


def widen_grant(person: Reviewer, queue: Queue, role: Role) -> None:
    """Give the person at least this role. The command line uses it, and never takes a role away."""
    with changing_access(None), _auditing(person, queue, None):
        grant(person, queue, role)


@contextmanager
def _auditing(holder: Holder, queue: Queue, actor: Reviewer | None) -> Iterator[None]:
    """Audit any change to the holder's own grant, even if a team or the administrator role covers it."""
    before = _audit_fields(holder, queue)
    yield
    subject = f"grant to {'team ' if isinstance(holder, Group) else ''}{holder} in {queue}"
    after = _audit_fields(holder, queue)
    record_change(actor=actor, subject=subject, before=before, after=after, queue=queue)


def _audit_fields(holder: Holder, queue: Queue) -> dict[str, Any]:
    found = _grants_from(_rows(holder).filter(content_object=queue))
    if not found:
        return {}
    [held] = found
    return {"role": str(held.role)} | ({"kinds": held.kinds or "all"} if held.role == Role.REVIEWER else {})


def _rows(holder: Holder) -> QuerySet[Any]:
    if isinstance(holder, Group):
        return TeamGrant.objects.filter(group=holder)
    return ReviewerGrant.objects.filter(user=holder)


def _grants_from(rows: QuerySet[Any]) -> list[Grant]:
    """Turn permission rows into grants. Each grant has a row for its role and for each lesser role."""
    holder_field = "group" if rows.model is TeamGrant else "user"
    grants: dict[tuple[str, str], Grant] = {}
    for row in rows.select_related(holder_field, "content_object", "permission"):
        role = ROLES[row.permission.codename]
        each = Grant(getattr(row, holder_field), row.content_object, role, row.kinds)
        key = (each.queue.slug, str(each.holder))
        if key not in grants or each.role > grants[key].role:
            grants[key] = each
    return [grants[key] for key in sorted(grants)]
