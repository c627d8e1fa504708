"""The enumerated values of groups and batches."""

from enum import StrEnum, auto

from loose_ends_client.rules import VerdictReason


class Part(StrEnum):
    """The parts that a group of escalations is divided into, by verdict."""

    CONFIRM = auto()
    RETRY = auto()
    DIFFERS = auto()
    UNDONE = auto()
    UNKNOWN = auto()

    @classmethod
    def of(cls, verdict_reason: str) -> "Part":
        return _PARTS.get(VerdictReason(verdict_reason), cls.UNKNOWN)

    @property
    def verdict_reasons(self) -> list[VerdictReason]:
        return [reason for reason in VerdictReason if Part.of(reason) == self]


# An unexpired idempotency key makes a retry safe but does not say what happened, so its part is unknown.
_PARTS = {
    VerdictReason.ALREADY_APPLIED: Part.CONFIRM,
    VerdictReason.COMPENSATED: Part.UNDONE,
    VerdictReason.DIFFERS: Part.DIFFERS,
    VerdictReason.NEVER_APPLIED: Part.RETRY,
    VerdictReason.PROVEN_ABSENT: Part.RETRY,
}


class BatchState(StrEnum):
    PROPOSED = auto()
    RUNNING = auto()
    PAUSED = auto()
    STOPPED = auto()
    DONE = auto()


UNFINISHED = (BatchState.PROPOSED.value, BatchState.RUNNING.value, BatchState.PAUSED.value)


class ItemState(StrEnum):
    """A batch item's state. `sent` means that the batch has not yet recorded its remediation's end."""

    WAITING = auto()
    SENT = auto()
    ENDED = auto()
    LEFT_OUT = auto()
    CANCELLED = auto()
