"""The adapter for LangGraph, LangChain agents and their human-in-the-loop middleware. A run is a thread."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, Unpack
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command, interrupt

from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, UsageError
from .calls import Resumption, Ruling, ToolCall, ToolOptions, digest
from .context import setting
from .delegation import outer_call, within
from .gate import current_call
from .langgraph_gate import (
    Invoking,
    Request,
    UngatedToolBlocker,
    current_invoking,
    current_request,
    pause_if,
    send_to_gate,
    task_of,
)
from .langgraph_pauses import ABOUT, AT_THE_GATE, QUESTION, REUSED, Pauses, is_question, reuses_id, turns_of
from .langgraph_tools import Invocation, ToolError, add_gate, is_gated
from .runs import Run, Runs

__all__ = ["LangGraphRuns", "ToolError"]

T = TypeVar("T")

_Result = Any

_CHANGED = "The node no longer asks about these values, so it was not told to go ahead."
_EDIT_NEEDS_GATE = "The tool's validation would change this edit, so it was not run. Add runs.middleware()."


_node_pauses: ContextVar[list[GraphInterrupt]] = ContextVar("node_pauses")


class LangGraphRuns(Runs):
    """Runs a LangGraph graph with guarded tools, and escalates its pauses.

    `options(thread_id)` returns extra arguments for every `invoke`, such as `context` and `config`. Set
    `is_async` to use `ainvoke`, which async tools and checkpointers need. See `Runs` for the other arguments.
    """

    _shares_calls = True

    def __init__(
        self,
        loose_ends: LooseEnds,
        name: str,
        *,
        options: Callable[[str], Mapping[str, Any]] = lambda thread_id: {},
        is_async: bool = False,
        on_resumed: Callable[[Run], Any] | None = None,
    ) -> None:
        super().__init__(loose_ends, name, on_resumed=on_resumed)
        self._options, self._is_async = options, is_async
        self._graph: Any = None
        self._has_gate = False
        self._blocker = UngatedToolBlocker(self)
        self._tools: dict[str, BaseTool] = {}

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this tool writes, and return it. Agents can now run it only in this adapter's runs."""
        super().guard(tool, **options)
        if isinstance(tool, BaseTool):
            self._tools[tool.name] = add_gate(send_to_gate, tool)
        return tool

    def middleware(self) -> AgentMiddleware[Any, Any, Any]:
        """Return the middleware to pass to `create_agent`."""
        self._has_gate = True
        return _Middleware(self)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """Return a ToolNode that guards these tools, for a graph that you build yourself."""
        self._has_gate = True

        def wrap(request: ToolCallRequest, handler: Callable[..., _Result]) -> _Result:
            try:
                return self._wrap(request, handler, handles_errors=bool(options.get("handle_tool_errors")))
            except GraphInterrupt as pause:
                name, id = request.tool_call["name"], request.tool_call["id"]
                is_alone = len(turns_of(request.state)[0].tool_calls) == 1
                if not (is_alone or all(each.value == AT_THE_GATE for each in pause.args[0])):
                    raise UsageError(
                        f"{name} called interrupt() beside other calls of one ToolNode, where its "
                        "answer can reach another. Use runs.guard(tool, needs_approval=True) instead."
                    ) from None
                _node_pauses.get().append(pause)
                return ToolMessage("", tool_call_id=id)

        async def awrap(request: ToolCallRequest, handler: Callable[..., Awaitable[_Result]]) -> _Result:
            return await self._off_loop(lambda: wrap(request, handler))

        return _ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    @staticmethod
    def interrupt(value: Any) -> dict[str, Any]:
        """Pause like LangGraph's `interrupt`, but accept only an answer that was given for this value."""
        while True:
            answer = interrupt({QUESTION: value})
            if isinstance(answer, dict) and answer.get(ABOUT) == digest(value):
                return {name: part for name, part in answer.items() if name != ABOUT}

    def attach(self, graph: Any) -> None:
        """Set the compiled graph whose threads this adapter runs and resumes."""
        if not getattr(graph, "checkpointer", None):
            raise UsageError("Compile the graph with a checkpointer, or it cannot be resumed.")
        if self._store.tools and not self._has_gate:
            raise UsageError("Nothing guards these tools. Use runs.middleware() or runs.tool_node(tools).")
        self._graph = graph
        self._tools |= {tool.name: tool for tool in _tools_in(graph)}

    def run(self, thread_id: str, input: Any, *, request_id: str | None = None) -> Run:
        """Invoke the graph with new input, and escalate if it pauses. Each `request_id` runs only once."""
        if input is None or isinstance(input, Command):
            raise UsageError("run takes new input. Decisions resume a thread, and so does runs.resume(id).")
        return self._drive(
            thread_id, lambda: self._invoke(str(thread_id), input), request_id=request_id, input=input
        )

    async def run_async(self, thread_id: str, input: Any, *, request_id: str | None = None) -> Run:
        return await self._off_loop(lambda: self.run(thread_id, input, request_id=request_id))

    def hand_over(self, thread_id: str) -> Run:
        """Escalate the thread's pauses after you invoke or stream the graph yourself. Safe to repeat."""
        return self._drive(thread_id, lambda: self._note_pauses(str(thread_id), None), is_new_input=False)

    def _resume(self, resumption: Resumption) -> Any:
        # Without this test, an unknown thread would start afresh, or an old answer would go to a new pause.
        thread_id = resumption.run_id
        pauses = self._pauses(thread_id)
        resumption.require(*pauses.positions)
        if not self._has_gate:
            self._withdraw(pauses.edits_changed_by_validation(), _EDIT_NEEDS_GATE)
        if any(is_question(call) and self._answer(thread_id, call).kind == "go" for call in pauses.calls):
            # `interrupt` returns the answer even if its value has changed, so rerun the node first.
            result = self._invoke(thread_id, None)
            pauses = self._pauses(thread_id)
            calls = {handle: self._store.read_call(handle) for handle in resumption.handles}
            self._withdraw([each for each in calls if calls[each].position not in pauses.positions], _CHANGED)
            if not pauses.answers("go", "refuse"):
                return result
        answers = pauses.answers("go", "refuse")
        return self._invoke(thread_id, Command(resume=answers) if answers else None, frozenset(answers))

    def _output_of(self, result: Any) -> Any:
        messages = result.get("messages") if isinstance(result, Mapping) else None
        is_chat = isinstance(messages, list) and messages and isinstance(messages[-1], BaseMessage)
        return messages[-1].content if is_chat and messages else result

    def _invoke(self, thread_id: str, input: Any, answered: frozenset[str] = frozenset()) -> Any:
        graph = self._attached()
        config = merge_configs(self._config(thread_id), {"callbacks": [self._blocker]})
        # Save each turn before its tools run, or a crash would lose the calls that they were run for.
        options = {"durability": "sync", **self._options(thread_id), "config": config}
        with setting(current_invoking, Invoking(self, thread_id)), setting(current_request, None):
            result = awaited(lambda: (graph.ainvoke if self._is_async else graph.invoke)(input, **options))
        return self._note_pauses(thread_id, result, answered)

    def _note_pauses(self, thread_id: str, result: Any, answered: frozenset[str] = frozenset()) -> Any:
        """Record the thread's pauses, and resume past any that the journal refuses automatically."""
        pauses = self._pauses(thread_id)
        self._paused(thread_id, pauses.calls)
        self._stands_at(thread_id, pauses.positions)
        if refusals := {id: each for id, each in pauses.answers("refuse").items() if id not in answered}:
            return self._invoke(thread_id, Command(resume=refusals), answered.union(refusals))
        return result

    def _pauses(self, thread_id: str) -> Pauses:
        graph = self._attached()
        read = graph.aget_state if self._is_async else graph.get_state
        state = awaited(lambda: read(self._config(thread_id), subgraphs=True))
        return Pauses(self._gate, thread_id, state, self._tools.get)

    def _config(self, thread_id: str) -> Any:
        config = self._options(thread_id).get("config", {})
        return {**config, "configurable": {**config.get("configurable", {}), "thread_id": thread_id}}

    def _attached(self) -> Any:
        if self._graph is None:
            raise UsageError("Call runs.attach(graph) first.")
        return self._graph

    def _wrap(
        self, request: ToolCallRequest, handler: Callable[..., Any], *, handles_errors: bool = False
    ) -> _Result:
        """Run a tool call. Identify it to a guarded tool, and let any other pause for its inner calls."""
        configurable, outer = request.runtime.config.get("configurable", {}), outer_call()
        thread_id = outer.run_id if outer else configurable.get("thread_id")
        turns, asked = turns_of(request.state), request.tool_call
        if thread_id is None or not turns:
            raise UsageError("A guarded graph needs a thread_id, and the model's `messages` in its state.")
        thread_id, id = str(thread_id), str(asked["id"])
        is_reused = REUSED in id or reuses_id(asked, turns[0].tool_calls)
        call = ToolCall(id, asked["name"], asked["args"], str(turns[0].id or uuid4()), is_reused=is_reused)
        passed_on = Request(self, thread_id, call, {str(turn.id) for turn in turns}, handles_errors)
        if self._guards(thread_id, call) or self._gate.awaits(thread_id, call.tool):
            if request.tool is not None:
                request = self._with_gate(request, request.tool, passed_on)
            with setting(current_request, passed_on):
                result = awaited(handler, request)
            self._require_running(thread_id)
            return result
        if outer:
            with setting(current_request, passed_on):
                return awaited(handler, request)
        outer = self._outer_call(thread_id, call)
        callbacks = request.runtime.config.get("callbacks")
        if current_invoking.get() is None and isinstance(callbacks, BaseCallbackManager):
            # The developer invoked the graph directly, so this tool's inner agents have no blocker yet.
            callbacks.add_handler(self._blocker)
        if "|" in configurable.get("checkpoint_ns", ""):
            outer.position = task_of(configurable)
        try:
            with within(outer), setting(current_request, passed_on):
                result = awaited(handler, request)
        finally:
            is_paused = outer.end()
        # An inner agent with a thread of its own returns from its pause instead of raising it.
        pause_if(is_paused)
        return result

    def _with_gate(self, request: ToolCallRequest, tool: BaseTool, passed_on: Request) -> ToolCallRequest:
        if not is_gated(tool):
            request = request.override(tool=add_gate(send_to_gate, tool.model_copy()))
        call = passed_on.call
        if self._answer(passed_on.thread_id, call).edited is None:
            return request
        # Use the original call: the gate applies the latest edit, and the middleware may have an older one.
        own = (each for each in turns_of(request.state)[0].tool_calls if each["id"] == call.id)
        return request.override(tool_call=next(own, request.tool_call))

    def _pass_gate(
        self, thread_id: str, call: ToolCall, invocation: Invocation, earlier_turns: set[str]
    ) -> _Result:
        try:
            call = replace(call, arguments=invocation.arguments(), asked=invocation.asked)
        except NotCalled as invalid:
            if not self._gate.knows(thread_id, call):
                return _result(call, invocation, Ruling("refused", "", note=str(invalid)))
            call = replace(call, arguments=invocation.asked)

        def action(decided: Mapping[str, Any]) -> Any:
            return invocation.run(call.arguments, decided, current_call().timeout)

        if call.outer is None:
            ruling = self._rule(thread_id, call, action, as_evidence=invocation.evidence)
        else:
            ruling = self._rule_inner(
                call.outer,
                call,
                action,
                is_by_model=invocation.call_id is not None,
                as_evidence=invocation.evidence,
                earlier_turns=earlier_turns,
            )
        pause_if(ruling.kind == "paused")
        return _result(call, invocation, ruling)


