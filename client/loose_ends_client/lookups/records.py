"""What each type of record has to say for itself: where it is listed, its age, its state and its link."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any

from .fields import value_at
from .pages import Record, Scan


class Stage(Enum):
    DONE = auto()
    PARTIAL = auto()  # Half made, or partly undone.
    PENDING = auto()
    FAILED = auto()
    UNDONE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class State:
    """A record's stage, and words that follow its name.

    A lookup that expects one of the fields in `shown_by`, and gets it, means the record to be this way.
    """

    stage: Stage
    words: str = ""
    shown_by: tuple[str, ...] = ("status",)


DONE = State(Stage.DONE)


@dataclass(frozen=True)
class Wanted:
    """A step's values for `match`, all its values, and the time before which no record matters."""

    match: Mapping[str, Any]
    values: Mapping[str, Any]
    since: datetime | None


class RecordType:
    name: str
    label: str
    # The fields that lookups usually compare. Others may be used too.
    fields: tuple[str, ...] = ()
    id_field = "id"
    status_field: str | None = "status"
    # Fields that change after the write. Matching on one would hide a record that is pending or undone.
    changing: tuple[str, ...] = ("status",)
    # How much older than it is a record can look. None if its date can be anything.
    date_error: timedelta | None = timedelta(0)
    is_dated = True
    # Whether `resembles` can accept a record that no comparison of values would.
    has_lookalikes = False

    def validate(self, match: Mapping[str, Any]) -> None:
        """Raise InvalidLookup if records of this type cannot be found by these fields."""

    def read(self, scan: Scan, wanted: Wanted) -> None:
        """Read everything that could hold a match, or raise Unread. The records are compared afterwards."""
        raise NotImplementedError

    def created(self, record: Record) -> datetime | None:
        raise NotImplementedError

    def state(self, record: Record) -> State:
        return DONE

    def link(self, url: str, record: Record) -> str | None:
        return None

    def resembles(self, record: Record, field: str, wanted: Any, expected: Mapping[str, Any]) -> bool:
        """Return whether the record could be the step's although this field does not match."""
        return False

    def reference(self, record: Record) -> str:
        return str(value_at(record, self.id_field))
