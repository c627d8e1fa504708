"""The records that the client saves in the journal, one for each key."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from .clock import Clock
from .clock_correction import TOLERATED_STEP, Timebase, evidence_times, late_attempt, time_by, timebase_of

Json = dict[str, Any]

_TICK = timedelta(microseconds=1)


@dataclass
class Guarding:
    """The saved state of a guarded transaction. Its evidence is in the API's format, and unredacted."""

    workflow: str
    arguments: Json
    facts: Json
    handoff: Json
    steps: dict[str, Json]
    expectations: dict[str, Json]
    # The steps that need approval or cannot be undone, with the details to show a reviewer.
    pausable: dict[str, Json]
    latest: datetime
    # The seconds by which this transaction's time was last ahead of the wall clock.
    clock_offset: float
    # running, compensating, completed, compensated, stopped (handoff not yet built) or escalated.
    status: str = "running"
    detail: str = ""
    results: Json = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    # The step whose function may be running. After a crash, it becomes an attempt with an unknown outcome.
    writing: str | None = None
    refused: list[str] = field(default_factory=list)
    # The steps whose last attempt reported that it wrote nothing.
    denied: list[str] = field(default_factory=list)
    not_before: dict[str, datetime] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)
    # By step, the fields that reviewers have changed. Version 0.1.0 did not keep them.
    edited_fields: dict[str, list[str]] = field(default_factory=dict)
    reported: list[str] = field(default_factory=list)
    # The earliest `due_at` that the server may have. None if no progress has been reported.
    due_at: datetime | None = None
    # The agent's id, from which idempotency keys derive. Empty if version 0.1.0 began the transaction.
    agent: str = ""
    # How this transaction's times are measured. Version 0.1.0 kept only `clock_offset`.
    timebase: Timebase | None = None
    # Times up to this one were confirmed before a reboot, so they are not corrected.
    confirmed_until: datetime | None = None
    # When each step's first attempt began. The attempt itself is dated by its end, or by a restart.
    first_sent: dict[str, datetime] = field(default_factory=dict)
    # When the attempt in `writing` must be over. Set only if its process could outlive its lock.
    write_by: datetime | None = None
    # The state of `guard.claiming.Claim`. None if the transaction was begun without claims.
    claim: Json | None = None
    # The permit whose result has not been queued yet. See `guard.permits`.
    permit: Json | None = None

    @property
    def act_before(self) -> datetime | None:
        """When the guard's right to write by itself ends, unless it is renewed."""
        return min(filter(None, [self.due_at, (self.claim or {}).get("until")]), default=None)

    @property
    def is_elsewhere(self) -> bool:
        """Whether another journal ran this, so that this one only reports how it stands."""
        return bool(self.claim and self.claim.get("is_elsewhere"))

    def now(self, clock: Clock) -> datetime:
        """Return a strictly increasing time, because the rules order evidence by its timestamps."""
        now = time_by(self.timebase, clock, self.clock_offset)
        self.clock_offset = (now - clock.local()).total_seconds()
        self.latest = max(now, self.latest + _TICK)
        return self.latest

    def idle_for(self, clock: Clock) -> timedelta:
        return time_by(self.timebase, clock, self.clock_offset) - self.latest

    def follow(self, clock: Clock) -> None:
        """Switch to the server's time, and shift earlier timestamps to match unless already sent."""
        is_sent = self.status == "escalated" or self.due_at is not None
        timebase = self._on_this_boot(clock, is_sent=is_sent)
        if not clock.has_followed:
            return
        shift, self.timebase = clock.origin - timebase["origin"], timebase_of(clock)
        self.clock_offset += shift.total_seconds()
        if not (is_sent and timebase["is_confirmed"]):
            self._shift(shift, was_confirmed=timebase["is_confirmed"])
        elif shift > TOLERATED_STEP and self.status != "escalated":
            self._settle_again(clock)
        self.confirmed_until = None

    def _on_this_boot(self, clock: Clock, *, is_sent: bool) -> Timebase:
        old = self.timebase
        if old and old["boot"] == clock.boot():
            return old
        was_confirmed = old["is_confirmed"] if old else is_sent
        if was_confirmed and clock.has_followed:
            self.timebase = timebase_of(clock)
            return self.timebase
        origin = clock.origin_of(max(time_by(old, clock, self.clock_offset), self.latest))
        self.timebase = {"boot": clock.boot(), "origin": origin, "is_confirmed": False}
        if self.write_by:
            # Two machines' wall clocks cannot be compared, so allow the attempt all its time again.
            self.write_by += time_by(self.timebase, clock, 0) - self.latest
        if was_confirmed:
            self.confirmed_until = self.latest
        if old and not (was_confirmed and self.status == "escalated"):
            # The wall clock is often set at boot, so the time that has really passed is unknown.
            self._settle_again(clock)
            for step_id, step in self.steps.items():
                key = step.get("idempotency", {})
                if key.get("expires_at") and (step["attempts"] or step_id == self.writing):
                    key["expires_at"] = min(key["expires_at"], self.latest)
        return self.timebase

    def _settle_again(self, clock: Clock) -> None:
        known_until = self.latest
        for step in self.steps.values():
            if attempt := late_attempt(step, known_until, self.now(clock)):
                step["attempts"].append(attempt)

    def _shift(self, shift: timedelta, *, was_confirmed: bool) -> None:
        fixed = self.confirmed_until
        self.latest = max(self.latest + shift, fixed) if fixed else self.latest + shift
        self.write_by = self.write_by and self.write_by + shift
        self.not_before = {step: at + shift for step, at in self.not_before.items()}
        for step, at in self.first_sent.items():
            self.first_sent[step] = at if fixed and at <= fixed else at + shift
        parts = {"steps": list(self.steps.values()), "expectations": list(self.expectations.values())}
        for entry, name in evidence_times(self.facts | parts):
            if not fixed or entry[name] > fixed:
                entry[name] += shift
        # A confirmed clock falls behind while its machine is paused, but idempotency keys keep ageing.
        if shift < timedelta(0) or not (was_confirmed or fixed):
            for key in (step.get("idempotency", {}) for step in self.steps.values()):
                if key.get("expires_at"):
                    key["expires_at"] += shift


