"""Store notices for the events that people must be notified of, with at most one insert per action."""

from collections.abc import Sequence

from escalations.models import BatchItem, Event, Notice
from escalations.models.choices import EventKind, State, Topic
from escalations.notifications.wake_worker import wake_worker_throttled
from loose_ends.core.db.fast import bulk_write
from loose_ends_client.rules import Kind

_TOPICS = {
    EventKind.HANDED_OVER: Topic.ARRIVAL,
    EventKind.TRANSFERRED: Topic.ARRIVAL,
    EventKind.ASSIGNED: Topic.ASSIGNMENT,
    EventKind.PROPOSED: Topic.PROPOSAL,
    EventKind.LAPSE_WARNING: Topic.LAPSE_WARNING,
    EventKind.CLAIM_LAPSED: Topic.CLAIM_LAPSED,
    EventKind.WOKEN: Topic.WOKEN,
    EventKind.DEADLINE_MISSED: Topic.DEADLINE,
}
_ENDINGS = (EventKind.RESULT, EventKind.TIMED_OUT, EventKind.CANCELLED, EventKind.EXPIRED)


def write_notices(events: Sequence[Event]) -> None:
    """Store the notices for newly saved events. Call it after the action's last change to the escalations."""
    notices = [
        Notice(event=event, queue_id=event.escalation.queue_id, topic=topic)
        for event in events
        if (topic := _topic(event, events))
    ]
    bulk_write.insert(notices)
    # The sweep wakes the worker when it ends, so the deadlines that it finds together share a message.
    if any(notice.topic != Topic.DEADLINE for notice in notices):
        wake_worker_throttled()


def topic_of(event: Event) -> Topic | None:
    """Return the topic under which people were told of an event, if they were."""
    return Topic.RETURN if event.kind in _ENDINGS else _TOPICS.get(EventKind(event.kind))


def _topic(event: Event, together: Sequence[Event]) -> Topic | None:
    if event.kind == EventKind.NOTE:
        return Topic.MENTION if event.data else None
    if event.kind == EventKind.RELEASED:
        # With no reviewer, Loose Ends released the claim because its holder lost their grant.
        return None if event.reviewer else Topic.CLAIM_LAPSED
    if event.kind in _ENDINGS:
        # A transfer cancels unstarted remediations, and the new queue is notified of an arrival instead.
        is_transfer = any(each.kind == EventKind.TRANSFERRED for each in together)
        has_returned = event.escalation.state == State.OPEN and not is_transfer
        return Topic.RETURN if has_returned and _should_notify(event) else None
    return _TOPICS.get(EventKind(event.kind))


def _should_notify(ending: Event) -> bool:
    """Return whether to notify of a remediation's end. An automatic check must have changed the verdict."""
    if (remediation := ending.remediation) is None:
        return True
    if remediation.kind == Kind.VERIFY and BatchItem.objects.filter(remediation=remediation).exists():
        return False  # A batch sends one notification for all of its checks.
    if remediation.decided_by_id:
        return True
    if ending.kind != EventKind.RESULT:
        return False
    asked = ending.escalation.events.get(remediation=remediation, kind=EventKind.DECIDED)
    return bool(asked.data["verdict"] != ending.escalation.verdict_reason)
