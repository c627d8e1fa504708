"""The `Escalation` object that the client's methods return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .record import Record

_ON_DISK = "This stopped and needs a person. The handoff is saved and has not reached Loose Ends yet."
_UNASKED = "It was handed over, and Loose Ends could not be asked how it stands now."


@dataclass(frozen=True)
class Escalation:
    """A snapshot of an escalation, the case that people work on after a handoff.

    `state` is the server's state, or `unsent` while the handoff waits in the journal. `outcome` says how it
    closed. `account` describes it in words, for a user or a model. `data` is the server's whole response.
    """

    key: str
    id: str | None
    url: str | None
    state: str
    outcome: str | None
    account: str
    data: Mapping[str, Any] = field(repr=False)


def escalation_of(record: Record) -> Escalation:
    data = record.escalation or {}
    account = data.get("account", "This stopped and has been handed to a person." if data else _ON_DISK)
    if data.get("is_stale"):
        # A restore from backup may have removed the escalation from its queue since it was read.
        account = f"{account.partition('It is waiting in the queue')[0].strip()} {_UNASKED}".strip()
    return Escalation(
        key=record.key,
        id=data.get("id"),
        url=data.get("url"),
        state=data.get("state", "open" if data else "unsent"),
        outcome=data.get("outcome"),
        account=account,
        data=data,
    )
