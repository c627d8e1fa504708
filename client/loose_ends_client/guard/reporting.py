"""Report a running transaction's progress, so that the server escalates if the agent is overdue.

`due_at` is a lease. The guard begins no write that could outlast it, and the server escalates only after it.
Once there is an escalation the guard runs nothing automatically, so it never races with a remediation.
"""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from urllib.parse import quote

from ..backend import Backend
from ..errors import Refused, Unreachable
from ..evidence import outgoing
from ..outbox import Outbox
from ..record import Json, Record
from .declaration import Transaction, declared
from .handoff import paused_action

logger = logging.getLogger("loose_ends_client")

_KINDS = ("verify", "retry", "confirm", "approve", "reject", "skip", "compensate", "abort")
_ENDINGS = {"completed": "completed", "compensated": "abandoned"}


class TakenOver(Exception):
    """The server has escalated the transaction, so a person decides what runs next."""


class Reporter:
    """Reports progress, but only if the transaction sets `silence_seconds`, or did when it began."""

    def __init__(
        self,
        backend: Backend,
        outbox: Outbox,
        record: Record,
        transaction: Transaction,
        now: Callable[[], datetime],
    ) -> None:
        assert record.guarding is not None
        self._backend, self._outbox, self._record, self._guarding = backend, outbox, record, record.guarding
        self._now, self._is_asked = now, transaction.silence_seconds is not None
        self._grace = timedelta(seconds=transaction.silence_seconds or 0)
        self._longest_call = timedelta(seconds=max(s.timeout for s in declared(transaction).steps.values()))
        self._last_report_failed, self._takes_permits = False, bool(transaction.touches)

    def resume(self) -> None:
        """Report after a restart. Keep `due_at`, since moving it would cancel any pending decision."""
        if self._record.escalation:
            raise TakenOver
        if self._guarding.due_at:
            self._send(None)

    def cover(self, pause: float = 0) -> bool:
        """Report new attempts, renew the lease, and return whether it covers this pause and one call."""
        guarding = self._guarding
        if not (self._is_asked or guarding.due_at):
            return True
        needed = timedelta(seconds=pause) + self._longest_call
        is_short = guarding.due_at is not None and guarding.due_at < self._now() + needed + self._grace / 2
        # While the server is unreachable, every report would delay the transaction by seconds.
        is_due = self._has_unreported_attempts() and not self._last_report_failed
        # A permit is judged on all the evidence, and a check can free a name.
        if is_short or is_due or (self._takes_permits and self._unreported()):
            self._send(needed + self._grace)
        # A write is cut off when the lease ends, so half of its timeout is enough to begin.
        return guarding.due_at is None or guarding.due_at > self._now() + needed / 2

    def end(self) -> None:
        """Queue the final report. Call this before the final status is saved, so both are saved together."""
        guarding = self._guarding
        if guarding.due_at and guarding.status in _ENDINGS:
            # Include every step, because a restore may have lost the earlier reports.
            ending = {"status": _ENDINGS[guarding.status], "steps": list(guarding.steps.values())}
            self._outbox.add(self._record, "progress", self._body() | ending)
        elif guarding.status == "escalated" and self._unreported():
            self._outbox.add(self._record, "progress", self._body())
            guarding.reported += self._unreported()

    def _send(self, lease: timedelta | None) -> None:
        guarding, transport = self._guarding, self._backend.transport
        try:
            # Timestamps cannot change once sent, so correct them first.
            self._backend.follow_clock()
            guarding.follow(self._backend.clock)
            due_at = None if lease is None else max(self._now() + lease, guarding.due_at or self._now())
            if guarding.due_at is None:
                # The first report may arrive even if its response is lost, so the lease applies from now.
                guarding.due_at = due_at
                self._backend.save(self._record)
            body = outgoing(self._body() | {"due_at": due_at}, self._backend.secret_fields)
            answer = transport.request("PUT", f"/transactions/{quote(self._record.key, safe='')}", body)
        except (Unreachable, Refused) as error:
            logger.warning("The progress of %s is not recorded. %s", self._record.key, error)
            self._last_report_failed = True
            return
        guarding.reported += self._unreported()
        if "steps" in answer:
            # Mark anything that a restore has lost as unreported.
            held = {name for step in answer["steps"] for name in _names(step)}
            guarding.reported = [name for name in guarding.reported if name in held]
        guarding.due_at, self._last_report_failed = due_at or guarding.due_at, False
        if answer["escalations"]:
            # Leave the state out, so that `refresh` fetches the escalation even if it has closed.
            self._record.escalation = {"id": answer["escalations"][0]["id"]}
            self._outbox.refresh(self._record)
            raise TakenOver

    def _unreported(self, parts: tuple[str, ...] = ("attempts", "checks")) -> list[str]:
        reported = set(self._guarding.reported)
        return [
            name
            for step in self._guarding.steps.values()
            for name in _names(step, parts)
            if name not in reported
        ]

    def _has_unreported_attempts(self) -> bool:
        return bool(self._unreported(("attempts",)))

    def _body(self) -> Json:
        guarding, unreported = self._guarding, set(self._unreported())
        order = [step_id for step_id, step in guarding.steps.items() if not step.get("undoes")]
        asks = [step_id for step_id in order if guarding.pausable.get(step_id, {}).get("needs_approval")]
        return {
            **guarding.facts,
            "title": guarding.handoff["title"],
            "severity": guarding.handoff["severity"],
            "remediations": guarding.handoff["remediations"] or _KINDS,
            # Reported steps are listed by id too, which keeps their order if a restore has lost them.
            "steps": [
                step
                if unreported.intersection(_names(step))
                else {"id": step["id"], "undoes": step.get("undoes")}
                for step in guarding.steps.values()
            ],
            "expectations": list(guarding.expectations.values()),
            # The guard never gets past a step that needs approval, so none of these can be in doubt.
            "paused_actions": [paused_action(guarding, s) for s in order[order.index(asks[0]) :]]
            if asks
            else [],
        }


def _names(step: Json, parts: tuple[str, ...] = ("attempts", "checks")) -> list[str]:
    """Return the names under which `reported` lists the step's declaration, attempts and checks."""
    return [f"step {step['id']}", *(entry["id"] for part in parts for entry in step[part])]
