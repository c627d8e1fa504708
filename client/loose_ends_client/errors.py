"""What the client raises, and what a step's function may raise to say how it failed."""

from collections.abc import Mapping
from typing import Any


class LooseEndsError(Exception):
    """The base of the client's own errors."""


class UsageError(LooseEndsError, ValueError):
    """The client was set up or called wrongly. The message says what to change."""


class UncertainOwner(UsageError):
    """The journal has a record under this key that may be this agent's or another's. Nothing was run."""


class Unreachable(LooseEndsError):
    """Loose Ends gave no usable answer, after several tries."""


class Busy(LooseEndsError):
    """Another thread or process is working on this transaction."""


class RunStopped(LooseEndsError):
    """Raised into an agent's run, in place of a tool's result, once a person has ended that run."""


class Refused(LooseEndsError):
    """Loose Ends answered with a 4xx. `code` is its name for the cause, and `problem` its whole answer."""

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
    """The client's own refusal, made before the step's function could write. No check has to bear it out."""


class NotSent(Exception):
    """Raise this from a step when the request certainly never left."""
