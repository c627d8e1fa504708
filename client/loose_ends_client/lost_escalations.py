"""Noticing, without being asked about it, that Loose Ends no longer has an escalation."""

import logging
from contextlib import suppress
from itertools import islice

from .backend import Backend
from .errors import Busy, Refused
from .journal_metadata import note_open, open_escalations
from .outbox import Outbox

logger = logging.getLogger("loose_ends_client")

# One request is made in every round. A list that needs more is asked about at one request a second.
_IDS_IN_A_REQUEST = 100
_READINGS_IN_A_ROUND = 100


class Watch:
    def __init__(self) -> None:
        self._next_round = float("-inf")
        self._anothers: set[str] = set()

    def look(self, backend: Backend, outbox: Outbox) -> None:
        """Ask how the open escalations stand, and read those that are gone or closed. Raises Unreachable."""
        if backend.clock.elapsed() < self._next_round:
            return
        places = open_escalations(backend.journal)
        ids = [each for each in places if each not in self._anothers]
        if len(ids) > _IDS_IN_A_REQUEST:
            self._next_round = backend.clock.elapsed() + len(ids) / _IDS_IN_A_REQUEST
        states: dict[str, str] = {}
        for start in range(0, len(ids), _IDS_IN_A_REQUEST):
            some = ",".join(ids[start : start + _IDS_IN_A_REQUEST])
            try:
                states |= backend.transport.request("GET", f"/agent/escalations?ids={some}")["states"]
            except Refused as error:
                logger.warning("Could not ask whether Loose Ends still has every handoff. %s", error)
                return
        gone = [each for each in ids if each not in states]
        closed = (each for each in ids if states.get(each) == "closed")
        for escalation_id in [*gone, *islice(closed, _READINGS_IN_A_ROUND)]:
            record = backend.read_at(places[escalation_id])
            if record is None:
                self._anothers.add(escalation_id)
                continue
            if record.open_id == escalation_id:
                outbox.refresh(record)
            # Saving takes a record off the list, unless version 0.1.0 wrote it or a crash came between.
            with suppress(Busy), backend.locked(record.key, wait=0) as stored:
                if stored.open_id != escalation_id:
                    note_open(backend.journal, {escalation_id: None})
