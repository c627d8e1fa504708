"""Temporal. A run is one execution of a workflow, and a tool is an activity."""

import dataclasses
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowHandle, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from .. import exact_json
from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, RunStopped, UsageError
from ..evidence import comparable
from ..values import plain
from . import temporal_workflow as inside
from .calls import MovedOn, Resumption, Ruling, ToolCall, digest
from .handing_over import hand_over
from .runs import Run, Runs
from .temporal_workflow import Declined, execute_activity

__all__ = ["Declined", "TemporalRuns", "execute_activity"]

# Calls of a workflow have no turns: one that repeats another's arguments is meant.
_POSITION = ""


class TemporalRuns(Runs):
    """`connect` returns a connected Client, and is called when a decision first needs one.

    An update is waited for `update_seconds`. One that lands later finds nothing that it may run.
    """

    _crash_grace = 300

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

    def plugin(self) -> SimplePlugin:
        """For the Worker that runs the guarded activities, and the one that runs their workflows."""

        @activity.defn(name=inside.HAND_OVER)
        async def hand_over_activity() -> None:
            run_id = _run_id(activity.info())
            await self._off_loop(
                lambda: hand_over(self._store, run_id, wait=0, crashed_for=self._crash_grace)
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
        # Activities are known here by their functions, whatever name Temporal gives them.
        if not callable(tool) or not hasattr(tool, "__qualname__"):
            raise UsageError(f"guard takes an activity's function, not {tool!r}.")
        return str(tool.__name__)

    def _resume(self, resumption: Resumption) -> None:
        workflow, handles = self._workflow(resumption.run_id), list(resumption.handles)
        try:
            awaited(
                lambda: workflow.execute_update(inside.RESUME, handles, id=resumption.id),
                timeout=self._update_seconds,
            )
        except WorkflowUpdateFailedError as error:
            kind = getattr(error.cause, "type", None)
            if kind == inside.MOVED_ON:
                raise MovedOn from None
            # The journal knows what ran, also if the workflow ended before the update could answer.
            if kind != "AcceptedUpdateCompletedWorkflow":
                raise
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise MovedOn from None
            raise

    def _end(self, run_id: str) -> None:
        """Terminated, not cancelled: a workflow can catch a cancellation, and would undo things unasked."""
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

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        runs, info, name = self._runs, activity.info(), getattr(input.fn, "__name__", "")
        is_ours = info.activity_id.startswith(inside.ACTIVITY_PREFIX)
        if not (is_ours or name in runs._store.tools):
            return await self.next.execute_activity(input)
        call_id, _, number = info.activity_id.rpartition("/") if is_ours else (info.activity_id, "", "1")
        call = ToolCall(call_id, name or info.activity_type, _arguments(input), _POSITION)

        async def action(arguments: Mapping[str, Any]) -> Any:
            is_edited = digest(arguments) != digest(call.arguments)
            given = dataclasses.replace(input, args=_edited(input, arguments)) if is_edited else input
            return await self.next.execute_activity(given)

        def rule() -> Ruling:
            # Another branch of the workflow may wait on an escalation that has been closed by hand.
            runs._notice_closings(_run_id(info), only_waiting=True)
            return runs._rule(_run_id(info), call, action, is_repeat=info.attempt > 1 or number != "1")

        try:
            ruling = await runs._off_loop(rule)
        except RunStopped as stopped:
            raise ApplicationError(str(stopped), type=inside.STOPPED, non_retryable=True) from None
        if ruling.kind == "ran":
            return ruling.value
        if ruling.kind == "done" and ruling.value is not None:
            return _json(ruling.value)
        kind = {"paused": inside.PAUSED, "done": inside.NO_RECORD, "refused": inside.REFUSED}[ruling.kind]
        message = ruling.note or "It waits for a decision in Loose Ends."
        raise ApplicationError(message, ruling.handle, type=kind, non_retryable=True)


def _run_id(info: activity.Info) -> str:
    """With the execution's own id, so that an old decision cannot land on a new run of the same workflow."""
    return f"{info.workflow_id}/{info.workflow_run_id}"


def _is_one_object(input: ExecuteActivityInput) -> bool:
    """Temporal advises a single argument that holds all the fields."""
    return len(input.args) == 1 and isinstance(plain(input.args[0]), dict)


def _arguments(input: ExecuteActivityInput) -> dict[str, Any]:
    if _is_one_object(input):
        return dict(plain(input.args[0]))
    names = list(inspect.signature(input.fn).parameters)
    names += [str(index) for index in range(len(names), len(input.args))]
    return dict(zip(names, plain(list(input.args)), strict=False))


def _edited(input: ExecuteActivityInput, arguments: Mapping[str, Any]) -> Sequence[Any]:
    """The edited values, in the types that Temporal gave the activity."""
    values = [dict(arguments)] if _is_one_object(input) else list(arguments.values())
    converter = activity.payload_converter()
    try:
        return [
            old if plain(old) == new else converter.from_payload(converter.to_payload(_json(new)), type(old))
            for old, new in zip(input.args, values, strict=True)
        ]
    except (TypeError, ValueError, RuntimeError) as error:
        raise NotCalled(f"The edited arguments are invalid: {error}") from None


def _json(value: Any) -> Any:
    return json.loads(exact_json.dumps(comparable(value)))


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    if runner is None:
        raise UsageError("Give the plugin to a Worker.")
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("loose_ends_client")
    return dataclasses.replace(runner, restrictions=restrictions)
