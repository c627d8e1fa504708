"""Work out the state of each step from its attempts and checks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from loose_ends_client.rules.ordering import Writes, disproves, follows, recency
from loose_ends_client.rules.records import CLOCK_TOLERANCE, Attempt, Check, Step
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckMethod, CheckResult, StepState

# Among checks made at the same instant, the most restrictive result wins.
_TIE_ORDER = (CheckResult.ABSENT, CheckResult.PRESENT, CheckResult.UNDONE, CheckResult.DIFFERS)
_STATE_FOUND = {
    CheckResult.PRESENT: StepState.CONFIRMED,
    CheckResult.DIFFERS: StepState.DIFFERS,
    CheckResult.UNDONE: StepState.COMPENSATED,
}


@dataclass(frozen=True, slots=True)
class Finding:
    """A step's state and the evidence that it is based on.

    `doubted_for` is the record that keeps the step unresolved when the rest would settle it: a success or a
    found record that other evidence contradicts, or the withdrawal of a check.
    """

    step: Step
    state: StepState
    writes: Writes
    deciding_check: Check | None
    undone_by: Step | None = None
    doubted_for: Attempt | Check | None = None

    @property
    def found_despite_refusal(self) -> bool:
        """Whether the agent's check found a record though no attempt wrote, and no person confirmed it."""
        if not (self.state.done and self.step.attempts) or self.writes.last:
            return False
        return not any(c.is_by_a_person and c.result == CheckResult.PRESENT for c in self.step.checks)


def find_states(steps: Sequence[Step]) -> dict[str, Finding]:
    own = {step.id: _own_finding(step) for step in steps}
    undos: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.undoes:
            undos[step.undoes].append(step)

    findings = dict(own)
    for step in steps:
        if undo := _confirmed_undo(step, frozenset({step.id}), undos, own):
            findings[step.id] = replace(own[step.id], state=StepState.COMPENSATED, undone_by=undo)
    return findings


def _confirmed_undo(
    step: Step, chain: frozenset[str], undos: dict[str, list[Step]], own: dict[str, Finding]
) -> Step | None:
    # An undo that was itself undone no longer counts. `chain` stops steps that undo each other.
    for undo in undos[step.id]:
        stands = undo.id not in chain and own[undo.id].state == StepState.CONFIRMED
        if (
            stands
            and not written_since(step, own[undo.id])
            and not _confirmed_undo(undo, chain | {undo.id}, undos, own)
        ):
            return undo
    return None


def written_since(step: Step, undo: Finding) -> bool:
    """Return whether the agent reported running the step again after this undo."""
    times = [attempt.at for attempt in undo.step.writes]
    undone_at = max(times, default=undo.deciding_check.at if undo.deciding_check else None)
    return undone_at is not None and any(
        attempt.at > undone_at
        for attempt in step.writes
        if not attempt.gained and (attempt.unapproved or attempt.outcome == AttemptOutcome.SUCCEEDED)
    )


def _own_finding(step: Step) -> Finding:
    writes = Writes(step.writes)
    withdrawal = max((c for c in step.checks if c.withdraws), key=lambda c: (c.arrival, c.at), default=None)
    usable = [check for check in step.checks if withdrawal is None or _is_new_since(withdrawal, check)]
    decisive = [check for check in usable if writes.could_be_decided_by(check, step.settle_seconds)]
    deciding = _newest(decisive)
    if deciding and deciding.result == CheckResult.ABSENT:
        return _finding_after_absence(step, writes, usable, decisive, deciding)
    by_a_person = _newest(check for check in decisive if check.is_by_a_person)
    is_objection = by_a_person and by_a_person.result in (CheckResult.DIFFERS, CheckResult.UNDONE)
    if deciding and deciding.result == CheckResult.PRESENT and is_objection:
        # Prefer the person: the agent's check may test only that a record exists, even a refunded one.
        deciding = by_a_person
    if withdrawal and not deciding and not _was_checked_and_run_again(usable, writes):
        return Finding(step, StepState.UNRESOLVED, writes, None, doubted_for=withdrawal)

    state = _STATE_FOUND[deciding.result] if deciding else _undecided_state(step, writes)
    if state.done:
        signs = [
            check
            for check in step.checks
            if check.result == CheckResult.DIFFERS
            and not check.is_authoritative
            and writes.precede_check(check)
        ]
    else:
        signs = [] if deciding else [c for c in step.checks if c.found_a_record and not writes.last]
    if sign := _newest(check for check in signs if not (deciding and follows(deciding, check))):
        return Finding(step, StepState.UNRESOLVED, writes, None, doubted_for=sign)
    return Finding(step, state, writes, deciding)


