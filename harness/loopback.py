"""Ports, HTTP requests and a small HTTP server on 127.0.0.1."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any

import requests

from harness.waiting import PATIENCE, HarnessError

# Below the range of ephemeral ports, so that no outgoing connection takes one while its process is down.
_PORTS = iter(Random().sample(range(20_000, 32_000), 12_000))

# The status, headers and body, or None to close the connection without answering.
Answer = tuple[int, Mapping[str, object], bytes] | None


def free_port() -> int:
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise HarnessError("No port is free.")


def listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=PATIENCE):
        return True
    return False


def session() -> requests.Session:
    """Return a session that ignores the machine's proxy settings."""
    direct = requests.Session()
    direct.trust_env = False
    return direct


def send(method: str, url: str, *, timeout: float = 60, **options: Any) -> requests.Response:
    """Send one request on a new connection, and follow no redirect."""
    with session() as direct:
        return direct.request(method, url, timeout=timeout, allow_redirects=False, **options)


def status_of(url: str) -> int | None:
    """Return the status of a GET, or None if nothing answers."""
    with suppress(requests.RequestException):
        return send("GET", url, timeout=10).status_code
    return None


class Request(BaseHTTPRequestHandler):
    server: "_Server"
    body: bytes

    def do_GET(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        # A short body means that the sender was killed.
        if len(self.body) < length or (answer := self.server.answer(self)) is None:
            return
        status, headers, body = answer
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_DELETE = do_POST = do_PUT = do_GET


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    answer: Callable[[Request], Answer]


@contextmanager
def serving(answer: Callable[[Request], Answer], port: int = 0) -> Iterator[str]:
    """Serve HTTP with `answer(request)` for the length of the block, and yield the server's URL."""
    with _Server(("127.0.0.1", port), Request) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
