"""Gathering notifications into messages, so that a storm makes a few and the first still goes at once.

A lane is one recipient and one topic. Critical escalations have lanes of their own, so the first of them
never waits behind a storm of lesser ones.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Max
from django.utils import timezone

from escalations.models import Address, Message, Notification
from escalations.models.choices import DeliveryState, Topic
from reviewers.models import Reviewer

# From a lane's last message to its next, by how many it has had lately.
_GAP_SECONDS = (10, 30, 60)
_LATELY = timedelta(minutes=5)
# A failing message is given up in the end, so it must not take fresh notifications down with it.
_JOINABLE_FOR = timedelta(hours=1)


class Outgoing(NamedTuple):
    recipient: Reviewer | Address
    notification: Notification
    is_critical: bool = False

    @property
    def lane(self) -> str:
        return f"{self.recipient.pk}:{self.notification.topic}{':critical' * self.is_critical}"


def gather(outgoing: Sequence[Outgoing]) -> None:
    """Store each notification in its lane's waiting message, or in a new one. Needs a transaction."""
    if not outgoing:
        return
    now = timezone.now()
    lanes = {each.lane: each for each in outgoing}
    in_lanes = Message.objects.filter(lane__in=lanes)
    waiting = in_lanes.filter(state=DeliveryState.PENDING, leased=False, planned_at__gt=now - _JOINABLE_FOR)
    # A locked one is being leased, after which nothing may join it.
    messages = {message.lane: message for message in waiting.select_for_update(skip_locked=True)}
    deadlines = [m.pk for lane, m in messages.items() if lanes[lane].notification.topic == Topic.DEADLINE]
    Message.objects.filter(pk__in=deadlines, due_at__gt=now).update(due_at=now)

    lately = in_lanes.filter(planned_at__gt=now - _LATELY).values_list("lane")
    free_at = {
        lane: last + timedelta(seconds=_GAP_SECONDS[min(count, len(_GAP_SECONDS)) - 1])
        for lane, count, last in lately.annotate(Count("pk"), Max("planned_at"))
    }
    new = [
        _message(each, now if each.notification.topic == Topic.DEADLINE else max(now, free_at.get(lane, now)))
        for lane, each in lanes.items()
        if lane not in messages
    ]
    messages |= {message.lane: message for message in Message.objects.bulk_create(new)}
    for each in outgoing:
        each.notification.message = messages[each.lane]
    Notification.objects.bulk_create([each.notification for each in outgoing], batch_size=2000)


def _message(outgoing: Outgoing, at: datetime) -> Message:
    field = "address" if isinstance(outgoing.recipient, Address) else "person"
    return Message(lane=outgoing.lane, planned_at=at, due_at=at, **{field: outgoing.recipient})
