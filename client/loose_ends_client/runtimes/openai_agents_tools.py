"""Validate a function tool's arguments as the SDK would, and run the tool with those that were decided on."""

import asyncio
import copy
import inspect
from collections.abc import Mapping
from functools import cached_property, wraps
from typing import Any

from agents import FunctionTool, ModelBehaviorError, RunContextWrapper, function_tool
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from .. import exact_json
from ..errors import NotCalled
from .arguments import as_decided, shown, to_validate, with_defaults


class OriginalTool:
    """A tool as the developer wrote it."""

    def __init__(self, tool: FunctionTool) -> None:
        self.tool = copy.copy(tool)
        function = getattr(self.tool, "__wrapped__", None)
        # A FunctionTool built by hand, or from an agent or an MCP server, has no function.
        self._function = function if function is None or inspect.isroutine(function) else function.__call__

    async def arguments(self, context: ToolContext[Any], asked: Mapping[str, Any]) -> dict[str, Any]:
        """Return the validated arguments. Raises NotCalled if they are invalid."""
        if self._function is None:
            return with_defaults(asked, self.tool.params_json_schema)
        return shown(_values(await self._bind(context, asked)), asked)

    async def run(
        self,
        context: ToolContext[Any],
        asked: Mapping[str, Any],
        arguments: Mapping[str, Any],
        decided: Mapping[str, Any],
    ) -> Any:
        """Run the tool and let errors raise. The SDK would turn them into text that invites a retry."""
        async with asyncio.timeout(self.tool.timeout_seconds):
            if (function := self._function) is None:
                raising = set_function_tool_failure_error_function(copy.copy(self.tool), None)
                return await raising.on_invoke_tool(context, exact_json.dumps(decided))
            bound = await self._bind(context, to_validate(asked, arguments, decided))
            bound.arguments.update(as_decided(_values(bound), decided))
            if inspect.iscoroutinefunction(function):
                result = await function(*bound.args, **bound.kwargs)
            else:
                result = await asyncio.to_thread(function, *bound.args, **bound.kwargs)
        output = self.tool._output_type_adapter
        return result if output is None else output.validate_python(result)

    async def _bind(self, context: ToolContext[Any], given: Mapping[str, Any]) -> inspect.BoundArguments:
        try:
            bound: inspect.BoundArguments = await self._reader.on_invoke_tool(
                context, exact_json.dumps(given)
            )
        except ModelBehaviorError as error:
            raise NotCalled(f"The arguments are invalid. {error}") from None
        return bound

    @cached_property
    def _reader(self) -> FunctionTool:
        """A tool with the same parameters, which returns its arguments and does nothing else."""
        function = self._function
        assert function is not None

        @wraps(function)
        async def read(*positional: Any, **named: Any) -> inspect.BoundArguments:
            return inspect.signature(function).bind(*positional, **named)

        return function_tool(
            read,
            name_override=self.tool.name,
            failure_error_function=None,
            strict_mode=self.tool.strict_json_schema,
        )


def _values(bound: inspect.BoundArguments) -> dict[str, Any]:
    return {
        name: value for name, value in bound.arguments.items() if not isinstance(value, RunContextWrapper)
    }
