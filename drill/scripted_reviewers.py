"""Scripted reviewers. They know what they want of an order, and of its effects only what the API says."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

from drill.api import Json
from drill.orders import SETTLE_SECONDS, Order
from drill.site import DEAD, PEOPLE, Site
from harness.waiting import HarnessError

_GOING_ON = ("approve", "confirm", "retry")
_STOPPING = ("compensate", "reject", "abort")
_UNTIL_ABSENCE_COUNTS = timedelta(seconds=SETTLE_SECONDS + 5)
_IMPATIENT = 0.2


class Reviewers(threading.Thread):
    def __init__(self, site: Site, orders: Mapping[str, Order], seed: int) -> None:
        super().__init__(daemon=True)
        self._site, self._orders, self._seed = site, orders, seed
        self._over = threading.Event()
        self._waited_after: set[str] = set()
        self.decisions: list[Json] = []
        self.refusals: list[str] = []
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            with ThreadPoolExecutor(len(PEOPLE)) as pool:
                while not self._over.wait(0.3):
                    waiting = list(self._site.administrator.escalations("state=open,awaiting_approval"))
                    list(pool.map(self._review, reversed(waiting)))
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self._over.set()
        self.join()

    def _review(self, escalation: Json) -> None:
        if self._over.is_set():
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
        elif latest.get("kind") in _GOING_ON and latest["state"] == "succeeded":
            # The agent did as it was told, and Loose Ends still found the books wrong.
            self._close(who, escalation, "attested")
        else:
            self._move_on(who, escalation, impatient=random.random() < _IMPATIENT)

    def _move_on(self, who: str, escalation: Json, *, impatient: bool) -> None:
        """The impatient press on while a step is in doubt, and have to be refused."""
        transaction, latest = escalation["transaction"], escalation["remediation"] or {}
        in_doubt = any(step["state"] in ("submitted", "unresolved") for step in transaction["steps"])
        if self._orders[transaction["id"]].is_wanted:
            kinds = _GOING_ON if impatient or not in_doubt else ()
        else:
            kinds = () if in_doubt else _STOPPING
        for kind in kinds:
            if kind in escalation["remediations"] and self._decide(who, escalation, kind) != "unsafe":
                return
        if latest.get("kind") == "verify" and latest["id"] not in self._waited_after:
            self._waited_after.add(latest["id"])
            until = datetime.now(UTC) + _UNTIL_ABSENCE_COUNTS
            hold = {"until": until.isoformat(), "reason": "It may still land."}
            # After an outage the time may have passed on the way, which is refused and does no harm.
            self._site.callers[who].ask("POST", f"/escalations/{escalation['id']}/hold", hold)
        else:
            self._decide(who, escalation, "verify")

    def _decide(self, who: str, escalation: Json, kind: str) -> str | None:
        """Returns the code of a refusal."""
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
        if status == 409:
            self.refusals.append(answer["code"])
        elif status >= 300:
            raise HarnessError(f"POST {path} was answered {status}: {answer['detail']}")
        return answer
