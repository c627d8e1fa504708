"""A lasting link to a server. If the server dies, it is started again and brought to where it was."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.shared import inbound
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from ...record import Json
from . import messages
from .connection import Connection, NoAnswer, SessionEnded, TimedOut, Unasked, Unsent
from .servers import Server

logger = logging.getLogger("loose_ends_client")

_SECONDS_TO_START = 120
_MOST_PAGES = 1000
_CLIENT = {"name": "loose-ends-mcp", "version": "1"}
_EMPTY_ANSWERS: dict[str, Json] = {"ping": {"result": {}}, "roots/list": {"result": {"roots": []}}}
_INITIALIZED = "notifications/initialized"


async def _refuse(connection: Connection, message: Unasked) -> None:
    if isinstance(message, types.JSONRPCRequest):
        refusal = messages.error(types.METHOD_NOT_FOUND, "No client is connected to the gateway.")
        answer = _EMPTY_ANSWERS.get(message.method, refusal)
        with suppress(Unsent):
            await connection.send(messages.response(message.id, answer))


class Link:
    def __init__(
        self, server: Server, on_unasked: Callable[[Connection, Unasked], Awaitable[None]] = _refuse
    ) -> None:
        self._server, self._on_unasked = server, on_unasked
        self._connection: Connection | None = None
        self._connections: set[Connection] = set()
        self._connecting, self._listing = asyncio.Lock(), asyncio.Lock()
        # The requests that set the session up, to send again to a new process. The first is `initialize`.
        self._set_up: dict[str, tuple[str, Json | None]] = {}
        self._handshake_version: str | None = None
        self._stateless_version: str | None = None
        self._is_closed = False
        # Whether the gateway can send requests of its own.
        self.is_open = False
        self.tools: dict[str, Json] = {}

    async def open_alone(self, capabilities: Json) -> None:
        """Open the link with no client, in whichever revision the server speaks."""
        hello = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": capabilities}
        try:
            async with asyncio.timeout(_SECONDS_TO_START):
                if "result" in (answer := await self.request("initialize", hello | {"clientInfo": _CLIENT})):
                    await self.notify(messages.notification(_INITIALIZED))
                    return
                if "error" in await self.request("server/discover", _stateless({}, LATEST_MODERN_VERSION)):
                    raise Unsent(f"the error “{messages.text_in(answer)}”")
        except TimeoutError:
            raise Unsent(f"no answer in {_SECONDS_TO_START} seconds") from None

    async def request(self, method: str, params: Json | None, id: int | None = None) -> Json:
        """Send a request as it is, and return the answer. Raises NoAnswer."""
        id = id or Connection.new_id()
        if method not in ("initialize", "server/discover"):
            self.note_revision(params)
        for is_last in (False, True):
            connection = await self._connected()
            try:
                answer = await connection.request(id, method, params, self._headers(method, params))
                break
            except SessionEnded:
                connection.retire()
                if is_last:
                    raise
        if "result" in answer:
            self._learn(method, params, answer["result"])
        return answer

    def note_revision(self, params: Json | None) -> None:
        if version := messages.stateless_version(params):
            self._stateless_version, self.is_open = version, not self._is_closed

    async def ask(self, method: str, params: Json) -> Json:
        """Send a request of the gateway's own, in the revision that the link's client speaks."""
        version = self._stateless_version
        return await self.request(method, _stateless(params, version) if version else params)

    async def within(self, seconds: float, request: Awaitable[Json]) -> Json:
        """Await a request. If it takes too long, the server is taken to hang, and is replaced."""
        try:
            async with asyncio.timeout(seconds):
                return await request
        except TimeoutError:
            if self._connection:
                self._connection.retire()
            raise TimedOut(f"no answer in {seconds:.3g} seconds") from None

    async def notify(self, message: types.JSONRPCNotification) -> None:
        with suppress(NoAnswer):
            await (await self._connected()).send(message, self._headers(message.method, None))
            self.is_open |= message.method == _INITIALIZED

    async def restart_if_stopped(self) -> None:
        with suppress(NoAnswer):
            await self._connected()

    async def list_tools(self) -> dict[str, Json]:
        """Read every page of the server's tools. Raises NoAnswer."""
        async with self._listing:
            tools: dict[str, Json] = {}
            params: Json = {}
            for _ in range(_MOST_PAGES):
                answer = await self.within(_SECONDS_TO_START, self.ask("tools/list", params))
                if "error" in answer:
                    raise Unsent(f"the error “{messages.text_in(answer)}” from tools/list")
                tools |= _by_name(answer["result"])
                if not (cursor := answer["result"].get("nextCursor")):
                    self.tools = tools
                    return tools
                params = {"cursor": cursor}
            raise Unsent(f"a list of tools that has more than {_MOST_PAGES:,} pages")

    async def close(self) -> None:
        """Stop the server, once any decision that is using it has been carried out."""
        self._is_closed, self.is_open = True, False
        for connection in self._connections:
            connection.retire()
        if self._connections:
            await asyncio.wait([each.task for each in self._connections])

    async def _connected(self) -> Connection:
        async with self._connecting:
            if (old := self._connection) and old.is_usable:
                return old
            if old and not old.is_busy:
                # Two processes of one server may need the same port or file.
                await old.close()
            if self._is_closed:
                raise Unsent("a gateway that was stopping")
            if old:
                logger.warning("Connecting to %s again.", self._server)
            self._connection = new = Connection(self._server, self._receive)
            self._connections.add(new)
            new.task.add_done_callback(lambda _: self._connections.discard(new))
            try:
                async with asyncio.timeout(_SECONDS_TO_START):
                    await self._set_up_again(new)
            except (NoAnswer, TimeoutError):
                new.retire()
                raise Unsent("an MCP server that could not be reached again") from None
            except asyncio.CancelledError:
                new.retire()
                raise
            return new

    async def _set_up_again(self, connection: Connection) -> None:
        for method, params in list(self._set_up.values()):
            answer = await connection.request(
                connection.new_id(), method, params, self._headers(method, None)
            )
            if method == "initialize":
                if "error" in answer:
                    raise NoAnswer
                await connection.send(messages.notification(_INITIALIZED), self._headers(_INITIALIZED, None))

    async def _receive(self, connection: Connection, message: Unasked) -> None:
        if message.method == "notifications/tools/list_changed":
            self.tools = {}
        await self._on_unasked(connection, message)

    def _learn(self, method: str, params: Json | None, result: Json) -> None:
        match method:
            case "tools/list":
                self.tools |= _by_name(result)
            case "initialize":
                self._set_up, self._stateless_version = {method: (method, params)}, None
                self._handshake_version = str(result.get("protocolVersion"))
            case "server/discover" if messages.stateless_version(params) in result.get(
                "supportedVersions", ()
            ):
                self.note_revision(params)
            case "logging/setLevel" if self._set_up:
                self._set_up[method] = method, params
            case "resources/subscribe" if self._set_up:
                self._set_up[f"uri {(params or {}).get('uri')}"] = method, params
            case "resources/unsubscribe":
                self._set_up.pop(f"uri {(params or {}).get('uri')}", None)

    def _headers(self, method: str, params: Json | None) -> dict[str, str]:
        """Return the headers that repeat a message's fields over HTTP."""
        version = messages.stateless_version(params)
        if not (params and version):
            known = self._handshake_version
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: known} if known and method != "initialize" else {}
        fields = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
        name = params.get(
            "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method, "")
        )
        if isinstance(name, str):
            fields[inbound.MCP_NAME_HEADER] = name
        headers = {header: inbound.encode_header_value(value) for header, value in fields.items()}
        if method == "tools/call" and isinstance(name, str):
            mirrored = inbound.x_mcp_header_map(self.tools.get(name, {}).get("inputSchema"))
            headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        return headers


def _stateless(params: Json, version: str) -> Json:
    envelope = {
        types.PROTOCOL_VERSION_META_KEY: version,
        types.CLIENT_INFO_META_KEY: _CLIENT,
        types.CLIENT_CAPABILITIES_META_KEY: {},
    }
    return {**params, "_meta": envelope | messages.meta_of(params)}


def _by_name(result: Json) -> dict[str, Json]:
    tools: Any = result.get("tools")
    listed = tools if isinstance(tools, list) else []
    return {
        each["name"]: each for each in listed if isinstance(each, dict) and isinstance(each.get("name"), str)
    }
