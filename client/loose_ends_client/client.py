"""`LooseEnds`, the client's entry point."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

from .backend import Backend
from .claim_requests import ClaimRequests, Claims
from .clock import Clock
from .errors import Busy, LooseEndsError, Refused, Unreachable, UsageError
from .escalation import Escalation, escalation_of
from .guard.declaration import Transaction
from .guard.guarded import Guarded, register
from .journal import Journal, open_journal
from .journal_import import import_journal
from .lost_escalations import LostEscalationFinder
from .pruning import prune
from .receiver import Receiver
from .record import Record
from .runner import Handler, Runner
from .transport import HttpTransport

logger = logging.getLogger("loose_ends_client")

P = ParamSpec("P")
H = TypeVar("H", bound=Handler)

_LOCK_WAIT = 60


class LooseEnds:
    """An agent's client for a Loose Ends server.

    Create one for each agent and share it between threads. From async code, use `asyncio.to_thread`.

    url: the server's address. Defaults to LOOSE_ENDS_URL.
    token: the agent's token. Defaults to LOOSE_ENDS_TOKEN.
    journal: a path, a PostgreSQL URL or a `Journal`, where progress is saved. Defaults to LOOSE_ENDS_JOURNAL.
    secret_fields: names of fields to redact from evidence, in addition to the built-in ones.
    timeout: the seconds to wait for each response from the server.
    claims: what to do when a new transaction's id cannot be claimed at the server: "optional" runs it anyway,
        and "required" raises Unreachable. "off" never claims. Defaults to LOOSE_ENDS_CLAIMS, or "optional".
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        journal: Journal | str | os.PathLike[str] | None = None,
        secret_fields: Iterable[str] = (),
        timeout: float = 15,
        claims: Claims | None = None,
    ) -> None:
        if journal is None or isinstance(journal, str | os.PathLike):
            journal = open_journal(journal)
        clock, self._finder = Clock(), LostEscalationFinder()
        fields = (secret_fields,) if isinstance(secret_fields, str) else tuple(secret_fields)
        transport = HttpTransport(url, token, clock, timeout)
        backend = Backend(transport, journal, clock, fields, transport.credentials, ClaimRequests(claims))
        self._runner = Runner(backend)

    def transaction(
        self, id: str, *, workflow: str | None = None
    ) -> Callable[[Callable[Concatenate[Transaction, P], Any]], Guarded[P]]:
        """Return a decorator that turns a function which declares steps into a guarded transaction.

        `id` is a template filled in from the function's arguments, such as "order-{order}". `workflow`
        defaults to the function's name. The function is called again whenever the transaction is resumed, so
        it must only declare steps, and never write anything itself.
        """
        if not isinstance(id, str):
            raise UsageError('Give the decorator an id to fill in: @loose_ends.transaction("order-{order}").')

        def guard(function: Callable[Concatenate[Transaction, P], Any]) -> Guarded[P]:
            guarded = Guarded(self._runner, function, id, workflow or function.__name__)
            register(self._runner, guarded)
            return guarded

        return guard

    def escalate(self, key: str, title: str, **fields: Any) -> Escalation:
        """Hand a transaction to people and return its escalation. Repeating the call is safe.

        `key` is your unique name for this handoff, and `fields` are any other fields of `POST /escalations`.
        If the server is unreachable, the handoff waits in the journal and the state is `unsent`.
        """
        return self._send(key, "handoff", {"key": key, "title": title, **fields})

    def add_evidence(
        self,
        key: str,
        *,
        steps: Iterable[Mapping[str, Any]] = (),
        expectations: Iterable[Mapping[str, Any]] = (),
    ) -> Escalation:
        """Add attempts, checks and observations to the escalation with this key, and return it."""
        return self._send(key, "evidence", {"steps": list(steps), "expectations": list(expectations)})

    def withdraw(self, key: str) -> Escalation:
        """Withdraw the escalation with this key, because it no longer needs a person."""
        return self._send(key, "withdraw", {})

    def escalation(self, key: str) -> Escalation:
        """Fetch the escalation with this key. If the server is unreachable, return the last copy."""
        record = self._runner.backend.read(str(key))
        _require_handoff(record)
        self._runner.outbox.refresh(record, even_if_closed=True)
        _require_handoff(record)
        return escalation_of(record)

    def wait(self, key: str, *, timeout: float | None = None, interval: float = 1) -> Escalation:
        """Block until the escalation closes and return it, carrying out its remediations meanwhile.

        Polls every `interval` seconds. Raises TimeoutError after `timeout` seconds.
        """
        runner, key = self._runner, str(key)
        clock, began = runner.backend.clock, runner.backend.clock.elapsed()
        while True:
            self._pick_up(key)
            escalation = self.escalation(key)
            if escalation.state == "closed":
                runner.tend(key)
                return escalation
            latest = escalation.data.get("remediation") or {}
            if latest.get("state") == "pending":
                if not runner.can_act(record := runner.backend.read(key)):
                    workflow = record.guarding.workflow if record.guarding else record.adapter
                    runner.leave(latest["id"], record, is_declared=runner.declares(workflow))
                elif self._carry_out(latest["id"]):
                    continue
            left = interval if timeout is None else timeout - (clock.elapsed() - began)
            if left <= 0 and timeout is not None:
                raise TimeoutError(f"{key} is still {escalation.state}. Do not go on with its work.")
            clock.sleep(min(interval, left))

    def on_remediation(self, handler: H) -> H:
        """Register the function that carries out decisions on escalations created with `escalate`.

        The function is called with an `Instruction`, at most once for each decision. It returns "succeeded",
        "failed" or "unknown", or a dict with that `outcome` and any `detail`, `steps` and `expectations`.
        """
        self._runner.handler = handler
        return handler

    def recover(self) -> None:
        """Resume transactions interrupted by a crash, and send unsent messages and any the server lost."""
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
            self._finder.poll(runner.backend, runner.outbox)

    def adopt(self, *keys: str) -> None:
        """Claim records that raise UncertainOwner for this agent: those with these keys, or else all."""
        backend = self._runner.backend
        for key in keys:
            with backend.locked(str(key), wait=_LOCK_WAIT, adopting=True) as record:
                if record == Record(record.key):
                    raise UsageError(f"This journal has no record with the key {key!r} to adopt.")
        if not keys:
            backend.owners.adopt_all()

    def import_journal(self, path: str | os.PathLike[str]) -> list[str]:
        """Copy this agent's records from a journal file that no process uses any more.

        Return the keys for which this journal has another record, which it keeps. A record that only says
        that another journal ran a transaction gives way to that journal's.
        """
        return import_journal(self._runner.backend, path)

    def prune(self, older_than: timedelta) -> int:
        """Empty this agent's records of work that ended this long ago, and return how many there were.

        Each keeps how it ended, so a repeated call still runs nothing. Its `results` are gone.
        """
        return prune(self._runner.backend, older_than)

    def poll(self) -> int:
        """Call `recover`, carry out the pending remediations, and return how many this call started."""
        self.recover()
        return sum(self._carry_out(pending["id"]) for pending in self._runner.pending())

    def poll_forever(self, *, interval: float = 2, stop: threading.Event | None = None) -> None:
        """Call `poll` every `interval` seconds until `stop` is set. An outage does not end the loop."""
        stop = stop or threading.Event()
        while not stop.is_set():
            try:
                self.poll()
            except Unreachable as error:
                logger.warning("%s", error)
            stop.wait(interval)

    def receiver(self, signing_secret: str | None = None) -> Receiver:
        """Return a web app for callbacks. `signing_secret` defaults to LOOSE_ENDS_SIGNING_SECRET."""
        return Receiver(self._runner.carry_out, signing_secret, self._runner.tend)

    def now(self) -> datetime:
        """Return the time by the server's clock. Use it to timestamp your own evidence.

        If the server has never answered, this is the local time, which is corrected when it is sent.
        """
        self._runner.backend.try_to_follow_clock()
        return self._runner.backend.clock.reading()

    def close(self) -> None:
        """Stop the background thread that resends messages. Unsent ones stay in the journal."""
        self._runner.outbox.close()

    def _send(self, key: str, kind: str, body: Mapping[str, Any]) -> Escalation:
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
