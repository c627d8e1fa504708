"""Counts and logs the timeline's events, once they are committed."""

import logging
from collections.abc import Sequence

from django.db import transaction

from escalations.models import Event
from escalations.models.choices import EventKind
from escalations.monitoring import counters

logger = logging.getLogger(__name__)

_LOGGED_AS_WARNINGS = frozenset({EventKind.CALLBACK_FAILED, EventKind.TIMED_OUT})


def observe_events(events: Sequence[Event]) -> None:
    if events:
        transaction.on_commit(lambda: _count_and_log(events), robust=True)


def _count_and_log(events: Sequence[Event]) -> None:
    for event in events:
        counters.add("events", event.kind)
        level = logging.WARNING if event.kind in _LOGGED_AS_WARNINGS else logging.DEBUG
        if logger.isEnabledFor(level):
            # What agents and people wrote stays in the database, where it can be erased.
            fields = {"event": event.kind, "escalation": str(event.escalation_id)}
            logger.log(level, "Recorded an event", extra={"fields": fields})
