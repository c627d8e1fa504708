"""LangGraph, with LangChain's agents and its human-in-the-loop middleware. A run is a thread."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt
from pydantic import BaseModel, ValidationError

from .. import exact_json
from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, UsageError
from ..evidence import comparable
from ..values import plain
from .calls import Answer, Resumption, Ruling, ToolCall
from .runs import Run, Runs

__all__ = ["LangGraphRuns"]

_AT_THE_GATE = {"loose_ends": "This call waits for a decision in Loose Ends."}

_Result = Any


class LangGraphRuns(Runs):
    """`options(thread_id)` gives more arguments for every `invoke`, such as `context` and `config`.

    With `is_async` the graph is run through `ainvoke`, as async tools and checkpointers need.
    """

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

    def middleware(self) -> AgentMiddleware[Any, Any, Any]:
        """For `create_agent`. List it last, so that it sees the tool's own exceptions and any edits."""
        self._has_gate = True
        return _Middleware(self)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """A ToolNode for a graph of your own."""
        self._has_gate = True

        def wrap(request: ToolCallRequest, handler: Callable[..., _Result]) -> _Result:
            return self._wrap(request, handler, shares_task=True)

        async def awrap(request: ToolCallRequest, handler: Callable[..., Awaitable[_Result]]) -> _Result:
            return await self._off_loop(lambda: wrap(request, handler))

        return ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    def attach(self, graph: Any) -> None:
        """Name the compiled graph whose threads are run and resumed."""
        if not getattr(graph, "checkpointer", None):
            raise UsageError("Compile the graph with a checkpointer, or it cannot be resumed.")
        if self._store.tools and not self._has_gate:
            raise UsageError("Nothing guards these tools. Use runs.middleware() or runs.tool_node(tools).")
        self._graph = graph

    def run(self, thread_id: str, input: Any) -> Run:
        """Invoke the graph with new input, and hand over if it pauses."""
        if input is None or isinstance(input, Command):
            raise UsageError("run takes new input. Decisions resume a thread, and so does runs.resume(id).")
        return self._drive(thread_id, lambda: self._invoke(str(thread_id), input))

    async def run_async(self, thread_id: str, input: Any) -> Run:
        return await self._off_loop(lambda: self.run(thread_id, input))

    def hand_over(self, thread_id: str) -> Run:
        """Call this after you have invoked or streamed the graph yourself. A repeat changes nothing."""
        return self._drive(thread_id, lambda: self._note_pause(str(thread_id)), is_new_input=False)

    def _resume(self, resumption: Resumption) -> Any:
        # Blindly, an unknown thread would start afresh and an old answer would go to the next pause.
        thread_id, answers = resumption.run_id, {}
        state = self._state(thread_id)
        resumption.require(*_positions(state))
        for pause, calls in _pauses(state):
            given = [self._answer(thread_id, call) for call in calls]
            if all(answer.kind in ("go", "refuse") for answer in given):
                decisions = [_decision(call, answer) for call, answer in zip(calls, given, strict=True)]
                is_single = len(decisions) == 1 and not _is_batch(pause.value)
                answers[pause.id] = decisions[0] if is_single else {"decisions": decisions}
        return self._invoke(thread_id, Command(resume=answers) if answers else None)

    def _invoke(self, thread_id: str, input: Any) -> Any:
        graph = self._attached()
        # A turn must be saved before its tools run, or a crash would lose the call that they answer.
        options = {"durability": "sync", **self._options(thread_id), "config": self._config(thread_id)}
        result = awaited(lambda: (graph.ainvoke if self._is_async else graph.invoke)(input, **options))
        self._note_pause(thread_id)
        return result

    def _note_pause(self, thread_id: str) -> None:
        state = self._state(thread_id)
        self._paused(thread_id, [call for _, calls in _pauses(state) for call in calls])
        self._stands_at(thread_id, set(_positions(state)))

    def _state(self, thread_id: str) -> StateSnapshot:
        graph = self._attached()
        read = graph.aget_state if self._is_async else graph.get_state
        state: StateSnapshot = awaited(lambda: read(self._config(thread_id), subgraphs=True))
        return state

    def _config(self, thread_id: str) -> dict[str, Any]:
        config = self._options(thread_id).get("config", {})
        return {**config, "configurable": {**config.get("configurable", {}), "thread_id": thread_id}}

    def _attached(self) -> Any:
        if self._graph is None:
            raise UsageError("Call runs.attach(graph) first.")
        return self._graph

    def _wrap(self, request: ToolCallRequest, handler: Callable[..., Any], *, shares_task: bool) -> _Result:
        thread_id = request.runtime.config.get("configurable", {}).get("thread_id")
        turn, asked = _last_turn(request.state), request.tool_call
        if thread_id is None or turn is None:
            raise UsageError("A guarded graph needs a thread_id, and the model's `messages` in its state.")
        call = ToolCall(str(asked["id"]), asked["name"], asked["args"], str(turn.id))
        if not self._guards(str(thread_id), call):
            try:
                return awaited(handler, request)
            except GraphInterrupt:
                if shares_task and len(turn.tool_calls) > 1:
                    raise UsageError(
                        f"{call.tool} called interrupt() beside other calls of one ToolNode, where its "
                        "answer can reach another. Use runs.guard(tool, needs_approval=True) instead."
                    ) from None
                raise

        def action(arguments: Mapping[str, Any]) -> Any:
            _validate(request, arguments)
            return handler(request.override(tool_call={**asked, "args": dict(arguments)}))

        ruling = self._rule(str(thread_id), call, action, as_evidence=_content)
        while ruling.kind == "paused":
            # It returns each answer that this task was ever given, and raises once they are used up.
            interrupt(_AT_THE_GATE)
        return _message(call, ruling)


