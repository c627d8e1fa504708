"""Calling the API as a person's script would."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import requests

from harness.loopback import send
from harness.waiting import PATIENCE, HarnessError

Json = dict[str, Any]


class Caller:
    def __init__(self, urls: Sequence[str], token: str, over: threading.Event) -> None:
        self._over = over
        self._urls, self.headers = urls, {"Authorization": f"Bearer {token}"}

    def ask(self, method: str, path: str, body: Json | None = None) -> tuple[int, Json]:
        """Tries either web server until one gives an answer below 500."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not self._over.is_set():
            with suppress(requests.RequestException):
                url = f"{random.choice(self._urls)}/api/v1{path}"
                response = send(method, url, json=body, headers=self.headers)
                if response.status_code < 500:
                    return response.status_code, response.json()
            time.sleep(0.2)
        raise HarnessError(f"No web server answered {method} {path}.")

    def do(self, method: str, path: str, body: Json | None = None) -> Json:
        status, answer = self.ask(method, path, body)
        if status >= 300:
            raise HarnessError(f"{method} {path} was answered {status}: {answer['detail']}")
        return answer

    def escalations(self, query: str = "") -> Iterator[Json]:
        cursor = ""
        while cursor is not None:
            page = self.do("GET", f"/escalations?limit=100&cursor={cursor}&{query}")
            yield from page["items"]
            cursor = page["next"]
