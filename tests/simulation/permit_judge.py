"""What must hold of the answers to requests for permits, judged by the ledger. It asks the rules nothing."""

from datetime import datetime

from tests.simulation.violations import BROKEN, FALSE_ENDING, LOST, OVERLAP, UNAPPROVED, Violation


def _was_stopped(case):
    """Skipping a step that is in doubt also closes as unknown, and goes on."""
    decision = case["remediation"] or {}
    went_on = decision.get("state") == "succeeded" and decision["kind"] in (
        "skip",
        "retry",
        "confirm",
        "approve",
    )
    return case["outcome"] in ("aborted", "rejected") or (case["outcome"] == "unknown" and not went_on)


class PermitJudge:
    def __init__(self, history):
        self._history, self._provider = history, history.provider
        self._has_touched = False
        # The `act_before` of each permit that has no result, by its id.
        self._out = {}

    def well_formed(self, status, answer):
        """Only a restore can make a replica's request name something that does not exist."""
        if status >= 400 and status != 409 and not self._history.restores:
            raise Violation(BROKEN, f"{status}: {answer['detail']}")

    def answered(self, run, step_id, status, answer):
        history = self._history
        if answer.get("code") == "already_applied":
            # A restore can lose an undo.
            writes = self._provider.landed(step_id) if history.restores else self._provider.standing(step_id)
            if not writes:
                raise Violation(FALSE_ENDING, f"already_applied, yet {step_id} does not stand")
        if status != 201:
            return
        self._has_touched = True
        if run.decision:
            return
        self._out[answer["id"]] = datetime.fromisoformat(answer["act_before"])
        cases = history.escalations()
        if any(case["state"] != "closed" for case in cases):
            raise Violation(UNAPPROVED, f"{step_id} got a permit while a person has the order")
        if cases and all(map(_was_stopped, cases)):
            raise Violation(UNAPPROVED, f"{step_id} got a permit after a person stopped the order")

    def reported(self, permit_id):
        self._out.pop(permit_id, None)

    def answered_other_input(self, answer):
        if answer.get("code") in (None, "already_applied"):
            raise Violation(FALSE_ENDING, "other input was taken for what had been written")

    def let_other_work_in(self):
        history = self._history
        if history.restores:
            return
        if any(act_before > history.time() for act_before in self._out.values()):
            raise Violation(OVERLAP, "a replica may still write")
        if coming := [
            write for write in self._provider.in_transit if write in self._provider.coming(write.step)
        ]:
            raise Violation(OVERLAP, f"{coming[0].step} is still on its way")
        if self._has_touched and any(case["state"] != "closed" for case in history.escalations()):
            raise Violation(OVERLAP, "a person has the order")

    def when_all_is_quiet(self):
        """No replica has run for a long time. A write that none of them learned of must be with a person."""
        history = self._history
        if history.escalations() or history.restores:
            return
        for step in history.server.steps():
            if self._provider.landed(step["id"]) and step["state"] not in ("accepted", "confirmed"):
                raise Violation(LOST, f"{step['id']} happened, is {step['state']}, and nobody has been told")
