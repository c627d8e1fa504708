"""The headline and the badge that say what is safe to do with a case, or how it ended."""

from typing import NamedTuple

from escalations.domain.labels import REASONS, STATES, VERDICTS, Label, closed_label
from escalations.domain.standing import Standing
from escalations.models import Escalation
from escalations.models.choices import Reason, State
from loose_ends_client.rules import VerdictReason


class _Caution(NamedTuple):
    """What to show in place of a verdict that would claim too much."""

    verdict: VerdictReason
    badge: Label
    headline: Label


_HEADLINES = {
    VerdictReason.ALREADY_APPLIED: "Do not retry: it happened",
    VerdictReason.DIFFERS: "Do not retry: the record does not match",
    VerdictReason.COMPENSATED: "Do not retry: it was undone",
    VerdictReason.AUTHORITY_EXPIRED: "Cannot go on: the agent's permission has expired",
    VerdictReason.NEVER_APPLIED: "A retry is safe: it did not happen",
    VerdictReason.PROVEN_ABSENT: "A retry is safe: it did not happen",
    VerdictReason.KEY_PROTECTS: "A retry is safe: it cannot happen twice",
    VerdictReason.NOT_ESTABLISHED: "Check first: a retry could do it twice",
}
_CAUTIONS: dict[str, _Caution] = {
    Standing.REFUSED: _Caution(
        VerdictReason.NEVER_APPLIED,
        Label("Refused", "bad"),
        Label("It did not happen: fix the cause, then a retry is safe", "warn"),
    ),
    Standing.HAPPENED_BUT_ANOTHER_FAILED: _Caution(
        VerdictReason.ALREADY_APPLIED,
        Label("Partly done", "warn"),
        Label("Do not retry: it happened, but another step needs attention", "warn"),
    ),
    Standing.LEFT_A_RECORD: _Caution(
        VerdictReason.ALREADY_APPLIED,
        Label("Left a record", "warn"),
        Label("Do not retry: it failed, but left a record", "warn"),
    ),
    Standing.MAY_STILL_HAPPEN: _Caution(
        VerdictReason.PROVEN_ABSENT,
        Label("May still happen", "warn"),
        Label("Take care: it has not happened, but still may", "warn"),
    ),
}


def asks_for_approval(escalation: Escalation, reason: str) -> bool:
    is_asking = escalation.reason == Reason.APPROVAL_REQUIRED and escalation.step_standing != Standing.REFUSED
    return is_asking and reason == VerdictReason.NEVER_APPLIED


def headline(escalation: Escalation, reason: str) -> Label:
    if asks_for_approval(escalation, reason):
        return Label("The agent is waiting for approval", "info")
    return Label(_HEADLINES[VerdictReason(reason)], VERDICTS[VerdictReason(reason)].tone)


def stored_headline(escalation: Escalation) -> Label:
    """Return the headline from the escalation's own columns, without loading its evidence."""
    if escalation.is_closed:
        return closed_label(escalation.outcome)
    reason = escalation.verdict_reason
    return caution(escalation.step_standing, reason) or headline(escalation, reason)


def caution(standing: str, reason: str) -> Label | None:
    """Return a warning to show instead of the headline, if the usual headline would claim too much."""
    found = _caution_for(standing, reason)
    return found.headline if found else None


def _caution_for(standing: str, reason: str) -> _Caution | None:
    found = _CAUTIONS.get(standing)
    return found if found and found.verdict == reason else None


def status_label(escalation: Escalation) -> Label:
    """Return the label that sums up an escalation in a list: its outcome, its state or its verdict."""
    if escalation.is_in_question:
        return Label("Closed, now in question", "warn")
    if escalation.is_closed:
        closed = closed_label(escalation.outcome)
        return Label(f"{closed}, later questioned") if escalation.follow_up else closed
    if escalation.state != State.OPEN:
        return STATES[State(escalation.state)]
    if escalation.retest:
        return Label(REASONS[Reason(escalation.reason)].text, "warn")
    if asks_for_approval(escalation, escalation.verdict_reason):
        return Label("To approve", "info")
    if found := _caution_for(escalation.step_standing, escalation.verdict_reason):
        return found.badge
    return VERDICTS[VerdictReason(escalation.verdict_reason)]
