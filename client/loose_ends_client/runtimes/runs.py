"""The base class of every runtime adapter, and the `Run` that its methods return."""

import asyncio
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

from ..calling import call as awaited
from ..calling import in_thread
from ..client import LooseEnds
from ..errors import NotCalled, Refused, RunStopped, UsageError
from ..escalation import Escalation, escalation_of
from ..guard.declaration import Transaction, as_names
from ..values import plain
from .calls import Answer, Limits, MovedOn, Resumption, Ruling, ToolCall, ToolOptions, digest
from .claims import Elsewhere, RunClaims
from .decisions import let_go, take_grants_back
from .delegation import OuterCall, within
from .gate import Action, Gate
from .handing_over import hand_over
from .remediations import Remediations
from .store import LOCK_WAIT, Store, declare, only_the_runtime_runs_it

logger = logging.getLogger("loose_ends_client")

T = TypeVar("T")

_LONGEST_NAME = 60
_KEEP: Any = object()


@dataclass(frozen=True)
class Run:
    """The state of an agent's run. `status` is `finished`, `escalated` or `stopped`.

    `result` is what the runtime last returned, and `output` is the final answer as plain data. A repeated
    request (`is_repeat`) gets the saved `output`, but no `result`.
    """

    id: str
    status: str
    result: Any = field(default=None, repr=False)
    escalations: tuple[Escalation, ...] = ()
    output: Any = field(default=None, repr=False)
    is_repeat: bool = False


