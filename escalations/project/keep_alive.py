"""Telling a client when its connection cannot be used again."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

_REFUSED_UNREAD = ("401", "403", "404", "405", "413", "429", "503")


def closing_when_unread(application: WSGIApplication) -> WSGIApplication:
    """The server drops a connection whose request was not read to its end.

    Unless the answer says so, the client sends its next request there, and that one fails.
    """

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        has_body = environ.get("CONTENT_LENGTH", "") not in ("", "0") or "HTTP_TRANSFER_ENCODING" in environ

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            if status.startswith(_REFUSED_UNREAD):
                headers = [*headers, ("Connection", "close")]
            return start_response(status, headers, *error)

        return application(environ, start if has_body else start_response)

    return respond
