"""The API for declaring a transaction. Mistakes are refused here, before anything is written."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from .. import rules
from ..errors import UsageError
from ..values import journalled

_MOST_STEPS = 100  # With an undo for each, this is the server's limit of 200.
_LONGEST_STEP_ID = 200
_LONGEST_WAIT = 365 * 86400
_MOST_NAMES, _LONGEST_NAME = 100, 255
_SILENCE_WITH_TOUCHES = 300


@dataclass(frozen=True)
class Call:
    """The argument passed to a step's action, check and undo.

    idempotency_key: the key to send to the provider.
    timeout: the seconds that the function may take. Only async functions are interrupted.
    result: what this step returned, or what its check found, as plain data.
    reference: the id of this step's record, if it is known.
    results: the `result` of each step so far, by step id.
    references: the transaction's references.
    at, first_attempt_at: the time now, and when this step was first sent, if that is known.

    In an undo, `input`, `result` and `reference` are those of the step being undone.
    """

    transaction_id: str
    step: str
    input: Any
    idempotency_key: str
    timeout: float
    result: Any
    reference: str | None
    results: Mapping[str, Any]
    references: Mapping[str, str] = field(default_factory=dict)
    at: datetime | None = None
    first_attempt_at: datetime | None = None


StepFunction = Callable[[Call], Any]


@dataclass(frozen=True)
class Found:
    """A detailed result that a check's function may return.

    `result` is `present`, `absent`, `differs`, `undone` or `inconclusive`, and `detail` explains it to a
    reviewer. `record` is what was found, and `reference` its id. Set `duplicate` if the result is `differs`
    because the write was made more than once. Set `tentative` for a record that may yet turn out to be
    nothing, such as a pending one: it then proves nothing, but stops a retry.
    """

    result: str
    detail: str = ""
    _: KW_ONLY
    record: Any = None
    reference: str | None = None
    duplicate: bool = False
    tentative: bool = False

    def __post_init__(self) -> None:
        one_of("A check's result", self.result, rules.CheckResult)
        if self.duplicate:
            one_of("The result of a check that finds a duplicate", self.result, ["differs"])


@dataclass(frozen=True)
class Check:
    """A read-only check with options. A plain function will do if the defaults fit.

    `look` is the function, and `method` says how it reads, such as "search". `authoritative` overrides
    whether that method counts as proof. `lag_seconds` is how long a write can take to become visible.
    """

    look: StepFunction
    _: KW_ONLY
    method: str = "record_read"
    authoritative: bool | None = None
    lag_seconds: float = 0

    def __post_init__(self) -> None:
        _function("A check", self.look)
        one_of("A check's method", self.method, [name for name in rules.CheckMethod if name != "manual"])
        _seconds("lag_seconds", self.lag_seconds)


@dataclass(frozen=True)
class Undo:
    """A compensating action, with a `name` to show reviewers and a `check` that confirms the undo."""

    action: StepFunction
    name: str = ""
    _: KW_ONLY
    check: StepFunction | Check | None = None

    def __post_init__(self) -> None:
        _function("An undo", self.action)
        as_check(self.check)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most `tries` and `seconds` of waiting for one step, before it is escalated to a person.

    The default is longer than the default `settle_seconds`, so that a check can prove a write absent.
    """

    tries: int = 3
    seconds: float = 180

    def __post_init__(self) -> None:
        _seconds("A budget's seconds", self.seconds)
        if self.tries < 1:
            raise UsageError("A budget needs at least one try.")


@dataclass(frozen=True)
class DeclaredStep:
    action: StepFunction
    check: Check | None
    undo: Undo | None
    timeout: float
    key_seconds: float | None
    replays_errors: bool
    facts: dict[str, Any]
    pause: dict[str, Any] | None


@dataclass(frozen=True)
class DeclaredExpectation:
    observe: Callable[[], Any]
    facts: dict[str, Any]


@dataclass
class Declared:
    steps: dict[str, DeclaredStep] = field(default_factory=dict)
    expectations: dict[str, DeclaredExpectation] = field(default_factory=dict)
    preconditions: dict[str, Callable[[], Any]] = field(default_factory=dict)
    authority: dict[str, Any] | None = None


