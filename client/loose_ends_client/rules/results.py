"""What the steps of a run are taken to have done, given the agent's result."""

from collections.abc import Sequence
from datetime import datetime

from loose_ends_client.rules.records import CLOCK_TOLERANCE, Start, Step
from loose_ends_client.rules.vocabulary import AttemptOutcome, ResultOutcome


def is_new_to(start: Start, at: datetime, arrival: int) -> bool:
    """Whether a record can come from the run that `start` began, rather than being old news sent again."""
    return arrival > start.arrival and at >= start.at - CLOCK_TOLERANCE


def gained_attempts(outcome: ResultOutcome, run: Sequence[Step], start: Start) -> dict[str, AttemptOutcome]:
    """The attempt that each step of the run gains, by id. No result in time is `unknown`."""
    new = {
        step.id: {
            attempt.outcome for attempt in step.attempts if is_new_to(start, attempt.at, attempt.arrival)
        }
        for step in run
    }
    if outcome == ResultOutcome.SUCCEEDED:
        return {step_id: AttemptOutcome.SUCCEEDED for step_id, reported in new.items() if not reported}
    if outcome == ResultOutcome.FAILED and any(new.values()):
        return {}
    return {
        step_id: AttemptOutcome.UNKNOWN
        for step_id, reported in new.items()
        if AttemptOutcome.SUCCEEDED not in reported
    }
