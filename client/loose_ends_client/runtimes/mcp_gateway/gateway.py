"""Sort the calls of tools by the policy, guard those that write, and carry out people's decisions."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

import mcp_types as types

from ...calling import in_thread
from ...client import LooseEnds
from ...errors import Busy, LooseEndsError
from ...record import Json
from ..calls import digest
from . import messages, replies, tasks
from .adapter import McpRuns
from .connection import NoAnswer, TimedOut, TooLarge, Unsent
from .history import action_of
from .link import Link
from .policy import Policy, is_marked
from .relay import Caller, Relay, Send
from .repeats import Repeats, Reply
from .servers import Server
from .settings import OtherSettings
from .writes import Write, defaults_of, other_spelling, problem_with

logger = logging.getLogger("loose_ends_client")

T = TypeVar("T")

_MOST_WRITES_AT_ONCE = 32
_SECONDS_BETWEEN_POLLS = 2
_SECONDS_FOR_A_CLIENT = 5
_MOST_CALLS_LISTED = 20
_LONGEST_TOOL_NAME = 200
_TELL = "Do not try again. Tell your user."

# The link of the client whose call this is. Its check must see the server as that client does.
_link: ContextVar[Link | None] = ContextVar("link", default=None)


@dataclass
class _Flight:
    """A write that is under way, and the requests that wait for its answer."""

    request: str
    callers: list[Caller]
    task_handle: Json | None = None
    is_answered: bool = False
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)


class Gateway:
    """`settings` are the server's, unless a person chose the name."""

    def __init__(
        self,
        loose_ends: LooseEnds,
        server: Server,
        name: str,
        policy: Policy,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self._loose_ends, self._server, self._policy = loose_ends, server, policy
        self._loop = asyncio.get_running_loop()
        self._runs = McpRuns(loose_ends, name, policy, self._send_blocking, settings)
        self._repeats = Repeats(self._runs, policy)
        # An agent may have several gateways, and some runtimes refuse two tools of one name.
        self.status_tool = f"loose_ends_status_{digest(name)[:4]}"
        self._relays: WeakSet[Relay] = WeakSet()
        self._own_link: Link | None = None
        self._opening = asyncio.Lock()
        self._flights: dict[str, _Flight] = {}
        self._room = asyncio.Semaphore(_MOST_WRITES_AT_ONCE)

    def relay(self, send: Send | None = None) -> Relay:
        self._relays.add(relay := Relay(self._server, self, send))
        return relay

    def listed(self, result: Json) -> Json:
        if not isinstance(tools := result.get("tools"), list):
            return result
        shown = [each for each in tools if not (isinstance(each, dict) and self._is_hidden(each.get("name")))]
        added = [] if result.get("nextCursor") else [replies.status_tool(self.status_tool)]
        return {**result, "tools": shown + added}

    async def call(self, relay: Relay, caller: Caller) -> None:
        link, tool, arguments = relay.link, caller.params.get("name"), caller.params.get("arguments")
        if not (
            isinstance(tool, str)
            and 0 < len(tool) <= _LONGEST_TOOL_NAME
            and isinstance(arguments, dict | None)
            and not any(other_spelling(caller.params, key) for key in ("name", "arguments"))
        ):
            await caller.answer(
                messages.error(types.INVALID_PARAMS, "Give a tool's name, and an object of arguments.")
            )
            return
        arrived, arguments = self._runs.history.now(), arguments or {}
        _link.set(link)
        if tool == self.status_tool:
            await self._status(caller, arguments)
            return
        link.note_revision(caller.params)
        is_known = self._is_hidden(tool) or tool in link.tools or await _list_tools(link)
        listed = link.tools.get(tool)
        # A server may take "Refund" for "refund", and so run a tool that the policy restricts.
        is_stranger = listed is None and self._policy.tools and tool not in self._policy.tools
        # Without the schema's defaults, a write could not be matched with an earlier one.
        if not is_known and self._policy.access(tool, None) != "read":
            await self._answer(caller, replies.not_run(tool, "The MCP server did not list its tools."))
        elif is_stranger or self._is_hidden(tool):
            await caller.answer(messages.error(types.INVALID_PARAMS, f"Unknown tool: {tool}"))
        elif self._policy.access(tool, listed) == "read":
            if is_marked(listed, "idempotentHint") and not is_marked(listed, "readOnlyHint"):
                # It is safe to repeat, but it may reverse an earlier write, which is then worth making again.
                with suppress(LooseEndsError):
                    await _off_loop(partial(self._runs.history.note_write, arrived))
            await relay.pass_on(caller)
        else:
            await self._write(relay, caller, tool, arguments, arrived)

    async def poll_until(self, stop: asyncio.Event) -> None:
        """Recover from a crash and carry out decisions. One that has begun is finished before this ends."""
        # A server can depend on its client, as for roots, so give the client a moment to connect.
        for _ in range(_SECONDS_FOR_A_CLIENT * 10):
            if self._open_link() or await _is_set(stop, 0.1):
                break
        last_error = ""
        while not stop.is_set():
            try:
                await _off_loop(self._loose_ends.poll)
                last_error = ""
            except Exception as error:
                if str(error) != last_error:
                    logger.warning("Decisions cannot be fetched now. %s", error)
                last_error = str(error)
            await _is_set(stop, _SECONDS_BETWEEN_POLLS)

    async def close(self) -> None:
        if self._own_link:
            await self._own_link.close()

    def _is_hidden(self, tool: Any) -> bool:
        return isinstance(tool, str) and self._policy.access(tool, None) == "hidden"

    async def _write(self, relay: Relay, caller: Caller, tool: str, arguments: Json, arrived: float) -> None:
        link, own = relay.link, self._policy.of(tool)
        if problem_with(arguments, own, link.tools.get(tool)):
            await _list_tools(link)  # The schema may have changed.
            if problem := problem_with(arguments, own, link.tools.get(tool)):
                await self._answer(caller, replies.not_run(tool, f"Its arguments are invalid. {problem}"))
                return
        listed = link.tools.get(tool)
        defaults = defaults_of(listed)
        arguments = arguments | {name: value for name, value in defaults.items() if name not in arguments}
        answers = [caller.params.get(name) for name in ("inputResponses", "requestState")]
        write = Write(
            tool, arguments, own, arrived, listed, goes_on=answers != [None, None], defaults=defaults
        )
        request = digest(write.terms, answers, "task" in caller.params)
        while flight := self._flights.get(write.action):
            if flight.request == request and not flight.is_answered:
                flight.callers.append(caller)
                if flight.task_handle:
                    await caller.answer(flight.task_handle)
                await flight.has_ended.wait()
                return
            await flight.has_ended.wait()
        flight = self._flights[write.action] = _Flight(request, [caller])
        try:
            async with self._room:
                await self._fly(relay, write, flight)
        finally:
            del self._flights[write.action]
            flight.has_ended.set()
            for each in flight.callers[1:]:
                await each.answer(
                    messages.error(types.INTERNAL_ERROR, "The same call was cancelled. Send it again.")
                )

    async def _fly(self, relay: Relay, write: Write, flight: _Flight) -> None:
        replied: list[Reply] = []

        async def on_cancel() -> None:
            await flight.has_ended.wait()
            if replied and flight.callers[-1].is_answered:
                await self._note_told(write.action, replied[0], None)

        def forward(timeout: float) -> Json:
            return self._wait_for(self._forward(relay, flight, timeout))

        # From here on the write is finished and recorded, whatever the client does.
        flight.callers[0].on_cancel = on_cancel
        try:
            replied.append(reply := await _off_loop(partial(self._repeats.call, write, forward)))
        except LooseEndsError as error:
            logger.error("%s could not be guarded. %s", write.tool, error)
            why = f"The gateway could not finish this call: {error} It is safe to send the same call again."
            if isinstance(error, OtherSettings):
                why = f"Nothing was run this time, and the earlier call may have happened. {error} {_TELL}"
            flight.is_answered = True
            for caller in flight.callers:
                await self._answer(caller, messages.text_result(why, is_error=True))
            return
        flight.is_answered, told_at = True, self._runs.history.now()
        sent = [
            await self._answer(
                caller, replies.to_call(reply, self.status_tool, write.listed, is_repeat=n > 0)
            )
            for n, caller in enumerate(flight.callers)
        ]
        if any(sent):
            await self._note_told(write.action, reply, told_at)

    async def _forward(self, relay: Relay, flight: _Flight, timeout: float) -> Json:
        began, first = self._loop.time(), flight.callers[0]
        answer = await _whole(relay.link.within(timeout, relay.forward(first)))
        if (task := messages.task_in(answer)) is None:
            return answer
        flight.task_handle = answer
        for caller in flight.callers:
            await caller.answer(answer)
        return await self._follow(relay.link, task, first.params, began + timeout)

    async def _follow(self, link: Link, task: Json, params: Json, deadline: float) -> Json:
        try:
            async with asyncio.timeout_at(deadline):
                return await tasks.outcome_of(link, task["taskId"], params)
        except TimeoutError:
            raise TimedOut(f"a task, {task['taskId']}, that was still at work when time ran out") from None

    async def _note_told(self, action: str, reply: Reply, at: float | None) -> None:
        if reply.standing.kind in ("done", "declined") or reply.entry.interim:
            with suppress(LooseEndsError):
                await _off_loop(partial(self._repeats.note_told, action, reply.entry.run, at))

    async def _status(self, caller: Caller, arguments: Json) -> None:
        run_id, told_at = str(arguments.get("call") or "").strip()[:100], self._runs.history.now()
        try:
            if not run_id:
                await self._answer(caller, messages.text_result(await _off_loop(self._open_calls)))
                return
            may_repeat = arguments.get("repeat") in (True, "true")
            if flight := self._flights.get(action_of(run_id)):
                await _is_set(flight.has_ended, 1)
            reply = await _off_loop(partial(self._repeats.status, run_id, allow_repeat=may_repeat))
        except Busy:
            await self._answer(caller, messages.text_result("That call is under way. Ask again later."))
            return
        except OtherSettings as error:
            await self._answer(caller, messages.text_result(f"{error} {_TELL}", is_error=True))
            return
        if reply is None:
            why = f"There is no call {run_id}, or the same call has been made again since."
            await self._answer(caller, messages.text_result(why, is_error=True))
            return
        await self._note_told(action_of(run_id), reply, told_at)
        await self._answer(caller, replies.to_status(reply, self.status_tool))

    def _open_calls(self) -> str:
        run_ids, lines = self._runs.open_calls(), []
        for run_id in run_ids[-_MOST_CALLS_LISTED:]:
            try:
                with suppress(Busy):
                    if (reply := self._repeats.status(run_id)) and (case := reply.standing.escalation):
                        lines.append(f"Call {run_id}, of {reply.entry.tool}: {case.account}")
            except OtherSettings as error:
                lines.append(f"Call {run_id}: {error}")
        if len(run_ids) > _MOST_CALLS_LISTED:
            lines.append(f"There are {len(run_ids) - _MOST_CALLS_LISTED} more.")
        return "\n".join(lines) or "No call is waiting for a person."

    async def _answer(self, caller: Caller, answer: Json) -> bool:
        return await caller.answer(replies.as_asked_for(answer, caller.params))

    def _send_blocking(self, tool: str, arguments: Json, timeout: float) -> Json:
        return self._wait_for(self._send(tool, arguments, timeout))

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _send(self, tool: str, arguments: Json, timeout: float) -> Json:
        """Call a tool with no request of a client's behind it: a check, an undo or a person's decision."""
        deadline, link = self._loop.time() + timeout, _link.get()
        link = link if link and link.is_open else self._open_link() or await self._open_own_link()
        if tool not in link.tools:
            await _list_tools(link)
        params: Json = {"name": tool, "arguments": arguments}
        if (link.tools.get(tool, {}).get("execution") or {}).get("taskSupport") == "required":
            params["task"] = {}
        # A decision's permission runs out, however long the server took to start.
        if (left := deadline - self._loop.time()) <= 0:
            raise Unsent("an MCP server that did not start in time")
        answer = await _whole(link.within(left, link.ask("tools/call", params)))
        task = messages.task_in(answer)
        return await self._follow(link, task, params, deadline) if task else answer

    def _open_link(self) -> Link | None:
        return next((each.link for each in self._relays if each.link.is_open), None)

    async def _open_own_link(self) -> Link:
        async with self._opening:
            if self._own_link is None:
                link = Link(self._server)
                try:
                    await link.open_alone({})
                except NoAnswer as error:
                    await link.close()
                    raise Unsent(str(error)) from None
                self._own_link = link
            return self._own_link


async def _whole(request: Coroutine[Any, Any, Json]) -> Json:
    """An answer that is too large to pass on can still say that the write happened."""
    try:
        return await request
    except TooLarge as error:
        if not error.is_success:
            raise NoAnswer("an error that is too large to read") from None
        return messages.text_result(f"The call succeeded, so do not repeat it. {error}")


async def _list_tools(link: Link) -> bool:
    with suppress(NoAnswer):
        await link.list_tools()
        return True
    return False


async def _off_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_thread(work))


async def _is_set(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
