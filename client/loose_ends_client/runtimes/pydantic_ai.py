"""Pydantic AI. A run's history is saved in the journal at each pause and before each guarded turn."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack, get_args, get_type_hints
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    AbstractToolset,
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolReturn,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_core import to_jsonable_python

from ..calling import call as awaited
from ..client import LooseEnds
from ..errors import NotCalled, UsageError
from .arguments import as_decided, changes, to_validate, with_defaults
from .calls import MovedOn, Resumption, Ruling, ToolCall, ToolOptions
from .context import holding
from .delegation import InnerCallPaused, outer_call, within
from .interception import function_of, intercept, is_undoing
from .runs import Run, Runs

__all__ = ["PydanticAIRuns"]

T = TypeVar("T")

# The key in a deferred call's metadata, and its value if the call waits for one made inside it.
_AT_THE_GATE, _FOR_INNER_CALL = "loose_ends", "inner"
_NOT_AS_DECIDED = "The call came with other arguments than the reviewer saw, or without the reviewer's edit."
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
        # The names under which each guarded function is declared. A method can have several.
        self._names: dict[Callable[..., Any], set[str]] = {}

    def guard(self, tool: T, **options: Unpack[ToolOptions]) -> T:
        """Declare that this tool writes. An agent can now run its function only in this adapter's runs."""
        super().guard(tool, **options)
        self._intercept(tool.function if isinstance(tool, Tool) else tool, self._name_of(tool))
        return tool

    def attach(self, agent: Agent[Any, Any]) -> None:
        """Name the agent whose runs these are."""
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
        """Run the agent on a new prompt, and hand over if it pauses. A request id is taken only once."""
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
        if function := function_of(tool):
            intercept(function, _come_to_gate)
            self._names.setdefault(vars(function)["__wrapped__"], set()).add(name)

    def _find_named(self, toolset: AbstractToolset[Any]) -> None:
        """A tool that was guarded by its name may be one that inner agents have too."""
        for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
            if name in self._store.tools:
                self._intercept(tool.function, name)

    def _require_reachable(self, offered: Collection[str], more_toolsets: Sequence[Any]) -> None:
        """A name guards nothing in an inner agent, so it must be that of one of this agent's tools."""
        assert self._agent is not None
        toolsets = [*self._agent.toolsets, *more_toolsets]
        if not all(isinstance(each, FunctionToolset) for each in toolsets):
            return
        if missing := self._store.tools.keys() - set(offered).union(*self._names.values()):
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
        position = _position(history)
        resumption.require(position)
        gate = _Gate(self, resumption.run_id, position, outer_ids=set(state.get("outer", ())))
        if not (state["calls"] or state["foreign"] or gate.outer_ids):
            return self._run(resumption.run_id, {"message_history": history}, gate)
        # All must be answered at once. One that nobody has decided on is paused again by the gate.
        results = DeferredToolResults(calls=dict.fromkeys(state["foreign"], _NO_RESULT))
        results.approvals.update({id: ToolApproved() for id in gate.outer_ids})
        for id, tool, arguments in state["calls"]:
            asked = _asked(history, id, arguments)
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

    def _run(self, run_id: str, given: Mapping[str, Any], gate: "_Gate | None" = None) -> Any:
        if (agent := self._agent) is None:
            raise UsageError("Call runs.attach(agent) first.")
        for toolset in agent.toolsets:
            toolset.apply(self._find_named)
        options = {**self._options(run_id), **given}
        gate = replace(gate or _Gate(self, run_id, ""), more_toolsets=options.get("toolsets") or ())
        options["capabilities"] = [*options.get("capabilities", ()), gate]
        with holding(_executing, None):
            result = awaited(lambda: agent.run(**options))
        if not isinstance(requests := result.output, DeferredToolRequests):
            self._paused(run_id, state=None)
            return result
        position = _position(messages := result.all_messages())

        def call_of(part: ToolCallPart) -> ToolCall:
            # The validated arguments are what would run, so they are what the reviewer sees.
            arguments = requests.validated_args[part.tool_call_id]
            asked = _asked(messages, part.tool_call_id, arguments)
            return ToolCall(part.tool_call_id, part.tool_name, arguments, position, asked=asked)

        def waits_for(part: ToolCallPart) -> Any:
            return requests.metadata.get(part.tool_call_id, {}).get(_AT_THE_GATE)

        held = [call_of(part) for part in requests.calls if waits_for(part) is True]
        approvals = [call_of(part) for part in requests.approvals]
        state = {
            "history": result.all_messages_json().decode(),
            "calls": [[call.id, call.tool, call.arguments] for call in [*approvals, *held]],
            "outer": [part.tool_call_id for part in requests.calls if waits_for(part) == _FOR_INNER_CALL],
            "foreign": [part.tool_call_id for part in requests.calls if not waits_for(part)],
        }
        self._paused(run_id, approvals, state)
        self._stands_at(run_id, {position})
        is_refused = approvals and all(self._answer(run_id, call).kind == "refuse" for call in approvals)
        if is_refused and not requests.calls:
            return self._carry_on(run_id)
        return result


