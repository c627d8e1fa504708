"""An MCP server on the official SDK, whose ledger and faults are files. Run it, or use it in process."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

READ = ToolAnnotations(read_only_hint=True)


class Refund(BaseModel):
    id: str
    order: str
    cents: int


class Address(BaseModel):
    street: str


def ask_for_address() -> Elicit[Address]:
    return Elicit("Where to?", Address)


class Shop:
    def __init__(self, folder):
        self.folder = Path(folder)

    @property
    def ledger(self):
        path = self.folder / "ledger"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def fail(self, how, when):
        """Make the next write `die`, `wait` or `error`, either `before` or `after` it takes effect."""
        for name in ("waiting", "go"):
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / f"fault-{when}").write_text(how)

    @property
    def waiting(self):
        """The id of the process whose write is waiting, if one is."""
        path = self.folder / "waiting"
        return path.exists() and int(path.read_text() or 0)

    def go_on(self):
        (self.folder / "go").touch()

    async def write(self, die, **entry):
        await self._fault("before", die)
        entry = {"id": f"re_{len(self.ledger) + 1}", **entry}
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(json.dumps(entry) + "\n")
        await self._fault("after", die)
        return entry

    async def _fault(self, when, die):
        if not (path := self.folder / f"fault-{when}").exists():
            return
        how = path.read_text()
        path.unlink()
        if how == "error":
            raise ToolError("The bank did not answer")
        if how == "die":
            await die()
        (self.folder / "waiting").write_text(str(os.getpid()))
        # A real request to a provider goes on, whatever becomes of its caller.
        with anyio.CancelScope(shield=when == "before"):
            while not (self.folder / "go").exists():
                await anyio.sleep(0.01)

    def server(self, die):
        server = MCPServer("shop", log_level="CRITICAL")

        @server.tool()
        async def refund(order: str, cents: int, note: str = "") -> Refund:
            """Pay money back to the customer of an order. It cannot be taken back."""
            if cents > 1_000_000:
                raise ToolError("Insufficient funds in the account")
            return Refund(**await self.write(die, kind="refund", order=order, cents=cents, note=note))

        @server.tool(structured_output=False)
        async def send_mail(to: str, ctx: Context, padding: int = 0) -> str:
            await ctx.report_progress(1, 2)
            return f"Sent {(await self.write(die, kind='mail', to=to))['id']}{' ' * padding}"

        @server.tool(structured_output=False)
        async def ship(order: str, address: Annotated[Address, Resolve(ask_for_address)]) -> str:
            return f"Shipped {(await self.write(die, kind='parcel', order=order, to=address.street))['id']}"

        @server.tool(structured_output=False)
        async def cancel_refund(id: str) -> str:
            await self.write(die, kind="cancellation", of=id)
            return "Cancelled"

        @server.tool(annotations=ToolAnnotations(idempotent_hint=True), structured_output=False)
        async def set_flag(value: str) -> str:
            await self.write(die, kind="flag", value=value)
            return "Set"

        @server.tool(annotations=READ)
        def list_refunds(order: str) -> dict[str, Any]:
            return {"refunds": [each for each in self.ledger if each.get("order") == order]}

        @server.tool(annotations=READ, structured_output=False)
        async def look(ctx: Context, text: str = "", times: int = 1) -> str:
            await ctx.report_progress(1, 2)
            await self._fault("look", die)
            return text * times

        @server.tool(annotations=READ, structured_output=False)
        def environment() -> str:
            return json.dumps(dict(os.environ))

        @server.tool(annotations=READ, structured_output=False)
        async def add_a_tool(ctx: Context) -> str:
            server.add_tool(lambda: "New", name="novelty")
            await ctx.notify_tools_changed()
            return "Added"

        @server.resource("shop://terms")
        def terms() -> str:
            return "No refunds on Sundays."

        @server.prompt()
        def apology(name: str) -> str:
            return f"Say sorry to {name}."

        return server


if __name__ == "__main__":
    folder, *port = sys.argv[1:]
    shop = Shop(folder).server(die=lambda: os._exit(1))
    if port:
        shop.run("streamable-http", port=int(port[0]))
    else:
        shop.run()
