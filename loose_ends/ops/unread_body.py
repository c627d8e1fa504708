"""WSGI middleware that makes sure a client receives an error sent before its request body was read."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

MOST_DISCARDED = 32 * 2**20
_REFUSED_UNREAD = ("401", "403", "404", "405", "413", "429", "503")


def closing_when_unread(application: WSGIApplication) -> WSGIApplication:
    """Add `Connection: close` to errors that may leave the request body unread.

    granian drops such a connection. Without the header, the client would reuse it and its next request fail.
    """

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        body, length = environ["wsgi.input"], int(environ.get("CONTENT_LENGTH") or 0)
        has_body = length or "HTTP_TRANSFER_ENCODING" in environ

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            if status.startswith(_REFUSED_UNREAD):
                headers = [*headers, ("Connection", "close")]
                if length <= MOST_DISCARDED:
                    _discard(body)
            return start_response(status, headers, *error)

        return application(environ, start if has_body else start_response)

    return respond


def _discard(body: Any) -> None:
    """Read and drop the body. If cut off while sending, nginx marks this server as down for a while."""
    left = MOST_DISCARDED
    while left > 0 and (piece := body.read(min(left, 2**16))):
        left -= len(piece)
