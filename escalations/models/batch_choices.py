"""The enumerated values of groups and batches."""

from enum import StrEnum, auto

from loose_ends_client.rules import VerdictReason


class Part(StrEnum):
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


# A live key makes a retry safe, but says nothing of what happened, so that stays unknown.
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
    """A `sent` item has a remediation whose end the batch has not yet taken in."""

    WAITING = auto()
    SENT = auto()
    ENDED = auto()
    LEFT_OUT = auto()
    CANCELLED = auto()
