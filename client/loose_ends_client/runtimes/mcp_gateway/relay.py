"""Pass one client's messages to a server and back, and give its calls of tools to the gateway."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
import mcp_types as types

from ...record import Json
from . import messages
from .connection import Connection, NoAnswer, TooLarge, Unasked, Unsent
from .link import Link
from .servers import Server

logger = logging.getLogger("loose_ends_client")

# Sends a message to the client. The id is that of the client's request to which the message belongs.
Send = Callable[[types.JSONRPCMessage, types.RequestId | None], Awaitable[None]]

_CANCELLED = "notifications/cancelled"
_ANSWERS_REMEMBERED = 100


@dataclass(eq=False)
class Caller:
    """A client's request, until it is answered."""

    request: types.JSONRPCRequest
    send: Send
    task: "asyncio.Task[None] | None" = None
    has_left: bool = False
    is_answered: bool = False
    # Set for a write, which goes on even if the client cancels it. Called if it does.
    on_cancel: Callable[[], Coroutine[Any, Any, None]] | None = None

    @property
    def params(self) -> Json:
        return self.request.params or {}

    @property
    def is_waiting(self) -> bool:
        return not (self.has_left or self.is_answered)

    async def answer(self, answer: Json) -> bool:
        """Answer, unless the client has given up. Return whether the answer was sent."""
        if not self.is_waiting:
            return False
        self.is_answered = True
        return await _try(self.send(messages.response(self.request.id, answer), self.request.id))


class Tools(Protocol):
    def listed(self, result: Json) -> Json:
        """Return a page of the server's tools as the client may see it."""

    async def call(self, relay: "Relay", caller: Caller) -> None:
        """Answer a `tools/call`."""