@dataclass(slots=True)
class Transaction:
    """The first argument of a `@loose_ends.transaction` function, on which it declares its steps."""

    id: str
    intent: str = ""
    title: str = ""
    amount: tuple[str | int | Decimal, str] | None = None
    references: Mapping[str, Any] = field(default_factory=dict)
    severity: str = "normal"
    state_snapshot: Any = None
    budget: Budget = field(default_factory=Budget)
    # If False, a definite failure is escalated instead of undoing the earlier steps.
    compensates: bool = True
    # The kinds of remediation that a reviewer is offered. By default, all that apply.
    remediations: Sequence[str] | None = None
    # If set, progress is reported to the server, which escalates when the agent is this much overdue.
    silence_seconds: float | None = None
    # Names for what it changes, such as "order:1042". Each write then waits for other agents that hold one.
    touches: Sequence[str] = ()
    _declared: Declared = field(default_factory=Declared, repr=False)

    def authority(self, granted_by: str, scope: str = "", *, expires_at: datetime | None = None) -> None:
        """Record who authorized this. After `expires_at`, only undos run until a manager renews it."""
        if expires_at is not None and getattr(expires_at, "tzinfo", None) is None:
            raise UsageError(
                "expires_at must be a datetime with a time zone, such as datetime.now(UTC) + ..."
            )
        self._declared.authority = {"granted_by": granted_by, "scope": scope, "expires_at": expires_at}

    def require(self, description: str, test: Callable[[], Any]) -> None:
        """Add a precondition. `test` must return true before the first step and at the commit point."""
        _function("A precondition", test)
        _unused("precondition", description, self._declared.preconditions)
        self._declared.preconditions[description] = test

    def step(
        self,
        id: str,
        action: StepFunction,
        *,
        input: Any = None,
        check: StepFunction | Check | None = None,
        undo: StepFunction | Undo | None = None,
        name: str = "",
        system: str = "",
        key_seconds: float | None = None,
        replays_errors: bool = False,
        settle_seconds: float = rules.DEFAULT_SETTLE_SECONDS,
        timeout: float = 60,
        commit_point: bool = False,
        irreversible: bool = False,
        needs_approval: bool = False,
        editable: Iterable[str] = (),
        destination: str = "",
        consequence: str = "",
    ) -> None:
        """Declare one write to one system. Steps run in the order declared.

        action, check, undo: the functions that make, check and reverse the write. Each takes a `Call`.
        input: the data to write, passed as `call.input`. A reviewer may change its `editable` fields.
        key_seconds: how long the system honours `call.idempotency_key`. Set it only if `action` sends it.
        replays_errors: the system answers a repeated key with the first error, as Stripe does.
        settle_seconds: how long after a failed request its write could still take effect.
        commit_point, irreversible: confirm earlier steps first, and never undo automatically afterwards.
        needs_approval: wait for a person before running the step.
        name, system, destination, consequence: text that describes the step to a reviewer.
        """
        steps = self._declared.steps
        if not isinstance(id, str) or not 0 < len(id) <= _LONGEST_STEP_ID or id.endswith(":undo"):
            raise UsageError(f"A step's id is 1 to {_LONGEST_STEP_ID} characters and does not end in :undo.")
        _unused("step", id, steps)
        _function(f"The action of {id}", action)
        for setting, seconds in ("key", key_seconds or 0), ("settle", settle_seconds):
            _seconds(f"{setting}_seconds", seconds)
        _seconds("timeout", timeout)
        if len(steps) == _MOST_STEPS:
            raise UsageError(f"A transaction has at most {_MOST_STEPS} steps. Split this one.")
        if irreversible and undo:
            raise UsageError(f"{id} is irreversible and also has an undo. Remove one of the two.")
        if commit_point and (earlier := [key for key, step in steps.items() if commits(step.facts)]):
            raise UsageError(f"{earlier[0]} already commits the transaction. Declare it after {id}.")
        input = journalled(input, f"The input of {id}")
        editable = [editable] if isinstance(editable, str) else list(editable)
        if missing := [name for name in editable if not isinstance(input, dict) or name not in input]:
            raise UsageError(f"{missing[0]} is listed as editable, but the input of {id} has no such field.")

        undo = undo if undo is None or isinstance(undo, Undo) else Undo(undo)
        facts = {
            "id": id,
            "name": name or id,
            "system": system,
            "input": input,
            "editable": editable,
            "compensation": undo and (undo.name or f"Undo: {name or id}"),
            "irreversible": irreversible,
            "commit_point": commit_point,
            "settle_seconds": settle_seconds,
        }
        pause = {"needs_approval": needs_approval, "destination": destination, "consequence": consequence}
        steps[id] = DeclaredStep(
            action=action,
            check=as_check(check),
            undo=undo,
            timeout=timeout,
            key_seconds=key_seconds,
            replays_errors=replays_errors,
            facts=facts,
            pause=pause if needs_approval or irreversible or destination or consequence else None,
        )

    def expect(
        self,
        id: str,
        expected: Any,
        observe: Callable[[], Any],
        *,
        description: str = "",
        step: str | None = None,
        system: str = "",
    ) -> None:
        """Declare that `observe()` must return `expected` when the transaction ends.

        Name the `step` that it is about, so that it no longer applies if a person drops that step.
        """
        if not isinstance(id, str) or not 0 < len(id) <= _LONGEST_STEP_ID:
            raise UsageError(f"An expectation's id is 1 to {_LONGEST_STEP_ID} characters.")
        _unused("expectation", id, self._declared.expectations)
        _function(f"The observer of {id}", observe)
        if expected is None:
            raise UsageError(f"{id} expects None, which means not observed. Expect a count or False instead.")
        if step is not None and step not in self._declared.steps:
            raise UsageError(f"{id} is about the step {step}. Declare that step first.")
        facts = {
            "id": id,
            "description": description or id,
            "system": system or (self._declared.steps[step].facts["system"] if step else ""),
            "step": step,
            "expected": journalled(expected, f"The expected value of {id}"),
        }
        self._declared.expectations[id] = DeclaredExpectation(observe, facts)


