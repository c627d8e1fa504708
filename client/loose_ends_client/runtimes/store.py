"""The journal's records of runs and tool calls. Only a run's `state` is specific to a runtime."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from ..backend import Backend
from ..guard.declaration import Budget, StepFunction, Transaction
from ..guard.progress import Progress
from ..record import Guarding, Json, Record
from ..rules.phrases import listed
from ..runner import Runner
from .calls import Limits, ToolCall, ToolOptions, digest
from .conversions import Conversion
from .permits import CallPermits, names_of

LOCK_WAIT = 600
_NOT_FOR_THE_STEP = ("budget", "amount", "references", "needs_approval", "editable", "validated", "touches")
# A tool that only needs approval has no deadline but the remediation's, and no wait for a check.
UNDECLARED: ToolOptions = {"timeout": 86400, "budget": Budget(tries=1, seconds=0)}


@dataclass
class StoredRun:
    """A run's saved state. Calls are identified by their handles, and escalations by their keys."""

    run: str
    state: Any = None
    is_stopped: bool = False
    # Calls that have begun or paused, and are not yet part of an escalation.
    loose: list[str] = field(default_factory=list)
    # Calls whose outcome the model has not been given, each with a digest of its tool and arguments.
    unsettled: dict[str, str] = field(default_factory=dict)
    # The open escalations with their calls, and the escalations at which the run is paused.
    escalations: dict[str, list[str]] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    # By handle, the calls that a reviewer decided against, and the repeats of them that were refused.
    rejections: dict[str, Json] = field(default_factory=dict)
    # How many times the run has been given new input, and the latest input's request id.
    requests_taken: int = 0
    request_id: str | None = None
    # Since that input: whether a call has reached the gate, whether the runtime's last invocation ended in an
    # error or a crash, and its final answer.
    has_calls: bool = False
    is_cut_short: bool = False
    output: Any = None
    # Since that input: the handles of the calls made inside other tools, each with its own model's turn.
    inner_calls: dict[str, str] = field(default_factory=dict)
    # The runner of the last decision that resumed it. Later calls need it to use that escalation's names.
    runner: str | None = None


@dataclass
class StoredCall:
    """A tool call's saved state: a one-step transaction, which the guard tries, checks and retries."""

    run: str
    tool: str
    step: str
    position: str
    guarding: Guarding
    # Digests of the model's arguments, before and after validation, and of each edit.
    inputs: list[str]
    unseen: str | None = None
    # Digests of the arguments of other calls that came with the same id in the same turn.
    others: list[str] = field(default_factory=list)
    # The grant: set while a started remediation allows one attempt, and cleared by that attempt.
    act_before: datetime | None = None
    # Once escalated: "", "done" or "dropped", and why it was dropped or why its attempt failed.
    standing: str = ""
    why: str = ""
    # Whether the step's input is known to be what the tool gets after validation.
    is_validated: bool = False
    # Warnings for the reviewer about earlier calls.
    warnings: list[str] = field(default_factory=list)
    # The model's original values for the arguments that validation changed.
    originals: Json = field(default_factory=dict)
    # What the tool asked about when it paused the call.
    question: Any = None
    # Its input and answers have been removed from the journal.
    is_pruned: bool = False
    # If it takes permits: its transaction's id, and the last `remediation` started on it with its `runner`.
    transaction_id: str = ""
    decision: Json = field(default_factory=dict)
    subject: str = ""

    def is_for(self, call: ToolCall) -> bool:
        return self.tool == call.tool and not call.digests.isdisjoint(self.inputs)

    @property
    def facts(self) -> Json:
        return self.guarding.steps[self.step]

    @property
    def may_have_written(self) -> bool:
        outcomes = {attempt["outcome"] for attempt in self.facts["attempts"]}
        return bool(self.guarding.writing or outcomes - {"rejected", "not_sent"})


