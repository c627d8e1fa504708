"""The enumerated values of escalations, remediations, deliveries and events."""

from enum import StrEnum, auto


class Reason(StrEnum):
    UNKNOWN_OUTCOME = auto()
    REJECTED = auto()
    RETRIES_EXHAUSTED = auto()
    RECONCILIATION_FAILED = auto()
    COMPENSATION_FAILED = auto()
    APPROVAL_REQUIRED = auto()


class Severity(StrEnum):
    """The severities, most urgent first."""

    CRITICAL = auto()
    HIGH = auto()
    NORMAL = auto()
    LOW = auto()


class State(StrEnum):
    OPEN = auto()
    ON_HOLD = auto()
    AWAITING_APPROVAL = auto()
    REMEDIATING = auto()
    CLOSED = auto()


class RoutedBy(StrEnum):
    """Why an escalation is in its queue."""

    RULE = auto()
    AGENT = auto()
    FALLBACK = auto()
    TRANSACTION = auto()
    TRANSFER = auto()


class Origin(StrEnum):
    """What opened an escalation: a handoff, an overdue agent, late evidence, or a long wait for a name."""

    HANDOFF = auto()
    SILENCE = auto()
    LATE_EVIDENCE = auto()
    CONFLICT = auto()


class FollowUp(StrEnum):
    """How the work on later evidence stands, for a closing that this evidence called into question."""

    OPEN = auto()
    CLOSED = auto()


class Stopped(StrEnum):
    """A reviewer's view of whether the agent stopped at the right moment."""

    TOO_EARLY = auto()
    RIGHTLY = auto()
    TOO_LATE = auto()


class RecurringStatus(StrEnum):
    OPEN = auto()
    FIXING = auto()
    FIXED = auto()
    TOLERATED = auto()


class RemediationState(StrEnum):
    PROPOSED = auto()
    PENDING = auto()
    STARTED = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    UNKNOWN = auto()
    CANCELLED = auto()
    EXPIRED = auto()


# In an escalation's `endings`, this stands in place of the kind for a decision made by a standing order.
STANDING_ORDER = "standing_order"
NOT_STARTED = (RemediationState.PROPOSED.value, RemediationState.PENDING.value)
IN_FLIGHT = (*NOT_STARTED, RemediationState.STARTED.value)


class Callback(StrEnum):
    REQUESTED = "remediation.requested"
    STARTED = "remediation.started"
    CLOSED = "escalation.closed"


class DeliveryState(StrEnum):
    PENDING = auto()
    DELIVERED = auto()
    ABANDONED = auto()


class IncidentState(StrEnum):
    TRIGGERED = auto()
    ACKNOWLEDGED = auto()
    RESOLVED = auto()


class Topic(StrEnum):
    """What a notification is about."""

    ARRIVAL = auto()
    ASSIGNMENT = auto()
    RETURN = auto()
    PROPOSAL = auto()
    LAPSE_WARNING = auto()
    CLAIM_LAPSED = auto()
    WOKEN = auto()
    DEADLINE = auto()
    MENTION = auto()
    OTHER = auto()


class EventKind(StrEnum):
    HANDED_OVER = auto()
    EVIDENCE_ADDED = auto()
    EVIDENCE_REFUSED = auto()
    CHECK_WITHDRAWN = auto()
    CLAIMED = auto()
    RELEASED = auto()
    TRANSFERRED = auto()
    ASSIGNED = auto()
    HELD = auto()
    WOKEN = auto()
    CLAIM_LAPSED = auto()
    LAPSE_WARNING = auto()
    DEADLINE_MISSED = auto()
    NOTE = auto()
    AUTHORITY_RENEWED = auto()
    PROPOSED = auto()
    DECIDED = auto()
    APPROVED = auto()
    CALLBACK_DELIVERED = auto()
    CALLBACK_FAILED = auto()
    NOTIFICATION_FAILED = auto()
    NOTIFICATION_SENT = auto()
    LOOK_AWAITED = auto()
    STARTED = auto()
    PERMITTED = auto()
    RESULT = auto()
    LATE_RESULT = auto()
    CANNOT_START = auto()
    TIMED_OUT = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    RETURNED = auto()
    FOLLOWED_UP = auto()
    PATTERN_CORRECTED = auto()
    STOP_JUDGED = auto()
    SIGNED_OFF = auto()
    NAME_AWAITED = auto()
    NAME_SHARED = auto()
    NAME_RELEASED = auto()
    ERASED = auto()
    RESTORED = auto()
    CLOSED = auto()
