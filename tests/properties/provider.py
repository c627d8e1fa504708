"""A payment provider that is as awkward as its published limits allow, and knows what really happened."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

FATES = {
    "ok": 30,
    "answer lost": 10,
    "request lost": 14,
    "lands late": 18,
    "error, applied": 3,
    "error": 6,
    "rejected": 8,
    "not sent": 3,
    "ok, nothing saved": 7,
    "ok, wrong amount": 2,
}
_ANSWERS = {
    "ok": "succeeded",
    "answer": "timeout",
    "request": "timeout",
    "lands": "timeout",
    "error": "error",
    "rejected": "rejected",
    "not": "not_sent",
}


@dataclass(frozen=True)
class Terms:
    settle_seconds: int
    keys_expire_at: datetime | None
    replays_errors: bool


@dataclass(frozen=True)
class Write:
    step: str
    key: str | None
    amount: int
    lands_at: datetime
    wrong: bool = False


class Provider:
    """Keys are compared when a write lands, and are all forgotten at the first moment the terms allow."""

    def __init__(self, terms, seen):
        self.terms, self.seen = terms, seen
        self.ledger = defaultdict(list)
        self.in_transit = []
        self.lied_about = set()
        self._answers = {}

    def send(self, step, key, amount, fate, delay):
        """Returns the outcome as the sender sees it."""
        self.catch_up()
        now, answer = timezone.now(), _ANSWERS[fate.replace(",", "").split()[0]]
        write = Write(step, key, amount, now, wrong=fate == "ok, wrong amount" and not is_undo(step))
        if fate in ("request lost", "not sent"):
            return answer
        if fate == "lands late":
            self.in_transit.append(Write(step, key, amount, now + timedelta(seconds=delay)))
            return answer
        if replayed := self._replay(write):
            self.seen["key replayed"] += 1
            return "timeout" if fate == "answer lost" else replayed
        if is_undo(step) and not self.ledger[undone_by(step)]:
            return "rejected"
        if fate.startswith("ok, "):
            self.lied_about.add(step)
        if fate in ("ok", "answer lost", "error, applied", "ok, wrong amount"):
            self._apply(write)
        if answer in ("error", "rejected") and self.terms.replays_errors:
            self._answers[key] = amount, answer
        return answer

    def catch_up(self):
        for write in sorted(self.in_transit, key=lambda write: write.lands_at):
            if write.lands_at <= timezone.now():
                self.in_transit.remove(write)
                if not self._replay(write):
                    self.seen["late landing"] += 1
                    self._apply(write)

    def look(self, step, lag_seconds=0):
        self.catch_up()
        as_of = timezone.now() - timedelta(seconds=lag_seconds)
        visible = [write for write in self.ledger[step] if write.lands_at <= as_of]
        if not visible:
            self.seen["read lagged behind a write"] += bool(self.ledger[step])
            return "absent"
        if any(write.lands_at <= as_of for write in self.ledger[f"{step}:undo"]):
            return "undone"
        return "differs" if visible[0].wrong else "present"

    def writes(self, step):
        """Those that have landed or are on their way."""
        return [*self.ledger[step], *(write for write in self.in_transit if write.step == step)]

    def stands(self, step):
        return bool(self.ledger[step]) and not self.ledger[f"{step}:undo"]

    def total(self, step):
        return sum(write.amount + write.wrong for write in self.ledger[step]) if self.stands(step) else 0

    def doubled(self):
        counts = Counter({step: len(writes) for step, writes in self.ledger.items()})
        return [step for step, count in counts.items() if count > 1]

    def remembers_keys_at(self, step, moment):
        # Nobody promises how long the key of an undo lasts.
        expires_at = self.terms.keys_expire_at
        return not is_undo(step) and expires_at is not None and moment < expires_at

    def _replay(self, write):
        if write.key and write.key in self._answers and self.remembers_keys_at(write.step, write.lands_at):
            amount, answer = self._answers[write.key]
            return answer if amount == write.amount else "rejected"
        return None

    def _apply(self, write):
        self.ledger[write.step].append(write)
        self._answers[write.key] = write.amount, "succeeded"


def is_undo(step):
    return step.endswith(":undo")


def undone_by(undo):
    return undo.removesuffix(":undo")
