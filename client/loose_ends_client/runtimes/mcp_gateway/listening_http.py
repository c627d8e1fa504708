"""Serve Streamable HTTP on loopback. Each session has its own link, and stateless requests share one."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
import uvicorn
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.shared import inbound
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ...record import Json
from . import messages
from .gateway import Gateway

_MOST_SESSIONS = 16
_IDLE_SECONDS = 1800
_SECONDS_BEFORE_STREAMING = 15
_SECONDS_FOR_A_STREAM = 2
_REQUEST_CANCELLED = -32800


async def serve_http(gateway: Gateway, listener: socket.socket, stop: asyncio.Event) -> None:
    app = _App(gateway, listener.getsockname()[0])
    config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=1)
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: stop.set())
    try:
        await stop.wait()
    finally:
        await app.close()
        server.should_exit = True
        await serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the gateway, which must first finish its writes."""
        yield


class _App:
    def __init__(self, gateway: Gateway, address: str) -> None:
        self._gateway, self._shared = gateway, gateway.relay()
        names = {"localhost", "127.0.0.1", "[::1]", f"[{address}]" if ":" in address else address}
        hosts = [name + port for name in names for port in ("", ":*")]
        origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        )
        # Least recently used first.
        self._sessions: dict[str, _Session] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._is_closing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            if response := await self._route(request, send):
                await response(scope, receive, send)

    async def close(self) -> None:
        self._is_closing = True
        for session in list(self._sessions.values()):
            await session.transport.terminate()
        await asyncio.gather(self._shared.close(), *self._running)

    async def _route(self, request: Request, send: Send) -> Response | None:
        if refusal := await self._security.validate_request(request, is_post=request.method == "POST"):
            return refusal
        if request.url.path.rstrip("/") not in ("", "/mcp"):
            return _refusal(404, "The gateway's address ends in /mcp.")
        if self._is_closing:
            return _refusal(503, "The gateway is stopping.")
        body, is_too_large = bytearray(), False
        async for chunk in request.stream():
            # Read to the end, or the client would see a broken connection instead of the answer.
            is_too_large |= len(body) + len(chunk) > messages.LARGEST_MESSAGE
            body += b"" if is_too_large else chunk
        if is_too_large:
            return _refusal(413, messages.too_large("This message"))
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        if version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS:
            return await self._stateless(request, bytes(body), send)
        return await self._in_session(request, bytes(body), send)

    async def _in_session(self, request: Request, body: bytes, send: Send) -> Response | None:
        if (id := request.headers.get(MCP_SESSION_ID_HEADER)) is not None:
            if (session := self._sessions.pop(id, None)) is None:
                return _refusal(404, "Session not found")
        elif getattr(_parsed(body), "method", None) != "initialize":
            return _refusal(400, "Bad Request: Missing session ID")
        elif not await self._make_room():
            return _refusal(503, f"The gateway has {_MOST_SESSIONS} sessions at work, which is its limit.")
        else:
            session = _Session(self._gateway, id := secrets.token_hex(16))
            self._running.add(session.task)
            session.task.add_done_callback(self._running.discard)
            session.task.add_done_callback(lambda _: self._sessions.pop(id, None))
        self._sessions[id] = session
        await session.handle(request, body, send)
        return None

    async def _make_room(self) -> bool:
        """End the longest unused session if need be. Clients often leave without ending theirs."""
        if len(self._sessions) < _MOST_SESSIONS:
            return True
        idle = [id for id, each in self._sessions.items() if each.relay.is_idle]
        if idle:
            id = min(idle, key=lambda id: self._sessions[id].is_listening.is_set())
            await self._sessions.pop(id).transport.terminate()
        return bool(idle)

    async def _stateless(self, request: Request, body: bytes, send: Send) -> Response | None:
        if request.method != "POST":
            return Response(status_code=405, headers={"Allow": "POST"})
        if isinstance(message := _parsed(body), types.JSONRPCNotification):
            # These revisions have no notification from a client, and one client must not cancel for another.
            return Response(status_code=202)
        if not isinstance(message, types.JSONRPCRequest):
            return _refusal(400, "The body must be one JSON-RPC request.")
        route = inbound.classify_inbound_request(dict(message), headers=request.headers)
        if isinstance(route, inbound.InboundLadderRejection):
            error = {"code": route.code, "message": route.message} | (
                {"data": route.data} if route.data else {}
            )
            return _json(400, message.id, {"error": error})
        await self._exchange(request, message, send)
        return None

    async def _exchange(self, request: Request, message: types.JSONRPCRequest, send: Send) -> None:
        """Answer in JSON, or with a stream if anything comes before the answer. A hang-up cancels."""
        outgoing: asyncio.Queue[types.JSONRPCMessage] = asyncio.Queue()

        async def put(message: types.JSONRPCMessage, related: types.RequestId | None) -> None:
            outgoing.put_nowait(message)

        async def events(first: types.JSONRPCMessage | None) -> AsyncIterator[Json]:
            each = first or await outgoing.get()
            while True:
                yield {"event": "message", "data": each.model_dump_json(by_alias=True, exclude_unset=True)}
                if not isinstance(each, types.JSONRPCNotification):
                    return
                each = await outgoing.get()

        caller = self._shared.receive(message, put)
        assert caller is not None
        getting, leaving = asyncio.ensure_future(outgoing.get()), asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait(
                [getting, leaving], timeout=_SECONDS_BEFORE_STREAMING, return_when="FIRST_COMPLETED"
            )
            first = getting.result() if getting.done() else None
            getting.cancel()
            if not leaving.cancel():
                response = Response(status_code=400)
                self._shared.cancel(caller)
            elif isinstance(first, types.JSONRPCResponse | types.JSONRPCError):
                response = _response(_status_of(first), first)
            else:
                response = EventSourceResponse(events(first))
            await response(request.scope, request.receive, send)
        finally:
            if caller.is_waiting:
                self._shared.cancel(caller)


