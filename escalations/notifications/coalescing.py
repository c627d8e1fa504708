"""Combine notifications into messages, so that a storm sends only a few and the first is not delayed.

Messages are rate-limited by lane: one recipient and one topic. Critical escalations have separate lanes, so
the first of them never waits behind a storm of less severe ones.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Max
from django.utils import timezone

from escalations.models import Address, Message, Notification
from escalations.models.choices import DeliveryState, Topic
from escalations.notifications.pagers.grouping import add_to_incidents
from escalations.notifications.pagers.services import has_incidents
from reviewers.models import Reviewer

# The delay between a lane's messages, by how many it has had recently.
_GAP_SECONDS = (10, 30, 60)
_RECENT = timedelta(minutes=5)
# A failing message is eventually abandoned, so new notifications are not added to an old one.
_JOINABLE_FOR = timedelta(hours=1)


class Outgoing(NamedTuple):
    recipient: Reviewer | Address
    notification: Notification
    is_critical: bool = False

    @property
    def lane(self) -> str:
        return f"{self.recipient.pk}:{self.notification.topic}{':critical' * self.is_critical}"


def coalesce(outgoing: Sequence[Outgoing]) -> None:
    """Add each notification to its lane's pending message, or to a new one. Call it inside `atomic()`.

    One for a pager that has incidents goes to an incident instead.
    """
    to_page, to_send = [], []
    for each in outgoing:
        if isinstance(each.recipient, Address) and has_incidents(each.recipient):
            to_page.append((each.recipient, each.notification))
        else:
            to_send.append(each)
    add_to_incidents(to_page)
    if to_send:
        _add_to_messages(to_send)


def _add_to_messages(outgoing: Sequence[Outgoing]) -> None:
    now = timezone.now()
    lanes = {each.lane: each for each in outgoing}
    in_lanes = Message.objects.filter(lane__in=lanes)
    waiting = in_lanes.filter(state=DeliveryState.PENDING, leased=False, planned_at__gt=now - _JOINABLE_FOR)
    # Skip locked messages: a sender is leasing them, and nothing may be added after that.
    messages = {message.lane: message for message in waiting.select_for_update(skip_locked=True)}
    deadlines = [m.pk for lane, m in messages.items() if lanes[lane].notification.topic == Topic.DEADLINE]
    Message.objects.filter(pk__in=deadlines, due_at__gt=now).update(due_at=now)

    recent = in_lanes.filter(planned_at__gt=now - _RECENT).values_list("lane")
    free_at = {
        lane: last + timedelta(seconds=_GAP_SECONDS[min(count, len(_GAP_SECONDS)) - 1])
        for lane, count, last in recent.annotate(Count("pk"), Max("planned_at"))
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
