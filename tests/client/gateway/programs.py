"""The commands of the gateway, the shop and the official programs, which `make mcp-programs` installs."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.installation import inherited_environment
from harness.loopback import free_port, listens
from harness.processes import Process
from scripts.prepare_programs import MCP_PROGRAMS, find_node

GATEWAY = [sys.executable, "-m", "loose_ends_client.runtimes.mcp_gateway"]


def node(*arguments):
    assert (MCP_PROGRAMS / "node_modules").exists(), "`make mcp-programs` installs the official MCP programs."
    return [find_node(), *map(str, arguments)]


def official(name, *arguments):
    return node(MCP_PROGRAMS / f"node_modules/@modelcontextprotocol/{name}/dist/index.js", *arguments)


def shop_command(shop, *port):
    return [sys.executable, str(Path(__file__).with_name("shop.py")), str(shop.folder), *map(str, port)]


@contextmanager
def listening(command, folder, environment, port=None):
    """Run `command(port)`, and yield its process, with the address that it serves as `url`."""
    port = port or free_port()
    variables = inherited_environment() | environment | {"PORT": str(port)}
    with Process(command(port), folder / f"port-{port}.log", environment=variables) as process:
        process.url = f"http://127.0.0.1:{port}/mcp"
        yield process.start(lambda: listens(port))


def gateway_at(port, *arguments):
    return [*GATEWAY, "--listen", f"127.0.0.1:{port}", *arguments]


class TypeScriptClient(Process):
    def __init__(self, log, environment, **plan):
        command = node(MCP_PROGRAMS / "client.js", json.dumps(plan))
        super().__init__(command, log, environment=inherited_environment() | environment)

    @property
    def results(self):
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]

    def run(self):
        with self.start():
            assert self.wait() == 0, self.output
        return self.results
