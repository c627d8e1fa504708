"""The outbox: each message is saved in the journal first, and removed once the server accepts it."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import quote

from . import resending
from .backend import Backend
from .claim_requests import Unsupported
from .clock import backoff
from .clock_correction import correct, stamp, transaction_in
from .errors import Busy, JournalUnreachable, LooseEndsError, Refused, Unreachable
from .evidence import outgoing
from .guard.handoff import handoff
from .record import Json, Record
from .size_limit import fit_to_limits

logger = logging.getLogger("loose_ends_client")

# The kinds of message that no person is waiting for.
_REPORTS = ("progress", "ending", "permit")


class Outbox:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._closed = threading.Event()
        self._has_work = threading.Event()
        self._sender: threading.Thread | None = None
        self._sender_lock = threading.Lock()

    def add(self, record: Record, kind: str, body: Mapping[str, Any], to: str | None = None) -> None:
        message: Json = {"kind": kind, "body": outgoing(body, self._backend.secret_fields), "to": to}
        if not any(message.items() <= waiting.items() for waiting in record.outbox):
            is_own = not (record.guarding or record.adapter)
            stamped = {"stamp": stamp(message["body"], self._backend.clock)} if is_own else {}
            record.outbox.append(message | stamped)

    def add_lost_evidence(self, record: Record) -> None:
        """Queue again any evidence that the server lost from this escalation in a restore from backup."""
        record.outbox += [_again("evidence", body) for body in resending.lost_evidence(record)]

    def send(self, record: Record) -> Refused | None:
        """Send a locked record's messages in order, retrying failures later. Return the last refusal."""
        try:
            return self._drain(record)
        except (Unreachable, Refused, Busy) as error:
            level = logging.ERROR if isinstance(error, Refused) else logging.WARNING
            logger.log(level, "%s waits in the journal and will be sent later. %s", record.key, error)
            self._send_later()
            return error if isinstance(error, Refused) else None

    def refresh(self, record: Record, *, even_if_closed: bool = False) -> None:
        """Fetch the escalation again, and resend its handoff if the server has lost it.

        If the server is unreachable, the last copy is kept. The record does not need to be locked.
        """
        if not (before := record.escalation) or not (record.open_id or even_if_closed):
            return
        with suppress(Unreachable):
            self._read(record)
        if self._backend.is_locked(record):
            if record.lost:
                self.send(record)
        elif _version(record.escalation) != _version(before):
            with suppress(Busy), self._backend.locked(record.key, wait=0) as stored:
                if stored.escalation == before:
                    stored.escalation, stored.lost = record.escalation, record.lost
                    self._backend.save(stored)
                    if stored.lost:
                        self.send(stored)
                vars(record).update(vars(stored))

    def close(self) -> None:
        self._closed.set()
        if sender := self._sender:
            sender.join()

    def _drain(self, record: Record) -> Refused | None:
        if record.guarding and record.guarding.status == "stopped":
            # A handoff cannot change once sent, so its times are corrected first.
            self._backend.follow_clock()
            record.guarding.follow(self._backend.clock)
            later, record.outbox = record.outbox, []
            self.add(record, "handoff", handoff(record.guarding))
            record.outbox += later
            record.guarding.status = "escalated"
            self._backend.save(record)
        refusal, has_rebuilt = None, False
        while record.outbox or record.lost:
            if record.lost:
                if record.instruction is not None or record.is_midway:
                    # The interrupted work has no known outcome yet. `Runner.pick_up` sends again afterwards.
                    break
                if has_rebuilt:
                    raise Unreachable("Loose Ends took the handoff and then did not find it.")
                self._rebuild_handoff(record)
                has_rebuilt = True
            message = record.outbox[0]
            self._correct_times(record, message)
            try:
                self._post(record, message)
            except Refused as error:
                if self._prepare_resend_if_lost(record, message, error):
                    self._backend.save(record)
                    continue
                # Keep the message: a token can be fixed, and a guarded transaction has no other way to reach
                # a person.
                is_guarded = (record.guarding or record.adapter) and message["kind"] not in _REPORTS
                if error.status in (401, 403) or (is_guarded and not record.escalation):
                    raise
                logger.error("The %s for %s was refused. %s", message["kind"], record.key, error)
                record.refusals.append({**message, "status": error.status, "problem": error.problem})
                refusal = error
            else:
                resending.keep_for_resending(record, message)
            record.outbox.pop(0)
            self._backend.save(record)
        return refusal

    def _read(self, record: Record) -> None:
        assert record.escalation is not None
        try:
            record.escalation = self._backend.transport.request(
                "GET", f"/escalations/{record.escalation['id']}"
            )
        except (Refused, Unreachable) as error:
            if not (isinstance(error, Refused) and error.code == "not_found"):
                record.escalation = (
                    record.escalation | {"is_stale": True} if record.open_id else record.escalation
                )
                raise
            # Do not resend a closed escalation. The journal still stops its steps from running again.
            if record.open_id and not record.is_pruned:
                _mark_lost(record)
                if self._backend.is_locked(record):
                    self._backend.save(record)

    def _prepare_resend_if_lost(self, record: Record, message: Json, error: Refused) -> bool:
        """Return whether a restore lost what this message refers to. If so, prepare to resend it."""
        if not record.escalation:
            return False
        if message["kind"] == "result" and error.code in ("not_found", "not_started"):
            # The server cannot accept a result for a decision that it never started, so send evidence.
            body = outgoing(
                resending.evidence_of(self._backend, record, message), self._backend.secret_fields
            )
            record.outbox[0] = {"kind": "evidence", "body": body, "to": message["to"]}
            return True
        if message["kind"] in ("evidence", "withdraw") and error.code == "not_found" and not record.is_pruned:
            _mark_lost(record)
            return True
        return False

    def _rebuild_handoff(self, record: Record) -> None:
        logger.warning("Loose Ends no longer has the escalation of %s. It is sent again.", record.key)
        again = [_again(kind, body) for kind, body in resending.rebuilt_messages(self._backend, record)]
        if record.guarding or record.adapter:
            # The rebuilt handoff includes all the evidence that was waiting.
            record.outbox = [each for each in record.outbox if each["kind"] == "withdraw"]
        record.outbox, record.lost = [*again, *record.outbox], None
        self._backend.save(record)

    def _correct_times(self, record: Record, message: Json) -> None:
        """Correct a message's times once, and save them before sending, so every try sends the same."""
        backend = self._backend
        # A result made before the clock was synchronized has no end time. It has ended by now.
        for result in (each for each in record.outbox if "run" in each and "ended_at" not in each):
            backend.follow_clock()
            result["ended_at"] = backend.clock.now()
            backend.save(record)
        if "stamp" in message:
            if message["stamp"]:
                backend.follow_clock()
            if late := correct(message["body"], message.pop("stamp"), record.sent_as, backend.clock):
                record.outbox.insert(1, {"kind": "evidence", "body": {"steps": late}, "to": None})
            if record.sent_as:
                backend.save(record)
        elif message.get("is_undated"):
            backend.follow_clock()
            steps = resending.steps_of_calls(backend, record, following=True)
            message["body"] = outgoing(resending.with_steps(message["body"], steps), backend.secret_fields)
            del message["is_undated"]
            backend.save(record)

    def _post(self, record: Record, message: Json) -> None:
        request, kind, body = self._backend.transport.request, message["kind"], message["body"]
        # An earlier release may have saved a message that is too large for the server.
        body = fit_to_limits(body)
        try:
            if kind == "result":
                answer = request("POST", f"/remediations/{message['to']}/result", body)
                if answer.get("escalation_state") == "closed" and record.escalation:
                    with suppress(Unreachable):
                        self._read(record)
            elif kind == "progress":
                request("PUT", f"/transactions/{quote(message['to'] or record.key, safe='')}", body)
            elif kind == "permit":
                request("POST", f"/permits/{message['to']}/result", body)
            elif kind == "ending":
                self._end_claim(record, body)
            elif kind == "handoff" and message.get("may_be_open") and self._join_escalation(record):
                evidence = {"steps": body["transaction"]["steps"]}
                record.outbox.insert(1, {"kind": "evidence", "body": evidence, "to": None})
            elif kind == "handoff":
                before, record.escalation = record.escalation, self._hand_over(record, body)
                if before and before["id"] != record.escalation["id"] and not record.guarding:
                    # The repeated handoff opened a new escalation, which lacks all the later evidence.
                    record.lost = before
            elif record.escalation:
                record.escalation = request("POST", f"/escalations/{record.escalation['id']}/{kind}", body)
            else:
                raise Refused(404, {"code": "not_found", "detail": "Its handoff was refused."})
        except Refused as error:
            if error.code == "key_reused":
                record.escalation = record.escalation or {"id": str(error.problem["escalation_id"])}
            # The restored backup may hold an earlier escalation with this key. Send it the evidence.
            is_known = error.code == "key_reused" and message.get("is_again")
            if (kind, error.code) != ("withdraw", "closed") and not is_known:
                raise
            if is_known:
                evidence = {part: transaction_in(body).get(part) for part in ("steps", "expectations")}
                record.outbox.insert(1, {"kind": "evidence", "body": evidence, "to": None})
            with suppress(Unreachable):
                self._read(record)

    def _join_escalation(self, record: Record) -> bool:
        """Use the escalation that Loose Ends has opened for this transaction, and return whether it has."""
        try:
            found = self._backend.transport.request("GET", f"/transactions/{quote(record.key, safe='')}")
        except Refused as error:
            if error.status != 404:
                raise
            return False
        if found["escalations"]:
            record.escalation = {"id": found["escalations"][0]["id"]}
        return bool(found["escalations"])

    def _end_claim(self, record: Record, body: Json) -> None:
        backend, guarding = self._backend, record.guarding
        try:
            # A handoff must not wait behind it.
            insist = len(record.outbox) > 1
            answer = backend.claims.post(backend.transport, backend.clock, "/ending", body, insist=insist)
        except Unsupported:
            return
        if not answer["is_holder"] and guarding:
            logger.error("%s ran unclaimed, and another journal ran it too. Look for duplicates.", record.key)
        if answer["was_taken_over"] and body["ending"] == "escalated":
            # Two journals now have the run, so this one must doubt its later calls too.
            with backend.locked(body["transaction_id"], wait=60) as claim:
                claim.kept["is_taken_over"] = True
                backend.save(claim)
        elif answer["was_taken_over"] and guarding:
            # A person has it with every step unknown, and this journal knows what happened.
            backend.follow_clock()
            guarding.follow(backend.clock)
            evidence = resending.evidence_of(backend, record, body)
            self.add(record, "progress", guarding.facts | evidence)

    def _hand_over(self, record: Record, body: Json) -> Any:
        """Post a handoff. A repeat includes later evidence, or a step that ran would show as not run."""
        request = self._backend.transport.request
        if later := resending.later_evidence(record):
            # This evidence also has messages of its own, so a refusal here loses nothing.
            with suppress(Refused):
                return request("POST", "/escalations", body | {"later_evidence": later})
        return request("POST", "/escalations", body)

    def _send_later(self) -> None:
        with self._sender_lock:
            self._has_work.set()
            if not (self._sender and self._sender.is_alive()) and not self._closed.is_set():
                self._sender = threading.Thread(target=self._keep_sending, name="loose-ends", daemon=True)
                self._sender.start()

    def _keep_sending(self) -> None:
        for tries in count(1):
            if self._closed.wait(backoff(tries, first=2, longest=60)):
                return
            self._has_work.clear()
            try:
                is_empty = self._send_all()
            except JournalUnreachable:
                continue
            with self._sender_lock:
                if is_empty and not self._has_work.is_set():
                    self._sender = None
                    return

    def _send_all(self) -> bool:
        is_empty = True
        for waiting in self._backend.unfinished():
            key = waiting.key
            try:
                if waiting.has_mail:
                    with self._backend.locked(key, wait=0) as record:
                        self._drain(record)
            except Unreachable:
                return False
            except LooseEndsError as error:
                logger.log(logging.DEBUG if isinstance(error, Busy) else logging.ERROR, "%s: %s", key, error)
                is_empty = False
        return is_empty


def _again(kind: str, body: Json) -> Json:
    return {"kind": kind, "body": body, "to": None, "is_again": True}


def _mark_lost(record: Record) -> None:
    record.lost, record.escalation = record.escalation, None


def _version(escalation: Json | None) -> list[Any]:
    return [(escalation or {}).get(name) for name in ("id", "state", "revision", "is_stale")]
