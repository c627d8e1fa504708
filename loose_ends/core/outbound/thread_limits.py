"""Shares a worker's threads among the agents that it calls, so that no agent can take them all."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

MOST_FOR_ONE = 8
# An agent that answers can always have one call. Every other call needs one of these places.
_PLACES = {"further": 10, "silent": 4}


class Lanes:
    """One for each worker process. An agent is silent from a call with no answer until one is answered."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: Counter[int] = Counter()
        self._taken: Counter[str] = Counter()
        self._silent: set[int] = set()

    @contextmanager
    def entering(self, agent_id: int) -> Iterator[bool]:
        """Yields whether the agent may be called now. It never waits, which would hold a thread too."""
        with self._lock:
            place = self._free_place(agent_id)
            if place:
                self._calls[agent_id] += 1
                self._taken[place] += 1
        try:
            yield place is not None
        finally:
            if place:
                with self._lock:
                    self._calls[agent_id] -= 1
                    self._taken[place] -= 1

    def note(self, agent_id: int, *, answered: bool) -> None:
        with self._lock:
            (self._silent.discard if answered else self._silent.add)(agent_id)

    def width(self, agent_id: int) -> int:
        return 1 if agent_id in self._silent else MOST_FOR_ONE

    def _free_place(self, agent_id: int) -> str | None:
        calls = self._calls[agent_id]
        place = "silent" if agent_id in self._silent else "further"
        if place == "further" and not calls:
            return "first"
        return place if calls < self.width(agent_id) and self._taken[place] < _PLACES[place] else None