@dataclass
class Record:
    key: str
    guarding: Guarding | None = None
    # Messages that the server has not yet accepted, in order, and those that it refused permanently.
    outbox: list[Json] = field(default_factory=list)
    refusals: list[Json] = field(default_factory=list)
    escalation: Json | None = None
    # The instruction being carried out. After a crash, its result is reported and it is never run again.
    instruction: Json | None = None
    # The runtime adapter that owns this record, its data, and whether `recover` must pass the record to it.
    adapter: str | None = None
    kept: Json = field(default_factory=dict)
    is_watched: bool = False
    # Each timestamp in the agent's own messages, with its corrected value.
    sent_as: dict[str, datetime] = field(default_factory=dict)
    # Accepted messages, kept in case the server loses them. Not needed when `guarding` has the evidence.
    told: list[Json] = field(default_factory=list)
    # The last copy of an escalation that the server has lost, kept until its handoff is rebuilt.
    lost: Json | None = None
    # The escalation id under which this record is in the journal's index of open escalations.
    listed: str | None = None
    # Only how it ended is left, and digests of its arguments. Nothing can be run from it.
    is_pruned: bool = False

    @property
    def has_mail(self) -> bool:
        """Whether the record has anything left to send to the server."""
        is_stopped = self.guarding is not None and self.guarding.status == "stopped"
        return bool(self.outbox or self.lost) or is_stopped

    @property
    def open_id(self) -> str | None:
        return self.escalation["id"] if self.escalation and self.escalation.get("state") != "closed" else None

    @property
    def is_midway(self) -> bool:
        return self.guarding is not None and self.guarding.status in ("running", "compensating")
