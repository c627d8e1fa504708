"""Which events people must hear of. This runs inside every action, and costs it one insert at most."""

from collections.abc import Sequence

from escalations.models import BatchItem, Event, Notice, Remediation
from escalations.models.choices import EventKind, State, Topic
from escalations.notifications.wake_worker import wake_worker_sparingly
from loose_ends_client.rules import Kind
from transactions import bulk_write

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
    """`events` have just been saved, and their escalations are as the action leaves them."""
    notices = [
        Notice(event=event, queue_id=event.escalation.queue_id, topic=topic)
        for event in events
        if (topic := _topic(event, events))
    ]
    bulk_write.insert(notices)
    # The sweep wakes the worker when it ends, so the deadlines that it finds together share a message.
    if any(notice.topic != Topic.DEADLINE for notice in notices):
        wake_worker_sparingly()


def _topic(event: Event, together: Sequence[Event]) -> Topic | None:
    if event.kind == EventKind.NOTE:
        return Topic.MENTION if event.data else None
    if event.kind == EventKind.RELEASED:
        # By Loose Ends, because its holder lost the grant.
        return None if event.reviewer else Topic.CLAIM_LAPSED
    if event.kind in _ENDINGS:
        # A transfer cancels what has not started, and the new queue hears of it as an arrival.
        is_moving = any(each.kind == EventKind.TRANSFERRED for each in together)
        return (
            Topic.RETURN
            if event.escalation.state == State.OPEN and not is_moving and _is_news(event)
            else None
        )
    return _TOPICS.get(EventKind(event.kind))


def _is_news(ending: Event) -> bool:
    """Nobody is waiting for a look that Loose Ends asked for, so only a changed verdict is news."""
    if ending.remediation and _is_told_by_its_batch(ending.remediation):
        return False
    if ending.remediation is None or ending.remediation.decided_by_id:
        return True
    if ending.kind != EventKind.RESULT:
        return False
    asked = ending.escalation.events.get(remediation=ending.remediation, kind=EventKind.DECIDED)
    return bool(asked.data["verdict"] != ending.escalation.verdict_reason)


def _is_told_by_its_batch(remediation: Remediation) -> bool:
    """A batch of looks returns every one of its escalations, and says so once when it is done."""
    return remediation.kind == Kind.VERIFY and BatchItem.objects.filter(remediation=remediation).exists()
