"""One execution of an instruction. It never lies and obeys `act_before`, but may say little, or be late."""

from datetime import timedelta

from django.utils import timezone


class Runner:
    def __init__(self, order, remediation, instruction):
        self.order, self.remediation = order, remediation
        self.todo = list(instruction["run"])
        self.attempts = []
        self.stopped = False
        # Its clock may be slow, so this is when it really stops.
        self.last_moment = instruction["act_before"] - order.skew - timedelta(milliseconds=100)

    def may_still_send(self):
        if timezone.now() > self.last_moment:
            return set()
        return {each["step"] for each in self.todo}

    def advance(self, fate, *, persistent=False):
        """Run the next step. A persistent runner keeps it to try again if it was certainly not applied."""
        planned, in_time = self.todo[0], bool(self.may_still_send())
        attempt = self.order.send(
            planned["step"], planned["idempotency_key"], planned["edits"], fate if in_time else "not sent"
        )
        self.attempts.append((planned["step"], attempt))
        if attempt["outcome"] == "succeeded":
            self.todo.pop(0)
        elif not (persistent and in_time and attempt["outcome"] in ("rejected", "not_sent")):
            self.todo, self.stopped = [], True
        return {"id": planned["step"], "attempts": [attempt]}

    def result(self, *, terse):
        """`failed` promises that the evidence is complete, so a terse runner says `unknown` instead."""
        if terse:
            return {"outcome": "unknown" if self.stopped else "succeeded", "steps": []}
        steps = {}
        for step, attempt in self.attempts:
            steps.setdefault(step, {"id": step, "attempts": []})["attempts"].append(attempt)
        return {"outcome": "failed" if self.stopped else "succeeded", "steps": list(steps.values())}
