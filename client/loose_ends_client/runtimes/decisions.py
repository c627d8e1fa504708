"""Carry out one remediation on a run: save the decision, resume the run, and report what ran."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..guard import remediation
from ..guard.after_restore import correct_reported
from ..guard.failures import describe
from ..guard.handoff import new_evidence
from ..guard.progress import Progress
from ..guard.remediation import Halt
from ..instruction import Instruction
from ..record import Json, Record
from ..rules import Kind
from .calls import MovedOn, Resumption, digest
from .interception import undoing
from .repeats import forget_rejections, note_rejection
from .store import Store, StoredCall, StoredRun

logger = logging.getLogger("loose_ends_client")

MOVED_ON = "The run has moved on from this pause, so nothing was run."
_DROPPED = "A reviewer decided against this call, and it was not run."
_IN_DOUBT = "Nobody knows whether this call took effect, and a reviewer has set it aside. Do not repeat it."
_UNGUARDED = "The runtime was told to go ahead. Loose Ends did not see the call itself."


class Decision:
    def __init__(self, store: Store, record: Record, instruction: Instruction) -> None:
        self._store, self._instruction, self._kind = store, instruction, Kind(instruction.kind)
        self._key, self._run_id, self._handles = record.key, record.kept["run"], record.kept["calls"]

    def carry_out(self, resume: Callable[[Resumption], None], stop: Callable[[], None]) -> Json:
        try:
            detail = self._act(resume, stop)
        except Halt as halt:
            return self._failed(str(halt))
        except Exception as error:
            logger.exception("The run %s could not be resumed or stopped", self._run_id)
            return self._failed(f"The run could not be resumed or stopped: {describe(error)}")
        if self._kind != Kind.VERIFY:
            let_go(self._store, self._run_id, self._key, was_told=detail != MOVED_ON)
        return {"outcome": "succeeded", "detail": detail, **self._evidence()}

    def after_crash(self) -> Json:
        take_grants_back(self._store, self._handles, was_delivered=None)
        self._each(remediation.look_at_doubts)
        return self._failed(remediation.CRASHED)

    def _act(self, resume: Callable[[Resumption], None], stop: Callable[[], None]) -> str:
        # Mark all evidence as reported: no remediation starts until earlier results have arrived.
        self._each(lambda progress, _: new_evidence(progress.guarding))
        # Unmark what a restore lost, for every call, before `take_in` can halt on any one of them.
        self._each(lambda progress, part: correct_reported(progress.guarding, part))
        self._each(remediation.take_in)
        if self._kind == Kind.VERIFY:
            self._each(remediation.look_at_everything)
            return ""
        if self._kind.goes_on or (self._kind == Kind.REJECT and not self._in_doubt()):
            try:
                self._go_on(resume)
            except MovedOn:
                if self._kind.goes_on:
                    raise Halt(MOVED_ON) from None
                return MOVED_ON
            return ""
        stop()
        with undoing():
            self._each(remediation.undo, last_first=True)
        return "The run was stopped."

    def _go_on(self, resume: Callable[[Resumption], None]) -> None:
        run, live = self._store.read_run(self._run_id), self._live()
        if run.is_stopped or self._key not in run.waiting:
            raise MovedOn
        for handle in self._handles:
            with self._call(handle) as (stored, progress, part):
                if stored.step in live and not part.run:
                    remediation.look_before_relying_on(progress, stored.step)
        with self._store.changing_run(self._run_id) as changed:
            changed.runner = self._instruction.runner
        was_delivered: bool | None = False
        try:
            resumption = self._grant(run, live)
            was_delivered = None
            resume(resumption)
            was_delivered = True
        except MovedOn:
            was_delivered = False
            raise
        finally:
            take_grants_back(self._store, self._handles, was_delivered=was_delivered)
        calls = map(self._store.read_call, self._handles)
        if problems := [each.why or f"“{each.tool}” was not run." for each in calls if not each.standing]:
            raise Halt(" ".join(problems))

    def _grant(self, run: StoredRun, live: set[str]) -> Resumption:
        positions, doubts, reason = set(), self._in_doubt(), self._instruction.reason
        for handle in self._handles:
            with self._call(handle) as (stored, _, part):
                positions.add(stored.position)
                stored.inputs.append(digest(stored.facts["input"]))
                if part.run:
                    stored.standing, stored.why, stored.act_before = "", "", part.act_before
                    forget_rejections(self._store, stored)
                elif stored.step in live or part.steps[0]["state"] in ("confirmed", "accepted"):
                    stored.standing = "done"
                elif stored.standing != "dropped":
                    why = _IN_DOUBT if stored.step in doubts else _DROPPED
                    stored.standing = "dropped"
                    stored.why = f"{why} Their reason: {reason}" if reason else why
                    if stored.step not in doubts:
                        by = self._instruction.decided_by or "a reviewer"
                        note_rejection(self._store, handle, stored, by=by, reason=reason or "")
        return Resumption(
            run.run, run.state, self._instruction.id, tuple(self._handles), frozenset(positions)
        )

    def _live(self) -> set[str]:
        steps = self._instruction.steps if self._kind.goes_on else ()
        return {step["id"] for step in steps if step["live"]}

    def _in_doubt(self) -> set[str]:
        unclear = ("submitted", "unresolved", "differs")
        return {step["id"] for step in self._instruction.steps if step["state"] in unclear}

    @contextmanager
    def _call(self, handle: str) -> Iterator[tuple[StoredCall, Progress, Instruction]]:
        """Lock a call, and yield it with the part of the instruction about that call and its undo."""
        whole = self._instruction
        decision = {"remediation": whole.id, "runner": whole.runner} if whole.runner else None
        with self._store.changing_call(handle, decision=decision) as (stored, progress):
            run = tuple(item for item in whole.run if item["step"].startswith(stored.step))
            steps = tuple(step for step in whole.steps if step["id"].startswith(stored.step))
            yield stored, progress, replace(whole, run=run, steps=steps)

    def _each(self, work: Callable[[Progress, Instruction], object], *, last_first: bool = False) -> None:
        for handle in reversed(self._handles) if last_first else self._handles:
            with self._call(handle) as (_, progress, part):
                work(progress, part)

    def _evidence(self) -> Json:
        calls = map(self._store.read_call, self._handles)
        return {"steps": [step for each in calls for step in new_evidence(each.guarding)["steps"]]}

    def _failed(self, why: str) -> Json:
        return remediation.failed(self._evidence(), self._instruction, self._store.backend.clock.now(), why)


def take_grants_back(store: Store, handles: Iterable[str], *, was_delivered: bool | None) -> None:
    """Revoke the calls' permission to run, after any attempt in progress. A late resume then runs nothing."""
    for handle in handles:
        with store.changing_call(handle) as (stored, progress):
            is_unused, stored.act_before = stored.act_before is not None, None
            if not (is_unused and stored.unseen) or was_delivered is False:
                continue
            if was_delivered and stored.unseen == "succeeded":
                stored.standing = "done"
                progress.add_attempt(stored.step, "succeeded", response=_UNGUARDED)
            else:
                stored.why = _UNGUARDED
                progress.add_attempt(stored.step, "unknown", error=_UNGUARDED)


def let_go(store: Store, run_id: str, key: str, *, was_told: bool) -> None:
    """Remove a finished escalation from its run, and mark its calls as done or dropped.

    A call that may have written stays unsettled unless the model was told that it did. If the model asks for
    that write again, it is then recognised and not repeated.
    """
    settled = []
    for handle in store.read_run(run_id).escalations.get(key, ()):
        with store.changing_call(handle) as (stored, progress):
            if not stored.standing:
                stored.standing = "done" if progress.assess()[stored.step].state.done else "dropped"
                stored.why = _IN_DOUBT if stored.may_have_written else _DROPPED
            if was_told if stored.standing == "done" else stored.why.startswith(_DROPPED):
                settled.append(handle)
    with store.changing_run(run_id) as run:
        run.escalations.pop(key, None)
        run.waiting = [each for each in run.waiting if each != key]
        run.unsettled = {handle: what for handle, what in run.unsettled.items() if handle not in settled}
