"""Checks that an agent which never answers its callbacks does not delay those of a healthy agent."""

import json
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from drill.agents.callbacks import Answer, receiving
from drill.api import Json
from drill.report import Check
from drill.site import DEAD, HEALTHY, Site
from harness.waiting import wait_until

# More than the threads of both workers together.
_BACKLOG = 80
_SAMPLES = 5
_LEFT_TO_EXPIRE = 3


class DeadAgent:
    """An agent that accepts connections and never answers. Its backlog stays for the rest of the drill."""

    def __init__(self, site: Site, stack: ExitStack) -> None:
        self._site = site
        self._tried: set[str] = set()
        self._arrivals: dict[str, tuple[float, int]] = {}
        self.handoffs: list[Json] = []
        stack.enter_context(receiving(site.ports[DEAD], self._hang))
        stack.enter_context(receiving(site.ports[HEALTHY], self._answer))

    def check(self) -> Check:
        """Require the healthy agent's callbacks to overtake most of the backlog. Time is only reported."""
        self._call_back("warm-up")
        before = [self._call_back(f"before-{number}") for number in range(_SAMPLES)]
        with ThreadPoolExecutor(4) as pool:
            backlog = list(pool.map(lambda n: self._hand_over(DEAD, f"dead-{n}"), range(_BACKLOG)))
            list(pool.map(self._close, backlog))
        wait_until(lambda: self._tried, "a call to the dead agent")
        behind = [self._call_back(f"behind-{number}") for number in range(_SAMPLES)]
        for number in range(_LEFT_TO_EXPIRE):
            self._hand_over(DEAD, f"expiring-{number}")
        return Check(
            "One dead agent does not delay the others",
            f"a callback took {_median(before)} before, {_median(behind)} behind {_BACKLOG} of its own",
            [
                f"A callback waited {seconds:.1f} s, until {tried} to the dead agent had been tried."
                for seconds, tried in behind
                if tried > _BACKLOG / 2
            ],
        )

    def _call_back(self, key: str) -> tuple[float, int]:
        """Return the seconds that a callback took, and how many to the dead agent had been tried by then."""
        escalation = self._hand_over(HEALTHY, key)
        began, decision = time.monotonic(), {"kind": "verify", "revision": escalation["revision"]}
        self._site.administrator.do("POST", f"/escalations/{escalation['id']}/remediations", decision)
        wait_until(lambda: key in self._arrivals, "a callback to the healthy agent")
        self._site.callers[HEALTHY].do("POST", f"/escalations/{escalation['id']}/withdraw", {})
        arrived, tried = self._arrivals[key]
        return arrived - began, tried

    def _hand_over(self, agent: str, key: str) -> Json:
        escalation = self._site.callers[agent].do("POST", "/escalations", {"key": key, "title": key})
        self.handoffs.append(escalation)
        return escalation

    def _close(self, escalation: Json) -> None:
        closing = {"outcome": "unknown", "revision": escalation["revision"], "reason": "The agent is gone."}
        self._site.administrator.do("POST", f"/escalations/{escalation['id']}/close", closing)

    def _hang(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        self._tried.add(headers["webhook-id"])
        return None

    def _answer(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        self._arrivals.setdefault(json.loads(body)["data"]["key"], (time.monotonic(), len(self._tried)))
        return 200, b""


def _median(samples: list[tuple[float, int]]) -> str:
    return f"{median(seconds for seconds, _ in samples) * 1000:.0f} ms"
