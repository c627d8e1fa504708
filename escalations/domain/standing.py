"""How a case stands now, in the one sentence that heads its page and its row."""

from enum import StrEnum, auto
from typing import NamedTuple

from escalations.domain.situation import Situation
from escalations.models import Escalation
from escalations.models.choices import Reason, State
from loose_ends_client import rules
from loose_ends_client.rules import Kind, Outcome, StepState, VerdictReason


class Standing(StrEnum):
    """What is known about the failed step."""

    HAPPENED = auto()
    HAPPENED_BUT_ANOTHER_FAILED = auto()
    LEFT_A_RECORD = auto()
    DIFFERS = auto()
    UNDONE = auto()
    IN_DOUBT = auto()
    MAY_STILL_HAPPEN = auto()
    ABSENT = auto()
    REFUSED = auto()
    NOT_RUN = auto()


class Heading(NamedTuple):
    """A sentence about a step. The step's name comes from an agent, so templates put it in."""

    before: str
    after: str


_BY_STATE = {
    StepState.CONFIRMED: Standing.HAPPENED,
    StepState.ACCEPTED: Standing.HAPPENED,
    StepState.DIFFERS: Standing.DIFFERS,
    StepState.COMPENSATED: Standing.UNDONE,
    StepState.SUBMITTED: Standing.IN_DOUBT,
    StepState.UNRESOLVED: Standing.IN_DOUBT,
    StepState.ABSENT: Standing.ABSENT,
    StepState.REJECTED: Standing.REFUSED,
    StepState.PREPARED: Standing.NOT_RUN,
}
_FACTS = {
    Standing.HAPPENED: "happened",
    Standing.HAPPENED_BUT_ANOTHER_FAILED: "happened, but another step needs attention",
    Standing.LEFT_A_RECORD: "failed, but left a record",
    Standing.DIFFERS: "happened, but not as intended",
    Standing.UNDONE: "was undone",
    Standing.IN_DOUBT: "may have happened",
    Standing.MAY_STILL_HAPPEN: "has not happened, but still may",
    Standing.ABSENT: "did not happen",
    Standing.REFUSED: "was refused",
    Standing.NOT_RUN: "has not run yet",
}
# For a case from before `step_standing` was added, until the sweep has filled that in.
_FACTS_BY_VERDICT = {
    VerdictReason.ALREADY_APPLIED: _FACTS[Standing.HAPPENED],
    VerdictReason.DIFFERS: _FACTS[Standing.DIFFERS],
    VerdictReason.COMPENSATED: _FACTS[Standing.UNDONE],
    VerdictReason.AUTHORITY_EXPIRED: "was held up when the agent's permission expired",
    VerdictReason.NEVER_APPLIED: "was refused or not run",
    VerdictReason.PROVEN_ABSENT: _FACTS[Standing.ABSENT],
    VerdictReason.KEY_PROTECTS: _FACTS[Standing.IN_DOUBT],
    VerdictReason.NOT_ESTABLISHED: _FACTS[Standing.IN_DOUBT],
}


def needs_attention(each: rules.Assessment) -> bool:
    troubled = each.state.in_doubt or each.state in (StepState.REJECTED, StepState.DIFFERS)
    return troubled and not each.step.set_aside


def standing_of(situation: Situation) -> Standing:
    failed, assessments = situation.failed, situation.assessments
    if failed.state.done and failed.finding.found_despite_refusal:
        return Standing.LEFT_A_RECORD
    if failed.state.done and any(map(needs_attention, assessments.values())):
        return Standing.HAPPENED_BUT_ANOTHER_FAILED
    if failed.state == StepState.ABSENT:
        if rules.may_complete_later(failed.step):
            return Standing.MAY_STILL_HAPPEN
        if not failed.step.writes:
            return Standing.REFUSED if was_refused(failed) else Standing.NOT_RUN
        is_check_old = failed.verdict.reason in (
            VerdictReason.NOT_ESTABLISHED,
            VerdictReason.KEY_PROTECTS,
        )
        # A check ages only as a ground for the next decision, and a closed case has none.
        if is_check_old and not situation.escalation.is_closed:
            return Standing.IN_DOUBT
    return _BY_STATE[failed.state]


def was_refused(each: rules.Assessment) -> bool:
    """Return whether the system refused the step's last attempt, and nothing suggests that it happened."""
    last = max(each.step.attempts, key=lambda attempt: (attempt.arrival, attempt.at), default=None)
    is_refusal = last is not None and last.outcome == rules.AttemptOutcome.REJECTED
    return is_refusal and each.state in (StepState.REJECTED, StepState.ABSENT)


def heading(escalation: Escalation, standing: Standing | None = None) -> Heading:
    """Return the sentence about the failed step. Without `standing`, use the copy that is kept for lists."""
    if standing is None and escalation.step_standing:
        standing = Standing(escalation.step_standing)
    fact = _FACTS[standing] if standing else _FACTS_BY_VERDICT[VerdictReason(escalation.verdict_reason)]
    if escalation.is_in_question:
        return Heading("The closing of", "is in question")
    if escalation.is_closed:
        if escalation.outcome == Outcome.ATTESTED:
            return Heading("", "was settled by hand")
        return Heading("Closed:", "was not run" if standing == Standing.NOT_RUN else fact)
    if escalation.state == State.REMEDIATING:
        return Heading("", "is with the agent")
    if escalation.state == State.AWAITING_APPROVAL:
        return Heading("The decision on", "needs a second person")
    if standing == Standing.NOT_RUN and escalation.reason == Reason.APPROVAL_REQUIRED:
        fact = "needs approval"
    if escalation.state == State.ON_HOLD:
        return Heading("On hold:", fact)
    if escalation.retest:
        return Heading("Not fully undone:" if escalation.retest == Kind.COMPENSATE else "Not finished:", fact)
    return Heading("", fact)
