"""Poll the server to find open escalations that it has lost or closed."""

import logging
from contextlib import suppress
from itertools import islice

from .backend import Backend
from .errors import Busy, Refused
from .journal_metadata import open_escalations, update_open_index
from .outbox import Outbox

logger = logging.getLogger("loose_ends_client")

# Each poll makes one request. With more ids than fit in one, polls average one request a second.
_IDS_IN_A_REQUEST = 100
_READINGS_IN_A_ROUND = 100


class LostEscalationFinder:
    def __init__(self) -> None:
        self._next_round = float("-inf")
        self._of_other_agents: set[str] = set()

    def poll(self, backend: Backend, outbox: Outbox) -> None:
        """Fetch the states of open escalations, and refresh the lost and closed. Raises Unreachable."""
        if backend.clock.elapsed() < self._next_round:
            return
        journal_keys = open_escalations(backend.journal)
        ids = [each for each in journal_keys if each not in self._of_other_agents]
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
            record = backend.read_at(journal_keys[escalation_id])
            if record is None:
                self._of_other_agents.add(escalation_id)
                continue
            if record.open_id == escalation_id:
                outbox.refresh(record)
            # Saving normally updates the index, but not for a 0.1.0 record or if a crash interrupted it.
            with suppress(Busy), backend.locked(record.key, wait=0) as stored:
                if stored.open_id != escalation_id:
                    update_open_index(backend.journal, {escalation_id: None})