def _finding_after_absence(
    step: Step, writes: Writes, usable: list[Check], decisive: list[Check], absence: Check
) -> Finding:
    """Judge a step whose newest check found nothing. It is absent only if nothing else shows a write."""
    last_seen = _newest(check for check in decisive if check.found_a_record)
    if last_seen and last_seen.result == CheckResult.UNDONE:
        return Finding(step, StepState.COMPENSATED, writes, last_seen)
    by_a_person = _newest(c for c in usable if c.is_by_a_person and c.result == CheckResult.ABSENT)

    def is_answered(sighting: Check) -> bool:
        if sighting.is_authoritative and sighting.result == CheckResult.PRESENT:
            return False
        answer = absence if sighting.method == CheckMethod.SELF_REPORT else by_a_person
        return answer is not None and follows(answer, sighting)

    sightings = [check for check in step.checks if check.found_a_record and not is_answered(check)]
    if any(check.is_authoritative and check.result != CheckResult.UNDONE for check in sightings):
        return Finding(step, StepState.DIFFERS, writes, absence)
    successes = (
        attempt
        for attempt in step.attempts
        if attempt.outcome == AttemptOutcome.SUCCEEDED
        and not disproves(by_a_person, attempt, step.settle_seconds)
    )
    if sign := max(successes, key=lambda attempt: attempt.at, default=None) or _newest(sightings):
        return Finding(step, StepState.UNRESOLVED, writes, None, doubted_for=sign)
    return Finding(step, StepState.ABSENT, writes, absence)


def _was_checked_and_run_again(checks: list[Check], writes: Writes) -> bool:
    absences = (c for c in checks if c.is_authoritative and c.result == CheckResult.ABSENT)
    return any(not writes.precede(check.at, check.arrival) for check in absences)


def _undecided_state(step: Step, writes: Writes) -> StepState:
    if any(not _contradicted(step, success) for success in _newest_successes(step)):
        return StepState.ACCEPTED
    if writes.last:
        checked = any(writes.precede_check(check) for check in step.checks)
        return StepState.UNRESOLVED if checked else StepState.SUBMITTED
    if any(attempt.outcome == AttemptOutcome.REJECTED for attempt in step.attempts):
        return StepState.REJECTED
    return StepState.PREPARED


def _newest(checks: Iterable[Check]) -> Check | None:
    return max(checks, key=lambda c: (recency(c), _TIE_ORDER.index(c.result), c.arrival), default=None)


def _is_new_since(withdrawal: Check, check: Check) -> bool:
    return (check.arrival, check.at) > (withdrawal.arrival, withdrawal.at) and (
        check.at >= withdrawal.at - CLOCK_TOLERANCE
    )


def _newest_successes(step: Step) -> list[Attempt]:
    """Return each start's newest success. A check that contradicts it contradicts the earlier ones too."""
    successes = sorted(
        (a for a in step.attempts if a.outcome == AttemptOutcome.SUCCEEDED), key=lambda a: a.at
    )
    return list({(attempt.start, attempt.gained): attempt for attempt in successes}.values())


def _contradicted(step: Step, success: Attempt) -> bool:
    writes = Writes([success])
    return any(
        check.result != CheckResult.PRESENT and writes.could_be_decided_by(check, step.settle_seconds)
        for check in step.checks
    )
