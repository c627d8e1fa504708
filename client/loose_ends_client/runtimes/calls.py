"""The types with which adapters and the shared code describe tool calls."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, Literal, TypedDict

from ..evidence import comparable
from ..exact_json import canonical, dumps
from ..guard.declaration import Budget, Check, StepFunction, Undo
from .delegation import OuterCall


class ToolOptions(TypedDict, total=False):
    """The options of `runs.guard`. Most mean the same as in `Transaction.step`.

    `amount`, `references`, and `needs_approval` if a function, take the call's arguments. With `validated`,
    they, the check and the undo get the arguments after the tool's validation, not as the model gave
    them. `touches` is such a function too, or names in which `{order}` stands for that argument.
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
    amount: Callable[[Mapping[str, Any]], tuple[str | int | Decimal, str] | None]
    references: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    touches: str | Iterable[str] | Callable[[Mapping[str, Any]], str | Iterable[str]]
    budget: Budget
    validated: bool


@dataclass(frozen=True)
class ToolCall:
    """One request to run a tool.

    arguments: the arguments that the tool would run with.
    position: identifies the model's turn, because a model may use an `id` again in another turn.
    unseen: the outcome to record if this paused call is resumed and runs without passing the gate.
    asked: the model's arguments before validation. Set it only if the action runs the tool with exactly the
        arguments that it is given.
    is_reused: an earlier call in the same turn has this id.
    outer: the tool call inside which this call is made.
    question: the data that the tool supplied when it asked for approval, such as a price.
    step: the step's id, for a call that is alone in its run. By default each call's is different.
    subject: what an escalation's title begins with, instead of the run's id.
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
    step: str = ""
    subject: str = ""

    @property
    def as_asked(self) -> Mapping[str, Any]:
        return self.arguments if self.asked is None else self.asked

    @property
    def digests(self) -> set[str]:
        return {digest(self.arguments), digest(self.as_asked)}

    @property
    def pauses_at(self) -> str:
        """The run's position while this call is paused."""
        return self.outer.position if self.outer else self.position


@dataclass(frozen=True)
class Limits:
    """The runtime's own limits on a call: the seconds for one try, and the number of automatic tries.

    `before_try` may raise NotCalled, NotSent or Postponed to prevent a try.
    """

    timeout: float | None = None
    tries: int | None = None
    before_try: Callable[[], None] = lambda: None


class Postponed(BaseException):
    """The runtime has abandoned this execution, and will send the call to the gate again.

    It is not an Exception, because the guard would record that as the tool's own failure.
    """


@dataclass(frozen=True)
class Ruling:
    """The gate's decision on a tool call. `note` is text for the model, with or instead of `value`.

    ran: the tool has just run, and returned `value`.
    done: it ran earlier. `value` is its result or the record that a check found, if there is one.
    refused: it did not run.
    paused: the adapter must pause the runtime.
    """

    kind: Literal["ran", "done", "refused", "paused"]
    handle: str
    value: Any = None
    note: str = ""

    def as_text(self) -> str:
        text = self.value if isinstance(self.value, str | None) else dumps(comparable(self.value))
        return "\n".join(filter(None, [text, self.note]))


@dataclass(frozen=True)
class Answer:
    """What to tell the runtime about a call that it has paused. Only the gate lets a tool run.

    go: let the call reach the gate, with the `edited` arguments if there are any.
    refuse: give `note` to the model instead.
    wait: nobody has decided yet.
    new: the journal does not have this call.
    """

    kind: Literal["go", "refuse", "wait", "new"]
    edited: Mapping[str, Any] | None = None
    note: str = ""


@dataclass(frozen=True)
class Resumption:
    """A request to resume a run from its saved `state`, with the decided calls' handles and positions."""

    run_id: str
    state: Any
    id: str
    handles: tuple[str, ...] = ()
    positions: frozenset[str] | None = None

    def require(self, *positions: str) -> None:
        """Raise MovedOn unless the run is paused at a position that the decision was about."""
        if not positions or (self.positions is not None and self.positions.isdisjoint(positions)):
            raise MovedOn


class MovedOn(Exception):
    """The run is no longer at the pause that was decided on. Raise this only before resuming anything."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(canonical(comparable(parts))).encode()).hexdigest()[:32]
