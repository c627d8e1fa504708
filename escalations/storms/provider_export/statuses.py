"""What the values in an export's status and type columns can mean."""

import re
from enum import StrEnum, auto

from loose_ends.core.refusals import Invalid

# These match a value's letters alone, so "on-hold", "On Hold" and "wc-on-hold" are alike.
_NOT_FINAL = re.compile(
    r"pending|processing|progress|queued|waiting|review|requires|incomplete|uncaptured|uncleared|unclaimed"
    r"|hold|held|scheduled|submitted|settling|transit|retry|unknown|timeout|timedout|capturefailed"
    r"|(?<!un)(?<!not)authori[sz](ed|ing|ation)$|^(received|created|initiated|open|new|sent|due|overdue)$"
)
_WENT_THROUGH = re.compile(
    r"(wc|payment|partially|partly|fully)?"
    r"(succe\w+|paid|captured|charged|cleared|settled\w*|complete|completed|approved|accepted|confirmed|done"
    r"|ok|processed|posted|sentfor\w+|refund\w*|reversed|disputed?|(second)?chargeback\w*|chargedback)"
)
_FAILED = re.compile(
    r"(wc|payment|card|charge|gateway|processor)?"
    r"(fail|failed|failure|declined|denied|refused|rejected|blocked|unsuccessful|cancell?ed|voided|expired)"
)
_OTHER_THAN_DONE = re.compile(
    rf"{_FAILED.pattern}|pending|processing|onhold|uncaptured|authori[sz]ed|error|unpaid|incomplete"
    r"|(partially)?refund(ed)?|reversed|chargeback"
)


class Status(StrEnum):
    PENDING = auto()
    DONE = auto()
    FAILED = auto()
    UNDONE = auto()


class RowType(StrEnum):
    WRITE = auto()
    UNDO = auto()
    OTHER = auto()


def word(cell: str) -> str:
    """Normalise a cell's case and whitespace."""
    return " ".join(cell.casefold().split())


def letters(cell: str) -> str:
    """Reduce a cell to its letters and digits, in lower case."""
    return "".join(filter(str.isalnum, cell.casefold()))


def sounds_failed(status: str) -> bool:
    return bool(_FAILED.fullmatch(letters(status)))


def sounds_other_than_done(cell: str) -> bool:
    return len(cell) < 30 and bool(_OTHER_THAN_DONE.fullmatch(letters(cell)))


def require_possible(status: str, meaning: Status) -> None:
    """Refuse a meaning that contradicts the status text.

    A wrong "failed" allows a second charge, and a wrong "done" ships an order unpaid.
    """
    if meaning == Status.FAILED and (not status or _NOT_FINAL.search(letters(status))):
        raise Invalid("statuses", f"“{status[:60]}” may still go through, so it cannot count as failed.")
    if meaning == Status.FAILED and _WENT_THROUGH.fullmatch(letters(status)):
        raise Invalid("statuses", f"“{status[:60]}” says that it went through, so it cannot count as failed.")
    if meaning == Status.DONE and sounds_failed(status):
        raise Invalid(
            "statuses", f"“{status[:60]}” says that it did not go through, so it cannot count as done."
        )
