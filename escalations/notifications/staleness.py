"""Leave out of a message whatever is no longer true. This runs before every try to send it."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import Model, Prefetch

from escalations.domain.situation import load_situations
from escalations.domain.timing.expiry import upcoming_expiries
from escalations.models import Escalation, Event, Message, Notification
from escalations.models.choices import EventKind, RemediationState, State, Topic
from escalations.notifications.content import missed_due_at
from escalations.notifications.notices import topic_of
from escalations.notifications.recipients import PERSONAL, events_for_messages
from reviewers.grants import roles_of

# These go to the escalation's holder, if it has one.
_FOR_THE_HOLDER = (Topic.ASSIGNMENT, Topic.RETURN, Topic.LAPSE_WARNING, Topic.WOKEN)


def unchanged(record: Model, **values: object) -> dict[str, Any]:
    """Return a `Notification.only_while`, which holds while the record matches these filters."""
    return {"model": record._meta.label, "values": {"pk": str(record.pk), **values}}


def current_notifications(message: Message) -> list[Notification]:
    """Return the newest notification on each subject that is still true, and that the recipient may see."""
    stored = message.notifications.select_related("queue").order_by("pk")
    roles = roles_of(message.person) if message.person else {}
    current = []
    for each in stored.prefetch_related(Prefetch("event", events_for_messages())):
        if each.event and message.person and each.topic in PERSONAL:
            each.queue = each.event.escalation.queue
        if (message.address or each.queue_id in roles) and _still_applies(each, message):
            current.append(each)
    outdated = _outdated_warnings(each.event for each in current if each.event)
    newest = {
        each.event.escalation_id if each.event else (each.title, each.link): each
        for each in current
        if each.event not in outdated
    }
    return list(newest.values())


def is_any_still_true(event_ids: Sequence[int]) -> bool:
    """Return whether there is still a reason to page for any of these events of open escalations."""
    events = list(events_for_messages().filter(pk__in=event_ids))
    outdated = _outdated_warnings(events)
    return any(each not in outdated and _is_still_true(each, topic_of(each)) for each in events)


def _still_applies(notification: Notification, message: Message) -> bool:
    if notification.event is None:
        if not (condition := notification.only_while):
            return True
        model: type[Model] = apps.get_model(condition["model"])
        return model._base_manager.filter(**condition["values"]).exists()
    escalation, topic = notification.event.escalation, Topic(notification.topic)
    if topic == Topic.MENTION:
        return True
    if escalation.queue_id != notification.queue_id or escalation.is_closed:
        return False
    if (
        topic in _FOR_THE_HOLDER
        and message.person
        and escalation.assignee_id not in (None, message.person_id)
    ):
        return False
    return _is_still_true(notification.event, topic)


def _is_still_true(event: Event, topic: Topic | None) -> bool:
    escalation = event.escalation
    match topic:
        case Topic.ARRIVAL:
            return escalation.claimed_at is None
        case Topic.ASSIGNMENT:
            return escalation.assignee is not None and escalation.assignee.email == event.data["assignee"]
        case Topic.RETURN:
            return escalation.state == State.OPEN
        case Topic.PROPOSAL if event.remediation:
            return event.remediation.state == RemediationState.PROPOSED
        case Topic.CLAIM_LAPSED:
            return escalation.assignee is None
        case Topic.WOKEN:
            return escalation.state != State.ON_HOLD
        case Topic.DEADLINE:
            # A claim clears the due date. A release, or a manager who allows more time, makes it later.
            due_at = missed_due_at(event)
            return due_at is not None and due_at <= event.at
    return True


def _outdated_warnings(events: Iterable[Event]) -> set[Event]:
    """Return the warnings of an expiry that has passed, was put off, or no longer bears on a retry."""
    if not (warnings := [each for each in events if each.kind == EventKind.LAPSE_WARNING]):
        return set()
    coming = _coming_expiries([each.escalation_id for each in warnings])
    return {
        each
        for each in warnings
        if (each.escalation_id, each.data["lapses"], datetime.fromisoformat(each.data["at"])) not in coming
    }


def _coming_expiries(ids: Sequence[UUID]) -> set[tuple[UUID, str, datetime]]:
    rows = Escalation.objects.filter(pk__in=ids).select_related("transaction", "queue", "agent")
    return {
        (situation.escalation.pk, "key" if expiry.step else "authority", expiry.at)
        for situation in load_situations(list(rows.defer("state_snapshot", "resume")))
        for expiry in upcoming_expiries(situation)
    }
