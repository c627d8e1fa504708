"""The words that pages, mail and errors use for each enumerated value.

In a template, `value|label:"outcome"` gives the words, `value|label:"outcome"|badge` a badge, and
`value|hinted:"outcome"` the words with the API's term as a hint. The argument is a key of `TABLES`.

A label's tone sets its colour and icon. `good` is a green tick, so it is only for something that happened.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from escalations.models.choices import (
    STANDING_ORDER,
    Callback,
    Reason,
    RecurringStatus,
    RemediationState,
    Severity,
    State,
    Stopped,
)
from loose_ends_client.rules import (
    AttemptOutcome,
    CheckMethod,
    CheckResult,
    Kind,
    Outcome,
    Pattern,
    ResultOutcome,
    Retry,
    SetAside,
    StepState,
    VerdictReason,
)
from reviewers.grants import Role


class Label(NamedTuple):
    text: str
    tone: str = "plain"

    def __str__(self) -> str:
        return self.text


class Action(NamedTuple):
    """A kind of decision. `to_do` completes "decided to" or "proposed to"."""

    button: str
    asks: str
    submit: str
    to_do: str


STEP_STATES = {
    StepState.CONFIRMED: Label("Happened", "good"),
    StepState.ACCEPTED: Label("Went through, not checked", "good"),
    StepState.DIFFERS: Label("Does not match", "bad"),
    StepState.ABSENT: Label("Did not happen"),
    StepState.COMPENSATED: Label("Undone"),
    StepState.SUBMITTED: Label("May have happened", "doubt"),
    StepState.UNRESOLVED: Label("May have happened", "doubt"),
    StepState.REJECTED: Label("Refused", "bad"),
    StepState.PREPARED: Label("Not run"),
}
NOT_RUN_YET = Label("Not run yet")
SET_ASIDE = {
    SetAside.SKIPPED: Label("Skipped"),
    SetAside.DROPPED: Label("Left out"),
    SetAside.REJECTED: Label("Rejected, not run"),
}
ATTEMPTS = {
    AttemptOutcome.SUCCEEDED: Label("Succeeded", "good"),
    AttemptOutcome.TIMEOUT: Label("Timed out", "doubt"),
    AttemptOutcome.ERROR: Label("Error", "doubt"),
    AttemptOutcome.UNKNOWN: Label("No clear answer", "doubt"),
    AttemptOutcome.REJECTED: Label("Refused", "bad"),
    AttemptOutcome.NOT_SENT: Label("Not sent"),
}
CHECKS = {
    CheckResult.PRESENT: Label("Found", "good"),
    CheckResult.ABSENT: Label("Not found"),
    CheckResult.DIFFERS: Label("Does not match", "bad"),
    CheckResult.UNDONE: Label("Undone"),
    CheckResult.INCONCLUSIVE: Label("Could not tell", "doubt"),
}
# Each completes "checked by".
CHECK_METHODS = {
    CheckMethod.STATUS_ENDPOINT: Label("asking for its status"),
    CheckMethod.CLIENT_REFERENCE: Label("looking up our reference"),
    CheckMethod.RECORD_READ: Label("reading the record"),
    CheckMethod.MANUAL: Label("hand"),
    CheckMethod.SEARCH: Label("searching"),
    CheckMethod.SELF_REPORT: Label("the agent's own account"),
}
READINGS = {
    "met": Label("As expected", "good"),
    "not_met": Label("Not as expected", "bad"),
    "stale": Label("Checked before the last change", "doubt"),
    "not_observed": Label("Not checked", "doubt"),
    "shortened": Label("Too large to compare", "doubt"),
    "outdated": Label("Proves nothing after the edit"),
    "left_out": Label("Step left out"),
}
ACTIONS = {
    Kind.VERIFY: Action(
        "Check again",
        "The agent checks the systems again. It changes nothing.",
        "Ask the agent to check",
        "check again",
    ),
    Kind.RETRY: Action(
        "Retry", "The agent runs the failed step again, then the rest.", "Retry now", "retry the failed step"
    ),
    Kind.CONFIRM: Action(
        "Continue",
        "The step did happen. The agent runs the rest without repeating it.",
        "Continue now",
        "continue without repeating the step",
    ),
    Kind.APPROVE: Action(
        "Approve", "The agent runs the steps that are waiting.", "Approve and run", "run the waiting steps"
    ),
    Kind.SKIP: Action(
        "Skip",
        "The agent leaves this step as it is, and runs the rest.",
        "Skip and run the rest",
        "skip the failed step and run the rest",
    ),
    Kind.COMPENSATE: Action(
        "Undo",
        "The agent undoes what it can, last step first, then stops.",
        "Undo these steps",
        "undo what was done",
    ),
    Kind.REJECT: Action(
        "Reject",
        "The agent does not run the steps that are waiting.",
        "Reject them",
        "reject the waiting steps",
    ),
    Kind.ABORT: Action(
        "Stop",
        "The agent stops for good. Nothing more runs, and nothing is undone.",
        "Stop for good",
        "stop for good",
    ),
}
DECISION_STATES = {
    RemediationState.PROPOSED: Label("Needs a second person", "info"),
    RemediationState.PENDING: Label("Waiting for the agent", "info"),
    RemediationState.STARTED: Label("Running", "info"),
    RemediationState.SUCCEEDED: Label("Carried out", "good"),
    RemediationState.FAILED: Label("Failed", "bad"),
    RemediationState.UNKNOWN: Label("Result unknown", "doubt"),
    RemediationState.CANCELLED: Label("Cancelled"),
    RemediationState.EXPIRED: Label("Not started in time", "warn"),
}
# Each completes "the agent was told".
CALLBACKS = {
    Callback.REQUESTED: "that a decision is waiting",
    Callback.STARTED: "what to do",
    Callback.CLOSED: "that the case has closed",
}
# Each follows the name of a decision.
RESULTS = {
    ResultOutcome.SUCCEEDED: "was carried out",
    ResultOutcome.FAILED: "failed",
    ResultOutcome.UNKNOWN: "has no clear result",
}
OUTCOMES = {
    Outcome.VERIFIED: Label("Completed", "good"),
    Outcome.REPORTED: Label("Completed, not checked"),
    Outcome.SKIPPED: Label("Finished with a step skipped"),
    Outcome.RESUMED: Label("Handed back to the agent"),
    Outcome.COMPENSATED: Label("Undone"),
    Outcome.PARTLY_COMPENSATED: Label("Partly undone", "warn"),
    Outcome.COMPENSATION_REPORTED: Label("Undone, not checked"),
    Outcome.REJECTED: Label("Rejected"),
    Outcome.ABORTED: Label("Stopped"),
    Outcome.SUPERSEDED: Label("Moved to a newer case"),
    Outcome.WITHDRAWN: Label("Taken back by the agent"),
    Outcome.HAPPENED: Label("It happened"),
    Outcome.DID_NOT_HAPPEN: Label("It did not happen"),
    Outcome.ATTESTED: Label("Settled by hand"),
    Outcome.UNKNOWN: Label("Closed without an answer", "doubt"),
}
REASONS = {
    Reason.UNKNOWN_OUTCOME: Label("No clear answer"),
    Reason.REJECTED: Label("Refused or not allowed"),
    Reason.RETRIES_EXHAUSTED: Label("Kept failing"),
    Reason.RECONCILIATION_FAILED: Label("Result not as expected"),
    Reason.COMPENSATION_FAILED: Label("Undo not finished"),
    Reason.APPROVAL_REQUIRED: Label("Approval needed"),
}
STATES = {
    State.OPEN: Label("Open"),
    State.ON_HOLD: Label("On hold"),
    State.AWAITING_APPROVAL: Label("Needs a second person", "info"),
    State.REMEDIATING: Label("With the agent", "info"),
    State.CLOSED: Label("Closed"),
}
PATTERNS = {
    Pattern.PREMATURE_COMMITMENT: Label("Acted too early"),
    Pattern.DUPLICATE_COMMITMENT: Label("Done twice"),
    Pattern.SPLIT_TRUTH: Label("Systems disagree"),
    Pattern.SILENT_INCOMPLETION: Label("Left unfinished"),
}
VERDICTS = {
    VerdictReason.ALREADY_APPLIED: Label("It happened", "good"),
    VerdictReason.DIFFERS: Label("Does not match", "bad"),
    VerdictReason.COMPENSATED: Label("Undone"),
    VerdictReason.AUTHORITY_EXPIRED: Label("Permission expired", "bad"),
    VerdictReason.NEVER_APPLIED: Label("Safe to retry", "info"),
    VerdictReason.PROVEN_ABSENT: Label("Safe to retry", "info"),
    VerdictReason.KEY_PROTECTS: Label("Safe to retry", "info"),
    VerdictReason.NOT_ESTABLISHED: Label("Check first", "doubt"),
}
_LOOK_AGAIN = ACTIONS[Kind.VERIFY]._replace(
    button="Look again",
    asks="Loose Ends reads the provider itself, and asks the agent about the rest. It changes nothing.",
    submit="Look now",
)
# A connection's sign of a write, such as a pending record, is stored as a find that is not authoritative.
UNSETTLED_FIND = Label("No final answer", "doubt")
TABLES: dict[str, Mapping[Any, Label]] = {
    "attempt": ATTEMPTS,
    "check": CHECKS,
    "decision_state": DECISION_STATES,
    "kind": {
        **{kind: Label(action.button) for kind, action in ACTIONS.items()},
        STANDING_ORDER: Label("Continue, by standing order"),
    },
    "method": CHECK_METHODS,
    "outcome": OUTCOMES,
    "pattern": PATTERNS,
    "reason": REASONS,
    "recurring_status": {
        RecurringStatus.OPEN: Label("Open"),
        RecurringStatus.FIXING: Label("Being fixed", "info"),
        RecurringStatus.FIXED: Label("Fixed", "good"),
        RecurringStatus.TOLERATED: Label("Tolerated"),
    },
    "retry": {
        Retry.SAFE: Label("Safe to retry", "info"),
        Retry.CHECK_FIRST: Label("Check first", "doubt"),
        Retry.BLOCKED: Label("Do not retry", "bad"),
    },
    "role": {Role.VIEWER: Label("Viewer"), Role.REVIEWER: Label("Reviewer"), Role.MANAGER: Label("Manager")},
    "set_aside": SET_ASIDE,
    "severity": {
        Severity.CRITICAL: Label("Critical"),
        Severity.HIGH: Label("High"),
        Severity.NORMAL: Label("Normal"),
        Severity.LOW: Label("Low"),
    },
    "state": STATES,
    "step": STEP_STATES,
    "stopped": {
        Stopped.TOO_EARLY: Label("Too early"),
        Stopped.RIGHTLY: Label("At the right time"),
        Stopped.TOO_LATE: Label("Too late"),
    },
    "to_do": {kind: Label(action.to_do) for kind, action in ACTIONS.items()},
    "verdict": VERDICTS,
}


def label(value: object, table: str) -> Label:
    """Return a value's label. A value that the table lacks, as from a URL, is its own label."""
    return TABLES[table].get(value) or Label(str(value))


def action_for(kind: Kind, *, has_lookups: bool) -> Action:
    """Return a decision's words. Where a connection makes the check, that needs no agent."""
    return _LOOK_AGAIN if has_lookups and kind == Kind.VERIFY else ACTIONS[kind]


def decision(kind: str) -> str:
    """Name a decision inside a sentence, such as "the decision to undo what was done"."""
    return "the check" if kind == Kind.VERIFY else f"the decision to {ACTIONS[Kind(kind)].to_do}"


def closed_label(outcome: str) -> Label:
    """Return an outcome's label, in words that also say that the case is closed."""
    text, tone = OUTCOMES[Outcome(outcome)]
    return Label(text if outcome == Outcome.UNKNOWN else f"Closed: {text.lower()}", tone)
