"""The OpenAI Agents SDK. A paused run's state waits in the journal.

The SDK can pause only before a tool runs. So every guarded call pauses, its state is saved, and the adapter
approves those that need no person. If the outcome is then unknown, that state is the one to resume.
"""

import copy
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar, Unpack, cast

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    RunContextWrapper,
    Runner,
    RunState,
    ToolApprovalItem,
)
from agents._run_state_agent_identity import _iter_agent_graph
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from .. import exact_json
from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, RunStopped, UsageError
from ..evidence import comparable
from .calls import MovedOn, Resumption, Ruling, ToolCall, ToolOptions
from .context import holding
from .delegation import InnerCallPaused, OuterCall, outer_call, within
from .interception import is_undoing
from .openai_agents_tools import OriginalTool
from .runs import Run, Runs

__all__ = ["OpenAIAgentsRuns"]

T = TypeVar("T")


@dataclass
class _Turn:
    runs: "OpenAIAgentsRuns"
    run_id: str
    position: str
    is_halted: bool = False
    mistake: UsageError | None = None


_working_on: ContextVar[_Turn | None] = ContextVar("working_on", default=None)


class _Halted(AgentsException):
    """Ends the SDK's run. It would wrap any other kind of exception in one of its own."""

    def __init__(self) -> None:
        super().__init__("This call waits for a person. Do not repeat it.")


