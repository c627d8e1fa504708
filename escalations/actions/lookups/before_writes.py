"""Looks within an agent's own request for a start or a permit, so that the agent need not ask twice."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone

from escalations.actions.lookups.freshness import RETRY_AFTER, LookNeeded
from escalations.actions.lookups.marking import ask_for_looks
from escalations.actions.lookups.rounds import look_up
from escalations.models import Connection, StepLookup

Answer = TypeVar("Answer")

_SECONDS = 4
# However slow a provider is, the rest of a web process's threads stay free.
_threads = threading.BoundedSemaphore(2)


def after_a_fresh_look(action: Callable[[bool], Answer]) -> Answer:
    """Call `action(has_tried)`. If it needs a look, make one and call it again."""
    try:
        return action(False)
    except LookNeeded as needed:
        _look(needed)
    return action(True)


def _look(needed: LookNeeded) -> None:
    """Look here if that is quick, and otherwise leave it to a worker."""
    now = timezone.now()
    rows = StepLookup.objects.filter(transaction=needed.transaction_id, step__external_id__in=needed.step_ids)
    # An agent that keeps asking must not make a request to the provider each time.
    rows = rows.exclude(looked_at__gte=max(needed.since, now - timedelta(seconds=RETRY_AFTER)))
    deadline = time.monotonic() + _SECONDS
    if not _threads.acquire(blocking=False):
        ask_for_looks(rows)
        return
    try:
        for connection in Connection.objects.filter(pk__in=rows.values("connection")):
            if connection.is_resting(now):
                continue
            due = list(rows.filter(connection=connection).select_related("transaction"))
            if not look_up(connection, due, deadline - time.monotonic()):
                ask_for_looks(StepLookup.objects.filter(pk__in=[row.pk for row in due]))
    finally:
        _threads.release()
