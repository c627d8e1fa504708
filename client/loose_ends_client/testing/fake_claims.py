"""The fake server's claims on transactions."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

from ..clock import Clock
from ..errors import Refused
from ..record import Json

_SECONDS_TO_HAND_OVER = 30


@dataclass
class _Claim:
    first: Json
    expires_at: float = 0
    successor: str = ""
    is_undoing: bool = False
    ending: str = ""
    escalation_key: str | None = None


class FakeClaims:
    """`escalation_of` returns the id of the escalation with a key or transaction id, if there is one."""

    def __init__(self, clock: Clock, escalation_of: Callable[[str], str | None]) -> None:
        self._clock, self._escalation_of = clock, escalation_of
        self._claims: dict[str, _Claim] = {}

    def claim(self, body: Json) -> Json:
        id, holder, now = body["transaction_id"], body["holder"], self._clock.elapsed()
        claim = self._claims.get(id) or _Claim(body)
        first, given = claim.first, body["argument_digests"]
        changed = [name for name, each in first["argument_digests"].items() if given.get(name, each) != each]
        if first["holder"] != holder and (changed or first["workflow"] != body["workflow"]):
            raise _refusal("differs", workflow=first["workflow"], arguments=changed)
        if escalation_id := self._escalation_of(claim.escalation_key or id):
            raise _refusal("escalated", escalation_id=escalation_id)
        if claim.ending in ("completed", "compensated"):
            raise _refusal("ended", ending=claim.ending)
        if first["holder"] == holder and not claim.successor:
            claim.expires_at = max(claim.expires_at, now + float(body["seconds"]))
            claim.is_undoing |= body.get("undoing", False)
            self._claims[id] = claim
            return {"transaction_id": id}
        if first["holder"] == holder or body.get("resuming"):
            raise _refusal("taken_over")
        if claim.successor != holder and claim.expires_at > now:
            raise _refusal("in_progress", retry_after=ceil(claim.expires_at - now))
        claim.successor, claim.expires_at = holder, now + _SECONDS_TO_HAND_OVER
        raise _refusal("interrupted", done=[], undoing=claim.is_undoing)

    def end(self, body: Json) -> Json:
        claim = self._claims.setdefault(body["transaction_id"], _Claim(body))
        is_holder = claim.first["holder"] == body["holder"]
        if (is_holder or claim.successor == body["holder"]) and claim.ending != "completed":
            claim.ending, claim.escalation_key = body["ending"], body["escalation_key"]
        return {"is_holder": is_holder, "was_taken_over": claim.successor not in ("", body["holder"])}


def _refusal(code: str, **fields: Any) -> Refused:
    return Refused(409, {"code": f"transaction_{code}", "detail": "Run nothing.", **fields})