def declared(transaction: Transaction) -> Declared:
    return transaction._declared


def validate(transaction: Transaction) -> None:
    """Validate what can be tested only once the declaration is complete."""
    if not declared(transaction).steps:
        raise UsageError(f"{transaction.id} has no steps. Declare each write with tx.step(id, action).")
    _seconds("silence_seconds", transaction.silence_seconds or 0)
    transaction.touches = as_names(transaction.touches)
    if transaction.touches and transaction.silence_seconds is None:
        # The server holds and frees names by the evidence, so it must be kept up to date.
        transaction.silence_seconds = _SILENCE_WITH_TOUCHES
    one_of("severity", transaction.severity, ["low", "normal", "high", "critical"])
    for kind in transaction.remediations or ():
        one_of("Each of remediations", kind, rules.Kind)
    if transaction.amount is not None and not (
        isinstance(transaction.amount, tuple)
        and re.fullmatch(r"-?\d{1,20}(\.\d{1,18})? [A-Za-z]{3}", " ".join(map(str, transaction.amount)))
    ):
        raise UsageError('Give amount as a value and a currency, such as ("1240.00", "EUR").')


def as_names(touches: Any) -> list[str]:
    given = [touches] if isinstance(touches, str) or not isinstance(touches, Iterable) else list(touches)
    if isinstance(touches, Mapping) or not all(
        isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_NAME for name in given
    ):
        raise UsageError(f'touches lists names of 1 to {_LONGEST_NAME} characters, such as ["order:1042"].')
    names = list(dict.fromkeys(name.strip() for name in given))
    if len(names) > _MOST_NAMES:
        raise UsageError(f"touches has at most {_MOST_NAMES} names. Split this transaction.")
    return names


def commits(step: Mapping[str, Any]) -> bool:
    return bool(step.get("commit_point") or step.get("irreversible"))


def as_check(check: StepFunction | Check | None) -> Check | None:
    return check if check is None or isinstance(check, Check) else Check(check)


def one_of(what: str, value: str, choices: Iterable[str]) -> None:
    if value not in (allowed := list(choices)):
        raise UsageError(f"{what} is one of {', '.join(allowed)}; not {value!r}.")


def _function(what: str, value: object) -> None:
    if not callable(value):
        raise UsageError(f"{what} must be a function. Pass it without calling it, or wrap it in a lambda.")


def _seconds(what: str, value: object) -> None:
    if not isinstance(value, int | float) or not 0 <= value <= _LONGEST_WAIT:
        raise UsageError(f"{what} is a number of seconds, from 0 to a year; not {value!r}.")


def _unused(what: str, name: str, taken: Mapping[str, Any]) -> None:
    if name in taken:
        raise UsageError(f"The {what} {name} is declared twice. Give each its own name.")
