"""Work out who is notified. Notices are dispatched in the worker, so that actions do not wait for that."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any

from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.db.transaction import atomic

from escalations.models import Address, Event, Notice, Notification, Preference
from escalations.models.choices import Severity, Topic
from escalations.notifications.coalescing import Outgoing, coalesce
from escalations.notifications.wake_worker import wake_worker
from reviewers.decision_rights import people_deciding
from reviewers.grants import Role, people_with
from reviewers.models import Queue, Reviewer

logger = logging.getLogger(__name__)

# These topics are still sent if the escalation has moved to another queue that the person can see.
PERSONAL = (Topic.MENTION, Topic.ASSIGNMENT)
_CHUNK_SIZE = 200
_LOCK = 0x6E6F7469  # Any number that no other advisory lock uses.
_SEVERITIES = list(Severity)
_DEFAULT_PREFERENCE = Preference()


def notify_person(
    person: Reviewer, queue: Queue, *, title: str, link: str, only_while: dict[str, Any] | None = None
) -> None:
    """Email one person about something in a queue, once the current transaction commits.

    `link` is a path on this site, or a whole URL. Nothing is sent if they have muted such mail, or have no
    grant on the queue when it is sent. `only_while` comes from `staleness.unchanged`.
    """
    if settings.EMAIL_ENABLED and Audience(queue).resolve([person.email], Topic.OTHER):
        link = settings.BASE_URL + link if link.startswith("/") else link
        notification = Notification(
            queue=queue, topic=Topic.OTHER, title=title, link=link, only_while=only_while
        )
        with atomic():
            coalesce([Outgoing(person, notification)])
        wake_worker()


def dispatch_notices() -> None:
    """Turn every waiting notice into notifications. Return at once if another worker is already doing so."""
    while True:
        with atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK])
            notices = list(Notice.objects.order_by("pk")[:_CHUNK_SIZE]) if cursor.fetchone()[0] else []
            if not notices:
                return
            coalesce(list(_outgoing(notices)))
            Notice.objects.filter(pk__in=[notice.pk for notice in notices]).delete()
        if len(notices) == _CHUNK_SIZE:
            wake_worker()  # Another worker sends what is ready while this one works through the backlog.


def events_for_messages() -> QuerySet[Event]:
    """Return events with only the fields that a message may show, and none of the evidence."""
    standing = ("state", "outcome", "reason", "verdict_reason", "step_standing")
    times = ("claimed_at", "claim_due_at", "close_due_at")
    shown = ("title", "severity", *standing, *times, "queue__slug", "assignee__email")
    return Event.objects.select_related(
        "reviewer", "remediation__decided_by", "escalation__queue", "escalation__assignee"
    ).only(
        *("kind", "at", "data", "reviewer__email", "escalation__revision", "escalation__queue__owner"),
        *(f"remediation__{name}" for name in ("kind", "state", "decided_by__email", "by_standing_order")),
        *(f"escalation__{name}" for name in shown),
    )


def _outgoing(notices: list[Notice]) -> Iterator[Outgoing]:
    if not settings.EMAIL_ENABLED and not Address.objects.exists():
        return
    events = events_for_messages().in_bulk([notice.event_id for notice in notices])
    audience = cache(Audience)
    for notice in notices:
        try:
            event, topic = events[notice.event_id], Topic(notice.topic)
            queue = event.escalation.queue
            if queue.pk != notice.queue_id and topic not in PERSONAL:
                continue
            recipients = audience(queue).of(event, topic)
        except Error:
            raise
        except Exception:
            # One broken notice must not block all later ones.
            logger.exception("Nobody could be told of event %s", notice.event_id)
            continue
        is_critical = event.escalation.severity == Severity.CRITICAL
        for recipient in recipients:
            yield Outgoing(recipient, Notification(queue=queue, topic=topic, event=event), is_critical)


class Audience:
    """One queue's people and addresses, each loaded once however many notices there are."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.addresses = queue, queue.addresses.all()
        self.reviewers = people_with(queue, Role.REVIEWER, administrators=False)
        self._granted: dict[str, Reviewer | None] = {}
        self._deciding = cache(
            lambda *kinds: set(people_deciding(queue, *kinds).values_list("pk", flat=True))
        )

    def resolve(self, emails: Iterable[str], topic: Topic | None = None) -> list[Reviewer]:
        """Return those of the named people who may be told about the queue now, in order and once each.

        Every recipient who is named, by a chain, a rota, a note or a claim, is resolved here. A person must
        be active and have a grant. With a `topic`, those who have muted it are left out too.
        """
        named = list(dict.fromkeys(emails))
        if new := [email for email in named if email not in self._granted]:
            found = people_with(self.queue, Role.VIEWER).in_bulk(new, field_name="email")
            self._granted |= dict.fromkeys(new) | found
        people = filter(None, map(self._granted.get, named))
        return [person for person in people if topic is None or self._wants(person, topic)]

    def of(self, event: Event, topic: Topic) -> list[Reviewer | Address]:
        people = self._people(event, topic) if settings.EMAIL_ENABLED else []
        addresses = [] if topic == Topic.MENTION else self.addresses
        return [
            *(person for person in people if person.pk != event.reviewer_id),
            *(address for address in addresses if topic not in address.muted),
        ]

    def _people(self, event: Event, topic: Topic) -> list[Reviewer]:
        if topic in (Topic.DEADLINE, Topic.MENTION):
            # Whoever is on call is told, whatever they have muted.
            on_call = [email for email in event.data.get("on_call", ()) if email in event.data["to"]]
            return list(dict.fromkeys([*self.resolve(on_call), *self.resolve(event.data["to"], topic)]))
        if topic in (Topic.ARRIVAL, Topic.PROPOSAL, Topic.CLAIM_LAPSED):
            return self._all_reviewers(event, topic)
        decided = event.remediation
        decider = decided.decided_by if decided and not decided.by_standing_order else None
        holder = event.escalation.assignee or decider
        named = [holder.email] if holder else []
        if topic != Topic.ASSIGNMENT and not self.resolve(named):
            return self._all_reviewers(event, topic)
        return self.resolve(named, topic)

    def _all_reviewers(self, event: Event, topic: Topic) -> list[Reviewer]:
        rank = _SEVERITIES.index(Severity(event.escalation.severity))
        people = list(self.reviewers)
        if topic == Topic.PROPOSAL and event.remediation:
            people = [person for person in people if person.pk in self._deciding(*event.remediation.kinds)]
            if all(person.pk == event.reviewer_id for person in people):
                people = self.administrators
        return [
            person
            for person in people
            if self._wants(person, topic)
            and self.queue.pk not in self._preference(person).muted_queues
            and rank <= _SEVERITIES.index(Severity(self._preference(person).least_severity))
        ]

    def _wants(self, person: Reviewer, topic: Topic) -> bool:
        # The queue's owner cannot mute deadlines, or the escalation chain could end with nobody notified.
        is_owner = person.pk == self.queue.owner_id
        return topic not in self._preference(person).muted or (topic == Topic.DEADLINE and is_owner)

    def _preference(self, person: Reviewer) -> Preference:
        return self.preferences.get(person.pk) or _DEFAULT_PREFERENCE

    @cached_property
    def administrators(self) -> list[Reviewer]:
        return list(Reviewer.objects.filter(is_superuser=True, is_active=True).order_by("email"))

    @cached_property
    def preferences(self) -> dict[int, Preference]:
        return Preference.objects.filter(person__in=people_with(self.queue, Role.VIEWER)).in_bulk()