def _tools_in(graph: Any) -> Iterator[BaseTool]:
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        for node in each.nodes.values():
            if isinstance(node.bound, ToolNode):
                yield from node.bound.tools_by_name.values()


class _ToolNode(ToolNode):
    """A ToolNode that pauses only after all of a turn's calls reach the gate, to make one escalation."""

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        pauses: list[GraphInterrupt] = []
        with setting(_node_pauses, pauses):
            result = super().invoke(input, config, **options)
        if pauses:
            raise pauses[0]
        return result

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        pauses: list[GraphInterrupt] = []
        with setting(_node_pauses, pauses):
            result = await super().ainvoke(input, config, **options)
        if pauses:
            raise pauses[0]
        return result


class _Middleware(AgentMiddleware[Any, Any, Any]):
    def __init__(self, runs: LangGraphRuns) -> None:
        super().__init__()
        self._runs = runs

    @property
    def name(self) -> str:
        return "LooseEnds"

    def wrap_model_call(self, request: Any, handler: Callable[..., Any]) -> Any:
        return self._after_model(request, handler(request))

    async def awrap_model_call(self, request: Any, handler: Callable[..., Awaitable[Any]]) -> Any:
        return self._after_model(request, await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., _Result]) -> _Result:
        return self._runs._wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[..., Awaitable[_Result]]
    ) -> _Result:
        return await self._runs._off_loop(lambda: self.wrap_tool_call(request, handler))

    def _after_model(self, request: Any, response: Any) -> Any:
        """Rename reused call ids, because LangChain matches answers and edits to calls by id."""
        for tool in request.tools:
            if isinstance(tool, BaseTool):
                self._runs._tools.setdefault(tool.name, tool)
        for turn in response.result:
            calls = turn.tool_calls if isinstance(turn, AIMessage) else []
            for index in [index for index, call in enumerate(calls) if reuses_id(call, calls)]:
                calls[index]["id"] = f"{calls[index]['id']}{REUSED}{index}"
        return response


def _result(call: ToolCall, invocation: Invocation, ruling: Ruling) -> _Result:
    value = ruling.value
    if ruling.kind == "ran":
        if ruling.note and isinstance(value, ToolMessage) and isinstance(value.content, str):
            return value.model_copy(update={"content": f"{value.content}\n{ruling.note}"})
        return value
    if invocation.call_id is None:
        if ruling.kind == "refused":
            raise ToolException(ruling.note)
        return ruling.note if value is None else value
    return ToolMessage(
        ruling.as_text(),
        name=call.tool,
        tool_call_id=call.id,
        status="error" if ruling.kind == "refused" else "success",
    )
