"""The provider, whose ledger is the only truth. Times are seconds since the history began."""

from collections import defaultdict
from dataclasses import dataclass

from tests.properties.provider import is_undo, undone_by

NEVER = float("inf")


@dataclass(eq=False)
class Write:
    step: str
    amount: int
    key: str | None
    account: str = "checkout"
    # The agent sent it on purpose against its instruction. That is not the product's doing.
    is_disobedient: bool = False
    # The amount that the agent declared, or that a reviewer then approved.
    intended: int | None = None
    id: str = ""
    lands_at: float = NEVER
    undone_at: float = NEVER
    differs_from: float = NEVER
    # The provider answered 500 under this key, and may still complete it.
    is_behind_error: bool = False
    # The product has been given a sign of it. Only then may a blind check overlook it.
    is_known: bool = False


class Provider:
    def __init__(self, history):
        self._history, self.dice = history, history.dice_for("provider")
        self._landed = defaultdict(list)
        self._answers = {}
        self.in_transit = []
        # Picks the fate that is much more likely in this history.
        self.bad_habit = self.dice.random()
        self.forgets_keys = set()

    def answer_for(self, write):
        """What its key replays: "ok", "error" or "other input". None if the key is new or forgotten."""
        self.catch_up()
        return self._replay(write, self._history.now)

    def apply(self, write):
        write.lands_at = self._history.now
        self._land(write)

    def apply_later(self, write, seconds):
        write.lands_at = self._history.now + seconds
        self.in_transit.append(write)

    def remember_error(self, write):
        if self._history.order.step(write.step).replays_errors:
            self._remember(write, "error", self._history.now)

    def complete_errors(self, step=None):
        """At the worst moment: when the agent, unattended, has given such a write up or sent it again."""
        for write in self.in_transit:
            if write.lands_at == NEVER and step in (None, write.step):
                write.lands_at = self._history.now
        self.catch_up()

    def abandon_errors(self):
        self.in_transit = [write for write in self.in_transit if write.lands_at != NEVER]

    def catch_up(self):
        if not self.in_transit:
            return
        for write in sorted(self.in_transit, key=lambda write: write.lands_at):
            if write.lands_at <= self._history.now:
                self.in_transit.remove(write)
                if self._gets_through(write):
                    self._history.reach("a late landing")
                    self._land(write)

    def landed(self, step, account="checkout"):
        self.catch_up()
        return self._landed[account, step]

    def standing(self, step, account="checkout"):
        return [write for write in self.landed(step, account) if write.undone_at == NEVER]

    def coming(self, step):
        """The writes on their way that no key will stop."""
        self.catch_up()
        return [
            w for w in self.in_transit if w.step == step and w.lands_at != NEVER and self._gets_through(w)
        ]

    def everything(self):
        self.catch_up()
        return list(self._landed.values())

    def total(self, step):
        return sum(write.amount + (write.differs_from != NEVER) for write in self.standing(step))

    def look(self, step, *, lag_seconds=0, is_blind=False, by_hand=False):
        """A check's result, and the writes that it saw. A person compares them with what was approved."""
        as_of = self._history.now - lag_seconds
        seen = [w for w in self.landed(step) if w.lands_at <= as_of and not (is_blind and w.is_known)]
        if not seen:
            return "absent", seen
        standing = [write for write in seen if write.undone_at > as_of]
        if not standing and not self._history.order.step(step).outlives_undo:
            return "undone", seen
        seen = standing or seen
        is_unapproved = by_hand and seen[0].intended not in (None, seen[0].amount)
        differs = len(seen) > 1 or seen[0].differs_from <= as_of or is_unapproved
        return "differs" if differs else "present", seen

    def _gets_through(self, write):
        replayed = self._replay(write, write.lands_at)
        return replayed is None or (replayed == "error" and write.is_behind_error)

    def _replay(self, write, at):
        until, account, amount, answer = self._answers.get(write.key, (0, None, None, None))
        if at >= until or write.step in self.forgets_keys:
            return None
        return (
            answer
            if amount == write.amount or is_undo(write.step) or account != write.account
            else "other input"
        )

    def _remember(self, write, answer, at):
        if write.key and self._replay(write, at) is None:
            lasts = self._history.order.step(write.step).key_seconds
            self._answers[write.key] = at + lasts, write.account, write.amount, answer

    def _land(self, write):
        if is_undo(write.step):
            for each in self._landed[write.account, undone_by(write.step)]:
                each.undone_at = min(each.undone_at, write.lands_at)
        same = self._landed[write.account, write.step]
        same.append(write)
        write.id = f"{write.step}_{len(same)}"
        self._remember(write, "ok", write.lands_at)
        self._history.tell(
            "ledger", f"{write.id} of {write.amount} lands for {write.account}", write.lands_at
        )
