"""The adapter for Pydantic AI. A run's history is saved at each pause and before each guarded turn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, Unpack, get_args

from pydantic_ai import (
    AbstractToolset,
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessage,
    ModelMessagesTypeAdapter,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
)

from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import UsageError
from .arguments import to_validate
from .calls import MovedOn, Resumption, ToolCall, ToolOptions
from .context import setting
from .pydantic_ai_gate import (
    AT_THE_GATE,
    FOR_INNER_CALL,
    GateCapability,
    add_gate,
    asked_for,
    executing_call,
    position_of,
)
from .runs import Run, Runs

__all__ = ["PydanticAIRuns"]

T = TypeVar("T")

_NO_RESULT = "The run was resumed for another call, and this one's result is not known."


class PydanticAIRuns(Runs):
    """Runs a Pydantic AI agent with guarded tools, and escalates its pauses.

    `options(run_id)` returns extra arguments for every `agent.run`, such as `deps`, which is never saved. See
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
        self._agent: Agent[Any, Any] | None = None
        # The names of the tools whose functions are intercepted, and so are guarded in every agent.
        self._names: set[str] = set()

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this tool writes, and return it. Agents can now run it only in this adapter's runs."""
        options.setdefault("validated", True)
        super().guard(tool, **options)
        self._intercept(tool.function if isinstance(tool, Tool) else tool, self._name_of(tool))
        return tool

    def attach(self, agent: Agent[Any, Any]) -> None:
        """Set the agent that this adapter runs. Its `output_type` must include DeferredToolRequests."""
        if not _allows_pauses(agent.output_type):
            raise UsageError("Add DeferredToolRequests to the agent's output_type, or it cannot pause.")
        self._agent = agent

    def run(
        self,
        run_id: str,
        prompt: Any,
        *,
        message_history: Sequence[ModelMessage] | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Run the agent on a new prompt, and escalate if it pauses. Each `request_id` runs only once."""
        given = {"user_prompt": prompt, "message_history": message_history}
        return self._drive(run_id, lambda: self._run(str(run_id), given), request_id=request_id, input=prompt)

    async def run_async(
        self,
        run_id: str,
        prompt: Any,
        *,
        message_history: Sequence[ModelMessage] | None = None,
        request_id: str | None = None,
    ) -> Run:
        return await self._off_loop(
            lambda: self.run(run_id, prompt, message_history=message_history, request_id=request_id)
        )

    def _intercept(self, tool: object, name: str) -> None:
        if add_gate(tool, name):
            self._names.add(name)

    def _find_named(self, toolset: AbstractToolset[Any]) -> None:
        """Intercept the functions of tools guarded by name, since inner agents may have them too."""
        for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
            if name in self._store.tools:
                self._intercept(tool.function, name)

    def _require_reachable(self, offered: Collection[str], more_toolsets: Sequence[Any]) -> None:
        """Refuse a tool guarded by name that this agent lacks. A name cannot guard inner agents."""
        assert self._agent is not None
        toolsets = [*self._agent.toolsets, *more_toolsets]
        if not all(isinstance(each, FunctionToolset) for each in toolsets):
            return
        if missing := self._store.tools.keys() - {*offered, *self._names}:
            raise UsageError(
                f"{min(missing)} is guarded by its name, but the agent has no such tool. If an inner agent "
                "has it, give runs.guard its function. Nothing was run."
            )

    def _output_of(self, result: Any) -> Any:
        return None if isinstance(result.output, DeferredToolRequests) else result.output

    def _resume(self, resumption: Resumption) -> Any:
        if not (state := resumption.state):
            raise MovedOn
        history = ModelMessagesTypeAdapter.validate_json(state["history"])
        position = position_of(history)
        resumption.require(position)
        gate = GateCapability(self, resumption.run_id, position, outer_ids=set(state.get("outer", ())))
        if not (state["calls"] or state["foreign"] or gate.outer_ids):
            return self._run(resumption.run_id, {"message_history": history}, gate)
        # All calls must be answered at once. The gate pauses an undecided one again.
        results = DeferredToolResults(calls=dict.fromkeys(state["foreign"], _NO_RESULT))
        results.approvals.update({id: ToolApproved() for id in gate.outer_ids})
        for id, tool, arguments in state["calls"]:
            asked = asked_for(history, id, arguments)
            answer = self._answer(resumption.run_id, ToolCall(id, tool, arguments, position, asked=asked))
            if answer.kind in ("refuse", "new"):
                results.approvals[id] = ToolDenied(answer.note)
            elif answer.edited is None:
                results.approvals[id] = ToolApproved()
            else:
                gate.edited_ids.add(id)
                results.approvals[id] = ToolApproved(override_args=_override(asked, arguments, answer.edited))
        return self._run(
            resumption.run_id, {"message_history": history, "deferred_tool_results": results}, gate
        )

    def _run(self, run_id: str, given: Mapping[str, Any], gate: GateCapability | None = None) -> Any:
        if (agent := self._agent) is None:
            raise UsageError("Call runs.attach(agent) first.")
        for toolset in agent.toolsets:
            toolset.apply(self._find_named)
        options = {**self._options(run_id), **given}
        gate = replace(gate or GateCapability(self, run_id, ""), more_toolsets=options.get("toolsets") or ())
        options["capabilities"] = [*options.get("capabilities", ()), gate]
        with setting(executing_call, None):
            result = awaited(lambda: agent.run(**options))
        if not isinstance(requests := result.output, DeferredToolRequests):
            self._paused(run_id, state=None)
            return result
        position = position_of(messages := result.all_messages())

        def call_of(part: ToolCallPart) -> ToolCall:
            # The validated arguments are what would run, so they are what the reviewer sees.
            arguments = requests.validated_args[part.tool_call_id]
            asked = asked_for(messages, part.tool_call_id, arguments)
            question = gate.questions.get((position, part.tool_call_id))
            return ToolCall(
                part.tool_call_id, part.tool_name, arguments, position, asked=asked, question=question
            )

        def waits_for(part: ToolCallPart) -> Any:
            return requests.metadata.get(part.tool_call_id, {}).get(AT_THE_GATE)

        held = [call_of(part) for part in requests.calls if waits_for(part) is True]
        approvals = [call_of(part) for part in requests.approvals]
        state = {
            "history": result.all_messages_json().decode(),
            "calls": [[call.id, call.tool, call.arguments] for call in [*approvals, *held]],
            "outer": [part.tool_call_id for part in requests.calls if waits_for(part) == FOR_INNER_CALL],
            "foreign": [part.tool_call_id for part in requests.calls if not waits_for(part)],
        }
        self._paused(run_id, approvals, state)
        self._stands_at(run_id, {position})
        is_refused = approvals and all(self._answer(run_id, call).kind == "refuse" for call in approvals)
        if is_refused and not requests.calls:
            return self._carry_on(run_id)
        return result


def _override(
    asked: Mapping[str, Any], validated: Mapping[str, Any], edited: Mapping[str, Any]
) -> dict[str, Any]:
    # If a tool's only parameter is a Pydantic model, its call has that model's fields as arguments.
    is_one_model = len(validated) == 1 and asked and asked.keys().isdisjoint(validated)
    return dict(edited) if is_one_model else to_validate(asked, validated, edited)


def _allows_pauses(output_type: Any) -> bool:
    parts = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_allows_pauses, parts))
