"""Which outcomes the evidence lets a person choose when closing an escalation by hand."""

from collections.abc import Iterator

from escalations.domain.missing_evidence import unchecked_since_restore
from escalations.domain.situation import Situation
from escalations.models import Remediation
from loose_ends_client import rules
from loose_ends_client.rules import Outcome, StepState
from loose_ends_client.rules.edits import json_type
from loose_ends_client.rules.phrases import listed, named, quoted

_RECORD_A_CHECK = "Look in the system and record a check first."
_KNOWN_AS = {
    StepState.CONFIRMED: "happened",
    StepState.ACCEPTED: "went through",
    StepState.DIFFERS: "happened, but does not match what was intended",
    StepState.COMPENSATED: "happened, and was undone",
    StepState.SUBMITTED: "may have happened",
    StepState.UNRESOLVED: "may have happened",
    StepState.ABSENT: "was checked, and not found",
    StepState.REJECTED: "was refused",
    StepState.PREPARED: "never ran",
}
SHOWN_BY = {
    Outcome.HAPPENED: (StepState.CONFIRMED,),
    Outcome.DID_NOT_HAPPEN: (StepState.ABSENT, StepState.REJECTED, StepState.PREPARED),
}


def ending_obstacle(situation: Situation, outcome: Outcome, in_flight: Remediation | None) -> str:
    """Return why the evidence does not support closing with this outcome, or "" if it does.

    `attested` and `unknown` are a person's own statement, so nothing blocks them.
    """
    return next(_obstacles(situation, outcome, in_flight), "") if outcome in SHOWN_BY else ""


def _obstacles(situation: Situation, outcome: Outcome, in_flight: Remediation | None) -> Iterator[str]:
    failed, name = situation.failed, named(situation.failed.step)
    if doubts := [named(each.step) for each in situation.assessments.values() if each.state.in_doubt]:
        yield f"Nobody knows yet whether {listed(doubts, 5)} happened. {_RECORD_A_CHECK}"
    if outcome == Outcome.HAPPENED and failed.state == StepState.ACCEPTED:
        yield f"Nobody has checked {name}. {_RECORD_A_CHECK}"
    for fact in facts_against(situation, outcome):
        yield f"{fact} {_RECORD_A_CHECK}" if failed.state in SHOWN_BY[outcome] else fact
    if _is_absence_too_old(situation):
        yield f"The check that did not find {name} is too old to rely on. {_RECORD_A_CHECK}"
    if unchecked_since_restore(situation.evidence.steps[failed.step.id]):
        yield f"This was restored from a backup, and {name} may have changed since. {_RECORD_A_CHECK}"
    yield from rules.excess_writes(situation.assessments, situation.readings)
    if in_flight and in_flight.run and in_flight.escalation_id != situation.escalation.pk:
        yield "A decision is under way in another case of this transaction. Wait for its result."


def facts_against(situation: Situation, outcome: Outcome) -> Iterator[str]:
    """Yield what the evidence says about the failed step that this outcome denies. Time alone adds none."""
    failed, name = situation.failed, named(situation.failed.step)
    if outcome == Outcome.ATTESTED and _found_wrong_since_closing(situation):
        yield f"{name} {_KNOWN_AS[failed.state]}."
    if outcome not in SHOWN_BY:
        return
    if failed.state not in SHOWN_BY[outcome]:
        yield f"{name} {_KNOWN_AS[failed.state]}."
    if failed.finding.found_despite_refusal:
        yield f"{name} failed but left a record, which may be unfinished."
    for reading in situation.readings:
        if reading.expectation.step == failed.step.id and _contradicts(reading, outcome):
            about = quoted(reading.expectation.description or reading.expectation.id)
            yield f"What was seen for {about} says otherwise."


def _found_wrong_since_closing(situation: Situation) -> bool:
    check, closed_at = situation.failed.finding.deciding_check, situation.escalation.closed_at
    return situation.failed.state == StepState.DIFFERS and bool(check and closed_at and check.at > closed_at)


def _is_absence_too_old(situation: Situation) -> bool:
    failed, check = situation.failed, situation.failed.finding.deciding_check
    if not (failed.state == StepState.ABSENT and failed.step.writes and check):
        return False
    return check.at + situation.conditions.absent_lasts <= situation.now


def _contradicts(reading: rules.Reading, outcome: Outcome) -> bool:
    if not (reading.applies and reading.fresh) or reading.outdated or reading.shortened:
        return False
    if outcome == Outcome.HAPPENED:
        return not reading.matches
    # Other expectations, such as "the books balance", can hold whether or not the step happened.
    expected = reading.expectation.expected
    return reading.matches and json_type(expected) == "a number" and expected != 0
