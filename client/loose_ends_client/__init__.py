"""The Loose Ends client: guard an agent's writes, escalate uncertain ones, and carry out decisions."""

from .client import LooseEnds
from .errors import (
    Busy,
    JournalUnreachable,
    LockLost,
    LooseEndsError,
    NotSent,
    Refused,
    Rejected,
    UncertainOwner,
    Unreachable,
    UsageError,
)
from .escalation import Escalation
from .guard.declaration import Budget, Call, Check, Found, Transaction, Undo
from .guard.guarded import Guarded, Outcome
from .instruction import Instruction
from .journal import Journal, SQLiteJournal
from .receiver import Receiver

__all__ = [
    "Budget",
    "Busy",
    "Call",
    "Check",
    "Escalation",
    "Found",
    "Guarded",
    "Instruction",
    "Journal",
    "JournalUnreachable",
    "LockLost",
    "LooseEnds",
    "LooseEndsError",
    "NotSent",
    "Outcome",
    "Receiver",
    "Refused",
    "Rejected",
    "SQLiteJournal",
    "Transaction",
    "UncertainOwner",
    "Undo",
    "Unreachable",
    "UsageError",
]
