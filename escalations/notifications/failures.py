"""Why a message was not sent, and the events that show this on its escalations' timelines."""

from collections.abc import Sequence
from typing import NamedTuple

from django.utils import timezone

from escalations.models import Escalation, Event, Message
from escalations.models.choices import DeliveryState, EventKind
from transactions.schemas.parsing import digest

_OUTCOMES = {
    DeliveryState.PENDING: (EventKind.NOTIFICATION_FAILED, "failed, and will be tried again"),
    DeliveryState.ABANDONED: (EventKind.NOTIFICATION_FAILED, "failed, and will not be tried again"),
    DeliveryState.DELIVERED: (EventKind.NOTIFICATION_SENT, "went through on a later try"),
}


class Failure(NamedTuple):
    """Why a message was not sent. `why` is shown to people, so it must not contain secrets."""

    why: str
    is_final: bool = False
    retry_after: float = 0


def record_delivery(message: Message, about: Sequence[Event]) -> None:
    """Add an event for the message's delivery state to the escalation of each event in `about`.

    Identical events are stored once, so a dead mail server adds one line, not one for each try and person.
    They change no state, so they skip the transaction locks, of which one message could need hundreds.
    """
    kind, outcome = _OUTCOMES[DeliveryState(message.state)]
    summary = f"A notification {'to a chat or pager' if message.address else 'by email'} {outcome}."
    # Only members of the address's queue see its name, which could reveal the queue after a transfer.
    asides = [[message.address.queue_id, f"It was for {message.address}."]] if message.address else []
    current = Escalation.objects.filter(pk__in=[event.escalation_id for event in about])
    revisions = dict(current.values_list("pk", "revision"))
    events = [
        Event(
            escalation_id=event.escalation_id,
            kind=kind,
            at=timezone.now(),
            revision=revisions[event.escalation_id],
            asides=asides,
            summary=summary,
            text=message.last_error,
            digest=digest([event.pk, summary, asides, message.last_error]),
        )
        # Sorted, so that two senders inserting the same events cannot deadlock.
        for event in sorted(about, key=lambda event: event.pk)
    ]
    Event.objects.bulk_create(events, ignore_conflicts=True, batch_size=2000)
