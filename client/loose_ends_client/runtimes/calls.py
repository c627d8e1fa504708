"""What an adapter and the shared code say to each other about tool calls."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, Literal, TypedDict

from ..evidence import comparable
from ..exact_json import canonical
from ..guard.declaration import Budget, Check, StepFunction, Undo
from .delegation import OuterCall


class ToolOptions(TypedDict, total=False):
    """As for `tx.step`. The two functions of `needs_approval` and `amount` take the call's arguments.

    With `validated`, they, the check and the undo get the arguments as the tool's validation leaves them.
    """

    check: StepFunction | Check
    undo: StepFunction | Undo
    system: str
    key_seconds: float
    replays_errors: bool
    settle_seconds: float
    timeout: float
    irreversible: bool
    needs_approval: bool | Callable[[Mapping[str, Any]], bool]
    editable: Iterable[str]
    destination: str
    consequence: str
    amount: Callable[[Mapping[str, Any]], tuple[str | int | Decimal, str]]
    budget: Budget
    validated: bool


@dataclass(frozen=True)
class ToolCall:
    """One request for a tool. `position` names the model's turn, since a model may use an `id` again.

    `unseen` is for a paused call that may run without passing the gate: the outcome to record if it does.

    `arguments` are those that would run. `asked` are the model's own, before validation: give them only if
    the action runs the tool with exactly the arguments that it is handed. `is_reused` marks a call with the
    id of an earlier one in its turn, and `outer` is the tool call inside which this one is made.
    `question` is what the tool itself gave when it asked for approval, such as a price.
    """

    id: str
    tool: str
    arguments: Mapping[str, Any]
    position: str
    _: KW_ONLY
    description: str = ""
    editable: tuple[str, ...] = ()
    unseen: Literal["succeeded", "unknown"] | None = None
    asked: Mapping[str, Any] | None = None
    is_reused: bool = False
    outer: OuterCall | None = None
    question: Any = None

    @property
    def as_asked(self) -> Mapping[str, Any]:
        return self.arguments if self.asked is None else self.asked

    @property
    def digests(self) -> set[str]:
        return {digest(self.arguments), digest(self.as_asked)}

    @property
    def pauses_at(self) -> str:
        """The position at which the run stands while this call is paused."""
        return self.outer.position if self.outer else self.position


@dataclass(frozen=True)
class Limits:
    """The runtime's own bounds on a call: the seconds of one try, and the tries made without a person.

    `before_try` may raise NotCalled, NotSent or Postponed in place of a try.
    """

    timeout: float | None = None
    tries: int | None = None
    before_try: Callable[[], None] = lambda: None


class Postponed(BaseException):
    """The runtime has given up on this execution, and will bring the call to the gate again.

    It is no Exception, which the guard would record as the tool's own failure.
    """


@dataclass(frozen=True)
class Ruling:
    """What the gate made of a call.

    `ran`: `value` is what the tool has just returned. `done`: it happened earlier, and `value` is its result
    or the check's record, if there is one. `refused`: it did not run. `paused`: pause the runtime.
    `note` is for the model, beside the value or in place of it.
    """

    kind: Literal["ran", "done", "refused", "paused"]
    handle: str
    value: Any = None
    note: str = ""


@dataclass(frozen=True)
class Answer:
    """What to tell the runtime about a call that it has paused. Only the gate lets a tool run.

    `go`: let it reach the gate, with `edited` arguments if there are any. `refuse`: give the model `note`.
    `wait`: nobody has decided. `new`: the call has not been seen before.
    """

    kind: Literal["go", "refuse", "wait", "new"]
    edited: Mapping[str, Any] | None = None
    note: str = ""


@dataclass(frozen=True)
class Resumption:
    """`state` is what the adapter saved at the pause. `handles` and `positions` are the decided calls'."""

    run_id: str
    state: Any
    id: str
    handles: tuple[str, ...] = ()
    positions: frozenset[str] | None = None

    def require(self, *positions: str) -> None:
        """Raises MovedOn unless one of the turns at which the runtime stands is the one decided on."""
        if not positions or (self.positions is not None and self.positions.isdisjoint(positions)):
            raise MovedOn


class MovedOn(Exception):
    """The run is no longer at that pause. Raise it only before anything has been resumed."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(canonical(comparable(parts))).encode()).hexdigest()[:32]
