"""Which events people must hear of. This runs inside every action, and costs it one insert at most."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from escalations.models import Event, Notice
from escalations.notifications.waking import wake_worker_sparingly
from escalations.vocabulary import EventKind, State, Topic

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


def write_notices(events: Sequence[Event], verdicts_before: Mapping[UUID, str]) -> None:
    """`events` have just been saved, and their escalations are as the action leaves them."""
    notices = [
        Notice(event=event, queue_id=event.escalation.queue_id, topic=topic)
        for event in events
        if (topic := _topic(event, verdicts_before))
    ]
    Notice.objects.bulk_create(notices)
    # The sweep wakes the worker when it ends, so the deadlines that it finds together share a message.
    if any(notice.topic != Topic.DEADLINE for notice in notices):
        wake_worker_sparingly()


def _topic(event: Event, verdicts_before: Mapping[UUID, str]) -> Topic | None:
    escalation, remediation = event.escalation, event.remediation
    if event.kind == EventKind.NOTE:
        return Topic.MENTION if event.data else None
    if event.kind in _ENDINGS and remediation and escalation.state == State.OPEN:
        is_automatic = remediation.decided_by_id is None
        is_news = not is_automatic or escalation.verdict_reason != verdicts_before.get(escalation.pk)
        return Topic.RETURN if is_news else None
    return _TOPICS.get(EventKind(event.kind))
