"""Refusing a request whose body has not been read, so that its sender hears the refusal."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

MOST_DISCARDED = 32 * 2**20
_REFUSED_UNREAD = ("401", "403", "404", "405", "413", "429", "503")


def closing_when_unread(application: WSGIApplication) -> WSGIApplication:
    """The server drops a connection whose request was not read to its end.

    Unless the answer says so, the client sends its next request there, and that one fails.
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
    """Cut off while still sending, nginx takes this server for broken and stops using it for a while."""
    left = MOST_DISCARDED
    while left > 0 and (piece := body.read(min(left, 2**16))):
        left -= len(piece)
