"""An agent's connection to Loose Ends."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

from .backend import Backend
from .clock import Clock
from .errors import Busy, LooseEndsError, Refused, Unreachable, UsageError
from .escalation import Escalation, escalation_of
from .guard.declaration import Transaction
from .guard.guarded import Guarded, register
from .journal import Journal, SQLiteJournal
from .lost_escalations import Watch
from .receiver import Receiver
from .record import Record
from .runner import Handler, Runner
from .transport import HttpTransport

logger = logging.getLogger("loose_ends_client")

P = ParamSpec("P")
H = TypeVar("H", bound=Handler)

_LOCK_WAIT = 60


class LooseEnds:
    """Make one for each agent and share it between threads. From async code, use `asyncio.to_thread`.

    `url`, `token` and `journal` default to LOOSE_ENDS_URL, LOOSE_ENDS_TOKEN and LOOSE_ENDS_JOURNAL.
    `secret_fields` names fields to redact beyond the usual ones.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        journal: Journal | str | os.PathLike[str] | None = None,
        secret_fields: Iterable[str] = (),
        timeout: float = 15,
    ) -> None:
        if journal is None or isinstance(journal, str | os.PathLike):
            journal = SQLiteJournal(journal)
        clock, self._watch = Clock(), Watch()
        fields = (secret_fields,) if isinstance(secret_fields, str) else tuple(secret_fields)
        transport = HttpTransport(url, token, clock, timeout)
        self._runner = Runner(Backend(transport, journal, clock, fields, transport.credentials))

    def transaction(
        self, id: str, *, workflow: str | None = None
    ) -> Callable[[Callable[Concatenate[Transaction, P], Any]], Guarded[P]]:
        """Guard what a function declares. `id` is filled in from its arguments, as in "order-{order}".

        The function is called again whenever the transaction is resumed, so it must only declare.
        """
        if not isinstance(id, str):
            raise UsageError('Give the decorator an id to fill in: @loose_ends.transaction("order-{order}").')

        def guard(function: Callable[Concatenate[Transaction, P], Any]) -> Guarded[P]:
            guarded = Guarded(self._runner, function, id, workflow or function.__name__)
            register(self._runner, guarded)
            return guarded

        return guard

    def escalate(self, key: str, title: str, **fields: Any) -> Escalation:
        """Hand over, with any other fields of `POST /escalations`. Repeating the call makes no second one.

        If Loose Ends is out of reach, the handoff waits in the journal and the state is `unsent`.
        """
        return self._tell(key, "handoff", {"key": key, "title": title, **fields})

    def add_evidence(
        self,
        key: str,
        *,
        steps: Iterable[Mapping[str, Any]] = (),
        expectations: Iterable[Mapping[str, Any]] = (),
    ) -> Escalation:
        """Add attempts, checks and observations."""
        return self._tell(key, "evidence", {"steps": list(steps), "expectations": list(expectations)})

    def withdraw(self, key: str) -> Escalation:
        """Say that it no longer needs a person."""
        return self._tell(key, "withdraw", {})

    def escalation(self, key: str) -> Escalation:
        """How it stands now, or as last heard if Loose Ends is out of reach."""
        record = self._runner.backend.read(str(key))
        _require_handoff(record)
        self._runner.outbox.refresh(record, even_if_closed=True)
        _require_handoff(record)
        return escalation_of(record)

    def wait(self, key: str, *, timeout: float | None = None, interval: float = 1) -> Escalation:
        """Block until it is closed, carrying out its remediations meanwhile. Raises TimeoutError."""
        runner, key = self._runner, str(key)
        clock, began = runner.backend.clock, runner.backend.clock.elapsed()
        while True:
            self._pick_up(key)
            escalation = self.escalation(key)
            if escalation.state == "closed":
                runner.tend(key)
                return escalation
            latest = escalation.data.get("remediation") or {}
            can_act = runner.can_act(runner.backend.read(key))
            if can_act and latest.get("state") == "pending" and self._carry_out(latest["id"]):
                continue
            left = interval if timeout is None else timeout - (clock.elapsed() - began)
            if left <= 0 and timeout is not None:
                raise TimeoutError(f"{key} is still {escalation.state}. Do not go on with its work.")
            clock.sleep(min(interval, left))

    def on_remediation(self, handler: H) -> H:
        """Register the function that carries out decisions on what `escalate` handed over.

        It gets an Instruction, at most once, and returns "succeeded", "failed" or "unknown", or a dict with
        that `outcome` and any `detail`, `steps` and `expectations`.
        """
        self._runner.handler = handler
        return handler

    def recover(self) -> None:
        """Resume the transactions that a crash interrupted, and send what waits or what the server lost."""
        runner = self._runner
        runner.backend.transport.verify_settings()
        for record in runner.backend.unfinished():
            try:
                if record.is_watched:
                    runner.tend(record.key, at_once=False)
                else:
                    self._pick_up(record.key)
            except Exception:
                logger.exception("%s could not be resumed. It stays in the journal.", record.key)
        with suppress(Unreachable):
            self._watch.look(runner.backend, runner.outbox)

    def adopt(self, *keys: str) -> None:
        """Say that the records which raise UncertainOwner are this agent's: those with these keys, or all."""
        backend = self._runner.backend
        for key in keys:
            with backend.locked(str(key), wait=_LOCK_WAIT, adopting=True) as record:
                if record == Record(record.key):
                    raise UsageError(f"This journal has no record with the key {key!r} to adopt.")
        if not keys:
            backend.owners.adopt_all()

    def poll(self) -> int:
        """Recover, then carry out the pending remediations. Returns how many were started here."""
        self.recover()
        return sum(self._carry_out(pending["id"]) for pending in self._runner.pending())

    def poll_forever(self, *, interval: float = 2, stop: threading.Event | None = None) -> None:
        """Poll through outages until `stop` is set."""
        stop = stop or threading.Event()
        while not stop.is_set():
            try:
                self.poll()
            except Unreachable as error:
                logger.warning("%s", error)
            stop.wait(interval)

    def receiver(self, signing_secret: str | None = None) -> Receiver:
        """For callbacks: mount its `wsgi` or `asgi`. The secret defaults to LOOSE_ENDS_SIGNING_SECRET."""
        return Receiver(self._runner.carry_out, signing_secret, self._runner.tend)

    def now(self) -> datetime:
        """The time by the server's clock. Date your own evidence with it.

        If the server has never answered, it is this machine's time, and is corrected when it is sent.
        """
        self._runner.backend.try_to_follow_clock()
        return self._runner.backend.clock.reading()

    def close(self) -> None:
        """Stop resending in the background. What has not been sent stays in the journal."""
        self._runner.outbox.close()

    def _tell(self, key: str, kind: str, body: Mapping[str, Any]) -> Escalation:
        backend, outbox = self._runner.backend, self._runner.outbox
        backend.transport.verify_settings()
        with backend.locked(str(key), wait=_LOCK_WAIT) as record:
            if kind != "handoff":
                _require_handoff(record)
            elif record.guarding or record.adapter:
                raise UsageError(
                    f"{key} belongs to a guarded transaction or run. Give this handoff another key."
                )
            outbox.add(record, kind, body)
            backend.save(record)
            if refusal := outbox.send(record):
                raise refusal
            return escalation_of(record)

    def _pick_up(self, key: str) -> None:
        try:
            with self._runner.backend.locked(key, wait=0) as record:
                self._runner.pick_up(record)
        except Busy:
            logger.debug("%s is in other hands.", key)

    def _carry_out(self, remediation_id: str) -> bool:
        started = threading.Event()
        try:
            self._runner.carry_out(remediation_id, started.set)
        except LooseEndsError as error:
            logger.warning("Remediation %s has to wait: %s", remediation_id, error)
        except Exception:
            logger.exception("Remediation %s could not be carried out", remediation_id)
        return started.is_set()


def _require_handoff(record: Record) -> None:
    if record.escalation or record.has_mail:
        return
    for refusal in reversed(record.refusals):
        if refusal["kind"] == "handoff":
            raise Refused(refusal["status"], refusal["problem"])
    if record.guarding:
        raise UsageError(f"{record.key} is {record.guarding.status} and has not been handed over.")
    raise UsageError(f"This journal has no handoff with the key {record.key!r}. Call escalate first.")