class OpenAIAgentsRuns(Runs):
    """`options(run_id)` gives more arguments for every `Runner.run`, such as `context` and `session`."""

    def __init__(
        self,
        loose_ends: LooseEnds,
        name: str,
        *,
        options: Callable[[str], Mapping[str, Any]] = lambda run_id: {},
        on_resumed: Callable[[Run], Any] | None = None,
    ) -> None:
        super().__init__(loose_ends, name, on_resumed=on_resumed)
        self._options = options
        self._agent: Agent[Any] | None = None
        # By each gated tool's name, that tool as it was given.
        self._originals: dict[str, OriginalTool] = {}
        self._saves_every_turn = False

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this function tool writes. Give the agent the copy that is returned."""
        if not isinstance(tool, FunctionTool):
            raise UsageError(f"guard takes what @function_tool returns, not {tool!r}.")
        super().guard(tool, **options)
        gated = self._gated(tool)
        if not isinstance(tool.on_invoke_tool, _Gated):
            # An agent that `attach` cannot see may have the tool itself.
            original = _original(tool)
            tool.on_invoke_tool = _Unattached(original)
            tool.needs_approval = (
                tool.on_invoke_tool.needs_approval if original.tool.needs_approval else False
            )
        return cast(T, gated)

    def attach(self, agent: Agent[Any]) -> None:
        """Name the starting agent. Guarded tools and approvals now pass the gate in all that it reaches."""
        self._agent = agent
        agents = list(_iter_agent_graph(agent))
        found = {
            tool.qualified_name for each in agents for tool in each.tools if isinstance(tool, FunctionTool)
        }
        # A guarded tool that none of them has belongs to an agent that one of their tools runs.
        self._saves_every_turn = not found.issuperset(self._store.tools)
        for each in agents:
            each.tools = [
                self._prepared(tool) if isinstance(tool, FunctionTool) else tool for tool in each.tools
            ]

    def run(self, run_id: str, input: Any, *, request_id: str | None = None) -> Run:
        """Run the agent on new input, and hand over if it pauses. A request id is taken only once."""
        if isinstance(input, RunState):
            raise UsageError("run takes new input. Decisions resume a run, and so does runs.resume(id).")
        return self._drive(
            run_id,
            lambda: self._run(str(run_id), input, secrets.token_hex(8)),
            request_id=request_id,
            input=input,
        )

    async def run_async(self, run_id: str, input: Any, *, request_id: str | None = None) -> Run:
        return await self._off_loop(lambda: self.run(run_id, input, request_id=request_id))

    def _output_of(self, result: Any) -> Any:
        return result.final_output

    def _resume(self, resumption: Resumption) -> Any:
        if not (saved := resumption.state):
            raise MovedOn
        resumption.require(saved["position"])
        context = self._options(resumption.run_id).get("context")
        state = awaited(
            lambda: RunState.from_string(self._attached(), saved["state"], context_override=context)
        )
        return self._run(resumption.run_id, state, saved["position"])

    def _run(self, run_id: str, given: Any, position: str) -> Any:
        options, result = dict(self._options(run_id)), None
        while True:
            if isinstance(given, RunState):
                options.pop("context", None)
                if not self._answer_all(run_id, given, position, result):
                    return result
            turn, at_the_pause = _Turn(self, run_id, position), result
            with holding(_working_on, turn), suppress(_Halted):
                result = awaited(lambda input: Runner.run(self._attached(), input, **options), given)
            if turn.mistake:
                raise turn.mistake
            # An agent used as a tool turns the exception into text. What followed from that is thrown away.
            if turn.is_halted or result is None:
                return at_the_pause
            if not result.interruptions:
                self._paused(run_id, state=None)
                return result
            given = result.to_state()
            saved = given.to_json(context_serializer=lambda _: {})
            position = f"{position.partition('/')[0]}/{saved['current_turn']}"
            self._paused(run_id, state={"state": json.dumps(saved), "position": position})
            self._stands_at(run_id, {position})

    def _answer_all(self, run_id: str, state: RunState[Any], position: str, result: Any) -> bool:
        """Answer what can be answered, hold the rest for a person, and say whether the SDK can go on."""
        held, items = [], state.get_interruptions()
        for item in items:
            name = item.qualified_name or item.name or "tool"
            invoker = _invoker_of(item, name)
            if isinstance(invoker, _Unguarded):
                state.approve(item)
                continue
            original = invoker.original if isinstance(invoker, _Gated) else None
            call, context = ToolCall(str(item.call_id), name, {}, position), self._context(run_id, result)
            try:
                if original:
                    given = ToolContext(
                        context.context,
                        tool_name=name,
                        tool_call_id=call.id,
                        tool_arguments=item.arguments or "",
                    )
                    call = awaited(self._validated, run_id, call, original, given, item.arguments)
                else:
                    call = replace(call, arguments=_shown(item), unseen="succeeded")
            except NotCalled as invalid:
                state.reject(item, rejection_message=str(invalid))
                continue
            answer = self._answer(run_id, call)
            if answer.kind == "refuse":
                state.reject(item, rejection_message=answer.note)
            elif answer.kind == "go" or (
                answer.kind == "new"
                and original
                and not awaited(_needs_person, original.tool, context, item.arguments, call.id)
            ):
                state.approve(item)
            else:
                held.append(call)
        self._paused(run_id, held)
        # A call that has been rejected too often is refused without a person.
        is_refused = any(self._answer(run_id, call).kind == "refuse" for call in held)
        return len(held) < len(items) or (is_refused and self._answer_all(run_id, state, position, result))

    async def _validated(
        self, run_id: str, call: ToolCall, original: OriginalTool, context: ToolContext[Any], text: str | None
    ) -> ToolCall:
        """The call with the arguments that would run. Raises NotCalled, unless it has already been paused."""
        try:
            asked = _arguments(text)
        except ValueError as error:
            raise NotCalled(f"The arguments are invalid. {error}") from None
        try:
            return replace(call, arguments=await original.arguments(context, asked), asked=asked)
        except NotCalled:
            if not await self._off_loop(lambda: self._gate.knows(run_id, call)):
                raise
        return replace(call, arguments=asked)

    def _context(self, run_id: str, result: Any) -> RunContextWrapper[Any]:
        wrapper = result and result.context_wrapper
        return wrapper or RunContextWrapper(self._options(run_id).get("context"))

    def _attached(self) -> Agent[Any]:
        if self._agent is None:
            raise UsageError("Call runs.attach(agent) first.")
        return self._agent

    def _prepared(self, tool: FunctionTool) -> FunctionTool:
        if isinstance(tool.on_invoke_tool, _Gated):
            return tool
        original = _original(tool)
        if original.tool.needs_approval or tool.qualified_name in self._store.tools:
            return self._gated(tool)
        # The SDK itself pauses and resumes an agent that is used as a tool.
        if tool._is_agent_tool or isinstance(tool.on_invoke_tool, _Unattached):
            return tool
        if self._saves_every_turn:
            tool = copy.copy(tool)
            tool.needs_approval = _is_outermost
        tool.on_invoke_tool = _Unguarded(original)
        return tool

    def _name_of(self, tool: Any) -> str:
        return str(tool.qualified_name)

    def _gated(self, tool: FunctionTool) -> FunctionTool:
        original = _original(tool)
        known = self._originals.setdefault(tool.qualified_name, original)
        if known.tool.needs_approval != original.tool.needs_approval:
            raise UsageError(f"Two tools are called {tool.qualified_name}. Give each its own name.")
        gated = set_function_tool_failure_error_function(copy.copy(tool), None)
        gated.on_invoke_tool, gated.needs_approval, gated.timeout_seconds = (
            _Gated(original),
            _is_outermost,
            None,
        )
        return gated


class _Invoker:
    """Stands in for a tool's `on_invoke_tool`."""

    def __init__(self, original: OriginalTool) -> None:
        self.original, self.name = original, original.tool.qualified_name

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        return await self.original.tool.on_invoke_tool(context, text)


