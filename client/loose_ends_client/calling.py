"""One engine for sync and async code.

The engine is synchronous. An async caller runs it in a thread, and coroutines come back to that caller's
loop, where its connections live. Those of a sync caller all run on one background loop, for the same reason.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_callers_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "callers_loop", default=None
)


def call(function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
    """The function's result, awaited if need be. Only a coroutine can be held to the timeout."""
    result = function(*arguments)
    if not inspect.isawaitable(result):
        return result
    loop = _callers_loop.get()
    # A loop cannot serve a call that is blocking its own thread.
    if loop is None or not loop.is_running() or loop is _running_loop():
        loop = _background_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_within(result, timeout), loop)
    try:
        while not wait([future], timeout=0.5).done and not future.cancelled():
            if loop.is_closed():
                raise RuntimeError("The event loop closed while this was running.")
        return future.result()
    finally:
        future.cancel()


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Run in a thread of its own: a shared pool could fill with callers that wait on work queued behind them.

    The process waits for the thread before it exits, so a write under way is seen through and recorded.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    context.run(_callers_loop.set, _running_loop() or _callers_loop.get())
    threading.Thread(target=context.run, args=[work], name="loose-ends", daemon=False).start()
    return future


async def _within(awaitable: Awaitable[T], timeout: float | None) -> T:
    async with asyncio.timeout(timeout):
        return await awaitable


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork inherits the loop without its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"loose-ends-loop-{process}", daemon=True).start()
    return loop
