"""Route every call of a tool's function through its adapter.

Pydantic AI and Temporal take plain functions, and have no hook that reaches an agent or a worker which the
adapter was never given. A wrapper would guard only the callers that use the wrapper. So the function object's
own code is replaced with a call to the adapter. It keeps its name, signature and docstring.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial, update_wrapper, wraps
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from .context import setting

# Called with the original function and the arguments. For an async function it returns an awaitable.
Interceptor = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_BODY = """
def enclosing():
    {cells} = None
    {define} guarded(*args, _loose_ends, **kwargs):
        {reach_cells}
        return {wait} _loose_ends(args, kwargs)
    return guarded
"""

_originals: WeakKeyDictionary[object, dict[Interceptor, Callable[..., Any]]] = WeakKeyDictionary()
_is_undoing: ContextVar[bool] = ContextVar("is_undoing", default=False)


def undoing() -> AbstractContextManager[None]:
    """Mark the block as an undo, which is a step of its own and may call guarded tools directly."""
    return setting(_is_undoing, True)


def is_undoing() -> bool:
    return _is_undoing.get()


def intercept(tool: object, interceptor: Interceptor) -> Callable[..., Any] | None:
    """Redirect the tool to the interceptor. Return the original function, or None if it is not Python.

    A second call with the same interceptor changes nothing. A different interceptor wraps the first.
    """
    target = tool if isinstance(tool, partial) else _function_of(tool)
    if target is None:
        return None
    originals = _originals.setdefault(target, {})
    if interceptor not in originals:
        redirect = _redirect_partial if isinstance(target, partial) else _redirect_function
        originals[interceptor] = redirect(target, interceptor)
    return originals[interceptor]


def owner_of(tool: object) -> object:
    """Return the object that a method is bound to, or the tool itself if it is a callable object."""
    return tool if _function_of(tool) is type(tool).__call__ else getattr(tool, "__self__", None)


def _function_of(tool: object) -> FunctionType | None:
    """Return the Python function behind a function, method, decorated object or other callable."""
    found = (tool, getattr(tool, "__func__", None), getattr(tool, "__wrapped__", None), type(tool).__call__)
    return next((each for each in found if isinstance(each, FunctionType)), None)


def _redirect_partial(tool: Any, interceptor: Interceptor) -> Callable[..., Any]:
    """Redirect this partial in place, as unpickling would. Its function may serve other tools."""
    function, bound = tool.func, len(tool.args)
    original = partial(function, *tool.args, **tool.keywords)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return interceptor(original, args[bound:], kwargs)

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    guarded = call_async if inspect.iscoroutinefunction(function) else call
    tool.__setstate__((guarded, tool.args, tool.keywords, vars(tool)))
    return original


def _redirect_function(function: Any, interceptor: Interceptor) -> Callable[..., Any]:
    code = function.__code__
    original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = function.__kwdefaults__
    # This is a copy and not a wrapper, so it keeps a `__wrapped__` only if the function has one.
    del vars(update_wrapper(original, function))["__wrapped__"]
    vars(original).update(vars(function))
    # `inspect.signature` reads the parameters from here.
    function.__wrapped__ = original
    function.__kwdefaults__ = {"_loose_ends": partial(interceptor, original)}
    function.__code__ = _body(len(code.co_freevars), is_async=bool(code.co_flags & inspect.CO_COROUTINE))
    function.__defaults__ = None
    return original


def _body(free_variables: int, *, is_async: bool) -> CodeType:
    """Compile the replacement code. Python requires it to have as many free variables as the old code."""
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
