"""Infer what the steps of a remediation did from the result that the agent reported."""

from collections.abc import Sequence
from datetime import datetime

from loose_ends_client.rules.ordering import ended_by
from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Start, Step
from loose_ends_client.rules.states import find_states
from loose_ends_client.rules.vocabulary import AttemptOutcome, ResultOutcome, Unapproved


def is_new_to(start: Start, at: datetime, arrival: int) -> bool:
    """Return whether a record can come from the run that `start` began, and is not an old one resent."""
    return arrival > start.arrival and at >= start.at - CLOCK_TOLERANCE


def unapproved(at: datetime, left_out_at: datetime | None, *, has_other_input: bool) -> Unapproved | None:
    """Return how a newly reported attempt departs from what was decided, or None if it does not.

    `left_out_at` is when a remediation started without this step, if none has listed it since.
    `has_other_input` means that a remediation ran the step, but approved different input.
    """
    if left_out_at is not None and at >= left_out_at - CLOCK_TOLERANCE:
        return Unapproved.STEP
    return Unapproved.INPUT if has_other_input else None


def gained_attempts(
    outcome: ResultOutcome, run: Sequence[Step], start: Start, arrival: int = 0
) -> dict[str, AttemptOutcome]:
    """Return the attempt to infer for each step of the run, by id. A missing result is `unknown`.

    `arrival` is the result's arrival number, which separates the attempts sent with it from earlier ones.
    """
    new = {step.id: _attempts_of_run(step, start, arrival) for step in run}
    if outcome == ResultOutcome.FAILED and any(new.values()):
        return {}
    unproven = [
        step for step in run if all(attempt.outcome != AttemptOutcome.SUCCEEDED for attempt in new[step.id])
    ]
    if outcome != ResultOutcome.SUCCEEDED:
        return {step.id: AttemptOutcome.UNKNOWN for step in unproven}

    gained = {}
    findings = find_states(unproven)
    for step in unproven:
        if not new[step.id]:
            gained[step.id] = AttemptOutcome.SUCCEEDED
        elif all(a.arrival < arrival for a in new[step.id]) and not findings[step.id].state.applied:
            # The runner reported a failure, and later success. It may well have tried again in between.
            gained[step.id] = AttemptOutcome.UNKNOWN
    return gained


def _attempts_of_run(step: Step, start: Start, arrival: int) -> list[Attempt]:
    """Return this run's attempts, except any that an earlier runner which never reported could have made."""
    silent = (a for a in step.attempts if a.gained and a.start and a.outcome == AttemptOutcome.UNKNOWN)
    silent_until = max((ended_by(attempt) + CLOCK_TOLERANCE for attempt in silent), default=None)
    return [
        attempt
        for attempt in step.attempts
        if is_new_to(start, attempt.at, attempt.arrival)
        and (attempt.arrival >= arrival or silent_until is None or attempt.at > silent_until)
    ]
