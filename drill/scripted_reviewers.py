"""Scripted reviewers. They know whether an order is wanted, but learn its effects only from the API."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

from drill.api import Json
from drill.orders import SETTLE_SECONDS, Order
from drill.site import DEAD, HEALTHY, PEOPLE, Site
from harness.waiting import HarnessError

_CONTINUING = ("approve", "confirm", "retry")
_STOPPING = ("compensate", "reject", "abort")
_UNTIL_ABSENCE_COUNTS = timedelta(seconds=SETTLE_SECONDS + 5)
_IMPATIENT = 0.2
_WAITING = "state=open,awaiting_approval"


class Reviewers(threading.Thread):
    def __init__(self, site: Site, orders: Mapping[str, Order], seed: int) -> None:
        super().__init__(daemon=True)
        self._site, self._orders, self._seed = site, orders, seed
        self._stopped = threading.Event()
        self._waited_after: set[str] = set()
        self.decisions: list[Json] = []
        self.refusals: list[str] = []
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            with ThreadPoolExecutor(len(PEOPLE)) as pool:
                while not self._stopped.wait(0.3):
                    waiting = [
                        each
                        for queue in ("triage", DEAD)
                        for each in self._site.administrator.escalations(f"queue={queue}&{_WAITING}")
                    ]
                    list(pool.map(self._review, reversed(waiting)))
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self._stopped.set()
        self.join()

    def _review(self, escalation: Json) -> None:
        if self._stopped.is_set() or escalation["agent"] == HEALTHY:
            return
        latest = escalation["remediation"] or {}
        random = Random(f"{self._seed} {escalation['transaction']['id']} {escalation['revision']}")
        who = escalation["assignee"] or random.choice(PEOPLE)
        if latest.get("state") == "proposed":
            other = random.choice([person for person in PEOPLE if person != latest["decided_by"]])
            self._post(other, f"/remediations/{latest['id']}/approve", {})
        elif escalation["agent"] == DEAD:
            if latest:
                self._close(who, escalation, "unknown")
            else:
                self._decide(who, escalation, "verify")
        elif latest.get("kind") in _CONTINUING and latest["state"] == "succeeded":
            # The agent carried out the decision, but an expectation is still unmet.
            self._close(who, escalation, "attested")
        else:
            self._decide_next(who, escalation, impatient=random.random() < _IMPATIENT)

    def _decide_next(self, who: str, escalation: Json, *, impatient: bool) -> None:
        """Decide, check or hold. An impatient reviewer tries to continue while a step is in doubt."""
        transaction, latest = escalation["transaction"], escalation["remediation"] or {}
        in_doubt = any(step["state"] in ("submitted", "unresolved") for step in transaction["steps"])
        if self._orders[transaction["id"]].is_wanted:
            kinds = _CONTINUING if impatient or not in_doubt else ()
        else:
            kinds = () if in_doubt else _STOPPING
        for kind in kinds:
            if kind in escalation["remediations"] and self._decide(who, escalation, kind) != "unsafe":
                return
        if latest.get("kind") == "verify" and latest["id"] not in self._waited_after:
            self._waited_after.add(latest["id"])
            until = datetime.now(UTC) + _UNTIL_ABSENCE_COUNTS
            hold = {"until": until.isoformat(), "reason": "It may still land."}
            # During an outage `until` may pass before the request arrives. The refusal is harmless.
            self._site.callers[who].ask("POST", f"/escalations/{escalation['id']}/hold", hold)
        else:
            self._decide(who, escalation, "verify")

    def _decide(self, who: str, escalation: Json, kind: str) -> str | None:
        """Send a decision, and return the error code if it is refused."""
        body = {"kind": kind, "revision": escalation["revision"], "reason": "As the script says."}
        answer = self._post(who, f"/escalations/{escalation['id']}/remediations", body)
        if "code" not in answer:
            self.decisions.append(answer)
        return answer.get("code")

    def _close(self, who: str, escalation: Json, outcome: str) -> None:
        body = {"outcome": outcome, "revision": escalation["revision"], "reason": "As the script says."}
        self._post(who, f"/escalations/{escalation['id']}/close", body)

    def _post(self, who: str, path: str, body: Json) -> Json:
        status, answer = self._site.callers[who].ask("POST", path, body)
        if status in (404, 409):  # A restore can lose a case while somebody reads it.
            self.refusals.append(answer["code"])
        elif status >= 300:
            raise HarnessError(f"POST {path} was answered {status}: {answer['detail']}")
        return answer