class Relay:
    """`send` reaches the client. Without it, the relay is shared by clients that each send one request."""

    def __init__(self, server: Server, tools: Tools, send: Send | None = None) -> None:
        self.link = Link(server, self._from_server)
        self._tools, self._send = tools, send
        self._callers: dict[Caller, None] = {}
        # The requests under way at the server, by the ids that they have there.
        self._forwarded: dict[Any, Caller] = {}
        # The server's unanswered requests, by the ids that they have at the client.
        self._asked: dict[Any, tuple[Connection, types.RequestId]] = {}
        # A cancellation can cross its answer.
        self._answered: deque[tuple[types.RequestId, Any]] = deque(maxlen=_ANSWERS_REMEMBERED)
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_idle(self) -> bool:
        return not self._callers

    def receive(self, message: types.JSONRPCMessage, send: Send | None = None) -> Caller | None:
        """Begin work on a client's message. Messages reach the server in the order given."""
        if isinstance(message, types.JSONRPCRequest):
            send = send or self._send
            assert send is not None
            caller = Caller(message, send)
            self._callers[caller] = None
            caller.task = self._start(self._serve(caller))
            caller.task.add_done_callback(lambda _: self._forget(caller))
            return caller
        if not isinstance(message, types.JSONRPCNotification):
            if asked := self._asked.pop(message.id, None):
                self._start(_try(asked[0].send(message.model_copy(update={"id": asked[1]}))))
        elif message.method == _CANCELLED:
            self._cancel_by_id((message.params or {}).get("requestId"))
        elif message.method.startswith("notifications/"):
            # A `tools/call` with no id is dropped here, because a server might run it unguarded.
            self._start(self.link.notify(message))
        return None

    def cancel(self, caller: Caller) -> None:
        caller.has_left = True
        if caller.on_cancel:
            self._start(caller.on_cancel())
        elif caller.task:
            caller.task.cancel()

    async def forward(self, caller: Caller) -> Json:
        """Send the client's request to the server, and return the answer. Raises NoAnswer."""
        id, params = Connection.new_id(), caller.request.params
        if self._send is None and "progressToken" in messages.meta_of(params):
            # Two clients may choose the same token.
            params = messages.with_meta(params, {"progressToken": id})
        self._forwarded[id] = caller
        try:
            return await self.link.request(caller.request.method, params, id)
        except NoAnswer as error:
            if not isinstance(error, Unsent) and self.link.is_open:
                self._start(self.link.restart_if_stopped())
            raise
        finally:
            del self._forwarded[id]

    async def pass_on(self, caller: Caller) -> None:
        try:
            answer = await self.forward(caller)
        except NoAnswer as error:
            answer = no_answer(error)
        if (result := answer.get("result")) is not None:
            if caller.request.method == "tools/list":
                answer = {"result": self._tools.listed(result)}
            elif messages.SUBSCRIPTION_ID in messages.meta_of(result):
                answer = {"result": messages.with_meta(result, {messages.SUBSCRIPTION_ID: caller.request.id})}
        await caller.answer(answer)

    async def close(self) -> None:
        """The client has gone. Cancel its reads, let its writes finish, and then stop the server."""
        for caller in list(self._callers):
            if caller.is_waiting:
                self.cancel(caller)
        gone = messages.error(types.CONNECTION_CLOSED, "The client has gone.")
        for id in list(self._asked):
            self.receive(messages.response(id, gone))
        self._send = None
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self.link.close()

    async def _serve(self, caller: Caller) -> None:
        try:
            if caller.request.method == "tools/call":
                await self._tools.call(self, caller)
            else:
                await self.pass_on(caller)
        except Exception:
            logger.exception("The gateway failed on %s", caller.request.method)
            await caller.answer(messages.error(types.INTERNAL_ERROR, "The gateway failed. Its log says why."))

    def _forget(self, caller: Caller) -> None:
        del self._callers[caller]
        if caller.on_cancel and not caller.has_left:
            self._answered.append((caller.request.id, caller.on_cancel))

    def _cancel_by_id(self, id: Any) -> None:
        if caller := next((each for each in reversed(self._callers) if each.request.id == id), None):
            self.cancel(caller)
        elif on_cancel := next((each for known, each in reversed(self._answered) if known == id), None):
            self._start(on_cancel())

    async def _from_server(self, connection: Connection, message: Unasked) -> None:
        params, caller = message.params or {}, None
        id: Any
        if isinstance(message, types.JSONRPCRequest):
            if self._send is None:
                refusal = messages.error(types.METHOD_NOT_FOUND, "The client cannot be asked.")
                await _try(connection.send(messages.response(message.id, refusal)))
                return
            # A restarted server uses its ids again, and must not get an answer meant for the old one.
            self._asked[id := Connection.new_id()] = connection, message.id
            message, caller = message.model_copy(update={"id": id}), self._latest()
        elif (id := messages.meta_of(params).get(messages.SUBSCRIPTION_ID)) is not None:
            if (caller := self._forwarded.get(id)) is None:
                return
            params = messages.with_meta(params, {messages.SUBSCRIPTION_ID: caller.request.id})
            message = messages.notification(message.method, params)
        elif message.method == "notifications/progress":
            caller = self._with_token(params.get("progressToken"))
            if caller:
                token = messages.meta_of(caller.params)["progressToken"]
                message = messages.notification(message.method, params | {"progressToken": token})
        elif message.method == _CANCELLED:
            asked = connection, params.get("requestId")
            if (id := next((id for id, each in self._asked.items() if each == asked), None)) is None:
                return
            del self._asked[id]
            message, caller = messages.notification(_CANCELLED, params | {"requestId": id}), self._latest()
        elif message.method == "notifications/message":
            caller = self._latest()
        if caller and caller.is_waiting:
            await _try(caller.send(message, caller.request.id))
        elif self._send and not caller:
            await _try(self._send(message, None))

    def _with_token(self, token: Any) -> Caller | None:
        for id, caller in self._forwarded.items():
            own = messages.meta_of(caller.params).get("progressToken")
            if own is not None and token == (own if self._send else id):
                return caller
        return None

    def _latest(self) -> Caller | None:
        """Guess the request that a server's message belongs to. The SDK's transports do not say."""
        callers = (each for each in reversed(self._forwarded.values()) if each.is_waiting)
        return next((each for each in callers if each.request.method != "subscriptions/listen"), None)

    def _start(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[None]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


def no_answer(error: NoAnswer) -> Json:
    words = str(error) if isinstance(error, TooLarge) else f"The request ended with {error}."
    return messages.error(types.INTERNAL_ERROR, words)


async def _try(sending: Awaitable[None]) -> bool:
    with suppress(Unsent, anyio.ClosedResourceError, anyio.BrokenResourceError):
        await sending
        return True
    return False
