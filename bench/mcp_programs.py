"""The two programs that the gateway is measured with: `server`, and `proxy COMMAND...`."""

import os
import sys
from typing import Any

import anyio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.server.mcpserver import MCPServer
from mcp.server.stdio import stdio_server
from mcp_types import ToolAnnotations


def serve() -> None:
    """Serve tools that do nothing, so that the time measured is the protocol's and the gateway's."""
    server = MCPServer("bench", log_level="ERROR")

    async def answer(order: str, cents: int) -> str:
        return order

    server.add_tool(answer, name="read", annotations=ToolAnnotations(read_only_hint=True))
    server.add_tool(answer, name="write")
    server.add_tool(answer, name="claimed_write")
    server.run()


async def proxy(command: list[str]) -> None:
    """Copy messages between the SDK's two stdio transports, without looking at them."""

    async def copy(reader: Any, writer: Any) -> None:
        async with writer:
            async for message in reader:
                await writer.send(message)

    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with stdio_client(server) as behind, stdio_server() as front, anyio.create_task_group() as group:
        group.start_soon(copy, behind[0], front[1])
        await copy(front[0], behind[1])
        group.cancel_scope.cancel()


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve()
    else:
        anyio.run(proxy, sys.argv[2:])
