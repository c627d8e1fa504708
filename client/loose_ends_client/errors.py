"""The client's exceptions, and those that a step's function may raise to say how it failed."""

from collections.abc import Mapping
from typing import Any


class LooseEndsError(Exception):
    """The base class of the client's own errors."""


class UsageError(LooseEndsError, ValueError):
    """The client was set up or called wrongly. The message says what to change."""


class UncertainOwner(UsageError):
    """A journal record with this key may belong to another agent, so nothing was run. See `adopt`."""


class Unreachable(LooseEndsError):
    """The server gave no usable response after several tries."""


class Busy(LooseEndsError):
    """Another thread or process is working on this transaction."""


class JournalUnreachable(Unreachable):
    """The journal's database cannot be used now. No write begins without it."""


class LockLost(Busy):
    """The connection that held the journal's lock has ended, so another process may have taken over."""


class RunStopped(LooseEndsError):
    """Raised inside an agent's run, instead of returning a tool's result, after the run was stopped."""


class Refused(LooseEndsError):
    """The server answered with a 4xx `status`. `code` is its error code, and `problem` the whole body."""

    def __init__(self, status: int, problem: Mapping[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.code = str(problem.get("code", ""))

    def __str__(self) -> str:
        parts = [f"Loose Ends answered {self.status} {self.code}: {self.problem.get('detail', '')}"]
        parts += [f"{error.get('path')}: {error.get('detail')}" for error in self.problem.get("errors", ())]
        if self.status == 401:
            parts.append("Set LOOSE_ENDS_TOKEN to the token that `loose-ends add-agent` printed.")
        return "\n".join(parts)


class Rejected(Exception):
    """Raise this from a step when the system refused the write without applying it.

    With `retry_after`, in seconds, the refusal is temporary and the guard tries again.
    """

    def __init__(self, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NotCalled(Rejected):
    """The client refused the call before the step's function could write, so no check is needed."""


class NotSent(Exception):
    """Raise this from a step when the request was certainly never sent."""
