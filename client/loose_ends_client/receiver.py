"""The web endpoint that receives the server's callbacks when a person has decided."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus
from typing import Any

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from .calling import in_thread
from .errors import LooseEndsError, UsageError

logger = logging.getLogger("loose_ends_client")

_LARGEST_CALLBACK = 64 * 1024

# Takes a remediation's id and a function to call once it has started. Returns False to ask for a retry.
CarryOut = Callable[[str, Callable[[], None]], bool]
_Work = Callable[[Callable[[], None]], bool]
_Message = MutableMapping[str, Any]


class Receiver:
    """Receives callbacks. Mount `wsgi` or `asgi`, or call `handle` from a view.

    It verifies the signature and responds once the remediation has started. The work continues in a thread.
    """

    def __init__(
        self,
        carry_out: CarryOut,
        signing_secret: str | None,
        on_closed: Callable[[str], None] = lambda key: None,
    ) -> None:
        secret = signing_secret or os.environ.get("LOOSE_ENDS_SIGNING_SECRET", "")
        try:
            self._webhook = Webhook(secret.strip())
        except (EmptyWebhookSecretError, ValueError):
            raise UsageError(
                "Set LOOSE_ENDS_SIGNING_SECRET, or pass signing_secret=, to the signing secret that "
                "`loose-ends add-agent` printed."
            ) from None
        self._carry_out, self._on_closed = carry_out, on_closed

    def handle(self, body: bytes, headers: Mapping[str, str]) -> int:
        """Handle a callback in any framework: pass its raw body and headers, and send the returned status."""
        return self._answer("POST", body, headers).result()

    def wsgi(self, environ: Mapping[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        """Handle a callback as a WSGI application."""
        length = str(environ.get("CONTENT_LENGTH", ""))
        body = environ["wsgi.input"].read(
            min(int(length), _LARGEST_CALLBACK + 1) if length.isdecimal() else 0
        )
        headers = {
            name.removeprefix("HTTP_").replace("_", "-"): value
            for name, value in environ.items()
            if name.startswith("HTTP_WEBHOOK_")
        }
        status = self._answer(environ["REQUEST_METHOD"], body, headers).result()
        start_response(f"{status.value} {status.phrase}", [("Content-Length", "0")])
        return []

    @property
    def asgi(self) -> Callable[..., Awaitable[None]]:
        """An ASGI application that handles callbacks. Async steps run on the web server's event loop."""

        # Servers mistake a bound method for the old ASGI 2, so this is a plain function.
        async def application(
            scope: _Message,
            receive: Callable[[], Awaitable[_Message]],
            send: Callable[[_Message], Awaitable[None]],
        ) -> None:
            if scope["type"] != "http":
                return
            body, more = bytearray(), True
            while more and len(body) <= _LARGEST_CALLBACK:
                message = await receive()
                body += message.get("body", b"")
                more = message.get("more_body", False)
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            status = await asyncio.wrap_future(self._answer(scope["method"], bytes(body), headers))
            await send(
                {"type": "http.response.start", "status": int(status), "headers": [(b"content-length", b"0")]}
            )
            await send({"type": "http.response.body", "body": b""})

        return application

    def _answer(self, method: str, body: bytes, headers: Mapping[str, str]) -> Future[HTTPStatus]:
        answer: Future[HTTPStatus] = Future()
        answer.set_running_or_notify_cancel()
        verified = self._verify(method, body, headers)
        if isinstance(verified, HTTPStatus):
            answer.set_result(verified)
        else:
            in_thread(lambda: self._work(verified, answer))
        return answer

    def _verify(self, method: str, body: bytes, headers: Mapping[str, str]) -> HTTPStatus | _Work:
        """Verify a callback. Return the work that it asks for, or else the HTTP status to respond with."""
        if method != "POST":
            return HTTPStatus.METHOD_NOT_ALLOWED
        if len(body) > _LARGEST_CALLBACK:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        try:
            callback = self._webhook.verify(body, dict(headers))
        except (WebhookVerificationError, ValueError) as error:
            logger.warning(
                "Refused a callback: %s. Check the signing secret and this machine's clock.", error
            )
            return HTTPStatus.UNAUTHORIZED
        match callback:
            case {"type": "remediation.requested", "data": {"id": remediation_id}}:
                return partial(self._carry_out, str(remediation_id))
            case {"type": "escalation.closed", "data": {"key": key}}:
                return partial(self._close, str(key))
            case {"type": "remediation.started"}:
                logger.error(
                    "This agent was added with --push, which the client does not use. Add it without."
                )
                return HTTPStatus.UNPROCESSABLE_ENTITY
        return HTTPStatus.OK

    def _close(self, key: str, on_start: Callable[[], None]) -> bool:
        self._on_closed(key)
        return True

    def _work(self, work: _Work, answer: Future[HTTPStatus]) -> None:
        is_settled = False
        try:
            is_settled = work(lambda: answer.set_result(HTTPStatus.ACCEPTED))
        except LooseEndsError as error:
            logger.warning("A callback has to wait: %s", error)
        except Exception:
            logger.exception("A callback could not be acted on")
        finally:
            if not answer.done():
                answer.set_result(HTTPStatus.OK if is_settled else HTTPStatus.SERVICE_UNAVAILABLE)
