"""One process of a server, or one HTTP session with it. Requests get ids of the gateway's own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from ...record import Json
from .messages import LARGEST_MESSAGE, is_error, notification, stateless_version, too_large
from .servers import Server

logger = logging.getLogger("loose_ends_client")

Unasked = types.JSONRPCRequest | types.JSONRPCNotification

_ids = count(1)
# Not 408 or 409, which a proxy or a server can send while the request is still being applied.
_NOT_TAKEN = frozenset({401, 403, 404, 405, 406, 413, 415, 421, 429})
# The SDK's words for an HTTP error that has no JSON-RPC error in its body.
_NO_BODY = ("Server returned an error response", "Not Found", "Session terminated")
# What servers modelled on the TypeScript SDK's examples answer instead of 404.
_NO_SESSION = "Bad Request: No valid session ID provided"


class NoAnswer(Exception):
    """The request has no answer to pass on. The message completes "It ended with ..."."""


class Unsent(NoAnswer):
    """The server certainly did not act on the request."""


class SessionEnded(Unsent):
    """The server has forgotten the session, and took nothing."""


class TimedOut(NoAnswer):
    """The time allowed for an answer has passed."""


class TooLarge(NoAnswer):
    def __init__(self, *, is_success: bool) -> None:
        super().__init__(too_large("The server's answer"))
        self.is_success = is_success


@dataclass
class _Pending:
    method: str
    is_in_session: bool
    answer: "asyncio.Future[Json]"


class Connection:
    """`on_unasked` gets the server's own requests and notifications, in order with its answers."""

    def __init__(
        self, server: Server, on_unasked: Callable[["Connection", Unasked], Awaitable[None]]
    ) -> None:
        self._server, self._on_unasked = server, on_unasked
        self._pending: dict[Any, _Pending] = {}
        self._statuses: dict[Any, int] = {}
        self._writer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope()
        self._is_retired = self._has_ended = False
        self.task = asyncio.create_task(self._run())

    @staticmethod
    def new_id() -> int:
        return next(_ids)

    @property
    def is_usable(self) -> bool:
        return not (self._is_retired or self._has_ended)

    @property
    def is_busy(self) -> bool:
        return any(each.method != "subscriptions/listen" for each in self._pending.values())

    async def request(self, id: int, method: str, params: Json | None, headers: Mapping[str, str]) -> Json:
        """Return the server's answer, or raise NoAnswer. Cancelling this cancels the request."""
        message = types.JSONRPCRequest(jsonrpc="2.0", id=id, method=method)
        if params is not None:
            message.params = params
        is_in_session = method != "initialize" and not stateless_version(params)
        pending = self._pending[id] = _Pending(
            method, is_in_session, asyncio.get_running_loop().create_future()
        )
        try:
            await self.send(message, headers)
            return await pending.answer
        except asyncio.CancelledError:
            with suppress(Unsent), anyio.move_on_after(1):
                await self.send(notification("notifications/cancelled", {"requestId": id}))
            raise
        finally:
            del self._pending[id]
            if not pending.answer.cancel() and not pending.answer.cancelled():
                pending.answer.exception()  # Or asyncio logs it as never retrieved.
            if self._is_retired:
                self.retire()

    async def send(self, message: types.JSONRPCMessage, headers: Mapping[str, str] | None = None) -> None:
        writer = self._writer.result() if self._writer.done() else await asyncio.shield(self._writer)
        if isinstance(writer, str):
            raise Unsent(writer)
        try:
            if self._has_ended:
                raise anyio.ClosedResourceError
            await writer.send(SessionMessage(message, ClientMessageMetadata(headers=dict(headers or {}))))
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise Unsent("an MCP server that had stopped") from None

    def retire(self) -> None:
        """Take no more requests, and close once those under way have ended."""
        self._is_retired = True
        if not self.is_busy:
            self._scope.cancel()

    async def close(self) -> None:
        self._is_retired = True
        self._scope.cancel()
        await asyncio.wait([self.task])

    async def _run(self) -> None:
        try:
            async with self._server.open(self._statuses) as (reader, writer):
                self._writer.set_result(writer)
                with self._scope:
                    async for item in reader:
                        if isinstance(item, SessionMessage):
                            await self._receive(item)
                self._end("")
        except Exception as error:
            logger.error("The connection to %s failed: %r", self._server, error)
            self._end(error.strerror or "" if isinstance(error, OSError) else "")
        finally:
            self._end("")

    def _end(self, cause: str) -> None:
        self._has_ended = True
        if not self._writer.done():
            self._writer.set_result(f"an MCP server that could not be started{cause and f' ({cause})'}")
            return
        for pending in self._pending.values():
            if not pending.answer.done():
                pending.answer.set_exception(NoAnswer("no answer, because the MCP server stopped"))

    async def _receive(self, item: SessionMessage) -> None:
        message = item.message
        is_too_large = len(message.__pydantic_serializer__.to_json(message)) > LARGEST_MESSAGE
        if isinstance(message, Unasked):
            if not is_too_large:
                await self._on_unasked(self, message)
                return
            logger.error("%s It was dropped.", why := too_large(f"The server's {message.method}"))
            if isinstance(message, types.JSONRPCRequest):
                refusal = types.ErrorData(code=types.INVALID_REQUEST, message=why)
                with suppress(Unsent):
                    await self.send(types.JSONRPCError(jsonrpc="2.0", id=message.id, error=refusal))
            return
        status = self._statuses.pop(message.id, None)
        if (pending := self._pending.get(message.id)) is None or pending.answer.done():
            return
        if isinstance(message, types.JSONRPCResponse):
            answer, failure = {"result": message.result}, None
        else:
            answer = {"error": message.error.model_dump(exclude_unset=True)}
            failure = _http_failure(message.error, item.metadata, status, pending.is_in_session)
        if failure := TooLarge(is_success=not is_error(answer)) if is_too_large else failure:
            pending.answer.set_exception(failure)
        else:
            pending.answer.set_result(answer)


def _http_failure(
    error: types.ErrorData, metadata: Any, status: int | None, is_in_session: bool
) -> NoAnswer | None:
    """Tell the errors that the SDK's HTTP transport makes up from those that the server sent."""
    kind = getattr(getattr(metadata, "error_type", None), "__name__", "")
    # The request is then sent again, so a tool's own words about some session must not match.
    is_forgotten = kind == "SessionNotFoundError" or (status == 400 and error.message == _NO_SESSION)
    if is_forgotten and is_in_session:
        return SessionEnded("a session that had ended")
    if status and error.message in _NO_BODY:
        return (Unsent if status in _NOT_TAKEN else NoAnswer)(f"HTTP {status} from the MCP server")
    cause = getattr(metadata, "cause", None)
    # The same cause can come from reconnecting to a broken stream, after the request was sent.
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and error.message.startswith(
        "HTTP req"
    ):
        return Unsent("an MCP server that could not be reached")
    if kind or error.message.startswith("SSE stream failed"):
        return NoAnswer("no answer, because the connection to the MCP server broke")
    return None
