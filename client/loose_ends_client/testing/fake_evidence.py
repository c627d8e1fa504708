"""One transaction's evidence on the fake server, merged as the real server merges it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from .. import rules
from ..exact_json import canonical
from ..record import Json
from ..rules import AttemptOutcome, CheckResult, Kind
from ..rules.stored_evidence import stored_evidence

_Dated = TypeVar("_Dated", rules.Attempt, rules.Check, rules.Observation)
_FILLED_LATER = ("name", "system", "input", "editable", "compensation", "undoes", "idempotency")


class Started(NamedTuple):
    """The key, input and edits that a started remediation set for one step."""

    start: rules.Start
    key: str | None
    input: Any
    edits: Mapping[str, Any]


class FakeEvidence:
    def __init__(self) -> None:
        self.steps: dict[str, rules.Step] = {}
        self.expectations: dict[str, rules.Expectation] = {}
        self.starts: dict[str, tuple[Started, ...]] = {}
        self.arrival = 0
        self.is_aborted = False
        self._left_out_at: dict[str, datetime] = {}
        # The agent's ids for its records, by step. Attempt ids are keyed by the attempt's index.
        self._attempt_ids: dict[str, dict[int, str]] = defaultdict(dict)
        self._check_ids: dict[str, list[str]] = defaultdict(list)
        self._stored: set[tuple[str, str]] = set()

    def merge(self, posted: Json, now: datetime) -> bool:
        """Merge posted evidence, and return whether any of it was new."""
        self.arrival += 1
        before = dict(self.steps), dict(self.expectations)
        for step in posted.get("steps") or ():
            self._merge_step(step, now)
        for expectation in posted.get("expectations") or ():
            self._merge_expectation(expectation, now)
        return before != (self.steps, self.expectations)

    def withdraw(self, step_id: str, check: rules.Check, now: datetime) -> None:
        self.arrival += 1
        mark = rules.Check(now, check.method, CheckResult.INCONCLUSIVE, arrival=self.arrival, withdraws=True)
        kept = (each for each in self.steps[step_id].checks if each is not check)
        self.change(step_id, checks=(*kept, mark))

    def start(self, plan: rules.Plan, now: datetime, act_before: datetime) -> rules.Start:
        """Start a plan: add its new undos, issue keys, apply edits and set steps aside."""
        self.is_aborted |= plan.kind == Kind.ABORT
        for step_id, why in plan.set_aside.items():
            left_undone = self.steps[step_id].left_undone or step_id in plan.left_undone
            self.change(step_id, set_aside=why, left_undone=left_undone)
        for planned in plan.run:
            step = planned.as_started
            if step.idempotency and planned.needs_new_key:
                step = replace(step, idempotency=replace(step.idempotency, key=str(uuid4())))
            self.steps[step.id] = step
        if plan.kind != Kind.VERIFY:
            run = {planned.step.id for planned in plan.run}
            left_out = [key for key, step in self.steps.items() if not step.undoes and key not in run]
            self._left_out_at = {key: self._left_out_at.get(key, now) for key in left_out}
        return self.record_start({each.step.id: each.edits for each in plan.run}, now, act_before)

    def record_start(
        self, edits: Mapping[str, Mapping[str, Any]], now: datetime, by: datetime
    ) -> rules.Start:
        self.arrival += 1
        start = rules.Start(self.arrival, now, by)
        for step_id, new in edits.items():
            step, earlier = self.steps[step_id], self.starts.get(step_id, ())
            in_force = {**(earlier[-1].edits if earlier else {}), **new}
            self.starts[step_id] = (*earlier, Started(start, _key(step), step.input, in_force))
        return start

    def gain(
        self,
        step_id: str,
        outcome: AttemptOutcome,
        now: datetime,
        start: rules.Start | None = None,
        stated_at: datetime | None = None,
    ) -> None:
        step = self.steps[step_id]
        attempt = rules.Attempt(
            now, outcome, _key(step), step.input, self.arrival, gained=True, start=start, stated_at=stated_at
        )
        self.change(step_id, attempts=(*step.attempts, attempt))

    def held(self) -> list[Json]:
        return [
            stored_evidence(step, self._attempt_ids[key], self._check_ids[key])
            for key, step in self.steps.items()
        ]

    def change(self, step_id: str, **fields: Any) -> None:
        self.steps[step_id] = replace(self.steps[step_id], **fields)

    def _merge_step(self, posted: Json, now: datetime) -> None:
        step_id = posted["id"]
        new = {part: self._new(step_id, posted.get(part) or ()) for part in ("attempts", "checks")}
        read, known = rules.read_step(posted | new), self.steps.get(step_id)
        step = _corrected(known, read, posted) if known else replace(read, attempts=(), checks=())
        ids = {part: [record.get("id", "") for record in records] for part, records in new.items()}
        self._attempt_ids[step_id].update(enumerate(ids["attempts"], len(step.attempts)))
        self._check_ids[step_id] += ids["checks"]
        attempts = [self._as_run(step, self._dated(attempt, now)) for attempt in read.attempts]
        checks = [self._dated(check, now) for check in read.checks]
        self.steps[step_id] = replace(
            step, attempts=(*step.attempts, *attempts), checks=(*step.checks, *checks)
        )

    def _new(self, step_id: str, records: Sequence[Json]) -> list[Json]:
        new = []
        for record in records:
            if (name := (step_id, record.get("id") or repr(record))) not in self._stored:
                self._stored.add(name)
                new.append(record)
        return new

    def _as_run(self, step: rules.Step, attempt: rules.Attempt) -> rules.Attempt:
        """Return the attempt linked to its start, with the current key and input if it names none."""
        starts = reversed(self.starts.get(step.id, ()))
        under = next((s for s in starts if rules.is_new_to(s.start, attempt.at, attempt.arrival)), None)
        in_force = under.input if under else step.unedited_input or step.input
        input = in_force if attempt.input is None else attempt.input
        is_other = under is not None and in_force is not None and canonical(input) != canonical(in_force)
        return replace(
            attempt,
            start=under.start if under else None,
            idempotency_key=attempt.idempotency_key or (under.key if under else _key(step)),
            input=input,
            unapproved=rules.unapproved(attempt.at, self._left_out_at.get(step.id), has_other_input=is_other),
        )

    def _merge_expectation(self, posted: Json, now: datetime) -> None:
        read = rules.read_expectation(posted, now)
        known = self.expectations.get(read.id) or replace(read, observations=())
        stored = [(seen.stated_at or seen.at, seen.value) for seen in known.observations]
        new = [self._dated(seen, now) for seen in read.observations if (seen.at, seen.value) not in stored]
        self.expectations[read.id] = replace(known, observations=(*known.observations, *new))

    def _dated(self, record: _Dated, now: datetime) -> _Dated:
        return replace(record, arrival=self.arrival, **rules.dated(record.at, now))


def _corrected(known: rules.Step, read: rules.Step, posted: Json) -> rules.Step:
    """Merge a resent step: fill in missing fields, and change others only to a more cautious value."""
    changes = {
        name: value for name in _FILLED_LATER if (value := getattr(read, name)) and not getattr(known, name)
    }
    if posted.get("settle_seconds") is not None:
        changes["settle_seconds"] = max(known.settle_seconds, read.settle_seconds)
    if (old := known.idempotency) and (new := read.idempotency):
        expires_at = min(filter(None, [old.expires_at, new.expires_at]), default=None)
        changes["idempotency"] = rules.Idempotency(
            old.key, expires_at, old.replays_errors or new.replays_errors
        )
    return replace(known, **changes) if changes else known


def _key(step: rules.Step) -> str | None:
    return step.idempotency.key if step.idempotency else None
