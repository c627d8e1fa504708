"""Keeping journalled times right, when they were read from a clock that the server had not confirmed.

A *timebase* is journalled beside such times. It says how they were counted, so that any later process can go
on counting in the same way, and can correct them once it has heard from the server.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypedDict

from . import rules
from .clock import Clock

Json = dict[str, Any]

# The rules leave this much room between an attempt and the check that proves it absent.
TOLERATED_STEP = timedelta(seconds=5)
_UNTIMED = (
    "Not a new try. The agent's machine restarted or its clock jumped, so the try before this one may have "
    "ended as late as now."
)


class Timebase(TypedDict):
    boot: str
    # The time at which that boot's `Clock.elapsed` was zero.
    origin: datetime
    is_confirmed: bool


def timebase_of(clock: Clock) -> Timebase:
    return {"boot": clock.boot(), "origin": clock.origin, "is_confirmed": clock.has_followed}


def time_by(timebase: Timebase | None, clock: Clock, wall_offset: float) -> datetime:
    """What the clock of that timebase would read now. After a restart, only the wall clock can say."""
    if timebase and timebase["boot"] == clock.boot():
        return timebase["origin"] + timedelta(seconds=clock.elapsed())
    return clock.local() + timedelta(seconds=wall_offset)


def late_attempt(step: Mapping[str, Any], known_until: datetime, now: datetime) -> Json | None:
    """An attempt that begins the step's settling time again, if that had not surely passed.

    It is for when nobody can say how much time lies between `known_until` and `now`.
    """
    writes = [
        each for each in objects(step, "attempts") if each.get("outcome") not in ("rejected", "not_sent")
    ]
    if not writes or writes[-1].get("outcome") == "succeeded":
        return None
    if any(check.get("result") in ("present", "differs", "undone") for check in objects(step, "checks")):
        return None
    ended, settle = read_time(writes[-1].get("at")), step.get("settle_seconds")
    seconds = float(settle) if isinstance(settle, int | float | Decimal) else rules.DEFAULT_SETTLE_SECONDS
    if ended is None or (known_until - ended - TOLERATED_STEP).total_seconds() >= seconds:
        return None
    sent_with: Json = {name: writes[-1][name] for name in ("idempotency_key", "input") if name in writes[-1]}
    return {"id": secrets.token_hex(6), "at": now, "outcome": "unknown", "error": _UNTIMED, **sent_with}


def evidence_times(transaction: Mapping[str, Any]) -> Iterator[tuple[Json, str]]:
    """Where a transaction in the API's form says when something happened: each object, and its field."""
    dated = [(each, "at") for each in objects(transaction, "preconditions")]
    dated += [(each, "observed_at") for each in objects(transaction, "expectations")]
    for step in objects(transaction, "steps"):
        dated += [(each, "at") for part in ("attempts", "checks") for each in objects(step, part)]
    return ((each, name) for each, name in dated if each.get(name))


def transaction_in(body: Json) -> Json:
    """The part of a handoff, a result or new evidence that holds the steps."""
    return body["transaction"] if isinstance(body.get("transaction"), dict) else body


def stamp(body: Json, clock: Clock) -> Json | None:
    """What `correct` needs to know, if a message holds times from an unconfirmed `LooseEnds.now`."""
    times = [at for _, _, at in _times(body) if clock.gave_unconfirmed(at)]
    if not (times and clock.first_origin):
        return None
    timebase: Timebase = {"boot": clock.boot(), "origin": clock.first_origin, "is_confirmed": False}
    now = time_by(timebase, clock, 0)
    offset = (now - clock.local()).total_seconds()
    return {"times": times, "timebase": timebase, "stamped_at": now, "wall_offset": offset}


def correct(body: Json, stamped: Json | None, sent_as: dict[str, datetime], clock: Clock) -> list[Json]:
    """Put a message's times right, and return the steps that need a `late_attempt`, each with it.

    `sent_as` gains every time with its correction. A repeat gets the same one, or the server would take it
    for other evidence.
    """
    late = []
    if stamped:
        then = stamped["stamped_at"]
        estimate = max(time_by(stamped["timebase"], clock, stamped["wall_offset"]), then)
        for at in stamped["times"]:
            sent_as.setdefault(_name(at), at.astimezone(UTC) + (clock.now() - estimate))
        if stamped["timebase"]["boot"] != clock.boot():
            for step in objects(transaction_in(body), "steps"):
                if attempt := late_attempt(step, then, clock.now()):
                    late.append({"id": step.get("id"), "attempts": [attempt]})
    for holder, field, at in list(_times(body)):
        if (right := sent_as.setdefault(_name(at), at)) != at:
            holder[field] = right
    return late


def read_time(value: Any) -> datetime | None:
    """A time in any form that the API takes. The server refuses the rest, and says why."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float | Decimal):
            value = datetime.fromtimestamp(float(value), UTC)
        elif isinstance(value, str):
            value = datetime.fromisoformat(value)
    return value if isinstance(value, datetime) and value.tzinfo else None


def _times(body: Json) -> Iterator[tuple[Json, str, datetime]]:
    transaction = transaction_in(body)
    keys = [step.get("idempotency") for step in objects(transaction, "steps")]
    ahead = [(transaction, "due_at"), *((key, "expires_at") for key in keys if isinstance(key, dict))]
    for holder, field in [*evidence_times(transaction), *ahead]:
        if at := read_time(holder.get(field)):
            yield holder, field, at


def _name(at: datetime) -> str:
    return at.astimezone(UTC).isoformat()


def objects(holder: Mapping[str, Any], name: str) -> list[Json]:
    """An agent's own message can hold anything."""
    items = holder.get(name)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