class _Session:
    def __init__(self, gateway: Gateway, id: str) -> None:
        self.transport = StreamableHTTPServerTransport(id, idle_timeout=_IDLE_SECONDS)
        self.relay = gateway.relay(self._send)
        self.is_listening, self._is_ready = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run())

    async def handle(self, request: Request, body: bytes, send: Send) -> None:
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def send_and_note(message: Message) -> None:
            await send(message)
            if request.method == "GET" and message.get("status") == 200:
                self.is_listening.set()

        await self._is_ready.wait()
        try:
            await self.transport.handle_request(request.scope, receive, send_and_note)
        finally:
            if request.method == "GET":
                self.is_listening.clear()
            # The answer can no longer reach the client. In these revisions that is no cancellation.
            if (caller := request.scope.get("caller")) and caller.is_waiting:
                caller.has_left = True

    async def _run(self) -> None:
        try:
            async with self.transport.connect() as (reader, self._writer):
                self._is_ready.set()
                assert self.transport.idle_scope is not None
                with self.transport.idle_scope, suppress(anyio.ClosedResourceError):
                    async for item in reader:
                        if isinstance(item, SessionMessage):
                            await self._receive(item)
        finally:
            await self.transport.terminate()
            await self.relay.close()

    async def _receive(self, item: SessionMessage) -> None:
        message, metadata = item.message, item.metadata
        assert isinstance(metadata, ServerMessageMetadata)
        metadata.request_context.scope["caller"] = self.relay.receive(message)
        if isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            # Only an answer ends a request's stream.
            id: Any = (message.params or {}).get("requestId")
            if type(id) in (int, str):
                await self._send(messages.response(id, messages.error(_REQUEST_CANCELLED, "Cancelled")), id)

    async def _send(self, message: types.JSONRPCMessage, related: types.RequestId | None) -> None:
        if related is None and isinstance(message, types.JSONRPCRequest):
            # A server may ask for roots at once, before the client has opened the stream that would carry it.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_listening.wait(), _SECONDS_FOR_A_STREAM)
        await self._writer.send(SessionMessage(message, ServerMessageMetadata(related_request_id=related)))


def _parsed(body: bytes) -> types.JSONRPCMessage | None:
    with suppress(ValidationError):
        return types.jsonrpc_message_adapter.validate_json(body)
    return None


def _status_of(message: types.JSONRPCResponse | types.JSONRPCError) -> int:
    code = message.error.code if isinstance(message, types.JSONRPCError) else 0
    # These mean 400 only for a malformed message, and this one was not.
    is_the_handlers = code in (types.PARSE_ERROR, types.INVALID_REQUEST, types.INVALID_PARAMS)
    return 200 if is_the_handlers else inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)


def _refusal(status: int, why: str) -> Response:
    return _json(status, None, messages.error(types.INVALID_REQUEST, why))


def _json(status: int, id: types.RequestId | None, answer: Json) -> Response:
    return _response(status, messages.response(id, answer))


def _response(status: int, message: types.JSONRPCMessage) -> Response:
    body = message.model_dump_json(by_alias=True, exclude_unset=True)
    return Response(body, status, media_type="application/json")
