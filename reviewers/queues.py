"""Adding, finding and changing queues."""

import re
from collections.abc import Mapping
from typing import Any

from loose_ends.core.refusals import Conflict, Invalid, NotFound
from reviewers.audit import record_change
from reviewers.decision_rights import may_give_standing_order
from reviewers.grants import Role, changing_access, grant, people_with, require_role
from reviewers.models import ON_CALL, Queue, Reviewer
from reviewers.people import clean_email, find_reviewer

_SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


def find_queue(slug: str) -> Queue | None:
    slug = slug.strip().lower()
    return Queue.objects.select_related("owner").filter(slug=slug).first() if _SLUG.fullmatch(slug) else None


def get_queue(slug: str, *, actor: Reviewer, role: Role) -> Queue:
    queue = find_queue(slug)
    if queue is None:
        raise NotFound
    require_role(actor, queue, role)
    return queue


def add_queue(slug: str, *, owner: Reviewer, actor: Reviewer | None = None) -> Queue:
    """Add a queue. Adding it again with the same owner changes nothing."""
    slug = slug.strip().lower()
    if not _SLUG.fullmatch(slug):
        raise Invalid("slug", "Use up to 50 letters, digits, hyphens and underscores, such as card-payments.")
    with changing_access(actor, as_administrator=True):
        owner = find_reviewer(owner.email, "owner")
        queue, created = Queue.with_deleted.get_or_create(slug=slug, defaults={"owner": owner})
        if queue.deleted_at:
            detail = f"A deleted queue is called {slug}. Restore it in Settings, or choose another name."
            raise Conflict("queue_exists", detail)
        if queue.owner != owner:
            raise Conflict("queue_exists", f"The queue {slug} already exists, and {queue.owner} owns it.")
        grant(owner, queue, Role.MANAGER)
        if created:
            record_change(actor=actor, subject=f"queue {slug}", after={"owner": owner}, queue=queue)
    return queue


def change_queue(
    slug: str, changes: Mapping[str, Any], *, actor: Reviewer, with_rotas: bool = False
) -> Queue:
    """Change a queue's settings. `changes` maps Queue's fields to values that are already validated.

    `owner` is an email address, and `deadlines` are merged with the stored ones. Unless `with_rotas` is set,
    `chain` lists only people, and the rotas keep their places among them.
    """
    with changing_access(actor):
        found = get_queue(slug, actor=actor, role=Role.MANAGER)
        queue = Queue.objects.select_for_update(no_key=True).get(pk=found.pk)
        if "standing_order_amounts" in changes:
            changes = {**changes, "standing_order_by": _giver(queue, changes, actor)}
        before = {name: getattr(queue, name) for name in changes}
        for name, value in changes.items():
            setattr(queue, name, _stored_value(queue, name, value, with_rotas))
        queue.version += 1
        queue.save()
        grant(queue.owner, queue, Role.MANAGER)
        after = {name: getattr(queue, name) for name in changes}
        record_change(actor=actor, subject=f"queue {queue.slug}", before=before, after=after, queue=queue)
    return queue


def _giver(queue: Queue, changes: Mapping[str, Any], actor: Reviewer) -> Reviewer | None:
    """Return whose standing order it is now. Any manager may end one."""
    if not changes["standing_order_amounts"]:
        return None
    if not may_give_standing_order(actor, queue):
        raise Invalid(
            "standing_order.under_amount",
            f"A standing order acts in your name, and your access to {queue} does not include Continue.",
        )
    return actor


def _stored_value(queue: Queue, name: str, value: Any, with_rotas: bool) -> Any:
    match name:
        case "owner":
            return find_reviewer(value, "owner")
        case "deadlines":
            stored = queue.deadlines
            return stored | {str(each): stored.get(each, {}) | seconds for each, seconds in value.items()}
        case "chain":
            return _clean_chain(queue, value, with_rotas)
    return value


def _clean_chain(queue: Queue, entries: list[str], with_rotas: bool) -> list[str]:
    chain = [
        entry
        if with_rotas and entry.startswith(ON_CALL)
        else _clean_chain_member(queue, entry, f"chain[{index}]")
        for index, entry in enumerate(entries)
    ]
    for index, entry in enumerate(() if with_rotas else queue.chain):
        if entry.startswith(ON_CALL):
            chain.insert(index, entry)
    return chain


def _clean_chain_member(queue: Queue, email: str, path: str) -> str:
    email = clean_email(email, path)
    if email != queue.owner.email and not people_with(queue, Role.VIEWER).filter(email=email).exists():
        raise Invalid(
            path, f"{email} has no access to {queue}, so could be told nothing. Give them access first."
        )
    return email
