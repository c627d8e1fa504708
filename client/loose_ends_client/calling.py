"""Call sync and async functions from the client's synchronous code.

An async caller runs the client in a thread, and coroutines are sent back to that caller's event loop, where
its connections live. For the same reason, a sync caller's coroutines all run on one background loop.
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
    """Call a function and return its result, awaited if necessary. `timeout` limits only coroutines."""
    result = function(*arguments)
    if not inspect.isawaitable(result):
        return result
    loop = _callers_loop.get()
    # Waiting for a loop from that loop's own thread would deadlock.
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
    """Run a function in a new thread. A shared pool could fill with callers that wait on queued work.

    The process waits for the thread before it exits, so a write in progress is finished and recorded.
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
    """Return the background loop of this process. A fork inherits the loop, but not its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"loose-ends-loop-{process}", daemon=True).start()
    return loop
