"""Replacements for the `on_invoke_tool` of OpenAI Agents tools, which send calls to the gate."""

import asyncio
import secrets
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agents import AgentsException, FunctionTool, RunContextWrapper
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from .. import exact_json
from ..calling import call as awaited
from ..errors import NotCalled, RunStopped, UsageError
from .calls import Ruling, ToolCall
from .delegation import InnerCallPaused, OuterCall, is_any_run_active, outer_call, within
from .interception import is_undoing
from .openai_agents_tools import OriginalTool

if TYPE_CHECKING:
    from .openai_agents import OpenAIAgentsRuns


@dataclass
class Turn:
    runs: "OpenAIAgentsRuns"
    run_id: str
    position: str
    is_halted: bool = False
    mistake: UsageError | None = None
    _running: set[asyncio.Event] = field(default_factory=set)

    async def alongside(self, work: Awaitable[Any]) -> Any:
        """Await a call. If it halts, let the turn's other calls finish, so all pause as one escalation."""
        self._running.add(has_ended := asyncio.Event())
        try:
            return await work
        except Halted:
            has_ended.set()
            await asyncio.gather(*(each.wait() for each in self._running))
            raise
        finally:
            has_ended.set()


current_turn: ContextVar[Turn | None] = ContextVar("current_turn", default=None)


class Halted(AgentsException):
    """Ends the SDK's run. The SDK would wrap any other kind of exception in one of its own."""

    def __init__(self) -> None:
        super().__init__("This call waits for a person. Do not repeat it.")


class _Invoker:
    """A replacement for a tool's `on_invoke_tool`."""

    def __init__(self, original: OriginalTool) -> None:
        self.original, self.name = original, original.tool.qualified_name

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        turn, work = current_turn.get(), self.invoke(context, text)
        return await (work if turn is None or outer_call() else turn.alongside(work))

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        return await self.original.tool.on_invoke_tool(context, text)


class Unguarded(_Invoker):
    """Invokes a tool that needs no gate itself, but may run an agent whose tools do."""

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        if (turn := current_turn.get()) is None or outer_call():
            return await super().invoke(context, text)
        outer = turn.runs._outer_call(
            turn.run_id, ToolCall(context.tool_call_id, self.name, {}, turn.position)
        )
        try:
            with within(outer):
                return await super().invoke(context, text)
        finally:
            try:
                turn.is_halted |= await turn.runs._off_loop(outer.end)
            except UsageError as mistake:
                turn.mistake = mistake
            if outer.paused or turn.mistake:
                raise Halted


class Gated(_Invoker):
    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        if is_undoing():
            return await super().invoke(context, text)
        if (turn := current_turn.get()) is None:
            raise UsageError(f"{self.name} is guarded, so its agent must be run with runs.run(id, input).")
        runs, original, outer = turn.runs, self.original, outer_call()
        if self.name not in runs._originals:
            runs._require_declared(self.name)
        # An inner agent's turns cannot be told apart from here, so each call counts as its own turn.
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
            asks = awaited(needs_person, original.tool, context, text, call.id)
            return runs._rule_inner(outer, call, action, is_by_model=True, needs_approval=asks)

        if outer is None and any(context.agent is each for each in runs._agents_as_tools):
            await runs._off_loop(lambda: runs._gate.note_inner(turn.run_id, call))
        with suppress(RunStopped):
            ruling = await runs._off_loop(
                lambda: rule_inner(outer) if outer else runs._rule(turn.run_id, call, action)
            )
            if ruling.kind != "paused":
                return _output(ruling, is_typed=original.tool.output_json_schema is not None)
            if outer:
                raise InnerCallPaused(self.name)
        turn.is_halted = True
        raise Halted


class Unattached(_Invoker):
    """Invokes a guarded tool in an agent that `attach` did not prepare."""

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        text = exact_json.dumps(arguments)
        return not outer_call() and await needs_person(self.original.tool, context, text, call_id)

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        if getattr(context, "agent", None) is None and not is_any_run_active():
            # The caller is a script or a test, not an agent.
            return await super().invoke(context, text)
        if (turn := current_turn.get()) is None or outer_call():
            return await Gated(self.original).invoke(context, text)
        call = ToolCall(context.tool_call_id, self.name, {}, turn.position)
        # The SDK paused this call, and a reviewer has approved it.
        if await turn.runs._off_loop(lambda: turn.runs._gate.knows(turn.run_id, call)):
            return await super().invoke(context, text)
        turn.mistake = UsageError(
            f"{self.name} is guarded, and was not run. Give the agent the tool that runs.guard returns."
        )
        raise Halted


async def is_outermost(context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
    """Return whether the SDK should pause. A pause inside another tool would not reach the adapter."""
    return outer_call() is None


def original_of(tool: FunctionTool) -> OriginalTool:
    return tool.on_invoke_tool.original if isinstance(tool.on_invoke_tool, _Invoker) else OriginalTool(tool)


def _output(ruling: Ruling, *, is_typed: bool) -> Any:
    value = ruling.value
    if ruling.kind == "ran" and (is_typed or not ruling.note or not isinstance(value, str | dict)):
        return value
    return ruling.as_text()


async def needs_person(
    tool: FunctionTool, context: RunContextWrapper[Any], text: str | None, id: str
) -> bool:
    """Return whether the SDK requires approval. It always does if validation would change the arguments."""
    approval = await evaluate_function_tool_approval(tool, context, text or "", id)
    return bool(approval.outcome != "invoke")
