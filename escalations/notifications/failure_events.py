"""A message's failure, and its recovery, on the timeline of each escalation that it was about."""

from collections.abc import Sequence

from django.utils import timezone

from escalations.models import Escalation, Event, Message
from escalations.models.choices import DeliveryState, EventKind
from transactions.schemas.parsing import digest

_OUTCOMES = {
    DeliveryState.PENDING: (EventKind.NOTIFICATION_FAILED, "failed, and will be tried again"),
    DeliveryState.ABANDONED: (EventKind.NOTIFICATION_FAILED, "failed, and will not be tried again"),
    DeliveryState.DELIVERED: (EventKind.NOTIFICATION_SENT, "went through on a later try"),
}


def report(message: Message, about: Sequence[Event]) -> None:
    """Each outcome is recorded once, so a dead mail server makes one line, not one for each try and person.

    These events change no state. They take no transaction's lock, of which one message could need hundreds.
    """
    kind, outcome = _OUTCOMES[DeliveryState(message.state)]
    summary = f"A notification {'to a chat or pager' if message.address else 'by email'} {outcome}."
    # An address's name may give its queue away, and a transfer changes who reads the timeline.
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
        # In one order, so that two senders inserting the same lines cannot deadlock.
        for event in sorted(about, key=lambda event: event.pk)
    ]
    Event.objects.bulk_create(events, ignore_conflicts=True, batch_size=2000)
