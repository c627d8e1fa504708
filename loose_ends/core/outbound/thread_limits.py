"""Limits on concurrent callbacks, so that no agent can occupy all of a worker's threads."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

MAX_CALLS_PER_AGENT = 8
# A responsive agent can always have one call under way. Every other call takes a slot in a shared pool.
_POOL_SIZES = {"extra": 10, "unresponsive": 4}


class CallLimits:
    """Counts the callbacks that one worker process is sending to each agent.

    An agent is unresponsive from a call that gets no response until a call that gets one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: Counter[int] = Counter()
        self._taken: Counter[str] = Counter()
        self._unresponsive: set[int] = set()

    @contextmanager
    def taking_slot(self, agent_id: int) -> Iterator[bool]:
        """Take a slot for a call, and yield whether one was free. Waiting would occupy a thread too."""
        with self._lock:
            pool = self._pool_with_room(agent_id)
            if pool:
                self._calls[agent_id] += 1
                self._taken[pool] += 1
        try:
            yield pool is not None
        finally:
            if pool:
                with self._lock:
                    self._calls[agent_id] -= 1
                    self._taken[pool] -= 1

    def record_response(self, agent_id: int, *, answered: bool) -> None:
        with self._lock:
            (self._unresponsive.discard if answered else self._unresponsive.add)(agent_id)

    def max_calls(self, agent_id: int) -> int:
        return 1 if agent_id in self._unresponsive else MAX_CALLS_PER_AGENT

    def _pool_with_room(self, agent_id: int) -> str | None:
        calls = self._calls[agent_id]
        pool = "unresponsive" if agent_id in self._unresponsive else "extra"
        if pool == "extra" and not calls:
            return "first"
        return pool if calls < self.max_calls(agent_id) and self._taken[pool] < _POOL_SIZES[pool] else None
