"""Every request of the courier leaves as a callback does, and it has no other way out."""

import io
import sys
from collections.abc import Callable
from typing import Any

import requests

from loose_ends.core import outbound

_WAYS_OUT = ("socket.connect", "socket.sendto", "socket.sendmsg", "subprocess.Popen", "os.system", "os.exec")

Carrier = Callable[[requests.PreparedRequest], outbound.Answer]


def confine(carry: Carrier) -> None:
    """From now on `carry` answers each request, and nothing else in this process can connect.

    `requests` follows redirects and picks proxies inside Session.send, so replacing that ends both.
    """
    is_carrying = False

    def send(session: requests.Session, request: requests.PreparedRequest, **_: Any) -> requests.Response:
        nonlocal is_carrying
        is_carrying = True
        try:
            answer = carry(request)
        finally:
            is_carrying = False
        if answer.status is None:
            raise requests.ConnectionError
        response = requests.Response()
        response.status_code, response.raw, response.request = answer.status, io.BytesIO(answer.body), request
        return response

    # In case a later apprise gives one of the services another way to connect.
    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _WAYS_OUT and not is_carrying:
            raise PermissionError(f"{event} is not allowed here")

    requests.Session.send = send  # type: ignore[method-assign,assignment]
    sys.addaudithook(refuse)


def exchange(request: requests.PreparedRequest) -> outbound.Answer:
    body = request.body.encode() if isinstance(request.body, str) else request.body
    headers = {name: str(value) for name, value in request.headers.items() if name.lower() != "host"}
    headers["Accept-Encoding"] = "identity"
    return outbound.post(
        request.url or "", body if isinstance(body, bytes) else b"", headers, method=request.method or "POST"
    )
