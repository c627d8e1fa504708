"""Pydantic AI. A run's history is saved in the journal at each pause and before each guarded turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_core import to_jsonable_python

from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, UsageError
from .calls import MovedOn, Resumption, ToolCall, digest
from .runs import Run, Runs

__all__ = ["PydanticAIRuns"]

_AT_THE_GATE = "loose_ends"
_NO_RESULT = "The run was resumed for another call, and this one's result is not known."


class PydanticAIRuns(Runs):
    """`options(run_id)` gives more arguments for every `agent.run`, such as `deps`, which is never saved."""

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
        self._agent: Agent[Any, Any] | None = None

    def attach(self, agent: Agent[Any, Any]) -> None:
        """Name the agent whose runs these are."""
        if not _allows_pauses(agent.output_type):
            raise UsageError("Add DeferredToolRequests to the agent's output_type, or it cannot pause.")
        self._agent = agent

    def run(self, run_id: str, prompt: Any, *, message_history: Sequence[ModelMessage] | None = None) -> Run:
        """Run the agent on a new prompt, and hand over if it pauses."""
        given = {"user_prompt": prompt, "message_history": message_history}
        return self._drive(run_id, lambda: self._run(str(run_id), given))

    async def run_async(
        self, run_id: str, prompt: Any, *, message_history: Sequence[ModelMessage] | None = None
    ) -> Run:
        return await self._off_loop(lambda: self.run(run_id, prompt, message_history=message_history))

    def _resume(self, resumption: Resumption) -> Any:
        if not (state := resumption.state):
            raise MovedOn
        history = ModelMessagesTypeAdapter.validate_json(state["history"])
        position = _position(history)
        resumption.require(position)
        if not (state["calls"] or state["foreign"]):
            return self._run(resumption.run_id, {"message_history": history}, position)
        # All must be answered at once. One that nobody has decided on is paused again by the gate.
        results = DeferredToolResults(calls=dict.fromkeys(state["foreign"], _NO_RESULT))
        for id, tool, arguments in state["calls"]:
            answer = self._answer(resumption.run_id, ToolCall(id, tool, arguments, position))
            edited = None if answer.edited is None else dict(answer.edited)
            is_refused = answer.kind in ("refuse", "new")
            results.approvals[id] = (
                ToolDenied(answer.note) if is_refused else ToolApproved(override_args=edited)
            )
        given = {"message_history": history, "deferred_tool_results": results}
        return self._run(resumption.run_id, given, position)

    def _run(self, run_id: str, given: Mapping[str, Any], saved_at: str = "") -> Any:
        if (agent := self._agent) is None:
            raise UsageError("Call runs.attach(agent) first.")
        options = {**self._options(run_id), **given}
        options["capabilities"] = [*options.get("capabilities", ()), _Gate(self, run_id, saved_at)]
        result = awaited(lambda: agent.run(**options))
        if not isinstance(requests := result.output, DeferredToolRequests):
            self._paused(run_id, state=None)
            return result
        position = _position(result.all_messages())

        def asked(part: ToolCallPart) -> ToolCall:
            # The validated arguments are what would run, so they are what the reviewer sees.
            arguments = requests.validated_args[part.tool_call_id]
            return ToolCall(part.tool_call_id, part.tool_name, arguments, position)

        held = [
            part for part in requests.calls if _AT_THE_GATE in requests.metadata.get(part.tool_call_id, {})
        ]
        approvals = [asked(part) for part in requests.approvals]
        state = {
            "history": result.all_messages_json().decode(),
            "calls": [[call.id, call.tool, call.arguments] for call in [*approvals, *map(asked, held)]],
            "foreign": [part.tool_call_id for part in requests.calls if part not in held],
        }
        self._paused(run_id, approvals, state)
        self._stands_at(run_id, {position})
        return result


@dataclass
class _Gate(AbstractCapability[Any]):
    runs: PydanticAIRuns
    run_id: str
    saved_at: str

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Any],
    ) -> Any:
        runs, wishes = self.runs, list[ApprovalRequired]()
        arguments = to_jsonable_python(args, serialize_unknown=True, bytes_mode="base64")
        asked = ToolCall(call.tool_call_id, call.tool_name, arguments, _position(ctx.messages))
        if not await runs._off_loop(lambda: runs._guards(self.run_id, asked)):
            return await handler(args)
        if asked.position != self.saved_at:
            # Resumed from an earlier turn, the model would ask for this write anew, and get it.
            history = ModelMessagesTypeAdapter.dump_json(ctx.messages).decode()
            state = {"history": history, "calls": [], "foreign": []}
            await runs._off_loop(lambda: runs._paused(self.run_id, state=state))
            self.saved_at = asked.position

        # Edits arrive through override_args, so that they are validated as the model's arguments are.
        async def action(decided: Mapping[str, Any]) -> Any:
            if digest(decided) != digest(arguments):
                raise NotCalled("The call came without the reviewer's edit, so it was not run.")
            try:
                return await handler(args)
            except ApprovalRequired as wish:
                wishes.append(wish)
                raise NotCalled("The tool asked for approval.") from None

        ruling = await runs._off_loop(lambda: runs._rule(self.run_id, asked, action, as_evidence=_returned))
        if ruling.kind == "paused":
            raise CallDeferred(metadata={_AT_THE_GATE: True})
        if wishes:
            raise wishes[0]
        if ruling.value is None and ruling.kind != "ran":
            return ruling.note
        if ruling.note and not isinstance(ruling.value, ToolReturn):
            return ToolReturn(ruling.value, content=ruling.note)
        return ruling.value


def _returned(value: Any) -> Any:
    return value.return_value if isinstance(value, ToolReturn) else value


def _position(messages: Sequence[ModelMessage]) -> str:
    turn = next(each for each in reversed(messages) if isinstance(each, ModelResponse))
    return str(turn.timestamp.timestamp())


def _allows_pauses(output_type: Any) -> bool:
    parts = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_allows_pauses, parts))
