"""Whether the evidence closes an escalation, and with which outcome."""

from dataclasses import dataclass
from typing import Any, Literal

from loose_ends_client.exact_json import canonical
from loose_ends_client.redaction import REDACTED
from loose_ends_client.rules.ordering import Writes
from loose_ends_client.rules.phrases import named, quoted
from loose_ends_client.rules.plans import Assessments, staying_done, still_to_undo
from loose_ends_client.rules.records import Case, Expectation, Observation
from loose_ends_client.rules.vocabulary import Outcome, StepState

_NOT_DONE = {
    StepState.COMPENSATED: "has been undone",
    StepState.ABSENT: "did not happen",
    StepState.DIFFERS: "differs from what was intended",
    StepState.SUBMITTED: "may or may not have happened",
    StepState.UNRESOLVED: "may or may not have happened",
    StepState.REJECTED: "was refused",
    StepState.PREPARED: "has not run",
}


@dataclass(frozen=True, slots=True)
class Reading:
    """An expectation beside its newest observation. `fresh` means made after the write that it is about."""

    expectation: Expectation
    observation: Observation | None
    fresh: bool
    matches: bool
    applies: bool

    @property
    def met(self) -> bool:
        return self.fresh and self.matches


@dataclass(frozen=True, slots=True)
class Reckoning:
    """Either the outcome to close with, or the gaps that keep the escalation open."""

    outcome: Outcome | None
    gaps: tuple[str, ...] = ()


def read_expectations(case: Case) -> list[Reading]:
    steps = {step.id: step for step in case.steps}
    writes = {step.id: Writes(step.writes) for step in case.steps}
    all_writes = Writes(attempt for step in case.steps for attempt in step.writes)
    readings = []
    for expectation in case.expectations:
        step = steps.get(expectation.step or "")
        last = writes[step.id] if step else all_writes
        fresh = [seen for seen in expectation.observations if last.precede(seen.at, seen.arrival)]
        newest = max(
            fresh or expectation.observations, key=lambda seen: (seen.at, seen.arrival), default=None
        )
        matches = newest is not None and values_match(expectation.expected, newest.value)
        readings.append(Reading(expectation, newest, bool(fresh), matches, not step or case.is_live(step)))
    return readings


def values_match(expected: Any, observed: Any) -> bool:
    # Two different secrets look alike once they are removed.
    text = canonical(expected)
    return REDACTED not in text and text == canonical(observed)


def reconcile(case: Case, assessments: Assessments) -> Reckoning:
    gaps = ["An undo was attempted."] if case.undo_attempted else []
    gaps += [
        f"{named(each.step)} {_NOT_DONE[each.state]}."
        for each in assessments.values()
        if case.is_live(each.step) and not each.state.done
    ]
    readings = [reading for reading in read_expectations(case) if reading.applies]
    gaps += [_unmet(reading) for reading in readings if not reading.met]
    if gaps:
        return Reckoning(None, tuple(gaps))
    return Reckoning(Outcome.VERIFIED if readings else Outcome.REPORTED)


def _unmet(reading: Reading) -> str:
    name = quoted(reading.expectation.description or reading.expectation.id)
    if reading.observation is None:
        return f"{name} has not been observed."
    if not reading.fresh:
        return f"{name} has not been observed since the last write."
    return f"{name} is not as expected."


def compensation(assessments: Assessments) -> Reckoning:
    undos = [
        each
        for each in assessments.values()
        if each.step.undoes and (each.step.attempts or each.state.applied)
    ]
    undone = {undo.step.undoes for undo in undos if undo.state.done}
    failed = [
        undo
        for undo in undos
        if not undo.state.done
        and (undo.step.undoes not in undone or undo.state.applied or undo.state.in_doubt)
    ]
    gaps = [f"{named(undo.step)} {_NOT_DONE[undo.state]}." for undo in failed]
    tried = {undo.step.undoes for undo in failed}
    gaps += [
        f"{named(step)} has not been undone."
        for step, _ in still_to_undo(assessments)
        if step.id not in tried
    ]
    if gaps:
        return Reckoning(None, tuple(gaps))
    if any(undo.state == StepState.ACCEPTED for undo in undos):
        return Reckoning(Outcome.COMPENSATION_REPORTED)
    return Reckoning(Outcome.PARTLY_COMPENSATED if staying_done(assessments) else Outcome.COMPENSATED)


def closing_outcome(outcome: Outcome, assessments: Assessments) -> Outcome:
    """An unknown stays an unknown, unless a person attests that it was put right."""
    if outcome != Outcome.ATTESTED and any(each.state.in_doubt for each in assessments.values()):
        return Outcome.UNKNOWN
    return outcome


def committed(assessments: Assessments) -> Literal["yes", "no", "unknown"]:
    """Whether the transaction has passed its commit point. With none marked, that is its last step."""
    forward = [each for each in assessments.values() if not each.step.undoes]
    states = [each.state for each in forward if each.step.commit_point] or [
        each.state for each in forward[-1:]
    ]
    if states and all(state.done for state in states):
        return "yes"
    return "unknown" if any(state.in_doubt or state.applied for state in states) else "no"