class _Unguarded(_Invoker):
    """A tool that needs no gate itself, but may run an agent whose tools do."""

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        if (turn := _working_on.get()) is None or outer_call():
            return await super().__call__(context, text)
        outer = turn.runs._outer_call(
            turn.run_id, ToolCall(context.tool_call_id, self.name, {}, turn.position)
        )
        try:
            with within(outer):
                return await super().__call__(context, text)
        finally:
            try:
                turn.is_halted |= await turn.runs._off_loop(outer.end)
            except UsageError as mistake:
                turn.mistake = mistake
            if outer.paused or turn.mistake:
                raise _Halted


class _Gated(_Invoker):
    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        if is_undoing():
            return await super().__call__(context, text)
        if (turn := _working_on.get()) is None:
            raise UsageError(f"{self.name} is guarded, so its agent must be run with runs.run(id, input).")
        runs, original, outer = turn.runs, self.original, outer_call()
        if self.name not in runs._originals:
            runs._require_declared(self.name)
        # An inner agent's turns cannot be told apart from here, so each of its calls counts as one.
        position = secrets.token_hex(8) if outer else turn.position
        call = ToolCall(context.tool_call_id, self.name, {}, position)
        try:
            call = await runs._validated(turn.run_id, call, original, context, text)
        except NotCalled as invalid:
            return str(invalid)

        async def action(decided: Mapping[str, Any]) -> Any:
            return await original.run(context, call.as_asked, call.arguments, decided)

        def rule_inner(outer: OuterCall) -> Ruling:
            if not (outer.is_guarded or runs._saves_every_turn):
                raise outer.refuse(
                    f"{self.name} is guarded, and was not run: the run cannot pause for it inside "
                    f"{outer.tool}. Use agent.as_tool(), or guard a tool that only the inner agent has."
                )
            asks = awaited(_needs_person, original.tool, context, text, call.id)
            return runs._rule_inner(outer, call, action, is_by_model=True, needs_approval=asks)

        with suppress(RunStopped):
            ruling = await runs._off_loop(
                lambda: rule_inner(outer) if outer else runs._rule(turn.run_id, call, action)
            )
            if ruling.kind != "paused":
                return _output(ruling, is_typed=original.tool.output_json_schema is not None)
            if outer:
                raise InnerCallPaused(self.name)
        turn.is_halted = True
        raise _Halted


class _Unattached(_Invoker):
    """A guarded tool in an agent that `attach` did not prepare."""

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        text = exact_json.dumps(arguments)
        return not outer_call() and await _needs_person(self.original.tool, context, text, call_id)

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        if (turn := _working_on.get()) is None or outer_call():
            return await _Gated(self.original)(context, text)
        call = ToolCall(context.tool_call_id, self.name, {}, turn.position)
        # The SDK has paused it, and a reviewer has approved it.
        if await turn.runs._off_loop(lambda: turn.runs._gate.knows(turn.run_id, call)):
            return await super().__call__(context, text)
        turn.mistake = UsageError(
            f"{self.name} is guarded, and was not run. Give the agent the tool that runs.guard returns."
        )
        raise _Halted


async def _is_outermost(context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
    """Whether the SDK is to pause. A pause inside another tool would go to that tool, not to the adapter."""
    return outer_call() is None


def _original(tool: FunctionTool) -> OriginalTool:
    return tool.on_invoke_tool.original if isinstance(tool.on_invoke_tool, _Invoker) else OriginalTool(tool)


def _invoker_of(item: ToolApprovalItem, name: str) -> object:
    """Another agent may have a tool of the same name from a source that `attach` could not see."""
    tools = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return next((tool.on_invoke_tool for tool in tools if tool.qualified_name == name), None)


def _output(ruling: Ruling, *, is_typed: bool) -> Any:
    value = ruling.value
    if ruling.kind == "ran" and (is_typed or not ruling.note or not isinstance(value, str | dict)):
        return value
    text = value if value is None or isinstance(value, str) else exact_json.dumps(comparable(value))
    return "\n".join(filter(None, [text, ruling.note]))


async def _needs_person(
    tool: FunctionTool, context: RunContextWrapper[Any], text: str | None, id: str
) -> bool:
    """The SDK's own judgement, which asks whenever validation would change what its policy is shown."""
    approval = await evaluate_function_tool_approval(tool, context, text or "", id)
    return bool(approval.outcome != "invoke")


def _arguments(text: str | None) -> dict[str, Any]:
    """Stricter than the SDK, which runs the last of two values for one field."""
    if not isinstance(arguments := exact_json.loads(text or "{}"), dict):
        raise ValueError("They must be a JSON object.")
    return arguments


def _shown(item: ToolApprovalItem) -> dict[str, Any]:
    """A call that will not pass the gate is shown word for word, unless it can be read in only one way."""
    try:
        return _arguments(item.arguments) if item.arguments else {"call": item.raw_item}
    except ValueError:
        return {"arguments": item.arguments}
