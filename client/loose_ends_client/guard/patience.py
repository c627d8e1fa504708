"""Wait for evidence and repeat checks, within a step's time budget."""

from collections.abc import Callable
from datetime import datetime, timedelta

from .. import rules
from ..clock import backoff
from .progress import Progress

# Added to a wait, so that the check happens just after it starts to count as proof.
_JUST_AFTER = 0.05


class Patience:
    """Tracks how much longer the guard may wait for one step."""

    def __init__(self, progress: Progress, act_before: datetime | None = None) -> None:
        self._progress = progress
        self._budget_ends = progress.clock.elapsed() + progress.transaction.budget.seconds
        # Keep some time back for reporting the result.
        self._deadline = act_before and act_before - timedelta(seconds=5)
        self._pauses = 0

    def pause(self, *, not_before: datetime | None = None, wake_at: datetime | None = None) -> bool:
        """Sleep with backoff and return True, or return False at once if the budget does not allow it."""
        now = self._progress.now()
        left = self._budget_ends - self._progress.clock.elapsed()
        if self._deadline:
            left = min(left, (self._deadline - self._progress.latest_now()).total_seconds())
        least = (not_before - now).total_seconds() if not_before else 0
        if left <= max(least, 0):
            return False
        self._pauses += 1
        seconds = backoff(self._pauses)
        if wake_at and wake_at > now:
            seconds = min(seconds, (wake_at - now).total_seconds() + _JUST_AFTER)
        seconds = min(max(seconds, least), left)
        self._progress.cover(seconds)
        self._progress.clock.sleep(seconds)
        return True

    def look_again(self, step_id: str) -> bool:
        """Wait, check again and return True, unless that is over budget or could decide nothing."""
        check = self._progress.check_of(step_id)
        if check is None or not can_decide(self._progress, step_id):
            return False
        if not self.pause(wake_at=self._progress.assess()[step_id].settled_at(check.lag_seconds)):
            return False
        self._progress.look(step_id)
        return True

    def look_while(self, step_id: str, is_open: Callable[[rules.Assessment], bool]) -> rules.Assessment:
        while is_open(assessment := self._progress.assess()[step_id]) and self.look_again(step_id):
            pass
        return assessment

    def confirm(self, step_id: str) -> bool:
        """Return whether the step is confirmed by a check or, if it has no decisive one, by its response."""
        if not can_decide(self._progress, step_id):
            return self._progress.assess()[step_id].state.done
        state = self.look_while(step_id, lambda each: each.state == rules.StepState.ACCEPTED).state
        return state == rules.StepState.CONFIRMED

    def stands(self, step_id: str) -> bool:
        """Return whether the step is done, checking again for as long as its check cannot find it."""
        assessment = self.look_while(step_id, _is_missing)
        return assessment.state.done and not _is_missing(assessment)

    def observe(self, set_aside: frozenset[str] = frozenset()) -> list[str]:
        """Observe the expectations, retrying while they are unmet. Return any errors in reading them."""
        for tries_left in reversed(range(self._progress.transaction.budget.tries)):
            problems = self._progress.observe()
            readings = rules.read_expectations(self._progress.case(set_aside))
            if all(each.met for each in readings if each.applies) or not (tries_left and self.pause()):
                break
        return problems


def can_decide(progress: Progress, step_id: str) -> bool:
    check = progress.check_of(step_id)
    return check is not None and rules.CheckMethod(check.method).is_authoritative(check.authoritative)


def _is_missing(assessment: rules.Assessment) -> bool:
    since = filter(assessment.finding.writes.precede_check, assessment.step.checks)
    found = [check.result for check in since if check.is_authoritative and check.result != "inconclusive"]
    return assessment.state == rules.StepState.ACCEPTED and found[-1:] == [rules.CheckResult.ABSENT]
