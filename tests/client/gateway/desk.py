"""The official Python client, a gateway and the shop, all in this process, behind blocking methods."""

import asyncio
from contextlib import ExitStack, asynccontextmanager
from functools import partial

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.shared.memory import create_client_server_memory_streams
from mcp.shared.message import SessionMessage
from mcp_types import ElicitResult

from loose_ends_client.runtimes.mcp_gateway.gateway import Gateway
from loose_ends_client.runtimes.mcp_gateway.policy import PolicyFile
from loose_ends_client.runtimes.mcp_gateway.replies import META_KEY

REVISIONS = {"handshake": "legacy", "stateless": "auto"}
REFUND = {"order": "1042", "cents": 4000}
CHECK = """
[tools.refund.check]
tool = "list_refunds"
arguments = { order = "{input.order}" }
records = "refunds"
expect = { cents = "{input.cents}" }
"""
AMOUNT = 'amount = { value = "{input.cents}", currency = "EUR", decimals = 2 }\n'


def text(result):
    return "\n".join(each.text for each in result.content)


def about(result):
    """Return what the gateway added to a result of its own."""
    return (result.meta or {}).get(META_KEY, {})


async def give_address(context, params):
    return ElicitResult(action="accept", content={"street": "1 High Street"})


class InProcess:
    """The shop as a server that the gateway can start, and that can die."""

    def __init__(self, shop):
        self.shop, self.starts = shop, 0

    @asynccontextmanager
    async def open(self, statuses):
        self.starts += 1
        async with (
            create_client_server_memory_streams() as (ours, theirs),
            anyio.create_task_group() as group,
        ):

            async def die():
                await theirs[1].aclose()
                await anyio.sleep_forever()

            server = self.shop.server(die)._lowlevel_server
            group.start_soon(server.run, *theirs, server.create_initialization_options())
            yield ours
            group.cancel_scope.cancel()


@asynccontextmanager
async def through(gateway):
    async with create_client_server_memory_streams() as (theirs, (reader, writer)):
        relay = gateway.relay(lambda message, _: writer.send(SessionMessage(message)))

        async def pump():
            async for item in reader:
                relay.receive(item.message)

        pumping = asyncio.create_task(pump())
        try:
            yield theirs
        finally:
            pumping.cancel()
            await relay.close()


class Desk:
    def __init__(
        self,
        loose_ends,
        shop,
        policy="",
        revision="stateless",
        server=None,
        name="shop",
        settings=None,
        **options,
    ):
        self.loose_ends, self.shop, self.name, self.settings = loose_ends, shop, name, settings
        self.server, self._mode = server or InProcess(shop), REVISIONS[revision]
        self._options = {"elicitation_callback": give_address, "cache": None} | options
        self.set_policy(policy)

    def set_policy(self, policy):
        """It takes effect at the next start."""
        (path := self.shop.folder / "tools.toml").write_text(policy)
        self._policy = PolicyFile(path).policy

    def __enter__(self):
        self._outer = ExitStack()
        self.portal = self._outer.enter_context(start_blocking_portal())
        self._start()
        return self

    def __exit__(self, *error):
        self.shop.go_on()
        with self._outer:
            self._stop()

    def restart(self):
        self._stop()
        self._start()

    def _start(self):
        self._inner = ExitStack()
        self.gateway = self.portal.call(
            Gateway, self.loose_ends, self.server, self.name, self._policy, self.settings
        )
        client = Client(through(self.gateway), mode=self._mode, **self._options)
        self.client = self._inner.enter_context(self.portal.wrap_async_context_manager(client))

    def _stop(self):
        self._inner.close()
        self.portal.call(self.gateway.close)
        del self.loose_ends._runner.adapters[self.name]

    def begin(self, tool, arguments=None, **options):
        """Return the call's future. Cancelling it cancels the call."""
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments, **options))

    def call(self, tool, arguments=None, **options):
        result = self.begin(tool, arguments, **options).result()
        self.settle()
        return result

    def refund(self, **changes):
        return self.call("refund", REFUND | changes)

    def status(self, result=None, **more):
        return self.call(self.gateway.status_tool, {"call": about(result)["id"], **more} if result else {})

    def tools(self):
        return [each.name for each in self.portal.call(self.client.list_tools).tools]

    def settle(self):
        """Wait for the gateway to finish what it does after an answer."""

        async def settled():
            while tasks := [task for relay in self.gateway._relays for task in relay._tasks]:
                await asyncio.wait(tasks)

        self.portal.call(settled)
