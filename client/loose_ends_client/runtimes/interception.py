"""Route every call of a tool's function through its adapter.

Pydantic AI and Temporal take plain functions, and have no hook that reaches an agent or a worker which the
adapter was never given. A wrapper would guard only those who are handed the wrapper. So the function object
itself is given a body that calls the adapter, and keeps its name, signature and docstring.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial, update_wrapper
from types import CodeType, FunctionType
from typing import Any

from .context import holding

# It is given the function as it was written, and the arguments. For an async one it returns an awaitable.
Interceptor = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_BODY = """
def enclosing():
    {cells} = None
    {define} guarded(*args, _loose_ends, **kwargs):
        {reach_cells}
        return {wait} _loose_ends(args, kwargs)
    return guarded
"""

_is_undoing: ContextVar[bool] = ContextVar("is_undoing", default=False)


def undoing() -> AbstractContextManager[None]:
    """An undo is a step of its own, and may call a guarded tool to do its work."""
    return holding(_is_undoing, True)


def is_undoing() -> bool:
    return _is_undoing.get()


def function_of(tool: object) -> FunctionType | None:
    """The Python function behind a function or a method."""
    function = getattr(tool, "__func__", tool)
    return function if isinstance(function, FunctionType) else None


def intercept(function: FunctionType, interceptor: Interceptor) -> None:
    """A second call for the same function changes nothing."""
    if "_loose_ends" in (function.__kwdefaults__ or {}):
        return
    original = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(original, function)
    del original.__wrapped__  # type: ignore[attr-defined]
    vars(original).update(vars(function))
    body = _body(len(function.__code__.co_freevars), is_async=inspect.iscoroutinefunction(function))
    vars(function)["__wrapped__"] = original
    function.__kwdefaults__ = {"_loose_ends": partial(interceptor, original)}
    function.__code__, function.__defaults__ = body, None


def _body(free_variables: int, *, is_async: bool) -> CodeType:
    """Python accepts new code for a function only if it has as many free variables as the old."""
    cells = [f"cell_{number}" for number in range(free_variables)]
    source = _BODY.format(
        cells=" = ".join(["unused", *cells]),
        reach_cells=f"nonlocal {', '.join(cells)}" if cells else "pass",
        define="async def" if is_async else "def",
        wait="await" if is_async else "",
    )
    namespace: dict[str, Any] = {}
    exec(compile(source, "<guarded by Loose Ends>", "exec"), namespace)
    code: CodeType = namespace["enclosing"]().__code__
    return code
