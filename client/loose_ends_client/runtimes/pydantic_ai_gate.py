"""Send Pydantic AI tool calls to the gate, through a capability or by intercepting the function."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, get_type_hints
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    CallDeferred,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_core import to_jsonable_python

from ..calling import call as awaited
from ..errors import NotCalled, UsageError
from .arguments import as_decided, changes, with_defaults
from .calls import Ruling, ToolCall
from .context import setting
from .delegation import InnerCallPaused, outer_call, within
from .gate import current_call
from .interception import intercept, is_undoing, owner_of

if TYPE_CHECKING:
    from .pydantic_ai import PydanticAIRuns

# The key in a deferred call's metadata, and its value if the call waits for one made inside it.
AT_THE_GATE, FOR_INNER_CALL = "loose_ends", "inner"
_NOT_AS_DECIDED = "The call came with other arguments than the reviewer saw, or without the reviewer's edit."
_OTHER_QUESTION = "The tool now asks about other values than the reviewer saw, so it was not approved."


@dataclass
class GateCapability(AbstractCapability[Any]):
    """The innermost capability, so no other can change a call, repeat it or hide its error from the gate.

    `edited_ids` and `outer_ids` are ids of calls in the turn `resumed_at`.
    """

    runs: "PydanticAIRuns"
    run_id: str
    resumed_at: str
    edited_ids: set[str] = field(default_factory=set)
    outer_ids: set[str] = field(default_factory=set)
    more_toolsets: Sequence[Any] = ()
    saved_at: str = ""
    # By turn and id, the metadata with which a tool has asked for approval.
    questions: dict[tuple[str, str], Any] = field(default_factory=dict)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedTools(toolset, self)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """Fill in the defaults that an MCP server would apply itself, so that a reviewer sees them."""
        is_ours = call.tool_name in self.runs._store.tools or tool_def.kind == "unapproved"
        is_flat = args.keys() <= tool_def.parameters_json_schema.get("properties", {}).keys()
        is_unvalidated = args == call.args_as_dict()
        if is_ours and is_flat and is_unvalidated:
            return with_defaults(args, tool_def.parameters_json_schema)
        return args

    def save_turn(self, messages: Sequence[ModelMessage]) -> None:
        """Save the history. If resumed from an earlier turn, the model would repeat this turn's writes."""
        if (position := position_of(messages)) not in (self.resumed_at, self.saved_at):
            history = ModelMessagesTypeAdapter.dump_json(list(messages)).decode()
            self.runs._paused(self.run_id, state={"history": history, "calls": [], "foreign": []})
            self.saved_at = position


@dataclass
class _Executing:
    """The tool call that is running. `tool` is its name if it has passed the gate.

    `begun` holds its guarded functions that have been entered. A decorated tool can have several.
    """

    gate: GateCapability
    ctx: RunContext[Any]
    # The attached agent's messages, even while an inner agent's call runs.
    messages: Sequence[ModelMessage]
    tool: str | None = None
    begun: set[Callable[..., Any]] = field(default_factory=set)


executing_call: ContextVar[_Executing | None] = ContextVar("executing", default=None)