class _Middleware(AgentMiddleware[Any, Any, Any]):
    def __init__(self, runs: LangGraphRuns) -> None:
        super().__init__()
        self._runs = runs

    @property
    def name(self) -> str:
        return "LooseEnds"

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., _Result]) -> _Result:
        return self._runs._wrap(request, handler, shares_task=False)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[..., Awaitable[_Result]]
    ) -> _Result:
        return await self._runs._off_loop(lambda: self.wrap_tool_call(request, handler))


class ToolError(Exception):
    """The tool's exception had already been turned into text for the model."""


def _content(result: _Result) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise ToolError(result.content)
    return result.content if isinstance(result, ToolMessage) else result


def _validate(request: ToolCallRequest, arguments: Mapping[str, Any]) -> None:
    """Once the tool has been called, bad arguments look like any other error, which may have written."""
    if request.tool is None:
        raise NotCalled("There is no such tool.")
    schema = request.tool.tool_call_schema
    try:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(arguments)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise NotCalled(f"The arguments are invalid. {'; '.join(problems)}") from None


def _message(call: ToolCall, ruling: Ruling) -> _Result:
    value = ruling.value
    if ruling.kind == "ran":
        if ruling.note and isinstance(value, ToolMessage) and isinstance(value.content, str):
            return value.model_copy(update={"content": f"{value.content}\n{ruling.note}"})
        return value
    text = value if value is None or isinstance(value, str) else exact_json.dumps(comparable(value))
    return ToolMessage(
        "\n".join(filter(None, [text, ruling.note])),
        name=call.tool,
        tool_call_id=call.id,
        status="error" if ruling.kind == "refused" else "success",
    )


def _last_turn(values: Any) -> AIMessage | None:
    """The model's newest message, unless the user has spoken since."""
    found = values.get("messages") if isinstance(values, Mapping) else getattr(values, "messages", values)
    messages = reversed(found) if isinstance(found, list) else ()
    last = next((each for each in messages if isinstance(each, AIMessage | HumanMessage)), None)
    return last if isinstance(last, AIMessage) else None


def _positions(state: StateSnapshot) -> Iterator[str]:
    if state.tasks and (turn := _last_turn(state.values)):
        yield str(turn.id)
    yield from (pause.id for pause in state.interrupts)
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _positions(task.state)


def _pauses(state: StateSnapshot) -> Iterator[tuple[Interrupt[Any], list[ToolCall]]]:
    """Each interrupt that still waits for an answer, with the calls that it asks about."""
    waiting = {pause.id for pause in state.interrupts}
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _pauses(task.state)
            continue
        for pause in task.interrupts:
            if pause.id in waiting:
                yield pause, list(_asked(pause, task.name, _last_turn(state.values)))


def _is_batch(value: Any) -> bool:
    return isinstance(value, dict) and {"action_requests", "review_configs"} <= value.keys()


def _asked(pause: Interrupt[Any], node: str, turn: AIMessage | None) -> Iterator[ToolCall]:
    value = pause.value
    if _is_batch(value):
        # A batch has no ids: it lists some of the turn's calls, in their order.
        calls = iter(turn.tool_calls if turn else ())
        pairs = zip(value["action_requests"], value["review_configs"], strict=True)
        for index, (request, review) in enumerate(pairs):
            same = (c["id"] for c in calls if (c["name"], c["args"]) == (request["name"], request["args"]))
            yield _reviewed(pause, turn, str(next(same, index)), request, review["allowed_decisions"])
    elif isinstance(value, dict) and value.get("type") == "tool_approval":
        schema: Any = pause.response_schema
        branches = [schema, *schema.get("$defs", {}).values()]
        kinds = [each.get("properties", {}).get("type", {}) for each in branches]
        yield _reviewed(pause, turn, value["tool_call_id"], value, [kind.get("const") for kind in kinds])
    elif value != _AT_THE_GATE:
        arguments = plain(value if isinstance(value, Mapping) else {"question": value})
        yield ToolCall("", f"Go on in {node}", arguments, pause.id, unseen="succeeded")


def _reviewed(
    pause: Interrupt[Any], turn: AIMessage | None, id: str, request: Mapping[str, Any], allowed: Sequence[Any]
) -> ToolCall:
    name, arguments = request["name"], request["args"]
    if not {"approve", "reject"} <= set(allowed):
        # An answer that is not allowed would jam the thread for good.
        raise UsageError(f"Let interrupt_on allow both approve and reject for {name}.")
    description = request.get("description", "").removesuffix(f"\n\nTool: {name}\nArgs: {arguments}")
    editable = tuple(arguments) if "edit" in allowed else ()
    position = str(turn.id) if turn else pause.id
    return ToolCall(
        id, name, arguments, position, description=description, editable=editable, unseen="unknown"
    )


def _decision(call: ToolCall, answer: Answer) -> dict[str, Any]:
    if answer.kind == "refuse":
        return {"type": "reject", "message": answer.note}
    if answer.edited is None or not call.editable:
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": call.tool, "args": dict(answer.edited)}}