@dataclass
class _Gate(AbstractCapability[Any]):
    """It is inside all other capabilities, so none can change a call, repeat it or hide its error unseen.

    `edited_ids` and `outer_ids` are calls of the turn `resumed_at`.
    """

    runs: PydanticAIRuns
    run_id: str
    resumed_at: str
    edited_ids: set[str] = field(default_factory=set)
    outer_ids: set[str] = field(default_factory=set)
    more_toolsets: Sequence[Any] = ()
    saved_at: str = ""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedTools(toolset, self)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """An MCP server applies its defaults itself. They are filled in, so that a reviewer sees them."""
        is_ours = call.tool_name in self.runs._store.tools or tool_def.kind == "unapproved"
        is_flat = args.keys() <= tool_def.parameters_json_schema.get("properties", {}).keys()
        is_unvalidated = args == call.args_as_dict()
        return (
            with_defaults(args, tool_def.parameters_json_schema)
            if is_ours and is_flat and is_unvalidated
            else args
        )

    def save_turn(self, messages: Sequence[ModelMessage]) -> None:
        """Resumed from an earlier turn, the model would ask for this turn's writes anew, and get them."""
        if (position := _position(messages)) not in (self.resumed_at, self.saved_at):
            history = ModelMessagesTypeAdapter.dump_json(list(messages)).decode()
            self.runs._paused(self.run_id, state={"history": history, "calls": [], "foreign": []})
            self.saved_at = position


@dataclass
class _Executing:
    """A call of the attached agent's. `tool` is its name if it has passed the gate."""

    gate: _Gate
    ctx: RunContext[Any]
    tool: str | None = None
    has_begun: bool = False


_executing: ContextVar[_Executing | None] = ContextVar("executing", default=None)


@dataclass
class _GatedTools(WrapperToolset[Any]):
    gate: _Gate

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.gate.runs._require_reachable(tools, self.gate.more_toolsets)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        gate, runs, id, arguments = self.gate, self.gate.runs, str(ctx.tool_call_id), _as_data(tool_args)
        call = ToolCall(
            id, name, arguments, _position(ctx.messages), asked=_asked(ctx.messages, id, arguments)
        )
        is_resumed, wishes = call.position == gate.resumed_at, list[ApprovalRequired]()
        if not await runs._off_loop(lambda: runs._guards(gate.run_id, call)):
            # Approving is the only way to have a deferred call run again, and no person has approved this.
            ctx = replace(ctx, tool_call_approved=False) if is_resumed and id in gate.outer_ids else ctx
            return await self._as_outer_call(
                call, ctx, lambda: self.wrapped.call_tool(name, tool_args, ctx, tool)
            )
        await runs._off_loop(lambda: gate.save_turn(ctx.messages))

        async def action(decided: Mapping[str, Any]) -> Any:
            # Edits arrive through override_args, so that they are validated as the model's arguments are.
            if changes(arguments, decided) and not (is_resumed and id in gate.edited_ids):
                raise NotCalled(_NOT_AS_DECIDED)
            given = as_decided(tool_args, decided, _as_data)
            try:
                with holding(_executing, _Executing(gate, ctx, name)):
                    return await self.wrapped.call_tool(name, given, ctx, tool)
            except ApprovalRequired as wish:
                wishes.append(wish)
                raise NotCalled("The tool asked for approval.") from None

        ruling = await runs._off_loop(lambda: runs._rule(gate.run_id, call, action, as_evidence=_returned))
        if ruling.kind == "paused":
            raise CallDeferred(metadata={_AT_THE_GATE: True})
        if wishes:
            raise wishes[0]
        return _result(ruling)

    async def _as_outer_call(
        self, call: ToolCall, ctx: RunContext[Any], run: Callable[[], Awaitable[Any]]
    ) -> Any:
        runs = self.gate.runs
        outer = runs._outer_call(self.gate.run_id, call)
        try:
            with within(outer), holding(_executing, _Executing(self.gate, ctx)):
                return await run()
        finally:
            # Whatever the tool made of an inner call's pause, it pauses too.
            if await runs._off_loop(outer.end):
                raise CallDeferred(metadata={_AT_THE_GATE: _FOR_INNER_CALL})


