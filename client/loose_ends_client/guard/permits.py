"""Take a permit before each write of a transaction that `touches` names, and report how the write ended.

Only the server knows what other agents hold, so without its answer nothing is written.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta

from ..backend import Backend
from ..errors import Refused, Unreachable
from ..evidence import outgoing
from ..outbox import Outbox
from ..record import Json, Record
from ..rules.phrases import quoted
from .patience import Patience
from .progress import Progress
from .reporting import TakenOver

_LONGEST_PERMIT = 3600
# Asked for on top of a step's timeout, for testing preconditions and for sending the result.
_SPARE_SECONDS = 30
_SECONDS_TO_REPORT = 5
# A remediation runs in the agent's poller, and the next decision may be the one that frees the name.
_LONGEST_WAIT_IN_A_REMEDIATION = 15
_MOST_NAMES_SHOWN = 3
_PASSING = ("conflict", "in_progress")
_UNUSED = "The agent did not use its permit."


class NoPermit(Exception):
    """The step may not run. The message is shown to a reviewer."""


class Permits(ABC):
    """The permits of one automatic run, or of the `remediation` that `runner` has started."""

    def __init__(
        self, backend: Backend, progress: Progress, remediation: str | None = None, runner: str | None = None
    ) -> None:
        self._backend, self._progress, self._remediation = backend, progress, remediation
        self._runner = runner or secrets.token_hex(16)

    def take(self, step_id: str, act_before: datetime | None = None) -> bool:
        """Wait for the step's permit. Return False if a check has meanwhile found the step.

        Raises NoPermit, or TakenOver if a person has the transaction.
        """
        progress, names = self._progress, self._names()
        patience, began = Patience(progress, act_before), progress.clock.elapsed()
        while True:
            try:
                self._ask(step_id, names)
            except (Refused, Unreachable) as error:
                code, why = error.code if isinstance(error, Refused) else None, _explain(error, names)
                if isinstance(error, Refused) and code == "escalated" and not self._remediation:
                    self._note_escalation(error.problem["escalation_id"])
            else:
                return True
            if code == "already_applied":
                progress.look(step_id)
            if self._remediation and progress.clock.elapsed() - began > _LONGEST_WAIT_IN_A_REMEDIATION:
                may_ask_again = False
            elif code == "in_doubt":
                may_ask_again = patience.look_again(step_id)
            else:
                may_ask_again = code in (None, *_PASSING) and patience.pause()
            if not self._remediation and progress.assess()[step_id].state.applied:
                return False
            if not may_ask_again:
                raise NoPermit(f"{progress.name(step_id)} was not run. {why}")

    def report(self) -> None:
        """Send the result of the permit that is out, once the journal has its attempt or will have none."""
        guarding = self._progress.guarding
        if (permit := guarding.permit) is None or guarding.writing:
            return
        step = guarding.steps[permit["step"]]
        attempts = step["attempts"][permit["attempts"] :]
        result = attempts[-1] if attempts else {"outcome": "not_sent", "error": _UNUSED}
        guarding.permit = None
        self._send("permit", result | {"checks": step["checks"][permit["checks"] :]}, permit["id"])

    @abstractmethod
    def _names(self) -> Sequence[str]:
        """Return the names to hold."""

    @abstractmethod
    def _prepare(self, step_id: str) -> str:
        """Send what must come before a permit, or raise Unreachable. Return the transaction's id."""

    @abstractmethod
    def _send(self, kind: str, body: Json, to: str) -> None:
        """Save a message in an outbox, no later than the transaction's own state, and try to send it."""

    def _note_escalation(self, escalation_id: str) -> None:  # noqa: B027
        """Handle the news that a person has the transaction."""

    def _ask(self, step_id: str, names: Sequence[str]) -> None:
        backend, progress = self._backend, self._progress
        guarding, step = progress.guarding, progress.steps[step_id]
        backend.follow_clock()
        guarding.follow(backend.clock)
        body = {
            "transaction": {"id": self._prepare(step_id), "steps": self._unreported()},
            "step": {"id": step_id, "undoes": step.get("undoes")},
            "runner": self._runner,
            "claim_holder": (guarding.claim or {}).get("holder"),
            "remediation": self._remediation,
            "seconds": min(progress.timeout_of(step_id) + _SPARE_SECONDS, _LONGEST_PERMIT),
        }
        # Names are ids. If redaction changed one, it would not match another agent's.
        body = {**outgoing(body, backend.secret_fields), "touches": list(names)}
        asked_at = progress.now()
        permit = backend.transport.request("POST", "/permits", body)
        seconds = float(permit["seconds"])
        guarding.permit = {
            "id": permit["id"],
            "step": step_id,
            "until": asked_at + timedelta(seconds=seconds - min(_SECONDS_TO_REPORT, seconds / 2)),
            "attempts": len(step["attempts"]),
            "checks": len(step["checks"]),
        }
        # If no result arrives, the server assumes that this key was sent.
        if "idempotency" in step and permit["idempotency_key"] not in (None, step["idempotency"]["key"]):
            progress.replace_key(step_id, permit["idempotency_key"])
        progress.save()

    def _unreported(self) -> list[Json]:
        """Return the attempts and checks that the server may lack. They stay unreported in the journal."""
        reported, steps = set(self._progress.guarding.reported), []
        for step_id, step in self._progress.steps.items():
            new = {
                part: [e for e in step[part] if e["id"] not in reported] for part in ("attempts", "checks")
            }
            if any(new.values()):
                steps.append({"id": step_id, "undoes": step.get("undoes"), **new})
        return steps


class TransactionPermits(Permits):
    """The permits of a guarded transaction, whose locked `record` has its outbox."""

    def __init__(
        self, backend: Backend, outbox: Outbox, record: Record, progress: Progress, decision: Json
    ) -> None:
        super().__init__(backend, progress, **decision)
        self._outbox, self._record = outbox, record

    def _names(self) -> Sequence[str]:
        return self._progress.transaction.touches

    def _prepare(self, step_id: str) -> str:
        require_results_sent(self._outbox, self._record)
        if not (self._remediation or f"step {step_id}" in self._progress.guarding.reported):
            # Only a progress report says which steps need approval, and an escalation must know that.
            raise Unreachable("The transaction is still to be recorded.")
        return self._record.key

    def _send(self, kind: str, body: Json, to: str) -> None:
        self._outbox.add(self._record, kind, body, to)
        self._progress.save()
        self._outbox.send(self._record)

    def _note_escalation(self, escalation_id: str) -> None:
        # Leave the state out, so that `refresh` fetches the escalation even if it has closed.
        self._record.escalation = {"id": escalation_id}
        self._outbox.refresh(self._record)
        raise TakenOver from None


def require_results_sent(outbox: Outbox, record: Record) -> None:
    """Send a locked record's results. Until the server has one, it would return that used permit again."""
    if record.outbox:
        outbox.send(record)
    if any(message["kind"] == "permit" for message in record.outbox):
        raise Unreachable("The result of the last write is still to be sent.")


def _explain(error: Refused | Unreachable, names: Sequence[str]) -> str:
    shown = " or ".join(map(quoted, names[:_MOST_NAMES_SHOWN]))
    shown += " or another of its names" * (len(names) > _MOST_NAMES_SHOWN)
    if isinstance(error, Unreachable):
        return f"Loose Ends could not be asked for a permit. {error}"
    if error.code == "conflict":
        return f"Other work held {shown} for as long as the agent could wait."
    if error.status == 404:
        return "This Loose Ends is too old to give permits, which the agent needs. Upgrade it."
    return f"Loose Ends gave no permit: {error.problem.get('detail', error.code)}"
