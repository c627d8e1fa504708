"""Waiting for evidence, within the budget."""

from collections.abc import Callable
from datetime import datetime, timedelta

from .. import rules
from ..clock import backoff
from .progress import Progress

# Lands a check just after the moment from which it counts.
_JUST_AFTER = 0.05


class Patience:
    """The time that one step may be waited for."""

    def __init__(self, progress: Progress, act_before: datetime | None = None) -> None:
        self._progress = progress
        self._budget_ends = progress.clock.elapsed() + progress.transaction.budget.seconds
        # Some time is kept back in which to report.
        self._deadline = act_before and act_before - timedelta(seconds=5)
        self._pauses = 0

    def pause(self, *, not_before: datetime | None = None, wake_at: datetime | None = None) -> bool:
        """Back off, and return True; or return False at once if the budget does not allow it."""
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
        """Wait and check once more, unless that is over budget or could decide nothing."""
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
        """Whether something irreversible may rest on this step. Without a check, its own answer must do."""
        if not can_decide(self._progress, step_id):
            return self._progress.assess()[step_id].state.done
        state = self.look_while(step_id, lambda each: each.state == rules.StepState.ACCEPTED).state
        return state == rules.StepState.CONFIRMED

    def stands(self, step_id: str) -> bool:
        """Whether the step is done, and its check is not still failing to find it."""
        assessment = self.look_while(step_id, _is_missing)
        return assessment.state.done and not _is_missing(assessment)

    def observe(self, set_aside: frozenset[str] = frozenset()) -> list[str]:
        """Read the expectations, again if they are unmet: a system may take a moment to show a write."""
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
