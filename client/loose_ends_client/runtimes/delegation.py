"""Track guarded calls made inside another tool, usually by an agent to which that tool delegates.

When an inner call pauses, the outer tool pauses too, and on resume it restarts from its first line. The inner
model is then asked again and uses new ids, so its calls are recognised by their arguments.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..errors import UsageError
from .context import setting


@dataclass(eq=False)
class OuterCall:
    """One execution of a tool that may make guarded calls. `key` is the same for each of its executions."""

    run_id: str
    key: str
    position: str
    tool: str
    is_guarded: bool = False
    # The handles of the inner calls that this execution has reached, and of those that paused.
    reached: set[str] = field(default_factory=set)
    paused: set[str] = field(default_factory=set)
    changed: threading.Condition = field(default_factory=threading.Condition)
    _under_way: int = 0
    _has_ended: bool = False
    _mistake: UsageError | None = None

    @contextmanager
    def inner_call(self, tool: str) -> Iterator[None]:
        with self.changed:
            if self._has_ended:
                raise UsageError(f"{tool} is guarded, so {self.tool} must wait for it. It was not run.")
            self._under_way += 1
        try:
            yield
        finally:
            with self.changed:
                self._under_way -= 1
                self.changed.notify_all()

    def refuse(self, message: str) -> UsageError:
        """Return a UsageError that `end` raises again, in case the outer tool turns it into text."""
        self._mistake = UsageError(message)
        return self._mistake

    def end(self) -> bool:
        """Wait for the inner calls in progress, and return whether the outer call has to pause."""
        with self.changed:
            self._has_ended = True
            self.changed.wait_for(lambda: not self._under_way)
        if self._mistake:
            raise self._mistake
        return bool(self.paused)


class InnerCallPaused(Exception):
    """Ends an inner agent's run. The outer call pauses even if this is caught."""

    def __init__(self, tool: str) -> None:
        super().__init__(f"{tool} waits for a decision in Loose Ends. Do not repeat it.")


_outer: ContextVar[OuterCall | None] = ContextVar("outer_call", default=None)
_active_runs: set[object] = set()


def outer_call() -> OuterCall | None:
    """Return the tool call inside which the current code is running, if any."""
    return _outer.get()


@contextmanager
def within(outer: OuterCall | None) -> Iterator[None]:
    _active_runs.add(this := object())
    try:
        with setting(_outer, outer):
            yield
    finally:
        _active_runs.remove(this)


def is_any_run_active() -> bool:
    """Return whether any run is active in this process. A stray call may then be from a tool's thread."""
    return bool(_active_runs)
