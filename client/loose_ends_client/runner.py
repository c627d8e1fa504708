"""Start remediations, run each at most once, report the results, and recover after a crash."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import quote

from . import rules
from .backend import Backend
from .calling import call
from .errors import Busy, LooseEndsError, Refused, Unreachable, UsageError
from .guard import forward, remediation
from .guard.claimed_reporting import ClaimingReporter
from .guard.declaration import Transaction
from .guard.failures import describe
from .guard.permits import TransactionPermits
from .guard.progress import Progress
from .instruction import Instruction, read_instruction
from .outbox import Outbox
from .pruning import has_pruned_calls
from .record import Guarding, Json, Record

logger = logging.getLogger("loose_ends_client")

Handler = Callable[[Instruction], Any]

_MOST_REMEMBERED = 10_000


class Adapter(Protocol):
    """The interface that the runner needs from an adapter for an agent runtime."""

    def holding(self, record: Record, kind: str) -> AbstractContextManager[Handler]:
        """Lock the run while a remediation is carried out, and yield its handler. Raises Busy."""

    def after_crash(self, record: Record, instruction: Instruction) -> Json: ...

    def tend(self, record: Record, *, at_once: bool) -> None:
        """Handle closed escalations, and escalate calls left by a crash. The record is not locked."""


class Runner:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.outbox = Outbox(backend)
        self.workflows: dict[str, Callable[[Json], Transaction]] = {}
        self.adapters: dict[str, Adapter] = {}
        self.handler: Handler | None = None
        # The remediations that this process has left, and whether the server has recorded that.
        self._left: dict[str, bool] = {}

    def pending(self) -> list[Json]:
        """Return the pending remediations, oldest first."""
        return list(self._pending())[::-1]

    def carry_out(self, remediation_id: str, on_start: Callable[[], None] = lambda: None) -> bool:
        """Start and run a remediation. Return False if this process cannot now, so it stays pending."""
        request = self.backend.transport.request
        path = f"/remediations/{quote(remediation_id, safe='')}"
        asked = request("GET", path)
        if asked["state"] != "pending":
            return True
        escalation = request("GET", f"/escalations/{asked['escalation_id']}")
        transaction = escalation["transaction"]
        # The key of an escalation that Loose Ends opened is not the transaction's id.
        is_guarded = transaction.get("workflow") in self.workflows or (
            transaction.get("workflow") in self.adapters
            and escalation.get("origin") in ("silence", "conflict")
        )
        try:
            with self.backend.locked(transaction["id"] if is_guarded else asked["key"], wait=0) as record:
                is_declared = self.declares(transaction.get("workflow"))
                if not self.can_act(record) or (is_declared and not (record.guarding or record.adapter)):
                    self.leave(remediation_id, record, is_declared=is_declared)
                    return False
                record.escalation = escalation
                # Send what an earlier runner did before the server validates this decision again.
                self.outbox.add_lost_evidence(record)
                self.pick_up(record)
                if record.outbox:
                    return False
                adapter = self.adapters.get(record.adapter or "")
                holding = adapter.holding(record, asked["kind"]) if adapter else nullcontext(self.handler)
                with holding as handler:
                    self._start(record, remediation_id, on_start, handler)
                return True
        except Busy:
            return False

    def declares(self, workflow: str | None) -> bool:
        return workflow in self.workflows or workflow in self.adapters

    def leave(self, remediation_id: str, record: Record, *, is_declared: bool) -> None:
        """Leave a remediation for another process, and tell the server why this one cannot act."""
        if remediation_id not in self._left:
            has = "another journal" if is_declared else "no transaction, adapter or handler for it"
            logger.warning(
                "Left the remediation of %s for another process: this one has %s.", record.key, has
            )
        self._report_cannot_start(remediation_id, "no_record" if is_declared else "no_code")

    def can_act(self, record: Record) -> bool:
        if record.is_pruned or (record.adapter and has_pruned_calls(self.backend, record)):
            return False
        if record.guarding:
            return record.guarding.workflow in self.workflows and not record.guarding.is_elsewhere
        return record.adapter in self.adapters if record.adapter else self.handler is not None

    def tend(self, key: str, *, at_once: bool = True) -> None:
        """Let the record's adapter, if it has one, handle closed escalations and crashed calls."""
        record = self.backend.read(key)
        if adapter := self.adapters.get(record.adapter or ""):
            adapter.tend(record, at_once=at_once)

    def pick_up(self, record: Record) -> None:
        """Finish any interrupted work in a locked record, and send its unsent messages."""
        guarding = record.guarding
        if not (guarding or record.adapter) or self.can_act(record):
            if record.instruction is not None:
                result = self._after_crash(record, read_instruction(record.instruction))
                # The process that lost the lock may be alive, or may have left work running elsewhere.
                self._report(record, {**result, "still_running": True})
            if guarding and record.is_midway:
                progress = self._progress(record, guarding)
                forward.run(progress, ClaimingReporter(self.backend, self.outbox, record, progress))
        self.outbox.send(record)

    def _pending(self) -> Iterator[Json]:
        page = self.backend.transport.request("GET", "/remediations")
        yield from page["items"]
        while page["next"]:
            page = self.backend.transport.request("GET", f"/remediations?cursor={quote(page['next'])}")
            yield from page["items"]

    def _report_cannot_start(self, remediation_id: str, reason: str) -> None:
        if self._left.get(remediation_id):
            return
        if len(self._left) > _MOST_REMEMBERED:
            self._left.clear()
        self._left[remediation_id] = False
        path = f"/remediations/{quote(remediation_id, safe='')}/cannot-start"
        try:
            answer = self.backend.transport.request("POST", path, {"reason": reason})
            self._left[remediation_id] = answer["is_recorded"]
        except Refused:
            # An older server does not have this route.
            self._left[remediation_id] = True
        except Unreachable as error:
            logger.debug("%s", error)

    def _start(
        self, record: Record, remediation_id: str, on_start: Callable[[], None], handler: Handler | None
    ) -> None:
        # Declare the transaction before starting, so that broken agent code does not use up the decision.
        runner = secrets.token_hex(16)
        decision = {"remediation": remediation_id, "runner": runner}
        try:
            progress = record.guarding and self._progress(record, record.guarding, decision)
        except Exception as error:
            if not isinstance(error, LooseEndsError) or isinstance(error, UsageError):
                self._report_cannot_start(remediation_id, "code_fails")
            raise
        path = f"/remediations/{quote(remediation_id, safe='')}"
        try:
            answer = self.backend.transport.request(
                "POST", f"{path}/start", {"runner": runner, "with_held": True}
            )
        except Refused as error:
            if error.status != 409:
                raise
            logger.info("The remediation of %s was not started here: %s", record.key, error.code)
            return
        record.instruction = answer
        self.backend.save(record)
        on_start()
        instruction = replace(read_instruction(answer), runner=runner)
        if progress:
            self._report(record, remediation.carry_out(progress, instruction))
        else:
            self._report(record, self._handle(handler, instruction))
        self.outbox.send(record)

    def _handle(self, handler: Handler | None, instruction: Instruction) -> Mapping[str, Any]:
        assert handler is not None
        seconds_left = (instruction.act_before - self.backend.clock.latest()).total_seconds()
        if seconds_left <= 0:
            return remediation.nothing_ran(instruction, self.backend.clock.now(), remediation.TOO_LATE)
        try:
            result = call(handler, instruction, timeout=seconds_left)
            result = {"outcome": result} if isinstance(result, str) else result
            if not isinstance(result, Mapping) or result.get("outcome") not in list(rules.ResultOutcome):
                raise UsageError('Return "succeeded", "failed" or "unknown", or a dict with that `outcome`.')
        except Exception as error:
            logger.exception("The handler failed on the remediation of %s", instruction.key)
            return {"outcome": "unknown", "detail": describe(error)}
        return result

    def _after_crash(self, record: Record, instruction: Instruction) -> Json:
        if record.guarding:
            return remediation.after_crash(self._progress(record, record.guarding), instruction)
        if record.adapter:
            return self.adapters[record.adapter].after_crash(record, instruction)
        return {"outcome": "unknown", "detail": remediation.CRASHED}

    def _report(self, record: Record, result: Mapping[str, Any]) -> None:
        assert record.instruction is not None
        self.outbox.add(record, "result", result, record.instruction["id"])
        if not (record.guarding or record.adapter):
            # If the server loses the decision, this is the only record of which steps it ran.
            record.outbox[-1]["run"] = record.instruction["run"]
            if self.backend.clock.has_followed:
                record.outbox[-1]["ended_at"] = self.backend.clock.now()
        record.instruction = None
        self.backend.save(record)

    def _progress(self, record: Record, guarding: Guarding, decision: Json | None = None) -> Progress:
        declared = self.workflows[guarding.workflow](guarding.arguments)
        self.backend.try_to_follow_clock()
        progress = Progress(guarding, declared, self.backend, lambda: self.backend.save(record))
        if declared.touches or guarding.permit:
            progress.permits = TransactionPermits(self.backend, self.outbox, record, progress, decision or {})
        return progress
