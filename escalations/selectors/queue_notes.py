"""Hiding what an event says about a queue from readers who have no grant on that queue."""

from collections.abc import Container

from escalations.models import Event


def summary_for(event: Event, queues: Container[int] | None) -> str:
    """Return the event's summary, followed by the queue-specific sentences that the reader may see.

    `queues` holds the ids of the reader's queues. Pass None for the agent, which sees every sentence.
    """
    readable = (sentence for queue, sentence in event.asides if queues is None or queue in queues)
    return " ".join([event.summary, *readable])


def may_read_data(event: Event, queues: Container[int] | None) -> bool:
    return queues is None or all(queue in queues for queue, _ in event.asides)
