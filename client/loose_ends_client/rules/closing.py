"""Decide whether the evidence closes an escalation, and with which outcome."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from loose_ends_client.rules.duplicates import (
    duplicates,
    is_cleared_by_a_person,
    not_refuted,
    possible_duplicates,
)
from loose_ends_client.rules.edits import json_type
from loose_ends_client.rules.expectations import Reading as Reading
from loose_ends_client.rules.expectations import read_expectations as read_expectations
from loose_ends_client.rules.expectations import values_match as values_match
from loose_ends_client.rules.ordering import SETTLE_MARGIN
from loose_ends_client.rules.phrases import NOT_DONE, named, quoted, span
from loose_ends_client.rules.plans import staying_done, still_to_undo
from loose_ends_client.rules.records import Case, Step
from loose_ends_client.rules.states import written_since
from loose_ends_client.rules.verdicts import Assessment, Assessments
from loose_ends_client.rules.vocabulary import CheckResult, Kind, Outcome, SetAside, StepState, Unapproved

_PUT_IT_RIGHT = "Put that right in the system, then record a check."
_STOPPED_AS = {Kind.REJECT: Outcome.REJECTED, Kind.ABORT: Outcome.ABORTED}
_SET_ASIDE = {SetAside.SKIPPED: "skipped", SetAside.DROPPED: "left out", SetAside.REJECTED: "rejected"}


@dataclass(frozen=True, slots=True)
class Reckoning:
    """Either the outcome to close with, or the gaps that keep the escalation open."""

    outcome: Outcome | None
    gaps: tuple[str, ...] = ()


def closing_test(
    kind: Kind, case: Case, assessments: Assessments, *, more_may_follow: bool = False
) -> Reckoning:
    """Test whether the evidence shows that a remediation of this kind has achieved its purpose.

    `more_may_follow` means that the agent declares its steps one at a time, and has not said that it is done.
    """
    if kind == Kind.COMPENSATE:
        return compensation(assessments)
    if not kind.goes_on:
        ran_anyway = _set_aside_but_done(assessments) if kind == Kind.REJECT else []
        gaps = tuple(dict.fromkeys([*ran_anyway, *_unapproved(assessments)]))
        return Reckoning(None, gaps) if gaps else Reckoning(_STOPPED_AS[kind])
    if more_may_follow:
        # The other expectations may depend on steps that can only run after this closing.
        so_far = tuple(each for each in case.expectations if each.step in assessments)
        reckoning = reconcile(replace(case, expectations=so_far), assessments)
        return Reckoning(Outcome.RESUMED) if reckoning.outcome else reckoning
    reckoning = reconcile(case, assessments)
    return Reckoning(Outcome.SKIPPED) if reckoning.outcome and kind == Kind.SKIP else reckoning


def reconcile(case: Case, assessments: Assessments) -> Reckoning:
    """Test whether every live step is done and every expectation is met, with no extra writes."""
    gaps = ["An undo was attempted."] if case.undo_attempted else []
    gaps += [
        f"{named(each.step)} {NOT_DONE[each.state]}."
        for each in assessments.values()
        if case.is_live(each.step) and not each.state.done
    ]
    readings = read_expectations(case)
    gaps += [*_set_aside_but_done(assessments), *_dropped_but_observed(readings, assessments)]
    gaps += [_unmet(reading) for reading in readings if reading.applies and not reading.met]
    gaps += excess_writes(assessments, readings)
    if gaps:
        return Reckoning(None, tuple(dict.fromkeys(gaps)))
    return Reckoning(Outcome.VERIFIED if _verifies(case, readings) else Outcome.REPORTED)


def _verifies(case: Case, readings: Sequence[Reading]) -> bool:
    """Return whether the expectations verify the result, with a current one for each outdated by an edit."""
    steps, proof = {step.id: step for step in case.steps}, _proof(readings)

    def edited_steps(some: Iterable[Reading]) -> set[str]:
        about = {each.expectation.step if each.expectation.step in steps else None for each in some}
        edited = {step.id for step in case.steps if step.unedited_input is not None and case.is_live(step)}
        return edited if None in about else edited & about

    return bool(proof) and edited_steps(each for each in readings if each.outdated) <= edited_steps(proof)


def _proof(readings: Sequence[Reading]) -> list[Reading]:
    return [reading for reading in readings if reading.applies and not reading.outdated]


def excess_writes(assessments: Assessments, readings: Sequence[Reading] = ()) -> list[str]:
    """Describe each duplicate, possible duplicate and unapproved write. Any of them blocks closing."""
    proof = _proof(readings)
    possible = (gap for each in assessments.values() for gap in _possible_duplicate(each, proof))
    return [*wrong_writes(assessments), *possible]


def wrong_writes(assessments: Assessments) -> list[str]:
    """Describe the uncorrected duplicates and unapproved writes, each with what a person should do."""
    standing = (f"{fact} {_PUT_IT_RIGHT}" for fact in duplicates(assessments, standing=True))
    return [*standing, *_unapproved(assessments)]


def _set_aside_but_done(assessments: Assessments) -> list[str]:
    return [
        _ran_anyway(each.step)
        for each in assessments.values()
        if each.state.applied and (each.step.left_undone or each.step.set_aside == SetAside.DROPPED)
    ]


def _dropped_but_observed(readings: Sequence[Reading], assessments: Assessments) -> Iterator[str]:
    """Describe each dropped action whose expected count or amount is met, which suggests that it ran."""
    for reading in readings:
        expected, about = reading.expectation.expected, assessments.get(reading.expectation.step or "")
        is_dropped = about and about.step.set_aside == SetAside.DROPPED and about.state == StepState.PREPARED
        is_quantity = json_type(expected) == "a number" and expected != 0
        if about and is_dropped and is_quantity and reading.matches:
            name = quoted(reading.expectation.description or reading.expectation.id)
            yield f"{named(about.step)} was left out, yet {name} is as if it had run. Record a check."


def _unapproved(assessments: Assessments) -> Iterator[str]:
    for each in assessments.values():
        step = each.step
        ways = {a.unapproved for a in not_refuted(step, [a for a in step.writes if a.unapproved])}
        if not ways or each.state == StepState.COMPENSATED:
            continue
        if step.set_aside and each.state.applied and Unapproved.STEP in ways:
            # Even if a check finds it as intended, the decision was to leave this step out.
            yield _ran_anyway(step)
        elif is_cleared_by_a_person(step):
            continue
        elif Unapproved.INPUT in ways:
            yield f"{named(step)} ran with other details than were approved. {_PUT_IT_RIGHT}"
        else:
            yield f"{named(step)} was run, but no decision on record included it. {_PUT_IT_RIGHT}"


def _ran_anyway(step: Step) -> str:
    how = _SET_ASIDE[step.set_aside or SetAside.DROPPED]
    return f"{named(step)} was {how}, yet it happened. Undo it, or close this by hand."


def _possible_duplicate(each: Assessment, proof: Sequence[Reading]) -> Iterator[str]:
    step = each.step
    if len(step.attempts) < 2 or each.state.in_doubt:
        return
    settled_at = possible_duplicates(step).settled_at(step.settle_seconds)
    if settled_at is None:
        return
    check_times = [
        check.at - timedelta(seconds=check.lag_seconds)
        for check in step.checks
        if check.is_authoritative
        and check.result != CheckResult.INCONCLUSIVE
        and each.finding.writes.precede_check(check)
    ]
    check_times += [
        r.observation.at for r in proof if r.observation and r.met and r.expectation.step in (step.id, None)
    ]
    if not any(at >= settled_at for at in check_times):
        wait = span(timedelta(seconds=step.settle_seconds) + SETTLE_MARGIN)
        yield (
            f"{named(step)} may happen twice: it was sent more than once without duplicate protection, and "
            f"one attempt got no clear answer. Check it again, at least {wait} after that attempt."
        )


def _unmet(reading: Reading) -> str:
    name = quoted(reading.expectation.description or reading.expectation.id)
    if reading.observation is None:
        return f"{name} has not been checked."
    if not reading.fresh:
        return f"{name} has not been checked since the last change."
    if reading.shortened:
        return f"{name} was too large to send whole, so it proves nothing. Check it, and close by hand."
    return f"{name} is not as expected."


def compensation(assessments: Assessments) -> Reckoning:
    """Test whether every step that can be undone has been, with no extra writes."""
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
    gaps = [f"{named(undo.step)} {NOT_DONE[undo.state]}." for undo in failed]
    tried = {undo.step.undoes for undo in failed}
    gaps += [
        f"{named(step)} has not been undone."
        for step, _ in still_to_undo(assessments)
        if step.id not in tried
    ]
    gaps += [
        f"{named(each.step)} was run again after its undo. {_PUT_IT_RIGHT}"
        for undo in undos
        if (each := assessments.get(undo.step.undoes or ""))
        and (each.state.applied or each.state.in_doubt)
        and written_since(each.step, undo.finding)
    ]
    gaps += excess_writes(assessments)
    if gaps:
        return Reckoning(None, tuple(gaps))
    if any(undo.state == StepState.ACCEPTED for undo in undos):
        return Reckoning(Outcome.COMPENSATION_REPORTED)
    return Reckoning(Outcome.PARTLY_COMPENSATED if staying_done(assessments) else Outcome.COMPENSATED)


def closing_outcome(outcome: Outcome, assessments: Assessments) -> Outcome:
    """Return the outcome, or `unknown` if a step is in doubt and no person has attested a fix."""
    if outcome != Outcome.ATTESTED and any(each.state.in_doubt for each in assessments.values()):
        return Outcome.UNKNOWN
    return outcome


def committed(assessments: Assessments, *, more_may_follow: bool = False) -> Literal["yes", "no", "unknown"]:
    """Return whether the transaction has passed its commit point, which defaults to its last step."""
    forward = [each for each in assessments.values() if not each.step.undoes]
    if more_may_follow and not any(each.step.commit_point for each in forward):
        return "unknown" if forward and (forward[-1].state.applied or forward[-1].state.in_doubt) else "no"
    states = [each.state for each in forward if each.step.commit_point] or [
        each.state for each in forward[-1:]
    ]
    if states and all(state.done for state in states):
        return "yes"
    return "unknown" if any(state.in_doubt or state.applied for state in states) else "no"
