"""Guard an MCP server's tools, with no change to the agent."""

import argparse
import asyncio
import ipaddress
import logging
import os
import re
import shutil
import signal
import socket
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from ...client import LooseEnds
from ...errors import LooseEndsError, Refused, Unreachable, UsageError
from ...record import Json
from ...transport import fewer_tries
from .connection import NoAnswer
from .gateway import Gateway
from .link import Link
from .listening_http import serve_http
from .listening_stdio import serve_stdio
from .policy import Policy, PolicyFile
from .policy_tools import first_policy, mistakes
from .servers import Address, Command
from .settings import is_generated

logger = logging.getLogger("loose_ends_client")

_EPILOG = """\
examples:
  loose-ends-mcp -- npx some-mcp-server
  loose-ends-mcp --init --policy tools.toml -- npx some-mcp-server
  loose-ends-mcp --url https://tools.example.com/mcp --listen 127.0.0.1:8700 --policy tools.toml

It reads LOOSE_ENDS_URL, LOOSE_ENDS_TOKEN and LOOSE_ENDS_JOURNAL, and keeps them from the server."""
# A server may offer a tool only to a client that can answer its requests.
_EVERY_CAPABILITY: Json = {"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}}


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    logging.basicConfig(format="loose-ends-mcp: %(message)s", level=logging.WARNING)
    try:
        server = _server(options)
        asyncio.run(_init(options, server) if options.init else _serve(options, server))
    except LooseEndsError as error:
        # These settings are the client's, whose messages also speak to programs.
        message = re.sub(r", or pass \w+=,", "", str(error))
        print(*(f"loose-ends-mcp: {line}" for line in message.split("\n")), sep="\n", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="loose-ends-mcp",
        usage="%(prog)s [options] (-- COMMAND [ARGUMENT ...] | --url URL)",
        description=__doc__,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command that starts the server")
    add("--url", help="the server's Streamable HTTP address, instead of a command")
    add("--header", action="append", default=[], help="'Name: value' to send to --url; ${NAME} is a variable")
    add("--listen", metavar="ADDRESS:PORT", help="serve HTTP on this loopback address, instead of stdio")
    add("--policy", type=Path, metavar="FILE", help="the policy, in TOML")
    add("--init", action="store_true", help="write a policy from the server's tools to --policy, or print it")
    add(
        "--name", help="the server's name in Loose Ends (default: the policy's, or one made from the command)"
    )
    return parser


def _server(options: argparse.Namespace) -> Command | Address:
    argv = options.command[1:] if options.command[:1] == ["--"] else options.command
    if bool(argv) == bool(options.url):
        raise UsageError(
            "Give either the server's command after --, as in `loose-ends-mcp -- npx some-mcp-server`, "
            "or its address with --url."
        )
    if options.url:
        return Address(_url(options.url.strip()), dict(map(_header, options.header)))
    if options.header:
        raise UsageError("--header is for a server at --url. A command gets this process's environment.")
    if options.command[0] != "--" and (late := {"--policy", "--listen", "--init"}.intersection(argv)):
        raise UsageError(f"Put {min(late)} first, and then -- and the server's command.")
    if shutil.which(argv[0]) is None:
        advice = "Give its full path: an MCP client may start the gateway with a short PATH."
        if re.match(r"https?://", argv[0]):
            advice = "For a server at an address, use --url."
        elif " " in argv[0]:
            advice = "Give each word of the command as an argument of its own."
        raise UsageError(f"The server's command {argv[0]!r} was not found, or cannot be run. {advice}")
    return Command(argv)


def _url(text: str) -> str:
    with suppress(ValueError):
        if (parts := urlsplit(text)).scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    raise UsageError("--url is an address such as https://tools.example.com/mcp.")


def _header(text: str) -> tuple[str, str]:
    def variable(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise UsageError(f"--header uses the variable {found[1]}, which is not set.")
        return value

    name, _, value = (part.strip() for part in text.partition(":"))
    value = re.sub(r"\$\{(\w+)\}", variable, value)
    if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and re.fullmatch(r"[ -~]+", value)):
        raise UsageError("--header is one line of ASCII, such as 'Authorization: Bearer ${TOOLS_TOKEN}'.")
    return name, value


def loopback_address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().removeprefix("http://").removesuffix("/mcp").rpartition(":")
    host = "127.0.0.1" if host.lower() in ("", "localhost") else host.strip("[]")
    if not (port.isdecimal() and int(port) < 65536):
        raise UsageError("--listen is an address and a port, such as 127.0.0.1:8700.")
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return host, int(port)
    raise UsageError(
        f"--listen takes only a loopback address, such as 127.0.0.1:{port}; not {host}. The gateway asks for "
        "no password, so anyone who reached it could call the tools. Run one beside each agent."
    )


async def _init(options: argparse.Namespace, server: Command | Address) -> None:
    if options.policy and options.policy.exists():
        raise UsageError(f"{options.policy} already exists, and was left as it is. Give --policy a new file.")
    tools = await _tools_of(server)
    text = first_policy(options.name or server.name, tools)
    if options.policy is None:
        print(text, end="")
        return
    try:
        options.policy.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{options.policy} cannot be written: {error.strerror}.") from None
    print(f"Wrote {options.policy}, with {len(tools)} tools. Read it, then run this again without --init.")


async def _serve(options: argparse.Namespace, server: Command | Address) -> None:
    address = options.listen and loopback_address(options.listen)
    file = options.policy and PolicyFile(options.policy.expanduser())
    policy = file.policy if file else Policy()
    with ExitStack() as stack:
        loose_ends = LooseEnds()
        stack.callback(loose_ends.close)
        _try_settings(loose_ends)
        name = options.name or policy.name or server.name
        is_chosen = options.name or not is_generated(name)
        gateway = Gateway(loose_ends, server, name, policy, None if is_chosen else server.settings)
        listener = address and stack.enter_context(_bind(*address))
        # Over stdio, the client learns at once if the server does not start.
        if policy.tools or listener:
            found = list(mistakes(policy, await _tools_of(server)))
            if found:
                raise file.refusal(found)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await _run(gateway, listener, stop)


async def _run(gateway: Gateway, listener: socket.socket | None, stop: asyncio.Event) -> None:
    polling = asyncio.create_task(gateway.poll_until(stop))
    try:
        if listener:
            host, port = listener.getsockname()[:2]
            print(f"Listening at http://{f'[{host}]' if ':' in host else host}:{port}/mcp", file=sys.stderr)
            await serve_http(gateway, listener, stop)
        else:
            await serve_stdio(gateway, stop)
    finally:
        stop.set()
        await polling
        await gateway.close()


def _try_settings(loose_ends: LooseEnds) -> None:
    """Refuse a wrong token or journal now, and not when the first write needs them."""
    backend = loose_ends._runner.backend
    backend.transport.verify_settings()
    _ = backend.claims.mode
    try:
        backend.journal.read("loose-ends/mcp")
    except (OSError, sqlite3.Error) as error:
        raise UsageError(
            f"The journal cannot be opened: {error}. Set LOOSE_ENDS_JOURNAL to another path."
        ) from None
    try:
        with fewer_tries(only_one=True):
            backend.transport.request("GET", "/agent")
    except Refused as error:
        if error.status != 404:
            raise
    except Unreachable as error:
        logger.warning("%s Handoffs will wait in the journal until it does.", error)


def _bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used: {os.strerror(error.errno or 0)}.") from None


async def _tools_of(server: Command | Address) -> dict[str, Json]:
    link = Link(server)
    try:
        await link.open_alone(_EVERY_CAPABILITY)
        return await link.list_tools()
    except NoAnswer as error:
        advice = "Check --url and --header." if isinstance(server, Address) else "Try its command alone."
        raise UsageError(f"Asking {server} for its tools ended with {error}. {advice}") from None
    finally:
        await link.close()
