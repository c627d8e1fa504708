"""The two kinds of server that the gateway can stand in front of, opened with the SDK's transports."""

import json
import os
import re
import shlex
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Protocol
from urllib.parse import urlsplit

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ..calls import digest
from .messages import LARGEST_MESSAGE
from .settings import without_incidental

_LAUNCHERS = re.compile(r"npx|bunx|uvx|pipx|uv|node|bun|deno|python[\d.]*|run")


class Server(Protocol):
    def open(self, statuses: dict[Any, int]) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        """Yield the SDK's read and write streams. Put each HTTP error's status under its request's id."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]

    def __str__(self) -> str:
        return shlex.quote(self.argv[0])

    @property
    def name(self) -> str:
        words = (PurePath(each).stem for each in self.argv if not each.startswith("-"))
        return _name(next((each for each in words if not _LAUNCHERS.fullmatch(each)), "mcp"), self.argv)

    @property
    def settings(self) -> dict[str, str]:
        """Whatever may decide which account the server writes to."""
        own = {"the command": shlex.join(self.argv), "the working folder": str(Path.cwd())}
        return without_incidental(_environment()) | own

    def open(self, statuses: dict[Any, int]) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        program, *arguments = self.argv
        return stdio_client(
            StdioServerParameters(command=program, args=arguments, env=_environment()), sys.stderr
        )


@dataclass(frozen=True)
class Address:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        # The path or the query may hold a key.
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def name(self) -> str:
        return _name(urlsplit(self.url).hostname or "mcp", self.url)

    @property
    def settings(self) -> dict[str, str]:
        return {"--url": self.url} | {f"the header {k.lower()}": v for k, v in self.headers.items()}

    @asynccontextmanager
    async def open(self, statuses: dict[Any, int]) -> AsyncIterator[tuple[Any, Any]]:
        async def note_status(response: httpx2.Response) -> None:
            if response.is_error and response.request.method == "POST":
                message = json.loads(await response.request.aread())
                if "method" in message and "id" in message:
                    statuses[message["id"]] = response.status_code

        client = httpx2.AsyncClient(
            headers=dict(self.headers),
            timeout=httpx2.Timeout(30, read=None),
            # A write sent on a connection that the server is just closing would be in doubt.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
            event_hooks={"response": [note_status]},
        )
        transport = streamable_http_client(
            self.url,
            http_client=client,
            max_sse_event_size=2 * LARGEST_MESSAGE,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams


def _environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.upper().startswith("LOOSE_ENDS_")}


def _name(word: str, whole: object) -> str:
    return f"{re.sub(r'[^A-Za-z0-9.]+', '-', word).strip('-')[:40] or 'mcp'}-{digest(whole)[:6]}"