class Store:
    """Reads and saves an adapter's records. Lock order: escalation, run's turn, call, run's record."""

    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.name = runner, name
        self.tools: dict[str, ToolOptions] = {}
        # Whether a reviewer may ask the agent to check calls that have no check.
        self.always_offers_verify = True

    @property
    def backend(self) -> Backend:
        return self.runner.backend

    def turn(self, run_id: str, *, wait: float = LOCK_WAIT) -> AbstractContextManager[Record]:
        """Take the run's turn lock, which is held for as long as the runtime works on the run."""
        return self.backend.locked(self._key("turn", run_id), wait=wait)

    def read_run(self, run_id: str) -> StoredRun:
        return StoredRun(**self.backend.read(self._key("run", run_id)).kept or {"run": run_id})

    @contextmanager
    def changing_run(self, run_id: str) -> Iterator[StoredRun]:
        with self.backend.locked(self._key("run", run_id), wait=LOCK_WAIT) as record:
            run = StoredRun(**record.kept or {"run": run_id})
            yield run
            record.adapter, record.kept = self.name, vars(run)
            record.is_watched = bool(run.loose or run.escalations)
            self.backend.save(record)

    def lock_call(self, handle: str, *, wait: float = LOCK_WAIT) -> AbstractContextManager[Record]:
        return self.backend.locked(self._key("call", handle), wait=wait)

    def find_call(self, handle: str) -> StoredCall | None:
        kept = self.backend.read(self._key("call", handle)).kept
        return StoredCall(**{**kept, "guarding": Guarding(**kept["guarding"])}) if kept else None

    def read_call(self, handle: str) -> StoredCall:
        stored = self.find_call(handle)
        assert stored is not None
        return stored

    def save_call(self, handle: str, stored: StoredCall) -> None:
        kept = {**vars(stored), "guarding": vars(stored.guarding)}
        self.backend.save(Record(self._key("call", handle), adapter=self.name, kept=kept))

    @contextmanager
    def changing_call(
        self, handle: str, *, wait: float = LOCK_WAIT, decision: Json | None = None
    ) -> Iterator[tuple[StoredCall, Progress]]:
        """Lock, yield and save a call. Use this for checks, undos and decisions, not to run the tool."""
        with self.lock_call(handle, wait=wait):
            stored = self.read_call(handle)
            if decision and stored.transaction_id:
                stored.decision = decision
            try:
                yield stored, self.idle_progress(handle, stored)
            finally:
                self.save_call(handle, stored)

    def same_as(self, handle: str) -> str:
        earlier = self.backend.read(self._key("same", handle)).kept.get("as")
        return self.same_as(earlier) if earlier else handle

    def note_same(self, handle: str, earlier: str) -> None:
        self.backend.save(Record(self._key("same", handle), kept={"as": earlier}))

    def inner_calls(self, outer_key: str) -> dict[str, str]:
        """Return the handles of the calls made inside a tool call, in order, each with its model's turn."""
        return dict(self.backend.read(self._key("inner", outer_key)).kept.get("calls", ()))

    def save_inner_calls(self, outer_key: str, turns: Mapping[str, str]) -> None:
        self.backend.save(Record(self._key("inner", outer_key), kept={"calls": list(turns.items())}))

    def request_inputs(self, run_id: str, request_id: str) -> list[str]:
        """Return digests of the input that came with this request id, or an empty list if it is new."""
        return list(self.backend.read(self._request_key(run_id, request_id)).kept.get("inputs", ()))

    def save_request_inputs(self, run_id: str, request_id: str, inputs: list[str]) -> None:
        self.backend.save(Record(self._request_key(run_id, request_id), kept={"inputs": inputs}))

    def options(self, tool: str, limits: Limits | None = None) -> ToolOptions:
        """Return the tool's options, within the runtime's own limits."""
        options = self.tools.get(tool, UNDECLARED).copy()
        if limits and limits.timeout:
            options["timeout"] = min(limits.timeout, options.get("timeout", limits.timeout))
        if limits and limits.tries:
            budget = options.get("budget", Budget())
            options["budget"] = replace(budget, tries=min(limits.tries, budget.tries))
        return options

    def progress(
        self, handle: str, stored: StoredCall, action: StepFunction, limits: Limits | None = None
    ) -> Progress:
        transaction = Transaction(stored.run)
        conversion = Conversion(stored.originals, lambda: stored.guarding.edited_fields.get(stored.step, ()))
        options = conversion.applied_to(self.options(stored.tool, limits))
        declare(transaction, stored.step, stored.tool, action, options)
        self.backend.try_to_follow_clock()
        progress = Progress(
            stored.guarding, transaction, self.backend, lambda: self.save_call(handle, stored)
        )
        if stored.transaction_id:
            progress.permits = CallPermits(
                self.runner,
                progress,
                key=self._key("permits", handle),
                transaction=self.describe_transaction(stored.transaction_id, [stored]),
                names=lambda: self.names_of(stored),
                decision=stored.decision,
            )
        return progress

    def names_of(self, stored: StoredCall) -> list[str]:
        """Return what the call touches, after any edits."""
        options, edited = self.options(stored.tool), stored.guarding.edited_fields.get(stored.step, ())
        raw = {} if options.get("validated") else stored.originals
        return names_of(options, stored.facts["input"] | {k: v for k, v in raw.items() if k not in edited})

    def escalation_key(self, run_id: str, *about: Any) -> str:
        return f"{self.name}/{run_id[:150]}/{digest(*about)[:12]}"

    def describe_transaction(self, id: str, calls: Sequence[StoredCall]) -> Json:
        """Return the fields of the transaction that these calls make up, apart from its steps."""
        first, *others = (each.guarding.facts.get("references", {}) for each in calls)
        # A lookup must not find one call's record by another's reference.
        shared = {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}
        intent = f"Make each of these calls once: {tools_of(calls)}."
        if len(calls) == 1 and calls[0].subject:
            intent = f"Call {tools_of(calls)} once: {calls[0].subject}."
        return {
            "id": id,
            "workflow": self.name,
            "intent": intent,
            "amount": _total([each.guarding.facts["amount"] for each in calls]),
            "references": {**shared, "run": calls[0].run[:255]},
        }

    def idle_progress(self, handle: str, stored: StoredCall) -> Progress:
        return self.progress(handle, stored, only_the_runtime_runs_it)

    def _request_key(self, run_id: str, request_id: str) -> str:
        return self._key("request", digest(run_id, request_id))

    def _key(self, kind: str, id: str) -> str:
        return f"loose-ends/{self.name}/{kind}/{id}"


def declare(
    transaction: Transaction, step: str, tool: str, action: StepFunction, options: ToolOptions, **more: Any
) -> None:
    given: Mapping[str, Any] = {k: v for k, v in options.items() if k not in _NOT_FOR_THE_STEP}
    transaction.budget = options.get("budget", Budget())
    transaction.step(step, action, **{"name": tool, **given, **more})


def only_the_runtime_runs_it(call: object) -> None:
    raise AssertionError("A tool is run only from inside its runtime, through the gate.")


def tools_of(calls: Sequence[StoredCall]) -> str:
    return listed(list(dict.fromkeys(f"“{each.tool}”" for each in calls)))


def _total(amounts: Sequence[Json | None]) -> Json | None:
    """Return the sum, or None if it is incomplete. A partial sum could avoid a queue's second approval."""
    known = [amount for amount in amounts if amount]
    if len(known) < len(amounts) or len({amount["currency"] for amount in known}) != 1:
        return None
    return {**known[0], "value": f"{sum(abs(Decimal(amount['value'])) for amount in known):f}"}
