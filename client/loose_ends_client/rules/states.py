"""The state of each step, from its attempts and checks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.records import Attempt, Check, Step
from loose_ends_client.rules.vocabulary import AttemptOutcome, CheckResult, StepState

# Among checks made at the same instant, the one that allows the least wins.
_TIE_ORDER = (CheckResult.ABSENT, CheckResult.PRESENT, CheckResult.UNDONE, CheckResult.DIFFERS)
_STATE_FOUND = {
    CheckResult.PRESENT: StepState.CONFIRMED,
    CheckResult.ABSENT: StepState.ABSENT,
    CheckResult.DIFFERS: StepState.DIFFERS,
    CheckResult.UNDONE: StepState.COMPENSATED,
}


@dataclass(frozen=True, slots=True)
class Finding:
    """A step's state and the evidence that it rests on."""

    step: Step
    state: StepState
    writes: Writes
    deciding_check: Check | None
    undone_by: Step | None = None


def find_states(steps: Sequence[Step]) -> dict[str, Finding]:
    own = {step.id: _own_finding(step) for step in steps}
    undos: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.undoes:
            undos[step.undoes].append(step)

    def confirmed_undo(step: Step, chain: frozenset[str]) -> Step | None:
        # An undo that was itself undone no longer counts. `chain` stops steps that undo each other.
        for undo in undos[step.id]:
            stands = undo.id not in chain and own[undo.id].state == StepState.CONFIRMED
            if stands and not confirmed_undo(undo, chain | {undo.id}):
                return undo
        return None

    findings = dict(own)
    for step in steps:
        if undo := confirmed_undo(step, frozenset({step.id})):
            findings[step.id] = replace(own[step.id], state=StepState.COMPENSATED, undone_by=undo)
    return findings


def _own_finding(step: Step) -> Finding:
    writes = Writes(step.writes)
    deciding = max(
        (check for check in step.checks if writes.could_be_decided_by(check, step.settle_seconds)),
        key=lambda check: (check.at, _TIE_ORDER.index(check.result)),
        default=None,
    )
    return Finding(step, _state(step, writes, deciding), writes, deciding)


def _state(step: Step, writes: Writes, deciding: Check | None) -> StepState:
    if deciding:
        if deciding.result == CheckResult.ABSENT and _ever_present(step):
            return StepState.DIFFERS
        return _STATE_FOUND[deciding.result]
    if any(not _contradicted(step, success) for success in _newest_successes(step)):
        return StepState.ACCEPTED
    if writes.last:
        checked = any(writes.precede_check(check) for check in step.checks)
        return StepState.UNRESOLVED if checked else StepState.SUBMITTED
    if any(attempt.outcome == AttemptOutcome.REJECTED for attempt in step.attempts):
        return StepState.REJECTED
    return StepState.PREPARED


def _ever_present(step: Step) -> bool:
    return any(check.is_authoritative and check.result == CheckResult.PRESENT for check in step.checks)


def _newest_successes(step: Step) -> list[Attempt]:
    """One success per start: a check that contradicts it contradicts that start's earlier ones too."""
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
