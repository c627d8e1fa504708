"""One request to a checked address, within a deadline.

Connecting and sending are separate steps here, because callers must know whether a request can have left:
an instruction to move money is sent again only if it certainly did not.
"""

import functools
import http.client
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import certifi
import requests

from loose_ends.core.outbound.addresses import Blocked, normalised, permitted_addresses

DEADLINE_SECONDS = 10.0
LARGEST_BODY = 2 * 1024 * 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answer:
    """The response to a request, or the reason for having none. Either `status` or `error` is set."""

    status: int | None = None
    body: bytes = b""
    retry_after: float | None = None
    error: str = ""
    never_left: bool = False
    headers: Mapping[str, str] = field(default_factory=dict, compare=False)


def post(
    url: str,
    body: bytes,
    headers: dict[str, str],
    *,
    method: str = "POST",
    seconds: float | None = None,
    largest: int = LARGEST_BODY,
) -> Answer:
    """Send a request, with no redirects and no proxy. Failures are returned, never raised.

    A response that is not complete by the deadline counts as no response. A body is cut at `largest`.
    """
    deadline = time.monotonic() + (DEADLINE_SECONDS if seconds is None else seconds)
    with ExitStack() as stack:
        try:
            request = _prepare(method, url, body, headers)
            channel = _open(request.url or "", deadline, stack)
        except Exception as error:
            return Answer(error=_why_not_sent(error, deadline), never_left=True)
        try:
            answer = _exchange(channel, request, largest)
        except Exception as error:
            answer = Answer(error=_why_no_answer(error))
        # A connection cut at the deadline can look like the end of the headers or of the body.
        if time.monotonic() >= deadline:
            return Answer(error=f"No whole answer came within {DEADLINE_SECONDS:g} seconds.")
        return answer


def _prepare(method: str, url: str, body: bytes, headers: dict[str, str]) -> requests.PreparedRequest:
    url = normalised(url)
    ours = {"Host": urlsplit(url).netloc.rpartition("@")[2], "Connection": "close"}
    try:
        return requests.Request(
            method, url, {"User-Agent": "loose-ends"} | headers | ours, data=body
        ).prepare()
    except ValueError:
        raise Blocked("A header or the URL's credentials hold characters that cannot be sent.") from None


def _open(url: str, deadline: float, stack: ExitStack) -> socket.socket:
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    try:
        addresses = permitted_addresses(host, seconds=deadline - time.monotonic())
    except OSError:
        raise Blocked(f"The name {host} could not be looked up.") from None
    channel = stack.enter_context(_connect(addresses, parts.port or (443 if secure else 80), deadline))
    channel.settimeout(DEADLINE_SECONDS)
    stack.enter_context(_shut_down_at(deadline, channel))
    if secure:
        return stack.enter_context(tls_context().wrap_socket(channel, server_hostname=host.rstrip(".")))
    return channel


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    """Connect to the IP addresses that were checked, so that DNS cannot give another one in between."""
    share = max(deadline - time.monotonic(), 0.001) / len(addresses)
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), share)
    return socket.create_connection((addresses[-1], port), max(deadline - time.monotonic(), 0.001))


@contextmanager
def _shut_down_at(deadline: float, channel: socket.socket) -> Iterator[None]:
    """Shut the socket at the deadline. Its own timeout restarts with each byte that a slow server sends."""
    with channel.dup() as handle:

        def cut() -> None:
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Trust the system's certificate authorities, which may include a company's own, and certifi's."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _exchange(channel: socket.socket, request: requests.PreparedRequest, largest: int) -> Answer:
    with closing(http.client.HTTPConnection("")) as connection:
        connection.sock = channel
        connection.request(request.method or "POST", request.path_url, request.body, dict(request.headers))
        with connection.getresponse() as response:
            body = response.read(largest)
            if response.length and len(body) < largest:
                raise http.client.IncompleteRead(body)
            headers = {name.lower(): response.getheader(name, "") for name in response.headers}
            retry_after = _retry_after_seconds(headers.get("retry-after", "").strip())
            return Answer(response.status, body, retry_after, headers=headers)


def _retry_after_seconds(retry_after: str) -> float | None:
    if retry_after.isascii() and retry_after.isdigit():
        return min(float(retry_after), 1e9)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    wait = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    return min(max(wait.total_seconds(), 0.0), 1e9)


def _why_not_sent(error: Exception, deadline: float) -> str:
    if isinstance(error, Blocked):
        return str(error)
    if isinstance(error, TimeoutError) or time.monotonic() >= deadline:
        return f"Could not connect within {DEADLINE_SECONDS:g} seconds."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The server's certificate was not accepted: {error.verify_message.rstrip('.')}."
    if isinstance(error, ssl.SSLError):
        return "The TLS handshake failed."
    if isinstance(error, ConnectionRefusedError):
        return "The connection was refused."
    if isinstance(error, OSError):
        return f"Could not connect: {error.strerror}."
    logger.error("A request could not be made", exc_info=error)
    return "The request could not be made."


def _why_no_answer(error: Exception) -> str:
    if isinstance(error, OSError | http.client.IncompleteRead):
        return "The connection closed before a whole answer came."
    return "The answer was not valid HTTP."
