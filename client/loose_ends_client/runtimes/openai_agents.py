"""The OpenAI Agents SDK. A paused run's state waits in the journal.

The SDK can pause only before a tool runs. So every guarded call pauses, its state is saved, and the adapter
approves those that need no person. If the outcome is then unknown, that state is the one to resume.
"""

import asyncio
import copy
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, cast

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    ModelBehaviorError,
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
from .runs import Run, Runs

__all__ = ["OpenAIAgentsRuns"]

T = TypeVar("T")


@dataclass
class _Turn:
    run_id: str
    position: str
    is_halted: bool = False


_working_on: ContextVar[_Turn] = ContextVar("working_on")


class _Halted(AgentsException):
    """Ends the SDK's run. It would wrap any other kind of exception in one of its own."""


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
        self._originals: dict[str, FunctionTool] = {}

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this function tool writes. Give the agent the copy that is returned."""
        if not isinstance(tool, FunctionTool):
            raise UsageError(f"guard takes what @function_tool returns, not {tool!r}.")
        super().guard(tool, **options)
        return cast(T, self._gated(tool))

    def attach(self, agent: Agent[Any]) -> None:
        """Name the starting agent. Guarded tools and approvals now pass the gate in all that it reaches."""
        self._agent = agent
        for each in _iter_agent_graph(agent):
            each.tools = [self._gated(tool) if self._lacks_gate(tool) else tool for tool in each.tools]  # type: ignore[arg-type]

    def run(self, run_id: str, input: Any) -> Run:
        """Run the agent on new input, and hand over if it pauses."""
        if isinstance(input, RunState):
            raise UsageError("run takes new input. Decisions resume a run, and so does runs.resume(id).")
        return self._drive(run_id, lambda: self._run(str(run_id), input, secrets.token_hex(8)))

    async def run_async(self, run_id: str, input: Any) -> Run:
        return await self._off_loop(lambda: self.run(run_id, input))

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
            turn, at_the_pause = _Turn(run_id, position), result
            token = _working_on.set(turn)
            try:
                with suppress(_Halted):
                    result = awaited(lambda input: Runner.run(self._attached(), input, **options), given)
            finally:
                _working_on.reset(token)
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
            original = self._originals.get(name) if _will_pass_gate(item, name) else None
            try:
                arguments = _arguments(item.arguments) if original else _shown(item)
            except ValueError as error:
                state.reject(item, rejection_message=f"The arguments are invalid. {error}")
                continue
            call = ToolCall(
                str(item.call_id), name, arguments, position, unseen=None if original else "succeeded"
            )
            answer = self._answer(run_id, call)
            if answer.kind == "refuse":
                state.reject(item, rejection_message=answer.note)
            elif answer.kind == "go" or (
                answer.kind == "new"
                and original
                and not _needs_person(original, item, self._context(run_id, result))
            ):
                state.approve(item)
            else:
                held.append(call)
        self._paused(run_id, held)
        return len(held) < len(items)

    def _context(self, run_id: str, result: Any) -> RunContextWrapper[Any]:
        wrapper = result and result.context_wrapper
        return wrapper or RunContextWrapper(self._options(run_id).get("context"))

    def _attached(self) -> Agent[Any]:
        if self._agent is None:
            raise UsageError("Call runs.attach(agent) first.")
        return self._agent

    def _lacks_gate(self, tool: object) -> bool:
        if not isinstance(tool, FunctionTool) or isinstance(tool.on_invoke_tool, _Gated):
            return False
        return bool(tool.needs_approval) or tool.qualified_name in self._store.tools

    def _name_of(self, tool: Any) -> str:
        return str(tool.qualified_name)

    def _gated(self, tool: FunctionTool) -> FunctionTool:
        # The SDK would turn an exception or a timeout into text that invites the model to try again.
        original = set_function_tool_failure_error_function(copy.copy(tool), None)
        known = self._originals.setdefault(tool.qualified_name, original)
        if known.needs_approval != original.needs_approval:
            raise UsageError(f"Two tools are called {tool.qualified_name}. Give each its own name.")
        gated = copy.copy(original)
        gated.on_invoke_tool, gated.needs_approval, gated.timeout_seconds = _Gated(self, original), True, None
        return gated


class _Gated:
    def __init__(self, runs: OpenAIAgentsRuns, tool: FunctionTool) -> None:
        self._runs, self._tool = runs, tool

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        runs, tool = self._runs, self._tool
        if (turn := _working_on.get(None)) is None:
            raise UsageError(f"{tool.name} is guarded, so its agent must be run with runs.run(id, input).")
        call = ToolCall(context.tool_call_id, tool.qualified_name, _arguments(text), turn.position)

        # The SDK cannot edit a call, but the tool validates whatever it is given here.
        async def action(arguments: Mapping[str, Any]) -> Any:
            try:
                async with asyncio.timeout(tool.timeout_seconds):
                    return await tool.on_invoke_tool(context, exact_json.dumps(arguments))
            except ModelBehaviorError as error:
                if str(error).startswith(f"Invalid JSON input for tool {tool.name}"):
                    raise NotCalled(str(error)) from None
                raise

        with suppress(RunStopped):
            ruling = await runs._off_loop(lambda: runs._rule(turn.run_id, call, action))
            if ruling.kind != "paused":
                return _output(ruling, is_typed=tool.output_json_schema is not None)
        turn.is_halted = True
        raise _Halted("This call waits for a person. Do not repeat it.")


def _will_pass_gate(item: ToolApprovalItem, name: str) -> bool:
    """Another agent may have a tool of the same name from a source that `attach` could not see."""
    tools = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return any(tool.qualified_name == name and isinstance(tool.on_invoke_tool, _Gated) for tool in tools)


def _output(ruling: Ruling, *, is_typed: bool) -> Any:
    value = ruling.value
    if ruling.kind == "ran" and (is_typed or not ruling.note or not isinstance(value, str | dict)):
        return value
    text = value if value is None or isinstance(value, str) else exact_json.dumps(comparable(value))
    return "\n".join(filter(None, [text, ruling.note]))


def _needs_person(tool: FunctionTool, item: ToolApprovalItem, context: RunContextWrapper[Any]) -> bool:
    """The SDK's own judgement, which asks whenever validation would change what its policy is shown."""
    approval = awaited(evaluate_function_tool_approval, tool, context, item.arguments, item.call_id)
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
