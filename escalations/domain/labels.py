"""The labels that pages show for states, verdicts and actions. A label's tone sets its colour and icon."""

from typing import NamedTuple

from escalations.models import Escalation
from escalations.models.choices import Reason, State
from loose_ends_client.rules import (
    Assessment,
    AttemptOutcome,
    CheckResult,
    Kind,
    Outcome,
    StepState,
    VerdictReason,
    may_complete_later,
)


class Label(NamedTuple):
    text: str
    tone: str


class Action(NamedTuple):
    button: str
    asks: str
    submit: str


STEP_STATES = {
    StepState.CONFIRMED: Label("Confirmed", "good"),
    StepState.ACCEPTED: Label("Accepted", "good"),
    StepState.DIFFERS: Label("Differs", "bad"),
    StepState.ABSENT: Label("Absent", "plain"),
    StepState.COMPENSATED: Label("Compensated", "plain"),
    StepState.SUBMITTED: Label("Submitted, in doubt", "doubt"),
    StepState.UNRESOLVED: Label("Unresolved, in doubt", "doubt"),
    StepState.REJECTED: Label("Rejected", "bad"),
    StepState.PREPARED: Label("Not run", "plain"),
}
ATTEMPTS = {
    AttemptOutcome.SUCCEEDED: Label("Succeeded", "good"),
    AttemptOutcome.TIMEOUT: Label("Timed out", "doubt"),
    AttemptOutcome.ERROR: Label("Error", "doubt"),
    AttemptOutcome.UNKNOWN: Label("Unknown", "doubt"),
    AttemptOutcome.REJECTED: Label("Rejected", "bad"),
    AttemptOutcome.NOT_SENT: Label("Not sent", "plain"),
}
CHECKS = {
    CheckResult.PRESENT: Label("Present", "good"),
    CheckResult.ABSENT: Label("Absent", "plain"),
    CheckResult.DIFFERS: Label("Differs", "bad"),
    CheckResult.UNDONE: Label("Undone", "plain"),
    CheckResult.INCONCLUSIVE: Label("Inconclusive", "doubt"),
}
READINGS = {
    "met": Label("Met", "good"),
    "not_met": Label("Not met", "bad"),
    "stale": Label("Before the last write", "doubt"),
    "not_observed": Label("Not observed", "doubt"),
    "shortened": Label("Too large to compare", "doubt"),
    "outdated": Label("Proves nothing after the edit", "plain"),
    "left_out": Label("Step left out", "plain"),
}
ACTIONS = {
    Kind.VERIFY: Action(
        "Look again", "The agent checks the systems again. It writes nothing.", "Ask the agent to look"
    ),
    Kind.RETRY: Action("Retry", "The agent repeats the failed step, then goes on.", "Retry now"),
    Kind.CONFIRM: Action(
        "Confirm", "It did happen. The agent goes on without repeating it.", "Confirm and go on"
    ),
    Kind.APPROVE: Action("Approve", "The agent goes on with the paused actions.", "Approve and run"),
    Kind.SKIP: Action("Skip", "The agent goes on without the failed step.", "Skip and go on"),
    Kind.COMPENSATE: Action(
        "Compensate", "The agent undoes what it can, last step first, then stops.", "Undo these steps"
    ),
    Kind.REJECT: Action("Reject", "The agent drops the paused actions.", "Reject them"),
    Kind.ABORT: Action(
        "Abort", "The agent stops for good and leaves things as they are.", "Abort the transaction"
    ),
}
# Each verdict's short text for lists, its headline for the escalation's page, and its tone.
_VERDICTS = {
    VerdictReason.ALREADY_APPLIED: ("It happened", "Do not retry: it happened", "info"),
    VerdictReason.DIFFERS: ("Differs", "Do not retry: the record differs", "bad"),
    VerdictReason.COMPENSATED: ("Undone", "Do not retry: it was undone", "plain"),
    VerdictReason.AUTHORITY_EXPIRED: ("Authority expired", "Cannot go on: the authority has expired", "bad"),
    VerdictReason.NEVER_APPLIED: ("Safe to retry", "A retry is safe: nothing was written", "good"),
    VerdictReason.PROVEN_ABSENT: ("Safe to retry", "A retry is safe: it did not happen", "good"),
    VerdictReason.KEY_PROTECTS: ("Safe to retry", "A retry is safe: its key prevents a duplicate", "good"),
    VerdictReason.NOT_ESTABLISHED: ("Check first", "Check first: a retry could do it twice", "doubt"),
}
_TO_APPROVE = ("To approve", "The agent is waiting for approval", "info")
_BUSY = {
    State.ON_HOLD: Label("On hold", "plain"),
    State.AWAITING_APPROVAL: Label("Needs a second person", "info"),
    State.REMEDIATING: Label("With the agent", "info"),
}
_RETURNED = {
    Reason.RECONCILIATION_FAILED: Label("Not reconciled", "warn"),
    Reason.COMPENSATION_FAILED: Label("Undoing incomplete", "warn"),
}
_OUTCOME_TONES = {Outcome.VERIFIED: "good", Outcome.COMPENSATED: "good", Outcome.UNKNOWN: "doubt"}


def asks_for_approval(escalation: Escalation, reason: str) -> bool:
    return escalation.reason == Reason.APPROVAL_REQUIRED and reason == VerdictReason.NEVER_APPLIED


def headline(escalation: Escalation, reason: str) -> Label:
    _, text, tone = _TO_APPROVE if asks_for_approval(escalation, reason) else _VERDICTS[VerdictReason(reason)]
    return Label(text, tone)


def caution(failed: Assessment) -> Label | None:
    """Return a warning to show instead of the headline, if the usual headline would claim too much."""
    if failed.finding.found_despite_refusal:
        return Label("Do not retry: it failed, but left a record", "warn")
    if failed.verdict.reason == VerdictReason.PROVEN_ABSENT and may_complete_later(failed.step):
        return Label("Take care: it has not happened, but still may", "warn")
    return None


def status_label(escalation: Escalation) -> Label:
    """Return the label that sums up an escalation in a list: its outcome, its state or its verdict."""
    if escalation.is_closed:
        outcome = Outcome(escalation.outcome)
        return Label(f"Closed: {outcome.replace('_', ' ')}", _OUTCOME_TONES.get(outcome, "plain"))
    if escalation.state != State.OPEN:
        return _BUSY[State(escalation.state)]
    if escalation.retest:
        return _RETURNED[Reason(escalation.reason)]
    reason = VerdictReason(escalation.verdict_reason)
    text, _, tone = _TO_APPROVE if asks_for_approval(escalation, reason) else _VERDICTS[reason]
    return Label(text, tone)
