"""An agent's callback address on loopback, which records what reaches it."""

import json
import time
from contextlib import ExitStack
from dataclasses import dataclass

from standardwebhooks import Webhook

from harness.loopback import free_port, serving


@dataclass
class Call:
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)

    def verify(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Listener:
    """Gives `answers` in turn, then 204. Each is a status, (status, headers, body), None or a function.

    None hangs up without a word. Until `open`, connections are refused.
    """

    def __init__(self):
        self.port, self.calls, self.answers = free_port(), [], []
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/callback"
        self._stack = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._stack.close()

    def open(self, *answers):
        self.answers = list(answers)
        self._stack.enter_context(serving(self._answer, self.port))
        return self

    def _answer(self, request):
        call = Call(request.path, dict(request.headers), request.body, time.time())
        self.calls.append(call)
        answer = self.answers.pop(0) if self.answers else 204
        if callable(answer):
            answer = answer(call)
        return (answer, {}, b"") if isinstance(answer, int) else answer


def with_json(body, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(body).encode()
