"""The rules that judge evidence, as pure functions shared by the server and the client.

`assess` gives each step its state and verdict. `plan` says what a remediation would run, or what blocks it.
`closing_test` says whether the evidence closes an escalation.
"""

from loose_ends_client.rules.cautions import cautions
from loose_ends_client.rules.closing import (
    Reckoning,
    closing_outcome,
    closing_test,
    committed,
    compensation,
    excess_writes,
    reconcile,
    wrong_writes,
)
from loose_ends_client.rules.edits import EditError, Edits, raises_a_number
from loose_ends_client.rules.expectations import Reading, read_expectations
from loose_ends_client.rules.idempotency import may_complete_later
from loose_ends_client.rules.ordering import dated
from loose_ends_client.rules.patterns import find_patterns
from loose_ends_client.rules.plans import Plan, PlannedStep, plan
from loose_ends_client.rules.records import (
    CLOCK_TOLERANCE,
    DEFAULT_SETTLE_SECONDS,
    Attempt,
    Case,
    Check,
    Conditions,
    Expectation,
    Idempotency,
    Observation,
    Start,
    Step,
    Verdict,
)
from loose_ends_client.rules.results import gained_attempts, is_new_to, unapproved
from loose_ends_client.rules.states import Finding
from loose_ends_client.rules.verdicts import Assessment, assess
from loose_ends_client.rules.vocabulary import (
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
    Unapproved,
    VerdictReason,
)
from loose_ends_client.rules.wire import read_expectation, read_step

__all__ = [
    "CLOCK_TOLERANCE",
    "DEFAULT_SETTLE_SECONDS",
    "Assessment",
    "Attempt",
    "AttemptOutcome",
    "Case",
    "Check",
    "CheckMethod",
    "CheckResult",
    "Conditions",
    "EditError",
    "Edits",
    "Expectation",
    "Finding",
    "Idempotency",
    "Kind",
    "Observation",
    "Outcome",
    "Pattern",
    "Plan",
    "PlannedStep",
    "Reading",
    "Reckoning",
    "ResultOutcome",
    "Retry",
    "SetAside",
    "Start",
    "Step",
    "StepState",
    "Unapproved",
    "Verdict",
    "VerdictReason",
    "assess",
    "cautions",
    "closing_outcome",
    "closing_test",
    "committed",
    "compensation",
    "dated",
    "excess_writes",
    "find_patterns",
    "gained_attempts",
    "is_new_to",
    "may_complete_later",
    "plan",
    "raises_a_number",
    "read_expectation",
    "read_expectations",
    "read_step",
    "reconcile",
    "unapproved",
    "wrong_writes",
]
