"""The four ways a transaction goes wrong, read from its evidence."""

from collections.abc import Iterator
from datetime import datetime

from loose_ends_client.rules.closing import read_expectations
from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.phrases import named, quoted
from loose_ends_client.rules.plans import Assessments
from loose_ends_client.rules.records import Case, Step
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult, Pattern, StepState


def find_patterns(case: Case, assessments: Assessments, *, finished: bool) -> dict[Pattern, list[str]]:
    """Each pattern found, with the facts that show it.

    `finished` means that the agent reported the transaction complete, or let its due time pass.
    """
    found = {
        Pattern.PREMATURE_COMMITMENT: list(_premature(assessments)),
        Pattern.DUPLICATE_COMMITMENT: [fact for step in case.steps for fact in _duplicates(step)],
        Pattern.SPLIT_TRUTH: list(_split(case, assessments)),
        Pattern.SILENT_INCOMPLETION: list(_incomplete(assessments)) if finished else [],
    }
    return {pattern: facts for pattern, facts in found.items() if facts}


def _premature(assessments: Assessments) -> Iterator[str]:
    """An irreversible step depends on the steps before it, and on the commit point wherever that is."""
    steps = [each.step for each in assessments.values() if not each.step.undoes and not each.step.set_aside]
    done_at = {step.id: _first_known_done(step) for step in steps}
    for index, step in enumerate(steps):
        sent_at = min((attempt.at for attempt in step.writes if not attempt.gained), default=None)
        if not step.irreversible or sent_at is None or not assessments[step.id].state.applied:
            continue
        earlier = [other for other in steps[:index] if other.attempts or not other.paused]
        for other in earlier + [later for later in steps[index + 1 :] if later.commit_point]:
            known_at = done_at[other.id]
            if known_at is None or known_at > sent_at:
                yield f"{named(step)} is irreversible, and ran before {named(other)} was known to be done."
                break


def _first_known_done(step: Step) -> datetime | None:
    successes = [attempt for attempt in step.attempts if attempt.outcome == AttemptOutcome.SUCCEEDED]
    times = [attempt.start.at if attempt.gained and attempt.start else attempt.at for attempt in successes]
    times += [
        check.at for check in step.checks if check.is_authoritative and check.result == CheckResult.PRESENT
    ]
    return min(times, default=None)


def _duplicates(step: Step) -> Iterator[str]:
    absences = [
        check for check in step.checks if check.is_authoritative and check.result == CheckResult.ABSENT
    ]
    newest_absence = max(absences, key=lambda check: check.at, default=None)
    successes = [
        attempt
        for attempt in step.attempts
        if attempt.outcome == AttemptOutcome.SUCCEEDED
        and not attempt.gained
        and not (
            newest_absence and Writes([attempt]).could_be_decided_by(newest_absence, step.settle_seconds)
        )
    ]
    # Successes under one key are one effect.
    effects = {attempt.idempotency_key or index for index, attempt in enumerate(successes)}
    if len(effects) > 1:
        yield f"{named(step)} succeeded {len(effects)} times with no shared idempotency key."


def _split(case: Case, assessments: Assessments) -> Iterator[str]:
    for each in assessments.values():
        if each.state == StepState.DIFFERS:
            yield f"The record of {named(each.step)} differs from what was intended."
    all_done = all(each.state.done for each in assessments.values() if case.is_live(each.step))
    for reading in read_expectations(case):
        about = assessments.get(reading.expectation.step or "")
        if reading.fresh and not reading.matches and (about.state.done if about else all_done):
            name = quoted(reading.expectation.description or reading.expectation.id)
            yield f"{name} is not as expected, although the work for it is recorded as done."


def _incomplete(assessments: Assessments) -> Iterator[str]:
    for each in assessments.values():
        missing = not each.state.applied and each.state != StepState.COMPENSATED
        if missing and not each.step.undoes and not each.step.set_aside:
            yield f"{named(each.step)} is not known to have happened, yet the agent has stopped."
