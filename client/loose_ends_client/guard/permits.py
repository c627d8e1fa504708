"""Take a permit before each write of a transaction that `touches` names, and report how the write ended.

Only the server knows what other agents hold, so without its answer nothing is written.
"""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta

from ..backend import Backend
from ..errors import Refused, Unreachable
from ..evidence import outgoing
from ..outbox import Outbox
from ..record import Json, Record
from ..rules.phrases import listed, quoted
from .patience import Patience
from .progress import Progress
from .reporting import TakenOver

_LONGEST_PERMIT = 3600
# Asked for on top of a step's timeout, for testing preconditions and for sending the result.
_SPARE_SECONDS = 30
_SECONDS_TO_REPORT = 5
# A remediation runs in the agent's poller, and the next decision may be the one that frees the name.
_LONGEST_WAIT_IN_A_REMEDIATION = 15
_PASSING = ("conflict", "in_progress")
_UNUSED = "The agent did not use its permit."


class NoPermit(Exception):
    """The step may not run. The message is shown to a reviewer."""


class Permits:
    """The permits of one run: an automatic one, or that of a remediation, which `runner` started."""

    def __init__(
        self, backend: Backend, outbox: Outbox, record: Record, progress: Progress, runner: str | None
    ) -> None:
        self._backend, self._outbox, self._record, self._progress = backend, outbox, record, progress
        self._runner = runner or secrets.token_hex(16)

    @property
    def _remediation(self) -> str | None:
        return self._record.instruction["id"] if self._record.instruction else None

    def take(self, step_id: str, act_before: datetime | None = None) -> bool:
        """Wait for the step's permit. Return False if a check has meanwhile found the step.

        Raises NoPermit, or TakenOver if a person has the transaction.
        """
        progress = self._progress
        patience, began = Patience(progress, act_before), progress.clock.elapsed()
        while True:
            try:
                self._ask(step_id)
            except Unreachable as error:
                why = f"Loose Ends could not be asked whether other work holds {self._names}. {error}"
                wait: Callable[[], bool] = patience.pause
            except Refused as error:
                if error.code == "escalated" and not self._remediation:
                    # Leave the state out, so that `refresh` fetches the escalation even if it has closed.
                    self._record.escalation = {"id": error.problem["escalation_id"]}
                    self._outbox.refresh(self._record)
                    raise TakenOver from None
                why = self._explain(error)
                wait = patience.pause if error.code in _PASSING else lambda: False
                if error.code == "already_applied":
                    progress.look(step_id)
                elif error.code == "in_doubt":
                    wait = lambda: patience.look_again(step_id)  # noqa: E731
            else:
                return True
            waited = progress.clock.elapsed() - began
            may_ask_again = not (self._remediation and waited > _LONGEST_WAIT_IN_A_REMEDIATION) and wait()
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
        checks = step["checks"][permit["checks"] :]
        self._outbox.add(self._record, "permit", result | {"checks": checks}, permit["id"])
        guarding.permit = None
        self._progress.save()
        self._outbox.send(self._record)

    @property
    def _names(self) -> str:
        names = self._progress.transaction.touches
        return listed([quoted(name) for name in names]).replace("” and “", "” or “")

    def _explain(self, error: Refused) -> str:
        if error.code == "conflict":
            return f"Other work holds {self._names}, and did not let go in time."
        if error.status == 404:
            return "This Loose Ends is too old to give permits, which the agent needs. Upgrade it."
        return f"Loose Ends gave no permit: {error.problem.get('detail', error.code)}"

    def _ask(self, step_id: str) -> None:
        backend, progress = self._backend, self._progress
        guarding, step = progress.guarding, progress.steps[step_id]
        if self._record.outbox:
            self._outbox.send(self._record)
        if any(message["kind"] == "permit" for message in self._record.outbox):
            raise Unreachable("The result of the last step is still to be sent.")
        if not (self._remediation or f"step {step_id}" in guarding.reported):
            # Only a progress report says which steps need approval, and an escalation must know that.
            raise Unreachable("The transaction is still to be recorded.")
        backend.follow_clock()
        guarding.follow(backend.clock)
        body = {
            "transaction": {"id": progress.transaction.id, "steps": self._unreported()},
            "step": {"id": step_id, "undoes": step.get("undoes")},
            "runner": self._runner,
            "claim_holder": (guarding.claim or {}).get("holder"),
            "remediation": self._remediation,
            "seconds": min(progress.timeout_of(step_id) + _SPARE_SECONDS, _LONGEST_PERMIT),
            "touches": progress.transaction.touches,
        }
        asked_at = progress.now()
        permit = backend.transport.request("POST", "/permits", outgoing(body, backend.secret_fields))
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
