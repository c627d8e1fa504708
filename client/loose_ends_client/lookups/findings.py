"""What a lookup is asked, what it answers, and how it fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from ..errors import UsageError
from ..rules import CheckResult


class InvalidLookup(UsageError):
    """A mistake in a definition. `path` is its place, such as `match.amount`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.path, self.problem = path, problem


class Cause(StrEnum):
    """Why a finding is inconclusive."""

    DENIED = auto()  # 401 or 403.
    RATE_LIMITED = auto()
    PROVIDER_ERROR = auto()  # 5xx.
    UNREACHABLE = auto()  # No answer, or none in time.
    BAD_ANSWER = auto()  # A redirect, an unexpected status, or a body of the wrong shape.
    UNFINISHED = auto()  # The pages ran out, or the list changed or hid records while it was read.
    VALUE = auto()  # The step's value is missing or unusable, or names something that the provider lacks.
    UNCLEAR = auto()  # A record may or may not be the step's, or lacks a field.
    PENDING = auto()

    @property
    def is_the_connections(self) -> bool:
        """Whether the connection is failing, rather than this one step being hard to judge."""
        return self not in (Cause.UNFINISHED, Cause.VALUE, Cause.UNCLEAR, Cause.PENDING)


class Unread(Exception):
    """Something that the lookup needs could not be read. The message is a sentence for a reviewer."""

    def __init__(self, cause: Cause, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause, self.retry_after = cause, retry_after


@dataclass(frozen=True)
class Question:
    """One step to look for.

    values: what placeholders read. Its keys are `references`, `input`, `transaction` (with `id`),
        `reference` (the id of the step's record, or for an undo, of the record that it undoes) and `results`
        (each step's response, by step id).
    first_attempt_at: the time of the step's first attempt, or None if it is unknown.
    earliest_at: the earliest that the step could have been sent, if that may be before `first_attempt_at`.
        An attempt is dated by its end, and after a crash by the agent's restart. A record made between the
        two times leaves the step in doubt.
    """

    values: Mapping[str, Any]
    first_attempt_at: datetime | None
    earliest_at: datetime | None = None


@dataclass(frozen=True)
class Finding:
    """A lookup's answer. It holds nothing else of the provider's records.

    at: when the earliest page that it relies on was requested.
    fields: the record's values for the fields in `match` and `expect`.
    matches: the ids of the matching records, apart from failed ones and those that are too old.
    has_matched: whether any record matched, even a failed or an old one.
    """

    result: CheckResult
    detail: str
    at: datetime
    cause: Cause | None = None
    reference: str | None = None
    link: str | None = None
    status: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    matches: tuple[str, ...] = ()
    has_matched: bool = False
    duplicate: bool = False
    voids_absence: bool = False
