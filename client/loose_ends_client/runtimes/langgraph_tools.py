"""Make a LangChain tool pass through the gate, whichever agent or node invokes it.

The gate is then inside all middleware. Middleware that retries the tool passes through the gate again, and
middleware that turns errors into text cannot hide them from the gate.
"""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError, create_model

from ..calling import call as awaited
from ..calling import in_thread
from ..errors import NotCalled, Rejected, UsageError
from .arguments import as_decided, shown, to_validate, with_defaults
from .context import setting
from .interception import is_undoing


@dataclass
class _Try:
    tool: BaseTool
    decided: Mapping[str, Any]
    has_begun: bool = False
    returned: Any = None
    raised: Exception | None = None


_try: ContextVar[_Try | None] = ContextVar("try", default=None)


class ToolError(Exception):
    """The tool returned a message to the model that is marked as an error."""


class Invocation:
    """One `invoke` of a tool. `asked` are its arguments without those that LangGraph injects."""

    def __init__(self, tool: BaseTool, input: Any, config: Any, invoke: Callable[[Any], Any]) -> None:
        self.tool, self.config, self._input, self._invoke = tool, config, input, invoke
        is_call = isinstance(input, dict) and input.get("type") == "tool_call"
        self.call_id: str | None = input["id"] if is_call else None
        given = input["args"] if is_call else input
        self._given = given if isinstance(given, Mapping) else {next(iter(tool.args), "input"): given}
        hidden = _injected(tool)
        self.asked = {name: value for name, value in self._given.items() if name not in hidden}
        # Set for a ToolNode that would give the model any exception as text.
        self.are_errors_text = False
        self._returned: Any = None

    def arguments(self) -> dict[str, Any]:
        """Return the validated arguments. Raises NotCalled if they are invalid."""
        return validated(self.tool, self.asked)

    def run(self, arguments: Mapping[str, Any], decided: Mapping[str, Any], timeout: float) -> Any:
        """Run the tool with the decided arguments, and re-raise any exception from its function."""
        given = {**self._given, **to_validate(self.asked, arguments, decided)}
        if isinstance(self.tool.args_schema, dict):
            given = {**given, **decided}
        attempt = _Try(self.tool, decided)
        try:
            with setting(_try, attempt):
                input = given if self.call_id is None else {**self._input, "args": given}
                result = awaited(self._invoke, input, timeout=timeout)
        except Rejected:
            raise
        except Exception as error:
            if isinstance(error, ValueError) and not attempt.has_begun:
                raise _invalid(error) from None
            if self.are_errors_text:
                raise ToolError(repr(error)) from error
            raise
        if attempt.raised:
            raise attempt.raised
        if not attempt.has_begun and isinstance(result, ToolMessage) and result.status == "error":
            raise NotCalled(f"The arguments are invalid. {result.content}")
        self._returned = attempt.returned if attempt.has_begun else result
        return result

    def run_directly(self) -> Any:
        """Run the tool as if it were not guarded."""
        with setting(_try, _Try(self.tool, {})):
            return awaited(self._invoke, self._input)

    def evidence(self, result: Any) -> Any:
        """Return the function's own return value. In `result`, a provider's 402 would already be text."""
        returned = self._returned
        if self.tool.response_format == "content_and_artifact" and isinstance(returned, tuple):
            returned = returned[0]
        if isinstance(returned, ToolMessage) and returned.status == "error":
            raise ToolError(returned.content)
        return returned.content if isinstance(returned, ToolMessage) else returned


Gate = Callable[[Invocation], Any]


def add_gate(gate: Gate, tool: BaseTool) -> BaseTool:
    """Make the tool pass through the gate. It is changed in place, since agents may already hold it."""
    if not is_gated(tool):
        tool.__class__ = _gated_class(type(tool), gate)
    return tool


def is_gated(tool: BaseTool) -> bool:
    return hasattr(type(tool), "_has_loose_ends_gate")


def is_being_tried(name: str) -> bool:
    attempt = _try.get()
    return attempt is not None and attempt.tool.name == name and not attempt.has_begun


