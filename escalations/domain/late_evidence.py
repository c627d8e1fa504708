"""Finding where evidence that arrives after an escalation has closed contradicts the closing."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from escalations.domain.endings import facts_against
from escalations.domain.situation import Situation
from loose_ends_client import rules
from loose_ends_client.rules import CLOCK_TOLERANCE, AttemptOutcome, Outcome, Pattern, StepState
from loose_ends_client.rules.phrases import named, quoted

_SAID_TO_BE_RIGHT = (Outcome.VERIFIED, Outcome.REPORTED, Outcome.SKIPPED, Outcome.ATTESTED, Outcome.WITHDRAWN)
_WITH_NO_EXCESS = (
    Outcome.VERIFIED,
    Outcome.REPORTED,
    Outcome.SKIPPED,
    Outcome.RESUMED,
    Outcome.HAPPENED,
    Outcome.DID_NOT_HAPPEN,
)
_NOW = {
    StepState.ABSENT: "a check now finds that it did not happen",
    StepState.DIFFERS: "a check now finds that it does not match",
    StepState.COMPENSATED: "a check now finds it undone",
    StepState.CONFIRMED: "a check now finds that it happened",
}


@dataclass(frozen=True)
class Contradiction:
    step: str
    fact: str


def contradictions(closed: Situation, arrival: int, *, is_result: bool) -> list[Contradiction]:
    """Return the facts in the evidence numbered `arrival` that contradict the closing.

    `is_result` means that the evidence came as the late result of a remediation.
    """
    case = _before(closed.case, arrival)
    before = rules.assess(case.steps, closed.conditions)
    found = []
    for step_id, now in closed.assessments.items():
        if fact := _new_write(before[step_id], now, arrival, is_result) or _changed_by_check(
            before[step_id], now, closed
        ):
            found.append(Contradiction(step_id, fact))
    found += _no_longer_met(case, closed)
    # The closing says nothing of the steps that the agent was given permits for afterwards.
    later = {
        step_id
        for step_id, step in closed.evidence.steps.items()
        if any(permit.follows_id == closed.escalation.pk for permit in step.permits)
    }
    found = [each for each in found if each.step not in later]
    known = rules.find_patterns(case, before, finished=False).get(Pattern.DUPLICATE_COMMITMENT, [])
    changed = [step.id for step, old in zip(closed.case.steps, case.steps, strict=True) if step != old]
    found += [
        Contradiction(changed[0], fact)
        for fact in closed.found_patterns.get(Pattern.DUPLICATE_COMMITMENT, [])
        if fact not in known
    ]
    return found or list(_no_longer_settled(closed, later))


def _no_longer_settled(closed: Situation, later: Set[str]) -> Iterator[Contradiction]:
    """Yield anything that the closing had ruled out and the evidence now shows, such as a doubt.

    A non-authoritative check that finds a record, or a longer settle time, can put a step in doubt again.
    """
    outcome = closed.escalation.outcome
    if outcome in (Outcome.UNKNOWN, Outcome.ATTESTED):
        return
    for step_id, each in closed.assessments.items():
        if each.state.in_doubt and step_id not in later:
            yield Contradiction(step_id, f"Whether {named(each.step)} happened is unknown again.")
    if not closed.failed.state.in_doubt and closed.escalation.failed_step not in later:
        for fact in facts_against(closed, Outcome(outcome)):
            yield Contradiction(closed.escalation.failed_step, fact)
    if outcome in _WITH_NO_EXCESS:
        covered = {step_id: each for step_id, each in closed.assessments.items() if step_id not in later}
        for gap in rules.excess_writes(covered, closed.readings):
            yield Contradiction(closed.escalation.failed_step, gap)


def _before(case: rules.Case, arrival: int) -> rules.Case:
    """Return the case as it was before the evidence numbered `arrival` was stored."""
    steps = tuple(
        replace(
            step,
            attempts=tuple(each for each in step.attempts if each.arrival < arrival),
            checks=tuple(each for each in step.checks if each.arrival < arrival),
        )
        for step in case.steps
    )
    expectations = tuple(
        replace(each, observations=tuple(seen for seen in each.observations if seen.arrival < arrival))
        for each in case.expectations
    )
    return replace(case, steps=steps, expectations=expectations)


def _new_write(was: rules.Assessment, now: rules.Assessment, arrival: int, is_result: bool) -> str | None:
    new = [attempt for attempt in now.step.writes if attempt.arrival == arrival and not attempt.gained]
    if not new:
        return None
    if any(attempt.unapproved == rules.Unapproved.INPUT for attempt in new):
        return f"{named(now.step)} ran with other details than were approved."
    if not _were_allowed_for(new, was, is_result):
        return f"{named(now.step)} was run after the case closed, or nobody knew of that run at the closing."
    succeeded = any(attempt.outcome == AttemptOutcome.SUCCEEDED for attempt in new)
    if succeeded and not was.state.applied and was.state != StepState.COMPENSATED:
        return f"{named(now.step)} was not known to have happened, and the agent now reports that it did."
    return None


def _were_allowed_for(new: list[rules.Attempt], was: rules.Assessment, is_result: bool) -> bool:
    """Return whether the closing already accounted for all these newly reported attempts.

    It did if each is older than the check that decided the step, or is the one that Loose Ends had inferred.
    """
    inferred = [attempt for attempt in was.step.writes if attempt.gained]
    check = was.finding.deciding_check
    covered_until = max([a.at for a in inferred] + ([check.at] if check else []), default=None)
    later = [attempt for attempt in new if covered_until is None or attempt.at >= covered_until]
    if len(later) != 1 or not is_result or (start := later[0].start) is None:
        return not later
    # A start allows one execution, which may end as late as `act_before`.
    of_that_run = [attempt for attempt in was.step.writes if attempt.start == start]
    in_time = later[0].at <= start.act_before + CLOCK_TOLERANCE
    return in_time and bool(of_that_run) and all(attempt.gained for attempt in of_that_run)


def _changed_by_check(was: rules.Assessment, now: rules.Assessment, closed: Situation) -> str | None:
    if now.step.checks == was.step.checks or now.state == was.state:
        return None
    if was.state.done:
        is_undone = any(step.undoes == now.step.id and step.writes for step in closed.case.steps)
        if now.state.done or is_undone:
            return None
        return f"{named(now.step)} was taken as done, and {_NOW.get(now.state, 'that is no longer certain')}."
    # Whoever attested may have done the step by hand, and what was in doubt was always known to be possible.
    may_stand = was.state.in_doubt or was.state.applied or closed.escalation.outcome == Outcome.ATTESTED
    if now.state == StepState.DIFFERS or (now.state == StepState.CONFIRMED and not may_stand):
        return f"{named(now.step)} was not taken as done, and {_NOW[now.state]}."
    return None


def _no_longer_met(case: rules.Case, closed: Situation) -> Iterator[Contradiction]:
    if closed.case.undo_attempted:
        return
    for was, now in zip(rules.read_expectations(case), closed.readings, strict=True):
        if not now.applies or not now.fresh or now.matches or now.observation == was.observation:
            continue
        if now.shortened:
            continue
        repeats = was.observation and now.observation and was.observation.value == now.observation.value
        if was.met or (closed.escalation.outcome in _SAID_TO_BE_RIGHT and not repeats):
            about = now.expectation.step if now.expectation.step in closed.assessments else None
            name = quoted(now.expectation.description or now.expectation.id)
            yield Contradiction(about or closed.escalation.failed_step, f"{name} is no longer as expected.")
