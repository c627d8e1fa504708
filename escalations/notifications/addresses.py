"""Manage a queue's chat and pager addresses. A saved URL is never shown, logged or audited."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

from django.db.transaction import atomic
from django.utils import timezone

from escalations.models import Address
from escalations.models.choices import Topic
from escalations.notifications import chat
from escalations.notifications.pagers.base import Unusable
from escalations.notifications.pagers.services import pager_at
from loose_ends.core.encryption import seal, unseal
from loose_ends.core.refusals import Invalid, NotFound
from reviewers.audit import record_change
from reviewers.grants import Role
from reviewers.models import Queue, Reviewer
from reviewers.queues import get_queue

MOST_ADDRESSES = 10
LONGEST_URL = 2000
# The topics that an address can receive. The other two are only ever sent to a person.
TOPICS = tuple(topic for topic in Topic if topic not in (Topic.MENTION, Topic.OTHER))


class CheckedUrl(NamedTuple):
    url: str
    service: str


def check_urls(urls: Sequence[str], *, path: str) -> list[CheckedUrl]:
    """Validate URLs. This does DNS lookups, so call it outside a database transaction.

    `path` is the field name for errors, in which {} is replaced by the index of the refused URL.
    """
    urls = [url.strip() for url in urls]
    for index, url in enumerate(urls):
        if len(url) > LONGEST_URL:
            raise Invalid(path.format(index), f"The limit is {LONGEST_URL:,} characters.")
        if not url.isprintable() or " " in url:
            raise Invalid(path.format(index), "Give one URL, with no spaces or line breaks in it.")
    pagers = {url: inspection for url in urls if (inspection := _inspect_pager(url))}
    others = [url for url in urls if url not in pagers]
    inspections = pagers | dict(zip(others, chat.inspect(others), strict=True))
    found = [inspections[url] for url in urls]
    if problems := [(path.format(index), each.problem) for index, each in enumerate(found) if each.problem]:
        raise Invalid(*problems[0], more=problems[1:])
    return list(dict.fromkeys(CheckedUrl(url, each.service) for url, each in zip(urls, found, strict=True)))


def _inspect_pager(url: str) -> chat.Inspection | None:
    try:
        pager = pager_at(url)
    except Unusable as problem:
        return chat.Inspection(problem=str(problem))
    return chat.Inspection(pager.name, pager.refusal() or "") if pager else None


def replace_addresses(slug: str, urls: Sequence[CheckedUrl], *, actor: Reviewer) -> None:
    """Set a queue's addresses. One whose URL is unchanged keeps its name, topics and pending messages."""
    with _audited_queue(slug, actor) as queue:
        stored = {unseal(address.sealed_url): address.pk for address in queue.addresses.all()}
        queue.addresses.exclude(pk__in=[stored[each.url] for each in urls if each.url in stored]).delete()
        for each in urls:
            if each.url not in stored:
                _create(queue, each)


def add_address(slug: str, url: CheckedUrl, *, name: str, topics: Collection[str], actor: Reviewer) -> None:
    with _audited_queue(slug, actor) as queue:
        stored = {address: unseal(address.sealed_url) for address in queue.addresses.all()}
        if same := next((address for address, its_url in stored.items() if its_url == url.url), None):
            raise Invalid("url", f"This queue already has that address, as {same}.")
        if len(stored) >= MOST_ADDRESSES:
            raise Invalid("url", f"A queue can have {MOST_ADDRESSES} addresses. Remove one first.")
        _create(queue, url, name=name, muted=_muted_topics(topics))


def change_address(slug: str, address_id: UUID, *, topics: Collection[str], actor: Reviewer) -> None:
    with _audited_queue(slug, actor) as queue:
        if not queue.addresses.filter(pk=address_id).update(muted=_muted_topics(topics)):
            raise NotFound


def remove_address(slug: str, address_id: UUID, *, actor: Reviewer) -> None:
    with _audited_queue(slug, actor) as queue:
        queue.addresses.filter(pk=address_id).delete()


@contextmanager
def _audited_queue(slug: str, actor: Reviewer) -> Iterator[Queue]:
    """Lock a queue that the actor manages, and audit the changes made to its addresses in the block."""
    with atomic():
        found = get_queue(slug, actor=actor, role=Role.MANAGER)
        queue = Queue.objects.select_for_update(no_key=True).get(pk=found.pk)
        list(
            queue.addresses.select_for_update(no_key=True).order_by("pk")
        )  # Wait for incidents being opened.
        before = _audit_values(queue)
        yield queue
        record_change(
            actor=actor, subject=f"queue {queue}", before=before, after=_audit_values(queue), queue=queue
        )


def _audit_values(queue: Queue) -> dict[str, list[str]]:
    addresses = queue.addresses.order_by("pk")
    return {"notify": [f"{a}, except {', '.join(a.muted)}" if a.muted else str(a) for a in addresses]}


def _create(queue: Queue, url: CheckedUrl, **fields: object) -> None:
    sealed = seal(url.url)
    Address.objects.create(
        queue=queue, service=url.service, sealed_url=sealed, created_at=timezone.now(), **fields
    )


def _muted_topics(topics: Collection[str]) -> list[str]:
    return [topic.value for topic in TOPICS if topic not in topics]
