"""What the journal holds about runs and their calls. None of it is a runtime's, except a run's `state`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ..backend import Backend
from ..guard.declaration import Budget, StepFunction, Transaction
from ..guard.progress import Progress
from ..record import Guarding, Json, Record
from ..runner import Runner
from .calls import Limits, ToolCall, ToolOptions, digest
from .conversions import Conversion

LOCK_WAIT = 600
_NOT_FOR_THE_STEP = ("budget", "amount", "needs_approval", "editable", "validated")
# A tool that only needs approval gets no deadline but the remediation's, and nobody waits for its proof.
UNDECLARED: ToolOptions = {"timeout": 86400, "budget": Budget(tries=1, seconds=0)}


@dataclass
class StoredRun:
    """Calls are named by their handles, and escalations by their keys."""

    run: str
    state: Any = None
    is_stopped: bool = False
    # Calls that have begun or paused and that no escalation has yet.
    loose: list[str] = field(default_factory=list)
    # Calls whose outcome the model has not been given, each with a digest of its tool and arguments.
    unsettled: dict[str, str] = field(default_factory=dict)
    # The open escalations with their calls, and those among them at which the run is paused.
    escalations: dict[str, list[str]] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    # By handle, the calls that a reviewer decided against, and the repeats of them that were refused.
    rejections: dict[str, Json] = field(default_factory=dict)
    # How often the run has been given new input, and the request id that came with the latest.
    requests_taken: int = 0
    request_id: str | None = None
    # Since that input: whether a call has come to the gate, whether the runtime's last stretch of work ended
    # in an error or a crash, and its final answer.
    has_calls: bool = False
    is_cut_short: bool = False
    output: Any = None
    # Since that input too: the handles of the calls made inside other tools, each with its own model's turn.
    inner_calls: dict[str, str] = field(default_factory=dict)


@dataclass
class StoredCall:
    """A call is a guarded transaction of one step, so the guard's own code tries, checks and retries it."""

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
    # Set while a started remediation allows one attempt. The attempt takes it away.
    act_before: datetime | None = None
    # Once escalated: "", "done" or "dropped", and why it was dropped or why its attempt failed.
    standing: str = ""
    why: str = ""
    # Whether the step's input is known to be what the tool gets after validation.
    is_validated: bool = False
    # What the reviewer should know of earlier calls.
    warnings: list[str] = field(default_factory=list)
    # The model's values that validation has changed.
    originals: Json = field(default_factory=dict)
    # What the tool asked about when it paused the call.
    question: Any = None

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
    """Locks nest in one order: an escalation, a run's turn, a call, the run's record."""

    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.name = runner, name
        self.tools: dict[str, ToolOptions] = {}

    @property
    def backend(self) -> Backend:
        return self.runner.backend

    def turn(self, run_id: str, *, wait: float = LOCK_WAIT) -> AbstractContextManager[Record]:
        """Held for as long as the runtime is working on this run."""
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
    def changing_call(self, handle: str, *, wait: float = LOCK_WAIT) -> Iterator[tuple[StoredCall, Progress]]:
        """For all but the tool's own work: checks, undos and rulings."""
        with self.lock_call(handle, wait=wait):
            stored = self.read_call(handle)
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
        """The handles of the calls made inside a tool call, in order, each with its own model's turn."""
        return dict(self.backend.read(self._key("inner", outer_key)).kept.get("calls", ()))

    def save_inner_calls(self, outer_key: str, turns: Mapping[str, str]) -> None:
        self.backend.save(Record(self._key("inner", outer_key), kept={"calls": list(turns.items())}))

    def request_inputs(self, run_id: str, request_id: str) -> list[str]:
        """Digests of the input that came with this request id. There are none if it is new."""
        return list(self.backend.read(self._request_key(run_id, request_id)).kept.get("inputs", ()))

    def save_request_inputs(self, run_id: str, request_id: str, inputs: list[str]) -> None:
        self.backend.save(Record(self._request_key(run_id, request_id), kept={"inputs": inputs}))

    def progress(
        self, handle: str, stored: StoredCall, action: StepFunction, limits: Limits | None = None
    ) -> Progress:
        transaction = Transaction(stored.run)
        conversion = Conversion(stored.originals, lambda: stored.guarding.edited_fields.get(stored.step, ()))
        options = conversion.applied_to(self.tools.get(stored.tool, UNDECLARED))
        if limits and limits.timeout:
            options["timeout"] = min(limits.timeout, options.get("timeout", limits.timeout))
        if limits and limits.tries:
            budget = options.get("budget", Budget())
            options["budget"] = replace(budget, tries=min(limits.tries, budget.tries))
        declare(transaction, stored.step, stored.tool, action, options)
        self.backend.try_to_follow_clock()
        return Progress(
            stored.guarding, transaction, self.backend.clock, lambda: self.save_call(handle, stored)
        )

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
