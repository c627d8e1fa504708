"""What an event says about a queue is read only by those with a grant on that queue."""

from collections.abc import Container

from escalations.models import Event


def summary_for(event: Event, queues: Container[int] | None) -> str:
    """`queues` are those that the reader has a grant on. None is the agent, which knows where its work is."""
    readable = (sentence for queue, sentence in event.asides if queues is None or queue in queues)
    return " ".join([event.summary, *readable])


def may_read_data(event: Event, queues: Container[int] | None) -> bool:
    return queues is None or all(queue in queues for queue, _ in event.asides)
