"""The immutable records that the rules take and return.

`arrival` orders records by when they were stored. Everything in one request shares a number, and each start
of a remediation has its own. A caller that has no starts can leave it at 0.

If a record arrives with a future timestamp, its `at` is the time when it was stored, and `stated_at` is the
timestamp that it came with. An inferred attempt has a `stated_at` if the agent then said that it had stopped.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from loose_ends_client.rules.vocabulary import (
    AttemptOutcome,
    CheckMethod,
    CheckResult,
    Retry,
    SetAside,
    Unapproved,
    VerdictReason,
)
from loose_ends_client.shortened import is_shortened

DEFAULT_SETTLE_SECONDS = 120
CLOCK_TOLERANCE = timedelta(seconds=10)
# The guard records this error for an attempt that it finds unfinished after a restart, dated at the restart.
# Never reword it.
PROCESS_ENDED = "The agent's process ended during this attempt."


@dataclass(frozen=True, slots=True)
class Start:
    """The moment a runner was given the right to execute a step."""

    arrival: int
    at: datetime
    act_before: datetime
    is_permit: bool = False


@dataclass(frozen=True, slots=True)
class Attempt:
    """One execution of a step, with the key and input that it really used (`None` if it had none).

    `gained` marks an attempt that was inferred rather than reported. Its `at` is when it was inferred.
    """

    at: datetime
    outcome: AttemptOutcome
    idempotency_key: str | None = None
    input: Any = None
    arrival: int = 0
    gained: bool = False
    start: Start | None = None
    stated_at: datetime | None = None
    unapproved: Unapproved | None = None
    # The id of the record that a successful attempt returned.
    reference: str | None = None


@dataclass(frozen=True, slots=True)
class Check:
    """One read of a system. A withdrawn check is replaced by an inconclusive one with `withdraws` set."""

    at: datetime
    method: CheckMethod
    result: CheckResult
    authoritative: bool | None = None
    lag_seconds: float = 0
    reference: str | None = None
    arrival: int = 0
    stated_at: datetime | None = None
    withdraws: bool = False
    # The result is `differs` because more than one record was found.
    duplicate: bool = False
    # The name of the server's connection that looked, if one did.
    connection: str = ""

    @property
    def is_authoritative(self) -> bool:
        return self.method.is_authoritative(self.authoritative)

    @property
    def is_by_a_person(self) -> bool:
        return self.method == CheckMethod.MANUAL and self.is_authoritative

    @property
    def found_a_record(self) -> bool:
        return self.result.found_a_record

    @property
    def whole_reference(self) -> str | None:
        """The reference, or None if it was shortened and so no longer identifies a record."""
        return None if is_shortened(self.reference) else self.reference


@dataclass(frozen=True, slots=True)
class Idempotency:
    key: str
    expires_at: datetime | None = None
    replays_errors: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """One write to one system, with its current idempotency key and input.

    `unedited_input` is what the agent declared, if a reviewer has edited it since.
    """

    id: str
    name: str = ""
    system: str = ""
    input: Any = None
    editable: tuple[str, ...] = ()
    compensation: str = ""
    undoes: str | None = None
    irreversible: bool = False
    commit_point: bool = False
    settle_seconds: float = DEFAULT_SETTLE_SECONDS
    idempotency: Idempotency | None = None
    attempts: tuple[Attempt, ...] = ()
    checks: tuple[Check, ...] = ()
    paused: bool = False
    set_aside: SetAside | None = None
    unedited_input: Any = None
    # The step was known not to have happened when it was set aside.
    left_undone: bool = False

    @property
    def writes(self) -> list[Attempt]:
        """The attempts that may have written."""
        return [attempt for attempt in self.attempts if attempt.outcome.may_have_written]


@dataclass(frozen=True, slots=True)
class Observation:
    at: datetime
    value: Any
    arrival: int = 0
    stated_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Expectation:
    id: str
    expected: Any
    description: str = ""
    step: str | None = None
    observations: tuple[Observation, ...] = ()


@dataclass(frozen=True, slots=True)
class Conditions:
    """What a verdict depends on besides the evidence. Explanations give times in `zone`."""

    now: datetime
    authority_expires_at: datetime | None = None
    absent_lasts: timedelta = timedelta(minutes=60)
    zone: tzinfo = UTC

    @property
    def authority_expired(self) -> bool:
        return self.authority_expires_at is not None and self.authority_expires_at <= self.now


@dataclass(frozen=True, slots=True)
class Verdict:
    retry: Retry
    reason: VerdictReason
    explanation: str
    until: datetime | None = None

    @property
    def safe(self) -> bool:
        return self.retry == Retry.SAFE


@dataclass(frozen=True, slots=True)
class Case:
    """A transaction as one of its escalations sees it.

    `disputed` names paused actions that this escalation describes differently from the stored step.
    """

    steps: tuple[Step, ...]
    failed_step: str
    paused_actions: frozenset[str] = frozenset()
    expectations: tuple[Expectation, ...] = ()
    aborted: bool = False
    disputed: frozenset[str] = frozenset()

    def is_live(self, step: Step) -> bool:
        """Return whether the step must still happen for the transaction to be complete."""
        if step.undoes or step.set_aside:
            return False
        return not step.paused or step.id in self.paused_actions or step.id == self.failed_step

    @property
    def undo_attempted(self) -> bool:
        return any(step.undoes and step.attempts for step in self.steps)