def validated(tool: BaseTool, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments as the tool's function would get them. Raises NotCalled if they are invalid."""
    if isinstance(tool.args_schema, dict):
        return with_defaults(asked, tool.args_schema)
    schema: Any = tool.get_input_schema()
    if tool.args_schema is None:
        return {**_defaults(tool), **asked}
    hidden = frozenset(_injected(tool))
    try:
        if issubclass(schema, BaseModel):
            values = _without_injected(schema, hidden).model_validate(asked)
        else:
            values = schema.parse_obj(asked)
    except ValueError as error:
        raise _invalid(error) from None
    given = {
        name: value for name, value in values if name not in {*hidden, "args", "kwargs"} or name in asked
    }
    return {**_defaults(tool), **shown(given, asked)}


def _invalid(error: ValueError) -> NotCalled:
    if not isinstance(error, ValidationError):
        return NotCalled(f"The arguments are invalid. {error}")
    problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return NotCalled(f"The arguments are invalid. {'; '.join(problems)}")


@cache
def _without_injected(schema: type[BaseModel], hidden: frozenset[str]) -> type[BaseModel]:
    """Return the schema with injected fields optional. Unlike `tool_call_schema`, it keeps validators."""
    optional: dict[str, Any] = dict.fromkeys(hidden & schema.model_fields.keys(), (Any, None))
    return create_model(schema.__name__, __base__=schema, **optional) if optional else schema


def _parameters(tool: BaseTool) -> Mapping[str, inspect.Parameter]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    return inspect.signature(function).parameters


def _defaults(tool: BaseTool) -> dict[str, Any]:
    """Return the function's own defaults, which also apply to parameters that its schema leaves out."""
    parameters = _parameters(tool).items()
    return {name: each.default for name, each in parameters if isinstance(each.default, str | int | float)}


def _injected(tool: BaseTool) -> set[str]:
    if tool.args_schema is None:
        return set(_parameters(tool)) - tool.args.keys()
    schema: Any = tool.args_schema
    fields = () if isinstance(schema, dict) else getattr(schema, "model_fields", ())
    return {*fields, *_parameters(tool)} - tool.args.keys()


def _begin(tool: BaseTool, arguments: dict[str, Any]) -> tuple[_Try, dict[str, Any]]:
    attempt = _try.get()
    if attempt is None or attempt.tool is not tool:
        if not is_undoing():
            raise UsageError(f"{tool.name} is guarded, and was not run. Call it with invoke or ainvoke.")
        attempt = _Try(tool, {})
    arguments = as_decided(arguments, attempt.decided)
    attempt.has_begun = True
    return attempt, arguments


@cache
def _gated_class(base: Any, gate: Gate) -> Any:
    def enter(tool: BaseTool, invoke: Any, input: Any, config: Any, options: dict[str, Any]) -> Any:
        invoke = partial(invoke, tool, config=config, **options)
        # `ainvoke` of a sync tool comes back through `invoke`.
        if is_undoing() or is_being_tried(tool.name):
            return awaited(invoke, input)
        return gate(Invocation(tool, input, config, invoke))

    def invoke(self: BaseTool, input: Any, config: Any = None, **options: Any) -> Any:
        return enter(self, base.invoke, input, config, options)

    async def ainvoke(self: BaseTool, input: Any, config: Any = None, **options: Any) -> Any:
        return await asyncio.wrap_future(in_thread(lambda: enter(self, base.ainvoke, input, config, options)))

    @wraps(base._run)
    def run(self: BaseTool, /, *positional: Any, **arguments: Any) -> Any:
        attempt, arguments = _begin(self, arguments)
        try:
            attempt.returned = base._run(self, *positional, **arguments)
        except Exception as error:
            attempt.raised = error
            raise
        return attempt.returned

    @wraps(base._arun)
    async def arun(self: BaseTool, /, *positional: Any, **arguments: Any) -> Any:
        attempt, arguments = _begin(self, arguments)
        try:
            attempt.returned = await base._arun(self, *positional, **arguments)
        except Exception as error:
            attempt.raised = error
            raise
        return attempt.returned

    methods: dict[str, Any] = {"invoke": invoke, "ainvoke": ainvoke, "_run": run}
    if base._arun is not BaseTool._arun:
        methods["_arun"] = arun
    gated = type(base)(base.__name__, (base,), {"__module__": __name__, **methods})
    gated._has_loose_ends_gate = True
    return gated