@dataclass
class _GatedTools(WrapperToolset[Any]):
    gate: GateCapability

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.gate.runs._require_reachable(tools, self.gate.more_toolsets)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            return await self._call(name, tool_args, ctx, tool)
        except ApprovalRequired as request:
            self.gate.questions[position_of(ctx.messages), str(ctx.tool_call_id)] = _question(request)
            raise

    async def _call(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        gate, runs, id, arguments = self.gate, self.gate.runs, str(ctx.tool_call_id), _as_data(tool_args)
        call = ToolCall(
            id, name, arguments, position_of(ctx.messages), asked=asked_for(ctx.messages, id, arguments)
        )
        is_resumed, requests = call.position == gate.resumed_at, list[ApprovalRequired]()
        if not await runs._off_loop(lambda: runs._guards(gate.run_id, call)):
            # A deferred call can be rerun only by approving it, but no person approved this one.
            ctx = replace(ctx, tool_call_approved=False) if is_resumed and id in gate.outer_ids else ctx
            return await self._as_outer_call(
                call, ctx, lambda: self.wrapped.call_tool(name, tool_args, ctx, tool)
            )
        await runs._off_loop(lambda: gate.save_turn(ctx.messages))
        question = await runs._off_loop(lambda: runs._gate.question_of(gate.run_id, call))
        # Pydantic AI may ask for approval before such a tool begins, and the tool may rely on that.
        is_asked_about_first = tool.tool_def.kind == "unapproved" or tool.args_validator_func is not None

        async def run_tool(given: dict[str, Any], ctx: RunContext[Any]) -> Any:
            with setting(executing_call, _Executing(gate, ctx, ctx.messages, name)):
                return await self.wrapped.call_tool(name, given, ctx, tool)

        async def action(decided: Mapping[str, Any]) -> Any:
            # Edits arrive through override_args, so that they are validated as the model's arguments are.
            if changes(arguments, decided) and not (is_resumed and id in gate.edited_ids):
                raise NotCalled(_NOT_AS_DECIDED)
            given = as_decided(tool_args, decided, _as_data)
            if ctx.tool_call_approved and (question or not is_asked_about_first):
                # The tool restarts and may read another price, so first let it ask for approval again.
                try:
                    return await run_tool(given, replace(ctx, tool_call_approved=False))
                except ApprovalRequired as request:
                    if not _is_same_question(question, _question(request), decided):
                        requests.append(request)
                        raise NotCalled(_OTHER_QUESTION) from None
            try:
                return await run_tool(given, ctx)
            except ApprovalRequired as request:
                requests.append(request)
                raise NotCalled("The tool asked for approval.") from None

        ruling = await runs._off_loop(lambda: runs._rule(gate.run_id, call, action, as_evidence=_returned))
        if ruling.kind == "paused":
            is_asked_anew = False
            if requests and ctx.tool_call_approved:
                anew = replace(call, question=_question(requests[0]))
                is_asked_anew = await runs._off_loop(lambda: runs._gate.ask_anew(ruling.handle, anew))
            if not is_asked_anew:
                raise CallDeferred(metadata={AT_THE_GATE: True})
        if requests:
            raise requests[0]
        return _result(ruling)

    async def _as_outer_call(
        self, call: ToolCall, ctx: RunContext[Any], run: Callable[[], Awaitable[Any]]
    ) -> Any:
        runs = self.gate.runs
        outer = runs._outer_call(self.gate.run_id, call)
        try:
            with within(outer), setting(executing_call, _Executing(self.gate, ctx, ctx.messages)):
                return await run()
        finally:
            # If an inner call paused, the outer call pauses too, even if the tool caught the exception.
            if await runs._off_loop(outer.end):
                raise CallDeferred(metadata={AT_THE_GATE: FOR_INNER_CALL})


# For each original guarded function: the names of its tools, each with the object that it is bound to.
_guarded: dict[Callable[..., Any], dict[tuple[str, int], tuple[str, object]]] = {}


def add_gate(tool: object, name: str) -> bool:
    """Intercept the tool's function, and return whether it has Python code that could be intercepted."""
    if original := intercept(tool, _send_to_gate):
        owner = owner_of(tool)
        _guarded.setdefault(original, {})[name, id(owner)] = name, owner
    return original is not None


def _send_to_gate(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Handle every call of a guarded function, whether from an agent or from ordinary code."""
    executing, ctx = executing_call.get(), get_current_run_context()
    if is_undoing() or (executing is None and ctx is None):
        return function(*positional, **named)
    if not (guarded := _names_of(function, positional, ctx)):
        return function(*positional, **named)
    if executing is None or ctx is None:
        raise UsageError(f"{min(guarded)} is guarded, so its agent must be run with runs.run(id, prompt).")
    runs = executing.gate.runs
    names = guarded & runs._names or guarded
    name = ctx.tool_name if ctx.tool_name and ctx.tool_name in names else min(names)
    is_by_model = (ctx.run_id, ctx.tool_call_id) != (executing.ctx.run_id, executing.ctx.tool_call_id)
    if name == executing.tool and not is_by_model:
        if function in executing.begun:
            raise RuntimeError(
                f"A wrapper of {name} tried to run it a second time. Only the guard may retry it."
            )
        executing.begun.add(function)
        return function(*positional, **named)

    def rule() -> Any:
        runs._require_declared(name)
        executing.gate.save_turn(executing.messages)
        bound = inspect.signature(function).bind(*positional, **named)
        return _inner_call(executing, name, function, bound, ctx, is_by_model)

    return runs._off_loop(rule) if inspect.iscoroutinefunction(function) else rule()


def _names_of(
    function: Callable[..., Any], positional: tuple[Any, ...], ctx: RunContext[Any] | None
) -> set[str]:
    """Return the guarded tools that this call may be for. One method, like `post`, can serve several."""
    known_as = (getattr(function, "__name__", None), ctx and ctx.tool_name)
    return {
        name
        for name, owner in _guarded[function].values()
        if owner is None or name in known_as or any(each is owner for each in positional[:1])
    }


def _inner_call(
    executing: _Executing,
    name: str,
    function: Callable[..., Any],
    bound: inspect.BoundArguments,
    ctx: RunContext[Any],
    is_by_model: bool,
) -> Any:
    runs = executing.gate.runs
    if (outer := outer_call()) is None:
        raise UsageError(f"{name} is guarded, so its agent must be run with runs.run(id, prompt).")
    bound.apply_defaults()
    # The model passes a function's `**kwargs` as ordinary named arguments.
    parameters = bound.signature.parameters.values()
    more: dict[str, Any] = next(
        (bound.arguments[each.name] for each in parameters if each.kind == each.VAR_KEYWORD), {}
    )
    values = {
        parameter: value
        for parameter, value in {**bound.arguments, **more}.items()
        if parameter not in ("self", "cls") and value is not more and not isinstance(value, RunContext)
    }
    arguments, id = _as_data(values), str(ctx.tool_call_id)
    if is_by_model:
        call = ToolCall(
            id, name, arguments, position_of(ctx.messages), asked=asked_for(ctx.messages, id, arguments)
        )
    else:
        call = ToolCall("", name, arguments, uuid4().hex, asked=arguments)

    def action(decided: Mapping[str, Any]) -> Any:
        for parameter, value in changes(arguments, decided).items():
            _validate_edit(function, parameter, value)
        for parameter, value in as_decided(values, decided, _as_data).items():
            (more if parameter in more else bound.arguments)[parameter] = value
        with setting(executing_call, replace(executing, ctx=ctx, tool=name, begun={function})):
            return awaited(lambda: function(*bound.args, **bound.kwargs), timeout=current_call().timeout)

    ruling = runs._rule_inner(outer, call, action, is_by_model=is_by_model, as_evidence=_returned)
    if ruling.kind == "paused":
        raise InnerCallPaused(name)
    if ruling.kind == "refused":
        raise ToolFailed(ruling.note)
    return _result(ruling) if is_by_model else ruling.value


def _validate_edit(function: Callable[..., Any], parameter: str, value: Any) -> None:
    annotation = get_type_hints(getattr(function, "func", function), include_extras=True).get(parameter, Any)
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise NotCalled(f"The edit of {parameter} is invalid. {error.errors()[0]['msg']}") from None


def _question(request: ApprovalRequired) -> Any:
    return _as_data(request.metadata or None)


def _is_same_question(seen: Any, asked: Any, decided: Mapping[str, Any]) -> bool:
    """Return whether the tool asks the same question again, allowing for the reviewer's edits."""
    if not (seen and asked) or seen.keys() != asked.keys():
        return not (seen or asked)
    return not changes(decided, changes(seen, asked))


def _returned(value: Any) -> Any:
    return value.return_value if isinstance(value, ToolReturn) else value


def _result(ruling: Ruling) -> Any:
    if ruling.value is None and ruling.kind != "ran":
        return ruling.note
    if ruling.note and not isinstance(ruling.value, ToolReturn):
        return ToolReturn(ruling.value, content=ruling.note)
    return ruling.value


def _as_data(value: Any) -> Any:
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def asked_for(messages: Sequence[ModelMessage], id: str, otherwise: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the model's raw arguments for a call in its latest turn, or `otherwise`."""
    with suppress(ValueError):
        for part in _turn(messages).tool_calls:
            if part.tool_call_id == id:
                return part.args_as_dict()
    return otherwise


def _turn(messages: Sequence[ModelMessage]) -> ModelResponse:
    return next(each for each in reversed(messages) if isinstance(each, ModelResponse))


def position_of(messages: Sequence[ModelMessage]) -> str:
    return str(_turn(messages).timestamp.timestamp())
