"""Lock a run while a decision is carried out, and keep its escalations up to date between decisions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from ..errors import Busy
from ..instruction import Instruction
from ..record import Json, Record
from ..rules import Kind
from ..runner import Handler
from .calls import Resumption
from .decisions import Decision
from .handing_over import send_handoffs

if TYPE_CHECKING:
    from .runs import Runs

# Without this interval, a poller would fetch every open escalation on every poll.
_SECONDS_BETWEEN_REFRESHES = 30
# A run that has just paused releases its turn lock within moments.
_TURN_WAIT = 3


class Remediations:
    """Implements the runner's `Adapter` interface for one `Runs` object."""

    def __init__(self, runs: "Runs") -> None:
        self._runs, self._store = runs, runs._store
        self._refreshed, self._interval_began = set[str](), time.monotonic()

    @contextmanager
    def holding(self, record: Record, kind: str) -> Iterator[Handler]:
        runs, run_id, results = self._runs, record.kept["run"], []

        def resume(resumption: Resumption) -> None:
            results.append(runs._work(run_id, lambda: runs._resume(resumption)))

        def stop() -> None:
            runs._stop(run_id)
            results.append(None)

        # An abort must not wait for the run that it is meant to stop.
        resumes = Kind(kind).goes_on or kind == Kind.REJECT
        with runs._turn(run_id, wait=_TURN_WAIT) if resumes else nullcontext():
            if resumes:
                runs._handle_closed_escalations(run_id, only_waiting=True)
            yield lambda instruction: Decision(self._store, record, instruction).carry_out(resume, stop)
        if results:
            runs._call_on_resumed(runs._run_status(run_id, results[0]))

    def after_crash(self, record: Record, instruction: Instruction) -> Json:
        return Decision(self._store, record, instruction).after_crash()

    def tend(self, record: Record, *, at_once: bool) -> None:
        runs, store, run_id, now = self._runs, self._store, record.kept["run"], time.monotonic()
        if now - self._interval_began > _SECONDS_BETWEEN_REFRESHES:
            self._refreshed, self._interval_began = set(), now
        if not at_once and run_id in self._refreshed:
            return
        self._refreshed.add(run_id)
        with suppress(Busy), store.turn(run_id, wait=0):
            runs._hand_over(run_id, wait=0)
        send_handoffs(store, run_id)
        if runs._handle_closed_escalations(run_id):
            runs._call_on_resumed(runs._run_status(run_id))
