"""What the steps of a run are taken to have done, given the agent's result."""

from collections.abc import Sequence
from datetime import datetime

from loose_ends_client.rules.ordering import ended_by
from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Start, Step
from loose_ends_client.rules.states import find_states
from loose_ends_client.rules.vocabulary import AttemptOutcome, ResultOutcome, Unapproved


def is_new_to(start: Start, at: datetime, arrival: int) -> bool:
    """Whether a record can come from the run that `start` began, rather than being old news sent again."""
    return arrival > start.arrival and at >= start.at - CLOCK_TOLERANCE


def unapproved(at: datetime, left_out_at: datetime | None, *, has_other_input: bool) -> Unapproved | None:
    """How an attempt that has just been reported departs from what was decided, if it does.

    `left_out_at` is when a remediation started without this step, if none has listed it since.
    `has_other_input` means that a remediation ran it, and approved other input than the attempt used.
    """
    if left_out_at is not None and at >= left_out_at - CLOCK_TOLERANCE:
        return Unapproved.STEP
    return Unapproved.INPUT if has_other_input else None


def gained_attempts(
    outcome: ResultOutcome, run: Sequence[Step], start: Start, arrival: int = 0
) -> dict[str, AttemptOutcome]:
    """The attempt that each step of the run gains, by id. No result in time is `unknown`.

    `arrival` is the result's, which tells the attempts that came with it from those that came before.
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
    """The new attempts, less any that an earlier runner, never heard from, could have made instead."""
    silent = (a for a in step.attempts if a.gained and a.start and a.outcome == AttemptOutcome.UNKNOWN)
    silent_until = max((ended_by(attempt) + CLOCK_TOLERANCE for attempt in silent), default=None)
    return [
        attempt
        for attempt in step.attempts
        if is_new_to(start, attempt.at, attempt.arrival)
        and (attempt.arrival >= arrival or silent_until is None or attempt.at > silent_until)
    ]
