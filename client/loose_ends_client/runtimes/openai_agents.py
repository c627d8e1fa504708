"""The adapter for the OpenAI Agents SDK. A paused run's state is saved in the journal.

The SDK can pause only before a tool runs. So every guarded call pauses, the state is saved, and the adapter
approves the calls that need no person. If an outcome is then unknown, the run resumes from that state.
"""

import copy
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

from agents import Agent, FunctionTool, RunContextWrapper, Runner, RunState, ToolApprovalItem
from agents._run_state_agent_identity import _iter_agent_graph
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from .. import exact_json
from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, UsageError
from .calls import MovedOn, Resumption, ToolCall, ToolOptions
from .context import setting
from .openai_agents_gate import (
    Gated,
    Halted,
    Turn,
    Unattached,
    Unguarded,
    current_turn,
    is_outermost,
    needs_person,
    original_of,
)
from .openai_agents_tools import OriginalTool
from .runs import Run, Runs

__all__ = ["OpenAIAgentsRuns"]

T = TypeVar("T")


class OpenAIAgentsRuns(Runs):
    """Runs an OpenAI Agents SDK agent with guarded tools, and escalates its pauses.

    `options(run_id)` returns extra arguments for every `Runner.run`, such as `context` and `session`. See
    `Runs` for the other arguments.
    """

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
        # The original of each gated tool, by name.
        self._originals: dict[str, OriginalTool] = {}
        self._saves_every_turn = False
        self._agents_as_tools: list[Agent[Any]] = []

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this function tool writes, and return a guarded copy to give to the agent."""
        if not isinstance(tool, FunctionTool):
            raise UsageError(f"guard takes what @function_tool returns, not {tool!r}.")
        super().guard(tool, **options)
        gated = self._gated(tool)
        if not isinstance(tool.on_invoke_tool, Gated):
            # An agent that `attach` cannot see may hold the original tool, so protect that too.
            original = original_of(tool)
            tool.on_invoke_tool = Unattached(original)
            tool.needs_approval = (
                tool.on_invoke_tool.needs_approval if original.tool.needs_approval else False
            )
        return cast(T, gated)

    def attach(self, agent: Agent[Any]) -> None:
        """Set the starting agent, and gate the guarded tools and approvals of every agent it reaches."""
        self._agent = agent
        agents = list(_iter_agent_graph(agent))
        found = {
            tool.qualified_name for each in agents for tool in each.tools if isinstance(tool, FunctionTool)
        }
        # If none of these agents has some guarded tool, it belongs to an agent that runs inside a tool.
        self._saves_every_turn = not found.issuperset(self._store.tools)
        as_tools = (getattr(tool, "_agent_instance", None) for each in agents for tool in each.tools)
        self._agents_as_tools = [each for inner in as_tools if inner for each in _iter_agent_graph(inner)]
        for each in agents:
            each.tools = [
                self._prepared(tool) if isinstance(tool, FunctionTool) else tool for tool in each.tools
            ]

    def run(self, run_id: str, input: Any, *, request_id: str | None = None) -> Run:
        """Run the agent on new input, and escalate if it pauses. Each `request_id` runs only once."""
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
            turn, at_the_pause = Turn(self, run_id, position), result
            with setting(current_turn, turn), suppress(Halted):
                result = awaited(lambda input: Runner.run(self._attached(), input, **options), given)
            if turn.mistake:
                raise turn.mistake
            # An agent used as a tool turns `Halted` into text, so discard whatever followed from that.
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
        """Answer the pauses that need no person, record the rest, and return whether the SDK can go on."""
        held, items = [], state.get_interruptions()
        for item in items:
            name = item.qualified_name or item.name or "tool"
            invoker = _invoker_of(item, name)
            if isinstance(invoker, Unguarded):
                state.approve(item)
                continue
            original = invoker.original if isinstance(invoker, Gated) else None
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
                and not awaited(needs_person, original.tool, context, item.arguments, call.id)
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
        """Return the call with validated arguments. Raises NotCalled for an invalid new call."""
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
        if isinstance(tool.on_invoke_tool, Gated):
            return tool
        original = original_of(tool)
        if original.tool.needs_approval or tool.qualified_name in self._store.tools:
            return self._gated(tool)
        # The SDK itself pauses and resumes an agent that is used as a tool.
        if tool._is_agent_tool or isinstance(tool.on_invoke_tool, Unattached):
            return tool
        if self._saves_every_turn:
            tool = copy.copy(tool)
            tool.needs_approval = is_outermost
        tool.on_invoke_tool = Unguarded(original)
        return tool

    def _name_of(self, tool: Any) -> str:
        return str(tool.qualified_name)

    def _gated(self, tool: FunctionTool) -> FunctionTool:
        original = original_of(tool)
        known = self._originals.setdefault(tool.qualified_name, original)
        if known.tool.needs_approval != original.tool.needs_approval:
            raise UsageError(f"Two tools are called {tool.qualified_name}. Give each its own name.")
        gated = set_function_tool_failure_error_function(copy.copy(tool), None)
        gated.on_invoke_tool = Gated(original)
        gated.needs_approval, gated.timeout_seconds = is_outermost, None
        return gated


def _invoker_of(item: ToolApprovalItem, name: str) -> object:
    """Return the invoker of this agent's tool. An agent unseen by `attach` may reuse a tool's name."""
    tools = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return next((tool.on_invoke_tool for tool in tools if tool.qualified_name == name), None)


def _arguments(text: str | None) -> dict[str, Any]:
    """Parse a call's arguments. Unlike the SDK, which uses the last value, refuse a repeated field."""
    if not isinstance(arguments := exact_json.loads(text or "{}"), dict):
        raise ValueError("They must be a JSON object.")
    return arguments


def _shown(item: ToolApprovalItem) -> dict[str, Any]:
    """Return the arguments to show for a call that bypasses the gate, as raw text if they are ambiguous."""
    try:
        return _arguments(item.arguments) if item.arguments else {"call": item.raw_item}
    except ValueError:
        return {"arguments": item.arguments}
