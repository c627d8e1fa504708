"""Serve one client on the process's standard input and output."""

import asyncio
import json
import os
import re
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, cast

import anyio
import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from . import messages
from .gateway import Gateway
from .messages import LARGEST_MESSAGE

_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[ !#-\[\]-~]*")'
_SIMPLE_FIELD = rb'"\w+"\s*:\s*"[^"\\]*"'
# Clients put the id either before the parameters or after them.
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_SIMPLE_FIELD, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*$" % (_ID, _SIMPLE_FIELD))
_EDGE = 1024


async def serve_stdio(gateway: Gateway, stop: asyncio.Event) -> None:
    lines: asyncio.Queue[bytes | types.JSONRPCError | None] = asyncio.Queue(1)
    threading.Thread(target=_read_lines, args=[asyncio.get_running_loop(), lines], daemon=True).start()

    async def send(message: types.JSONRPCMessage, related: types.RequestId | None = None) -> None:
        await writer.send(SessionMessage(message))

    async def text() -> AsyncIterator[str]:
        while (line := await lines.get()) is not None:
            if isinstance(line, bytes):
                yield line.decode(errors="replace")
            else:
                await send(line)

    async def end_on_signal() -> None:
        await stop.wait()
        await lines.put(None)

    relay, watcher = gateway.relay(send), asyncio.create_task(end_on_signal())
    try:
        async with stdio_server(cast("anyio.AsyncFile[str]", text())) as (reader, writer), writer:
            async for item in reader:
                if isinstance(item, SessionMessage):
                    relay.receive(item.message)
    except* (OSError, anyio.BrokenResourceError):
        pass  # The client has stopped reading.
    finally:
        watcher.cancel()
        stop.set()
        await relay.close()


def _read_lines(loop: asyncio.AbstractEventLoop, lines: "asyncio.Queue[Any]") -> None:
    """Read standard input. The SDK's own reader has no limit of size, and cannot be stopped by a signal."""

    def put(item: object) -> None:
        asyncio.run_coroutine_threadsafe(lines.put(item), loop).result()

    # The loop may end first.
    with suppress(RuntimeError, CancelledError), os.fdopen(os.dup(0), "rb") as stdin:
        while line := stdin.readline(LARGEST_MESSAGE + 1):
            if line.endswith(b"\n") or len(line) <= LARGEST_MESSAGE:
                put(line)
                continue
            start, end = line[:_EDGE], line[-_EDGE:]
            while not end.endswith(b"\n") and (more := stdin.readline(LARGEST_MESSAGE)):
                end = (end + more)[-_EDGE:]
            found = _ID_FIRST.match(start) or _ID_LAST.search(end)
            is_request = b'"method"' in start + end
            refusal = messages.error(types.INVALID_REQUEST, messages.too_large("This message"))
            put(messages.response(json.loads(found[1]) if found and is_request else None, refusal))
        put(None)
