"""Correct journal timestamps that were taken before the clock was synchronized with the server.

A timebase is saved with such timestamps. It records how they were measured, so that a later process can keep
measuring the same way, and can correct them once the server has answered.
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

# The rules leave this margin between an attempt and a check that proves it absent.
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
    """Return the current time on this timebase. After a reboot, fall back on the wall clock."""
    if timebase and timebase["boot"] == clock.boot():
        return timebase["origin"] + timedelta(seconds=clock.elapsed())
    return clock.local() + timedelta(seconds=wall_offset)


def late_attempt(step: Mapping[str, Any], known_until: datetime, now: datetime) -> Json | None:
    """Return a placeholder attempt that restarts the step's settle time, unless that has surely passed.

    Use it when the real time between `known_until` and `now` is unknown, as after a reboot.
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
    """Yield (object, field name) for each evidence timestamp in a transaction in the API's format."""
    dated = [(each, "at") for each in objects(transaction, "preconditions")]
    dated += [(each, "observed_at") for each in objects(transaction, "expectations")]
    for step in objects(transaction, "steps"):
        dated += [(each, "at") for part in ("attempts", "checks") for each in objects(step, part)]
    return ((each, name) for each, name in dated if each.get(name))


def transaction_in(body: Json) -> Json:
    """Return the object that holds the steps in a handoff, result or evidence message."""
    return body["transaction"] if isinstance(body.get("transaction"), dict) else body


def stamp(body: Json, clock: Clock) -> Json | None:
    """Return the data that `correct` needs, if the message has unconfirmed times from `LooseEnds.now`."""
    times = [at for _, _, at in _times(body) if clock.gave_unconfirmed(at)]
    if not (times and clock.first_origin):
        return None
    timebase: Timebase = {"boot": clock.boot(), "origin": clock.first_origin, "is_confirmed": False}
    now = time_by(timebase, clock, 0)
    offset = (now - clock.local()).total_seconds()
    return {"times": times, "timebase": timebase, "stamped_at": now, "wall_offset": offset}


def correct(body: Json, stamped: Json | None, sent_as: dict[str, datetime], clock: Clock) -> list[Json]:
    """Correct a message's timestamps in place. Return the steps that need a `late_attempt`, with it.

    Each correction is stored in `sent_as` and reused. Otherwise the server would treat a repeated record as
    new evidence.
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
    """Parse a time in any format that the API accepts. Return None for others, which the server refuses."""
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
    """Return the dicts in the list `holder[name]`. An agent's own message can hold anything there."""
    items = holder.get(name)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
