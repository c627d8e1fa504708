"""Find the run and the call to which a guarded LangChain tool belongs, or refuse to run it."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import ensure_config
from langgraph.types import interrupt

from ..errors import UsageError
from .calls import ToolCall, digest
from .delegation import OuterCall, is_any_run_active, outer_call
from .langgraph_pauses import AT_THE_GATE
from .langgraph_tools import Invocation, is_being_tried

if TYPE_CHECKING:
    from .langgraph import LangGraphRuns


@dataclass
class Invoking:
    """An `invoke` of the graph by its adapter, with an OuterCall for each task that makes inner calls."""

    runs: "LangGraphRuns"
    thread_id: str
    tasks: dict[str, OuterCall] = field(default_factory=dict)


@dataclass
class Request:
    """The tool call that the middleware is passing on to a tool."""

    runs: "LangGraphRuns"
    thread_id: str
    call: ToolCall
    earlier_turns: set[str]
    handles_errors: bool


current_invoking: ContextVar[Invoking | None] = ContextVar("invoking", default=None)
current_request: ContextVar[Request | None] = ContextVar("request", default=None)


def send_to_gate(invocation: Invocation) -> Any:
    name, request, invoking = invocation.tool.name, current_request.get(), current_invoking.get()
    config = ensure_config(invocation.config)
    configurable = config.get("configurable", {})
    is_requested = request is not None and (request.call.id, request.call.tool) == (invocation.call_id, name)
    is_nested, outer = "|" in configurable.get("checkpoint_ns", ""), outer_call()
    if (source := invoking or request) is None:
        is_in_runnable = getattr(config.get("callbacks"), "parent_run_id", None) is not None
        if invocation.call_id is None and not (is_in_runnable or is_any_run_active()):
            return invocation.run_directly()
        raise UsageError(
            f"{name} is guarded, so it runs only in a graph that its adapter runs. It was not run."
        )
    runs, thread_id = source.runs, outer.run_id if outer else source.thread_id
    if outer is None and invoking and (is_nested or not is_requested):
        task = task_of(configurable)
        key = digest(runs._store.name, thread_id, task)
        outer = invoking.tasks.setdefault(task, OuterCall(thread_id, key, task, task.partition(":")[0]))
    if outer_call() is None and str(configurable.get("thread_id")) != thread_id:
        raise UsageError(
            f"{name} is guarded, and was not run: its agent has another thread than the run {thread_id}, "
            "which could not pause for it. Invoke that agent without a thread_id."
        )
    if request and is_requested:
        if request.runs is not runs:
            runs._require_declared(name)
        call, earlier_turns = request.call, request.earlier_turns
        invocation.are_errors_text = request.handles_errors
    else:
        runs._require_declared(name)
        # A task's namespace stays the same across a pause, unless the inner agent restarts.
        position = configurable.get("checkpoint_ns", "") if invocation.call_id else uuid4().hex
        call, earlier_turns = ToolCall(str(invocation.call_id), name, invocation.asked, position), set()
    return runs._pass_gate(thread_id, replace(call, outer=outer), invocation, earlier_turns)


def task_of(configurable: Mapping[str, Any]) -> str:
    """Return the current task of the outermost graph, as "node name:task id"."""
    return str(configurable.get("checkpoint_ns", "")).partition("|")[0]


def pause_if(is_paused: bool) -> None:
    while is_paused:
        # `interrupt` returns each answer that this task was ever given, and raises once they are used up.
        interrupt(AT_THE_GATE)


class UngatedToolBlocker(BaseCallbackHandler):
    """A callback that stops a tool with a guarded name from running without the gate."""

    raise_error = run_inline = True

    def __init__(self, runs: "LangGraphRuns") -> None:
        self._runs = runs

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **more: Any) -> None:
        name, outer = serialized["name"], outer_call()
        options = self._runs._store.tools.get(name)
        if options is None or is_being_tried(name):
            return
        if outer and outer.is_guarded and not options.get("needs_approval"):
            return
        message = (
            f"{name} is guarded, but this agent would run it without its guard, so it was not run. "
            "Give runs.guard the tool object that the agent has, or give the agent runs.middleware()."
        )
        raise outer.refuse(message) if outer else UsageError(message)
