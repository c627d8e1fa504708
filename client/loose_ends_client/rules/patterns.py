"""Detect the four ways a transaction goes wrong, from its evidence."""

from collections.abc import Iterator
from datetime import datetime

from loose_ends_client.rules.duplicates import duplicates, undone_at, undos_of
from loose_ends_client.rules.expectations import Reading, read_expectations
from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.phrases import named, quoted
from loose_ends_client.rules.records import Case, Step
from loose_ends_client.rules.states import written_since
from loose_ends_client.rules.verdicts import Assessments
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult, Pattern, StepState


def find_patterns(
    case: Case, assessments: Assessments, *, finished: bool, readings: list[Reading] | None = None
) -> dict[Pattern, list[str]]:
    """Return each pattern found, with the facts that show it.

    `finished` means that the agent reported the transaction complete, or is overdue. A caller that has
    already read the expectations passes them as `readings`.
    """
    found = {
        Pattern.PREMATURE_COMMITMENT: list(_premature(assessments)),
        Pattern.DUPLICATE_COMMITMENT: list(duplicates(assessments)),
        Pattern.SPLIT_TRUTH: [
            *_records_disagree(assessments),
            *_not_as_expected(case, assessments, readings),
        ],
        Pattern.SILENT_INCOMPLETION: list(_incomplete(case, assessments)) if finished else [],
    }
    return {pattern: facts for pattern, facts in found.items() if facts}


def _premature(assessments: Assessments) -> Iterator[str]:
    """Describe irreversible steps that ran before an earlier step or the commit point was known done."""
    steps = [each.step for each in assessments.values() if not each.step.undoes and not each.step.set_aside]
    if not any(step.irreversible and step.writes for step in steps):
        return
    done_at = {step.id: _first_known_done(step) for step in steps}
    for index, step in enumerate(steps):
        sent_at = min((attempt.at for attempt in step.writes if not attempt.gained), default=None)
        if not step.irreversible or sent_at is None or not assessments[step.id].state.applied:
            continue
        earlier = [other for other in steps[:index] if other.attempts or not other.paused]
        for other in earlier + [later for later in steps[index + 1 :] if later.commit_point]:
            known_at = done_at[other.id]
            if known_at is None or known_at > sent_at:
                yield f"{named(step)} cannot be undone, and ran before {named(other)} was known to be done."
                break


def _first_known_done(step: Step) -> datetime | None:
    absences = [c for c in step.checks if c.is_authoritative and c.result == CheckResult.ABSENT]
    absence = max(absences, key=lambda check: check.at, default=None)
    successes = [
        attempt
        for attempt in step.attempts
        if attempt.outcome == AttemptOutcome.SUCCEEDED
        and not (absence and Writes([attempt]).could_be_decided_by(absence, step.settle_seconds))
    ]
    times = [attempt.start.at if attempt.gained and attempt.start else attempt.at for attempt in successes]
    times += [
        check.at for check in step.checks if check.is_authoritative and check.result == CheckResult.PRESENT
    ]
    return min(times, default=None)


def _records_disagree(assessments: Assessments) -> Iterator[str]:
    undos = undos_of(assessments)
    for each in assessments.values():
        step, check = each.step, each.finding.deciding_check
        undone = undone_at(step, undos[step.id])
        is_gone = check is not None and check.result == CheckResult.ABSENT
        if each.state == StepState.DIFFERS and not is_gone:
            yield f"The record of {named(step)} does not match what was intended."
        elif each.state == StepState.DIFFERS and not any(undo.step.writes for undo in undos[step.id]):
            yield f"{named(step)} was found, and later gone, with no undo between."
        elif each.state == StepState.COMPENSATED and undone and _succeeded_after(step, undone):
            yield f"{named(step)} is recorded as undone, yet it succeeded again after the undo."
        elif any(undo.state.done and written_since(step, undo.finding) for undo in undos[step.id]):
            yield f"{named(step)} was undone, and then run again."


def _succeeded_after(step: Step, moment: datetime) -> bool:
    return any(
        a.outcome == AttemptOutcome.SUCCEEDED and not a.gained and a.at > moment for a in step.attempts
    )


def _not_as_expected(case: Case, assessments: Assessments, readings: list[Reading] | None) -> Iterator[str]:
    if case.undo_attempted:
        # Expectations describe the finished transaction, which is now being undone on purpose.
        return
    all_done = all(each.state.done for each in assessments.values() if case.is_live(each.step))
    for reading in read_expectations(case) if readings is None else readings:
        about = assessments.get(reading.expectation.step or "")
        is_done = about.state.done if about else all_done
        if reading.applies and reading.fresh and not (reading.matches or reading.shortened) and is_done:
            name = quoted(reading.expectation.description or reading.expectation.id)
            yield f"{name} is not as expected, although the work for it is recorded as done."


def _incomplete(case: Case, assessments: Assessments) -> Iterator[str]:
    for each in assessments.values():
        if case.is_live(each.step) and not each.state.applied and each.state != StepState.COMPENSATED:
            yield f"{named(each.step)} was not known to have happened when the agent stopped."
