"""HTTP calls to the Loose Ends API. Every route that an agent uses is idempotent, so all are retried."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol
from urllib.parse import urlsplit

import requests

from . import exact_json
from .clock import Clock, backoff, retry_after
from .errors import Refused, Unreachable, UsageError

_TRIES = 3
_LONGEST_PAUSE = 10.0
_CONNECT_SECONDS = 3.0

# A request is not tried again after a try and a pause that take longer than this together.
_longest_try: ContextVar[float] = ContextVar("longest_try", default=float("inf"))


@contextmanager
def fewer_tries(*, only_one: bool) -> Iterator[None]:
    """Within the block, repeat only a request that failed quickly, or with `only_one` repeat none."""
    token = _longest_try.set(0 if only_one else 0.75)
    try:
        yield
    finally:
        _longest_try.reset(token)


class Transport(Protocol):
    def verify_settings(self) -> None: ...

    def follow_clock(self) -> None:
        """Synchronize the clock with the server, or raise Unreachable."""

    def request(self, method: str, path: str, body: Any = None) -> Any: ...


class HttpTransport:
    def __init__(self, url: str | None, token: str | None, clock: Clock, timeout: float) -> None:
        self._given_url, self._given_token = url, token
        self._clock, self._timeout = clock, timeout

    # Read the environment on use, so that importing an agent's module needs no settings.
    @property
    def _url(self) -> str:
        url = self._given_url or os.environ.get("LOOSE_ENDS_URL", "")
        return url.strip().rstrip("/").removesuffix("/api/v1")

    @property
    def _token(self) -> str:
        return (self._given_token or os.environ.get("LOOSE_ENDS_TOKEN", "")).strip()

    def credentials(self) -> tuple[str, str]:
        return self._url, self._token

    def verify_settings(self) -> None:
        address = urlsplit(self._url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError(
                "Set LOOSE_ENDS_URL, or pass url=, to the address of Loose Ends, such as http://127.0.0.1:8000."
            )
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise UsageError(
                "Set LOOSE_ENDS_TOKEN, or pass token=, to the token that `loose-ends add-agent NAME` printed."
            )

    def follow_clock(self) -> None:
        if not self._clock.is_confirmed:
            self._exchange("GET", "/healthz", None, tries=1)

    def request(self, method: str, path: str, body: Any = None) -> Any:
        data = None if body is None else exact_json.dumps(body).encode()
        response = self._exchange(method, f"/api/v1{path}", data, tries=_TRIES)
        try:
            answer = exact_json.loads(response.content, max_depth=exact_json.MAX_ANSWER_DEPTH)
        except exact_json.InvalidJSON:
            answer = None
        if isinstance(answer, dict) and response.status_code < 300:
            return answer
        if isinstance(answer, dict) and response.status_code >= 400 and "code" in answer:
            raise Refused(response.status_code, answer)
        raise Unreachable(
            f"{self._url} answered {response.status_code}, and not as Loose Ends does. Check LOOSE_ENDS_URL."
        )

    def _exchange(self, method: str, path: str, data: bytes | None, *, tries: int) -> requests.Response:
        self.verify_settings()
        for tried in range(1, tries + 1):
            sent, pause = self._clock.elapsed(), backoff(tried, first=0.25)
            try:
                response = requests.request(
                    method,
                    self._url + path,
                    data=data,
                    headers={"Content-Type": "application/json"},
                    auth=self._sign,
                    timeout=(_CONNECT_SECONDS, self._timeout),
                    allow_redirects=False,
                )
            except requests.RequestException as error:
                cause = type(error).__name__
            else:
                # A server that cannot reach its database has not tested its clock.
                if response.status_code < 500:
                    self._clock.follow(response.headers.get("Date"), sent=sent)
                if response.status_code < 500 and response.status_code not in (408, 429):
                    return response
                cause = f"status {response.status_code}"
                pause += retry_after(response.headers.get("Retry-After"), self._clock.now()) or 0
            is_slow = self._clock.elapsed() - sent + pause > _longest_try.get()
            if tried == tries or pause > _LONGEST_PAUSE or is_slow:
                break
            self._clock.sleep(pause)
        raise Unreachable(f"Loose Ends at {self._url} is not answering ({cause}).")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Use `auth=`, because requests replaces a plain header with any entry for this host in ~/.netrc.
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
