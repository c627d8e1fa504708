"""What the journal holds under one key, and the services that act on it."""

import contextvars
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from .clock import Clock
from .errors import Busy, UsageError
from .journal import Journal
from .transport import Transport
from .values import pack, unpack

Json = dict[str, Any]

_held: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("held", default=frozenset())


@dataclass
class Guarding:
    """A guarded transaction. `facts`, `steps` and `expectations` are in the API's form, secrets and all."""

    workflow: str
    arguments: Json
    facts: Json
    handoff: Json
    steps: dict[str, Json]
    expectations: dict[str, Json]
    # The steps that wait for a person or cannot be undone, with what to tell that person.
    pausable: dict[str, Json]
    latest: datetime
    clock_offset: float
    # running, compensating, completed, compensated, stopped (not yet worded as a handoff) or escalated.
    status: str = "running"
    detail: str = ""
    results: Json = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    # The step whose function may be running. Found after a crash, it is an attempt of unknown outcome.
    writing: str | None = None
    refused: list[str] = field(default_factory=list)
    not_before: dict[str, datetime] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)
    reported: list[str] = field(default_factory=list)
    # The earliest `due_at` that Loose Ends may hold. None if it has been sent no progress.
    due_at: datetime | None = None

    def follow(self, clock: Clock) -> None:
        """Take the server's time. Earlier times move with it, unless the server already has them."""
        if not clock.has_followed:
            return
        shift = timedelta(seconds=clock.offset - self.clock_offset)
        self.clock_offset = clock.offset
        if self.status == "escalated" or self.due_at:
            return
        self.latest += shift
        self.not_before = {step: at + shift for step, at in self.not_before.items()}
        dated = [*self.facts["preconditions"], *self.expectations.values()]
        for step in self.steps.values():
            dated += [*step["attempts"], *step["checks"], step.get("idempotency", {})]
        for entry in dated:
            entry.update({name: entry[name] + shift for name in _TIMES if entry.get(name)})


_TIMES = ("at", "observed_at", "expires_at")


@dataclass
class Record:
    key: str
    guarding: Guarding | None = None
    # Calls that Loose Ends has yet to take, in order, and those that it refused for good.
    outbox: list[Json] = field(default_factory=list)
    refusals: list[Json] = field(default_factory=list)
    escalation: Json | None = None
    # The instruction being carried out. Found after a crash, it is reported and never run again.
    instruction: Json | None = None
    # The adapter whose record this is, what it keeps here, and whether `recover` has to ask it about that.
    adapter: str | None = None
    kept: Json = field(default_factory=dict)
    is_watched: bool = False

    @property
    def has_mail(self) -> bool:
        return bool(self.outbox) or (self.guarding is not None and self.guarding.status == "stopped")

    @property
    def is_midway(self) -> bool:
        return self.guarding is not None and self.guarding.status in ("running", "compensating")


@dataclass
class Backend:
    transport: Transport
    journal: Journal
    clock: Clock
    secret_fields: tuple[str, ...]

    def read(self, key: str) -> Record:
        text = self.journal.read(key)
        fields: Json = unpack(text) if text else {"key": key}
        guarding = fields.pop("guarding", None)
        return Record(**fields, guarding=guarding and Guarding(**guarding))

    def save(self, record: Record) -> None:
        fields = {**vars(record), "guarding": record.guarding and vars(record.guarding)}
        unfinished = record.has_mail or record.is_midway or record.instruction is not None
        self.journal.write(record.key, pack(fields), unfinished=unfinished or record.is_watched)

    @contextmanager
    def locked(self, key: str, *, wait: float) -> Iterator[Record]:
        """The record, for this thread alone. Raises Busy after `wait` seconds."""
        if key in _held.get():
            raise (UsageError if wait else Busy)(
                f"{key} is being worked on by the very code that made this call. "
                "Return the evidence from the step or handler instead."
            )
        give_up_at = time.monotonic() + wait
        while True:
            with self.journal.lock(key) as is_ours:
                if is_ours:
                    token = _held.set(_held.get() | {key})
                    try:
                        yield self.read(key)
                    finally:
                        _held.reset(token)
                    return
            if time.monotonic() >= give_up_at:
                raise Busy(f"Another thread or process is still working on {key}. Call again later.")
            time.sleep(0.05)
