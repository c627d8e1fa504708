"""The adapter for Temporal. A run is one execution of a workflow, and a tool is an activity."""

import asyncio
import dataclasses
import inspect
import json
import multiprocessing
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, Unpack

from temporalio import activity
from temporalio.client import (
    Client,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from .. import exact_json
from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, RunStopped, UsageError
from ..evidence import comparable
from ..values import plain
from . import temporal_workflow as inside
from .arguments import as_decided
from .calls import MovedOn, Postponed, Resumption, Ruling, ToolCall, ToolOptions, digest
from .claims import Elsewhere
from .delegation import outer_call
from .handing_over import hand_over
from .interception import intercept
from .runs import Run, Runs
from .temporal_execution import Execution, Heartbeats
from .temporal_workflow import Declined, execute_activity

__all__ = ["Declined", "TemporalRuns", "execute_activity"]

T = TypeVar("T")

# Workflow calls have no model turns, so a call that repeats another's arguments is intentional.
_POSITION = ""
# The task token in Temporal's ActivityEnvironment, which runs an activity in a test without a worker.
_TEST_TOKEN = b"test"
_NEED_THE_GATE = ("needs_approval", "touches")


class TemporalRuns(Runs):
    """Guards Temporal activities, and resumes their workflows after decisions.

    `connect` returns a connected Client, and is called when one is first needed. `update_seconds` is how long
    to wait for the update that resumes a workflow. An update that arrives later runs nothing.
    """

    _crash_grace = 300
    _shares_calls = True

    def __init__(
        self,
        loose_ends: LooseEnds,
        name: str,
        connect: Callable[[], Awaitable[Client] | Client],
        *,
        update_seconds: float = 300,
    ) -> None:
        super().__init__(loose_ends, name)
        self._connect, self._update_seconds = connect, update_seconds
        self._client: Client | None = None

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this activity writes, and return it. Workers can now run it only with the plugin."""
        super().guard(tool, **options)
        if original := intercept(tool, _require_gate):
            _guarded_by.setdefault(original, []).append((self, self._name_of(tool)))
        return tool

    def plugin(self) -> SimplePlugin:
        """Return the plugin for each Worker that runs the guarded activities or their workflows."""

        @activity.defn(name=inside.HAND_OVER)
        async def hand_over_activity(is_waiting: bool = True) -> None:
            # A decision must not arrive before the workflow waits for one.
            run_id, grace = _run_id(activity.info()), self._crash_grace
            await self._off_loop(
                lambda: hand_over(
                    self._store, run_id, wait=0, crashed_for=grace, paused_for=0 if is_waiting else grace
                )
            )

        return SimplePlugin(
            "loose-ends",
            interceptors=[_Interceptor(self)],
            activities=[hand_over_activity],
            workflow_runner=_pass_through,
        )

    def resume(self, run_id: str) -> Run:
        raise UsageError("Temporal carries its workflows on by itself.")

    def _name_of(self, tool: Any) -> str:
        # Activities are identified by their functions' names, whatever Temporal calls them.
        if not callable(tool) or not hasattr(tool, "__qualname__"):
            raise UsageError(f"guard takes an activity's function, not {tool!r}.")
        return str(tool.__name__)

    def _resume(self, resumption: Resumption) -> None:
        workflow, handles = self._workflow(resumption.run_id), list(resumption.handles)
        granted = [handle for handle in handles if self._store.read_call(handle).act_before]
        try:
            awaited(
                lambda: workflow.execute_update(inside.RESUME, handles, id=resumption.id),
                timeout=self._update_seconds,
            )
        except (TimeoutError, WorkflowUpdateRPCTimeoutOrCancelledError):
            # An activity that has begun may run until its own timeout, and the journal's lock waits for it.
            if not granted or any(self._store.read_call(handle).act_before for handle in granted):
                raise
        except WorkflowUpdateFailedError as error:
            kind = getattr(error.cause, "type", None)
            if kind == inside.MOVED_ON:
                raise MovedOn from None
            # The journal shows what ran, even if the workflow ended before the update could return.
            if kind != "AcceptedUpdateCompletedWorkflow":
                raise
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise MovedOn from None
            raise

    def _end(self, run_id: str) -> None:
        """Terminate the workflow. It could catch a cancellation, and undo things that nobody asked it to."""
        workflow = self._workflow(run_id)
        try:
            awaited(lambda: workflow.terminate(reason="Stopped in Loose Ends."), timeout=60)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    def _workflow(self, run_id: str) -> WorkflowHandle[Any, Any]:
        client = self._client = self._client or awaited(self._connect, timeout=60)
        assert client is not None
        workflow_id, _, execution = run_id.rpartition("/")
        return client.get_workflow_handle(workflow_id, run_id=execution)


class _Interceptor(Interceptor):
    def __init__(self, runs: TemporalRuns) -> None:
        self._runs = runs

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Gate(next, self._runs)


class _Gate(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, runs: TemporalRuns) -> None:
        super().__init__(next)
        self._runs = runs

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        self._heartbeats = Heartbeats(outbound)
        super().init(self._heartbeats)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        runs, info, name = self._runs, activity.info(), getattr(input.fn, "__name__", "")
        is_ours = info.activity_id.startswith(inside.ACTIVITY_PREFIX)
        if not (is_ours or name in runs._store.tools):
            return await self.next.execute_activity(input)
        call_id, _, number = info.activity_id.rpartition("/") if is_ours else (info.activity_id, "", "1")
        run_id, (asked, arguments) = _run_id(info), _arguments(input)
        call = ToolCall(call_id, name or info.activity_type, arguments, _POSITION, asked=asked)
        execution = Execution(info, lambda: runs._workflow(run_id), self._heartbeats, is_first=number == "1")

        async def action(decided: Mapping[str, Any]) -> Any:
            is_edited = digest(decided) != digest(arguments)
            given = dataclasses.replace(input, args=_edited(input, decided)) if is_edited else input
            return await execution.run_try(lambda: self.next.execute_activity(given))

        def rule() -> Ruling:
            # Another branch of the workflow may wait on an escalation that has been closed by hand.
            runs._handle_closed_escalations(run_id, only_waiting=True)
            try:
                is_repeat = info.attempt > 1 or number != "1"
                ruling = runs._rule(run_id, call, action, is_repeat=is_repeat, limits=execution.limits)
            except Postponed:
                raise ApplicationError("Temporal's next attempt carries this call on.") from None
            except Elsewhere as elsewhere:
                # Temporal tries again, perhaps on the worker that has the call's journal.
                raise ApplicationError(str(elsewhere)) from None
            except RunStopped:
                runs._end(run_id)
                raise
            if ruling.kind == "paused" and execution.is_abandoned():
                hand_over(runs._store, run_id, wait=0, crashed_for=runs._crash_grace)
            return ruling

        try:
            ruling = await execution.wait_for(runs._off_loop(rule))
        except RunStopped as stopped:
            raise ApplicationError(str(stopped), type=inside.STOPPED, non_retryable=True) from None
        if ruling.kind == "ran":
            return ruling.value
        if ruling.kind == "done" and ruling.value is not None:
            return _json(ruling.value)
        kind = {"paused": inside.PAUSED, "done": inside.NO_RECORD, "refused": inside.REFUSED}[ruling.kind]
        message = ruling.note or "It waits for a decision in Loose Ends."
        raise ApplicationError(message, ruling.handle, type=kind, non_retryable=True)


_guarded_by: dict[Callable[..., Any], list[tuple[TemporalRuns, str]]] = {}


def _require_gate(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Handle every call of a guarded function, and refuse one in a worker that has bypassed the gate."""
    guards, outer = _guarded_by[function], outer_call()
    is_in_worker = activity.in_activity() and activity.info().task_token != _TEST_TOKEN
    if not is_in_worker or _is_in_process_pool() or any(outer and outer.tool == name for _, name in guards):
        return function(*positional, **named)
    message = (
        f"{guards[0][1]} is guarded, and was not run. It can run only as an activity of its own, which "
        "the workflow starts with the adapter's execute_activity, on a worker that has runs.plugin()."
    )
    if outer is None:
        raise ApplicationError(message, type=inside.UNGUARDED, non_retryable=True)
    if any(runs._store.tools[name].get(option) for runs, name in guards for option in _NEED_THE_GATE):
        raise outer.refuse(message)
    # This call is part of the outer activity's write, which has passed the gate.
    return function(*positional, **named)


def _is_in_process_pool() -> bool:
    """Return whether this is a process pool's worker, where an activity cannot see the gate it passed."""
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        return False
    return bool(multiprocessing.parent_process()) and threading.current_thread() is threading.main_thread()


def _run_id(info: activity.Info) -> str:
    """Return the run id. It includes the execution's id, so an old decision cannot reach a new execution."""
    return f"{info.workflow_id}/{info.workflow_run_id}"


def _is_one_object(input: ExecuteActivityInput) -> bool:
    """Return whether the activity takes one object that holds all its fields, as Temporal advises."""
    return len(input.args) == 1 and isinstance(plain(input.args[0]), dict)


def _values(input: ExecuteActivityInput) -> dict[str, Any]:
    """Return the activity's arguments by parameter name, including defaults."""
    parameters = list(inspect.signature(input.fn).parameters.values())
    names = [each.name for each in parameters]
    names += [str(index) for index in range(len(names), len(input.args))]
    left_out = parameters[len(input.args) :]
    defaults = {
        each.name: each.default
        for each in left_out
        if each.default is not each.empty and each.kind != each.KEYWORD_ONLY
    }
    return {**dict(zip(names, input.args, strict=False)), **defaults}


def _arguments(input: ExecuteActivityInput) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the workflow's arguments, and the same arguments with the activity's defaults added."""
    values = list(plain(_values(input)).items())
    asked = dict(values[0][1] if _is_one_object(input) else values[: len(input.args)])
    return asked, {**dict(values[len(input.args) :]), **asked}


def _edited(input: ExecuteActivityInput, decided: Mapping[str, Any]) -> Sequence[Any]:
    """Return the edited arguments, in the types that Temporal gave the activity."""
    values, edited = _values(input), dict(decided)
    if _is_one_object(input):
        first = next(iter(values))
        edited[first] = {name: decided[name] for name in plain(values[first])}
    converter = activity.payload_converter()
    try:
        for name, old in values.items():
            # Convert only to validate the edit. Conversion may change values, so discard the result.
            if old is not None and plain(old) != edited[name]:
                converter.from_payload(converter.to_payload(_json(edited[name])), type(old))
    except (TypeError, ValueError, RuntimeError) as error:
        raise NotCalled(f"The edited arguments are invalid: {error}") from None
    return list(as_decided(values, edited).values())


def _json(value: Any) -> Any:
    return json.loads(exact_json.dumps(comparable(value)))


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    if runner is None:
        raise UsageError("Give the plugin to a Worker.")
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("loose_ends_client")
    return dataclasses.replace(runner, restrictions=restrictions)