def _come_to_gate(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Every call of a guarded function comes here, from any agent and from ordinary code."""
    executing, ctx = _executing.get(), get_current_run_context()
    if is_undoing() or (executing is None and ctx is None):
        return function(*positional, **named)
    if executing is None or ctx is None:
        raise UsageError(
            f"{function.__name__} is guarded, so its agent must be run with runs.run(id, prompt)."
        )
    runs = executing.gate.runs
    names = runs._names.get(function, {function.__name__})
    name = ctx.tool_name if ctx.tool_name and ctx.tool_name in names else min(names)
    is_by_model = (ctx.run_id, ctx.tool_call_id) != (executing.ctx.run_id, executing.ctx.tool_call_id)
    if name == executing.tool and not is_by_model:
        if executing.has_begun:
            raise RuntimeError(
                f"A wrapper of {name} tried to run it a second time. Only the guard may retry it."
            )
        executing.has_begun = True
        return function(*positional, **named)

    def rule() -> Any:
        runs._require_declared(name)
        executing.gate.save_turn(executing.ctx.messages)
        return _inner_call(
            runs, name, function, inspect.signature(function).bind(*positional, **named), ctx, is_by_model
        )

    return runs._off_loop(rule) if inspect.iscoroutinefunction(function) else rule()


def _inner_call(
    runs: PydanticAIRuns,
    name: str,
    function: Callable[..., Any],
    bound: inspect.BoundArguments,
    ctx: RunContext[Any],
    is_by_model: bool,
) -> Any:
    if (outer := outer_call()) is None:
        raise UsageError(f"{name} is guarded, so its agent must be run with runs.run(id, prompt).")
    bound.apply_defaults()
    values = {
        parameter: value
        for parameter, value in bound.arguments.items()
        if parameter not in ("self", "cls") and not isinstance(value, RunContext)
    }
    arguments, id = _as_data(values), str(ctx.tool_call_id)
    if is_by_model:
        call = ToolCall(
            id, name, arguments, _position(ctx.messages), asked=_asked(ctx.messages, id, arguments)
        )
    else:
        call = ToolCall("", name, arguments, uuid4().hex, asked=arguments)

    def action(decided: Mapping[str, Any]) -> Any:
        for parameter, value in changes(arguments, decided).items():
            _validate_edit(function, parameter, value)
        bound.arguments.update(as_decided(values, decided, _as_data))
        return function(*bound.args, **bound.kwargs)

    ruling = runs._rule_inner(outer, call, action, is_by_model=is_by_model, as_evidence=_returned)
    if ruling.kind == "paused":
        raise InnerCallPaused(name)
    if ruling.kind == "refused":
        raise ToolFailed(ruling.note)
    return _result(ruling) if is_by_model else ruling.value


def _validate_edit(function: Callable[..., Any], parameter: str, value: Any) -> None:
    annotation = get_type_hints(function, include_extras=True).get(parameter, Any)
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise NotCalled(f"The edit of {parameter} is invalid. {error.errors()[0]['msg']}") from None


def _result(ruling: Ruling) -> Any:
    if ruling.value is None and ruling.kind != "ran":
        return ruling.note
    if ruling.note and not isinstance(ruling.value, ToolReturn):
        return ToolReturn(ruling.value, content=ruling.note)
    return ruling.value


def _as_data(value: Any) -> Any:
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def _asked(messages: Sequence[ModelMessage], id: str, otherwise: Mapping[str, Any]) -> Mapping[str, Any]:
    """The model's own arguments for a call of its latest turn."""
    with suppress(ValueError):
        for part in _turn(messages).tool_calls:
            if part.tool_call_id == id:
                return part.args_as_dict()
    return otherwise


def _override(
    asked: Mapping[str, Any], validated: Mapping[str, Any], edited: Mapping[str, Any]
) -> dict[str, Any]:
    # A tool with one parameter that is a model is asked for with that model's fields.
    is_one_model = len(validated) == 1 and asked and asked.keys().isdisjoint(validated)
    return dict(edited) if is_one_model else to_validate(asked, validated, edited)


def _returned(value: Any) -> Any:
    return value.return_value if isinstance(value, ToolReturn) else value


def _turn(messages: Sequence[ModelMessage]) -> ModelResponse:
    return next(each for each in reversed(messages) if isinstance(each, ModelResponse))


def _position(messages: Sequence[ModelMessage]) -> str:
    return str(_turn(messages).timestamp.timestamp())


def _allows_pauses(output_type: Any) -> bool:
    parts = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_allows_pauses, parts))
