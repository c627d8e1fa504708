"""Send the apprise runner's requests through the same address checks as callbacks, and block the rest."""

import io
import sys
from collections.abc import Callable
from typing import Any

import requests

from loose_ends.core import outbound

_BLOCKED_EVENTS = (
    "socket.connect",
    "socket.sendto",
    "socket.sendmsg",
    "subprocess.Popen",
    "os.system",
    "os.exec",
)

Transport = Callable[[requests.PreparedRequest], outbound.Answer]


def confine(transport: Transport) -> None:
    """Route all HTTP requests in this process through `transport`, and block every other connection.

    `requests` follows redirects and picks proxies inside Session.send, so replacing it disables both.
    """
    in_transport = False

    def send(session: requests.Session, request: requests.PreparedRequest, **_: Any) -> requests.Response:
        nonlocal in_transport
        in_transport = True
        try:
            answer = transport(request)
        finally:
            in_transport = False
        if answer.status is None:
            raise requests.ConnectionError
        response = requests.Response()
        response.status_code, response.raw, response.request = answer.status, io.BytesIO(answer.body), request
        return response

    # In case a later apprise gives one of the services another way to connect.
    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _BLOCKED_EVENTS and not in_transport:
            raise PermissionError(f"{event} is not allowed here")

    requests.Session.send = send  # type: ignore[method-assign,assignment]
    sys.addaudithook(refuse)


def exchange(request: requests.PreparedRequest) -> outbound.Answer:
    """Send a request through `outbound`, which refuses private addresses that are not allowed."""
    body = request.body.encode() if isinstance(request.body, str) else request.body
    headers = {name: str(value) for name, value in request.headers.items() if name.lower() != "host"}
    headers["Accept-Encoding"] = "identity"
    return outbound.post(
        request.url or "", body if isinstance(body, bytes) else b"", headers, method=request.method or "POST"
    )