class Runs(ABC):
    """Manages one agent's runs: guards its tools, escalates its pauses and resumes it after decisions.

    `name` is the workflow's name in Loose Ends, and must be the same in every process. `on_resumed` is called
    with the Run each time a decision has resumed or stopped it.
    """

    # The seconds that the runtime gets to retry or escalate a call itself, before `recover` does.
    _crash_grace: float = 0
    # Whether the runtime keeps calls outside the journal, and so can give the same one to another process.
    _shares_calls = False

    def __init__(
        self, loose_ends: LooseEnds, name: str, *, on_resumed: Callable[[Run], Any] | None = None
    ) -> None:
        runner = loose_ends._runner
        if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise UsageError(f"An adapter's name is 1 to {_LONGEST_NAME} printable characters, not {name!r}.")
        if name in runner.workflows or name in runner.adapters:
            raise UsageError(f"This client already has a transaction or an adapter called {name}.")
        self._store, self._on_resumed = Store(runner, name), on_resumed
        self._claims = RunClaims(self._store, of_calls=self._shares_calls)
        self._gate = Gate(self._store, self._claims)
        runner.adapters[name] = Remediations(self)

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this tool writes, and return the tool to give to the runtime."""
        name = self._name_of(tool)
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            raise UsageError(f"guard takes {', '.join(ToolOptions.__annotations__)}; not {min(unknown)}.")
        if (editable := options.get("editable")) is not None:
            options["editable"] = [editable] if isinstance(editable, str) else list(editable)
        if "touches" in options and not callable(options["touches"]):
            options["touches"] = as_names(options["touches"])
        declare(Transaction(name), "tool", name, only_the_runtime_runs_it, options)
        self._store.tools[name] = options
        return tool

    def resume(self, run_id: str) -> Run:
        """Continue a run interrupted by an error or a crash. Nothing undecided runs, and nothing twice."""

        def work() -> Any:
            try:
                return self._carry_on(str(run_id))
            except MovedOn:
                raise UsageError(f"The run {run_id} has nothing to carry on from.") from None

        return self._drive(run_id, work, is_new_input=False)

    @abstractmethod
    def _resume(self, resumption: Resumption) -> Any:
        """Resume the runtime so its paused calls return to the gate. Call `_paused` if it pauses again."""

    def _end(self, run_id: str) -> None:  # noqa: B027
        """End a stopped run, if the runtime keeps it alive. The gate already refuses its calls."""

    def _output_of(self, result: Any) -> Any:
        """Extract the final answer from what the runtime returned for a finished run."""
        return result

    def _name_of(self, tool: Any) -> str:
        name = getattr(tool, "name", None) or getattr(tool, "__name__", tool)
        if not isinstance(name, str):
            raise UsageError(f"guard takes a tool or its name, not {tool!r}.")
        return name

    def _drive(
        self,
        run_id: str,
        work: Callable[[], Any],
        *,
        is_new_input: bool = True,
        request_id: object = None,
        input: Any = None,
    ) -> Run:
        """Lock the run and call `work`, unless the run has been stopped or the request is a repeat."""
        store = self._store
        store.backend.transport.verify_settings()
        if run_id is None or not (run_id := str(run_id)):
            raise UsageError("A run needs an id, such as that of its conversation or order.")
        if request_id is not None and not (request_id := str(request_id).strip()):
            raise UsageError("request_id is empty. Give the id of the job or message, or leave it out.")
        with self._turn(run_id):
            self._handle_closed_escalations(run_id)
            run = store.read_run(run_id)
            if run.is_stopped:
                return self._run_status(run_id)
            try:
                if not is_new_input:
                    return self._run_status(run_id, self._work(run_id, work))
                if request_id is None:
                    return self._take_input(run_id, work, None)
                return self._take_request(run_id, work, str(request_id), input)
            except Elsewhere as elsewhere:
                return Run(run_id, elsewhere.status(), None, elsewhere.waits_on, is_repeat=True)

    def _take_input(self, run_id: str, work: Callable[[], Any], request_id: str | None) -> Run:
        with self._store.changing_run(run_id) as run:
            run.waiting, run.state, run.output, run.has_calls = [], None, None, False
            run.requests_taken, run.request_id = run.requests_taken + 1, request_id
            run.is_cut_short, run.inner_calls = request_id is not None, {}
        return self._run_status(run_id, self._work(run_id, work))

    def _take_request(self, run_id: str, work: Callable[[], Any], request_id: str, input: Any) -> Run:
        store, given = self._store, digest(input)
        known, run = store.request_inputs(run_id, request_id), store.read_run(run_id)
        if known and given not in known:
            raise UsageError(
                f"The request {request_id} of the run {run_id} came earlier with other input. Nothing was "
                "run. Give new input a new request_id."
            )
        is_unfinished = run.request_id == request_id and run.is_cut_short
        if known and not (is_unfinished and not run.has_calls):
            result = None
            if is_unfinished:
                with suppress(MovedOn):
                    result = self._work(run_id, lambda: self._carry_on(run_id))
            return replace(self._run_status(run_id, result), is_repeat=True)
        self._claims.take_request(run_id, request_id, input)

        def first_delivery() -> Any:
            store.save_request_inputs(run_id, request_id, [*known, given])
            try:
                return work()
            finally:
                # A runtime may write ids into its input, and a repeat may send that changed input.
                store.save_request_inputs(run_id, request_id, sorted({*known, given, digest(input)}))

        return self._take_input(run_id, first_delivery, request_id)

    def _carry_on(self, run_id: str) -> Any:
        return self._resume(Resumption(run_id, self._store.read_run(run_id).state, secrets.token_hex(16)))

    @contextmanager
    def _turn(self, run_id: str, *, wait: float = LOCK_WAIT) -> Iterator[None]:
        """Take the run's turn lock, and revoke any grants found, which only a crash can have left."""
        store = self._store
        with store.turn(run_id, wait=wait):
            handles = [handle for each in store.read_run(run_id).escalations.values() for handle in each]
            left = [handle for handle in handles if store.read_call(handle).act_before]
            take_grants_back(store, left, was_delivered=None)
            yield

    def _guards(self, run_id: str, call: ToolCall) -> bool:
        """Return whether the call must go through `_rule`. Raises RunStopped if the run has stopped."""
        is_known = self._gate.knows(run_id, call)
        if not is_known:
            self._handle_closed_escalations(run_id, only_waiting=True)
        self._require_running(run_id)
        return is_known or call.tool in self._store.tools

    def _rule(
        self,
        run_id: str,
        call: ToolCall,
        action: Action,
        *,
        as_evidence: Callable[[Any], Any] = lambda value: value,
        is_repeat: bool = False,
        limits: Limits | None = None,
    ) -> Ruling:
        """Pass a call through the gate. `action` runs the tool with given arguments, and may be async.

        `is_repeat` means that the runtime has tried this call before, perhaps without this journal's
        knowledge.
        """
        self._require_running(run_id)
        ruling = self._gate.rule(run_id, call, action, as_evidence, is_repeat=is_repeat, limits=limits)
        self._require_running(run_id)
        return ruling

    def _rule_inner(
        self,
        outer: OuterCall,
        call: ToolCall,
        action: Action,
        *,
        is_by_model: bool,
        as_evidence: Callable[[Any], Any] = lambda value: value,
        needs_approval: bool = False,
        earlier_turns: Collection[str] = (),
    ) -> Ruling:
        """Pass through the gate a call made inside another tool, by an inner model or the tool's code.

        `needs_approval` is whether the runtime itself requires approval. `earlier_turns` are the positions of
        the inner model's turns since its prompt.
        """
        call = replace(call, outer=outer)
        if call.is_reused:
            return self._rule(outer.run_id, call, action)
        if outer.is_guarded and (needs_approval or self._gate.needs_approval(call)):
            raise outer.refuse(
                f"{call.tool} needs approval and was not run: it was called inside {outer.tool}, which is "
                f"guarded or approved as one write and cannot pause midway. Guard only {call.tool}."
            )
        if outer.is_guarded and not is_by_model:
            if self._gate.lacks_names(outer, call):
                raise outer.refuse(
                    f"{call.tool} was not run: it was called inside {outer.tool}, which is one write and "
                    f"does not hold its names. Give {outer.tool} the same touches, or guard only {call.tool}."
                )
            # This call is part of the outer write, which may already have had an effect.
            try:
                return Ruling("ran", outer.key, awaited(action, call.arguments))
            except NotCalled as error:
                raise ValueError(str(error)) from None
        with outer.inner_call(call.tool):
            self._guards(outer.run_id, call)
            warning = self._gate.match(outer, call, earlier_turns)
            ruling = self._gate.rule(
                outer.run_id, call, action, as_evidence, needs_approval=needs_approval, warning=warning
            )
            if ruling.kind == "paused":
                with outer.changed:
                    outer.paused.add(ruling.handle)
        self._require_running(outer.run_id)
        return ruling

    def _outer_call(self, run_id: str, call: ToolCall) -> OuterCall:
        """Return an OuterCall for an unguarded tool. Run the tool `within` it, and pause if `end` is true."""
        key = digest(self._store.name, run_id, call.position, call.id, call.tool)
        return OuterCall(run_id, key, call.position, call.tool)

    def _require_declared(self, tool: str) -> None:
        if tool not in self._store.tools:
            raise UsageError(
                f"{tool} is guarded by another adapter than {self._store.name}, whose run this is, so it "
                "was not run. Guard it here too."
            )

    def _answer(self, run_id: str, call: ToolCall) -> Answer:
        return self._gate.answer(run_id, call)

    def _paused(self, run_id: str, approvals: Iterable[ToolCall] = (), state: Any = _KEEP) -> None:
        """Record the calls that the runtime has paused for approval, and the JSON `state` to resume from."""
        if state is not _KEEP:
            with self._store.changing_run(run_id) as run:
                run.state = state
                if state is None:
                    run.waiting = []
        for call in approvals:
            self._gate.hold(run_id, call)

    def _stands_at(self, run_id: str, positions: set[str]) -> None:
        """Record the positions at which the run is paused, and stop waiting on escalations for others."""
        store = self._store
        run = store.read_run(run_id)
        passed = {
            key
            for key in run.waiting
            if positions.isdisjoint(store.read_call(handle).position for handle in run.escalations[key])
        }
        if passed:
            with store.changing_run(run_id) as run:
                run.waiting = [key for key in run.waiting if key not in passed]

    def _withdraw(self, handles: Iterable[str], why: str) -> None:
        """Revoke approvals that cannot be carried out as given, before the runtime is told of them."""
        for handle in handles:
            with self._store.changing_call(handle) as (stored, _):
                if stored.act_before:
                    stored.act_before, stored.why = None, why

    @staticmethod
    async def _off_loop(work: Callable[[], T]) -> T:
        """Run blocking `work` in a thread, from async code. Coroutines that it calls run on this loop."""
        return await asyncio.wrap_future(in_thread(work))

    def _work(self, run_id: str, work: Callable[[], Any]) -> Any:
        try:
            self._note_work(run_id, is_cut_short=True)
            with within(None), self._claims.driving(run_id):
                result = work()
            self._note_work(run_id, is_cut_short=False, result=result)
            return result
        except Elsewhere:
            raise
        except RunStopped:
            return None
        finally:
            # Even after an error, a call that is in doubt must reach a person.
            self._hand_over(run_id, wait=0 if self._crash_grace else LOCK_WAIT)

    def _note_work(self, run_id: str, *, is_cut_short: bool, result: Any = None) -> None:
        """Save what is needed to answer a repeat of the latest request."""
        if self._store.read_run(run_id).request_id is None:
            return
        with self._store.changing_run(run_id) as run:
            run.is_cut_short = is_cut_short
            if is_finished := result is not None and not (run.waiting or run.loose):
                run.output = plain(self._output_of(result))
        if is_finished and run.request_id:
            self._claims.end_request(run_id, run.request_id)

    def _hand_over(self, run_id: str, *, wait: float) -> None:
        hand_over(self._store, run_id, wait=wait, crashed_for=self._crash_grace, paused_for=self._crash_grace)

    def _require_running(self, run_id: str) -> None:
        self._claims.require_here(run_id)
        if self._store.read_run(run_id).is_stopped:
            raise RunStopped(f"The run {run_id} has been stopped. Nothing more runs in it.")

    def _run_status(self, run_id: str, result: Any = None) -> Run:
        run = self._store.read_run(run_id)
        if run.is_stopped:
            return Run(run_id, "stopped")
        escalations = tuple(escalation_of(self._store.backend.read(key)) for key in run.waiting)
        if escalations:
            return Run(run_id, "escalated", result, escalations)
        return Run(
            run_id, "finished", result, (), run.output if result is None else plain(self._output_of(result))
        )

    def _stop(self, run_id: str) -> None:
        with self._store.changing_run(run_id) as run:
            run.is_stopped, run.state = True, None
        self._end(run_id)

    def _handle_closed_escalations(self, run_id: str, *, only_waiting: bool = False) -> bool:
        """Stop the run if an escalation it waits on was closed by someone else. Return whether it stopped."""
        store, has_stopped = self._store, False
        run = store.read_run(run_id)
        for key in run.waiting if only_waiting else run.escalations:
            record = store.backend.read(key)
            with suppress(Refused):
                store.runner.outbox.refresh(record)
            if escalation_of(record).state != "closed":
                continue
            # Read again: a result of this agent's own may have closed it meanwhile.
            if key in store.read_run(run_id).waiting:
                self._stop(run_id)
                has_stopped = True
            let_go(store, run_id, key, was_told=False)
        return has_stopped

    def _call_on_resumed(self, run: Run) -> None:
        try:
            if self._on_resumed:
                awaited(self._on_resumed, run)
        except Exception:
            logger.exception("on_resumed failed for the run %s", run.id)
