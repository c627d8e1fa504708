"""Why a message was not sent, when to try again, and the events that show this on timelines."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from escalations.domain.timing.retries import retry_delay
from escalations.models import Address, Escalation, Event
from escalations.models.choices import DeliveryState, EventKind
from transactions.schemas.parsing import digest

# Longer than a try can take, so that a lease expires only when its worker has died.
LEASE = timedelta(seconds=60)
OTHER_KEY = "It was stored under another secret key. Give every part the same LOOSE_ENDS_SECRET_KEY"
_BACKOFF_SECONDS = (2, 10, 30, 60, 120, 300)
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
    # Whether it is certain that the service did not act on the request.
    had_no_effect: bool = False


def retry_wait(tries: int, failure: Failure) -> timedelta:
    return retry_delay(_BACKOFF_SECONDS, tries, failure.retry_after)


def record_delivery(state: str, address: Address | None, error: str, about: Sequence[Event]) -> None:
    """Add an event for a message's delivery state to the escalation of each event in `about`.

    Identical events are stored once, so a dead mail server adds one line, not one for each try and person.
    They change no state, so they skip the transaction locks, of which one message could need hundreds.
    """
    kind, outcome = _OUTCOMES[DeliveryState(state)]
    summary = f"A notification {'to a chat or pager' if address else 'by email'} {outcome}."
    # Only members of the address's queue see its name, which could reveal the queue after a transfer.
    asides = [[address.queue_id, f"It was for {address}."]] if address else []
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
            text=error,
            digest=digest([event.pk, summary, asides, error]),
        )
        # Sorted, so that two senders inserting the same events cannot deadlock.
        for event in sorted(about, key=lambda event: event.pk)
    ]
    Event.objects.bulk_create(events, ignore_conflicts=True, batch_size=2000)
