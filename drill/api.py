"""A client for the API that retries through outages."""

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
    def __init__(self, urls: Sequence[str], token: str, stopped: threading.Event) -> None:
        self._stopped, self.token = stopped, token
        self._urls, self.headers = urls, {"Authorization": f"Bearer {token}"}

    def ask(self, method: str, path: str, body: Json | None = None) -> tuple[int, Json]:
        """Try the web servers at random until one answers below 500, and return its status and JSON."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not self._stopped.is_set():
            with suppress(requests.RequestException):
                url = f"{random.choice(self._urls)}/api/v1{path}"
                response = send(method, url, json=body, headers=self.headers)
                if response.status_code < 500:
                    return response.status_code, response.json()
            time.sleep(0.2)
        raise HarnessError(f"No web server answered {method} {path}.")

    def do(self, method: str, path: str, body: Json | None = None) -> Json:
        """Return the JSON of a successful answer, and raise on any other."""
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
