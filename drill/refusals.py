"""Calls a web server that cannot work just now, and checks that it answers 503 with Retry-After."""

import secrets
import time
from collections import Counter
from contextlib import suppress
from email.utils import parsedate_to_datetime
from uuid import uuid4

import requests

from drill.api import Json
from drill.report import Check
from drill.site import HEALTHY, Site
from harness.loopback import send, status_of
from harness.waiting import HarnessError, wait_until

# Tables have some room left in their pages, so a full disk refuses only once that is used.
_MOST_HANDOFFS = 200
_NOTICED_WITHIN = 20


class Refusals:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._calls: Counter[str] = Counter()
        self._wrong: list[str] = []
        self.handoffs: list[Json] = []

    def expect_of_everything(self, url: str, cause: str) -> None:
        self._expect_not_ready(url, cause)
        agent, person = self._site.callers[HEALTHY].headers, self._site.administrator.headers
        for method, path, headers, body in [
            ("POST", "/api/v1/escalations", agent, {"key": "refused", "title": "It cannot be stored"}),
            ("POST", f"/api/v1/remediations/{uuid4()}/start", agent, {"runner": uuid4().hex}),
            ("GET", "/api/v1/remediations", agent, None),
            ("GET", "/api/v1/escalations", person, None),
            ("GET", "/", {"Cookie": f"sessionid={uuid4().hex}"}, None),
        ]:
            self.judge(cause, f"{method} {path}", _ask(method, url + path, headers, body))

    def expect_of_handoffs(self, url: str, cause: str) -> None:
        """Hand over until one is refused. Those that are acknowledged must be kept like any other."""
        self._expect_not_ready(url, cause)
        for _ in range(_MOST_HANDOFFS):
            body = {"key": uuid4().hex, "title": "It needs room", "resume": secrets.token_hex(50_000)}
            answer = _ask("POST", f"{url}/api/v1/escalations", self._site.callers[HEALTHY].headers, body)
            if answer is None or not answer.ok:
                break
            self.handoffs.append({name: answer.json()[name] for name in ("id", "key")})
        self.judge(cause, "A handoff", answer)

    def judge(self, cause: str, call: str, answer: requests.Response | None) -> None:
        self._calls[cause] += 1
        if answer is None:
            self._wrong.append(f"{cause}: {call} got no answer.")
        elif answer.status_code != 503 or not answer.headers.get("Retry-After", "").isdecimal():
            retry_after = answer.headers.get("Retry-After")
            self._wrong.append(f"{cause}: {call} got {answer.status_code}, Retry-After {retry_after}.")
        elif abs(parsedate_to_datetime(answer.headers["Date"]).timestamp() - time.time()) > 60:
            self._wrong.append(f"{cause}: {call} was told the wrong time.")

    def check(self) -> Check:
        causes = ", ".join(f"{cause} {count:,}" for cause, count in self._calls.items())
        basis = f"{self._calls.total():,} calls ({causes or 'none'})"
        return Check("A server that cannot work is not ready, and answers 503", basis, self._wrong)

    def _expect_not_ready(self, url: str, cause: str) -> None:
        try:
            wait_until(lambda: status_of(f"{url}/readyz") == 503, seconds=_NOTICED_WITHIN)
        except HarnessError:
            self._wrong.append(f"{cause}: /readyz did not answer 503.")


def _ask(method: str, url: str, headers: dict[str, str], body: Json | None) -> requests.Response | None:
    with suppress(requests.RequestException):
        return send(method, url, headers=headers, json=body)
    return None
