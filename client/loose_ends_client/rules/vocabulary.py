"""The enumerated values that the rules, the API and the database share."""

from enum import StrEnum, auto


class AttemptOutcome(StrEnum):
    SUCCEEDED = auto()
    TIMEOUT = auto()
    ERROR = auto()
    UNKNOWN = auto()
    REJECTED = auto()
    NOT_SENT = auto()

    @property
    def may_have_written(self) -> bool:
        return self not in (AttemptOutcome.REJECTED, AttemptOutcome.NOT_SENT)


class Unapproved(StrEnum):
    """How an attempt departed from a started remediation."""

    STEP = auto()  # The remediation did not list the step.
    INPUT = auto()


class CheckMethod(StrEnum):
    STATUS_ENDPOINT = auto()
    CLIENT_REFERENCE = auto()
    RECORD_READ = auto()
    MANUAL = auto()
    SEARCH = auto()
    SELF_REPORT = auto()

    def is_authoritative(self, marked: bool | None) -> bool:
        """Return whether a check by this method can be decisive. `marked` is its `authoritative` flag."""
        if self == CheckMethod.SELF_REPORT:
            return False
        return self != CheckMethod.SEARCH if marked is None else marked


class CheckResult(StrEnum):
    PRESENT = auto()
    ABSENT = auto()
    DIFFERS = auto()
    UNDONE = auto()
    INCONCLUSIVE = auto()

    @property
    def found_a_record(self) -> bool:
        return self not in (CheckResult.ABSENT, CheckResult.INCONCLUSIVE)


class StepState(StrEnum):
    COMPENSATED = auto()
    CONFIRMED = auto()
    ABSENT = auto()
    DIFFERS = auto()
    ACCEPTED = auto()
    SUBMITTED = auto()
    UNRESOLVED = auto()
    REJECTED = auto()
    PREPARED = auto()

    @property
    def done(self) -> bool:
        """Whether the step happened as intended, as far as anyone knows."""
        return self in (StepState.CONFIRMED, StepState.ACCEPTED)

    @property
    def applied(self) -> bool:
        return self.done or self == StepState.DIFFERS

    @property
    def in_doubt(self) -> bool:
        return self in (StepState.SUBMITTED, StepState.UNRESOLVED)


class Retry(StrEnum):
    SAFE = auto()
    CHECK_FIRST = auto()
    BLOCKED = auto()


class VerdictReason(StrEnum):
    ALREADY_APPLIED = auto()
    DIFFERS = auto()
    COMPENSATED = auto()
    AUTHORITY_EXPIRED = auto()
    NEVER_APPLIED = auto()
    PROVEN_ABSENT = auto()
    KEY_PROTECTS = auto()
    NOT_ESTABLISHED = auto()


class Kind(StrEnum):
    """The kinds of remediation."""

    VERIFY = auto()
    RETRY = auto()
    CONFIRM = auto()
    APPROVE = auto()
    SKIP = auto()
    COMPENSATE = auto()
    REJECT = auto()
    ABORT = auto()

    @property
    def goes_on(self) -> bool:
        """Whether this kind continues the transaction, rather than checking, undoing or ending it."""
        return self in (Kind.RETRY, Kind.CONFIRM, Kind.APPROVE, Kind.SKIP)

    @property
    def needs_reason(self) -> bool:
        return self in (Kind.SKIP, Kind.REJECT, Kind.ABORT)


class SetAside(StrEnum):
    """How a started remediation took a step out of its transaction."""

    SKIPPED = auto()
    DROPPED = auto()
    REJECTED = auto()


class ResultOutcome(StrEnum):
    """The outcome that an agent reports for a remediation."""

    SUCCEEDED = auto()
    FAILED = auto()
    UNKNOWN = auto()


class Outcome(StrEnum):
    """How an escalation closed."""

    VERIFIED = auto()
    REPORTED = auto()
    SKIPPED = auto()
    RESUMED = auto()
    COMPENSATED = auto()
    PARTLY_COMPENSATED = auto()
    COMPENSATION_REPORTED = auto()
    REJECTED = auto()
    ABORTED = auto()
    SUPERSEDED = auto()
    WITHDRAWN = auto()
    HAPPENED = auto()
    DID_NOT_HAPPEN = auto()
    ATTESTED = auto()
    UNKNOWN = auto()


class Pattern(StrEnum):
    PREMATURE_COMMITMENT = auto()
    DUPLICATE_COMMITMENT = auto()
    SPLIT_TRUTH = auto()
    SILENT_INCOMPLETION = auto()
