"""Whatever the agent tells Loose Ends is in the journal first, and leaves it only once it is taken."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import quote

from .clock import backoff
from .dating import correct, stamp
from .errors import Busy, LooseEndsError, Refused, Unreachable
from .evidence import outgoing
from .fitting import fitted
from .guard.handoff import handoff
from .record import Backend, Json, Record
from .restating import steps_of_calls, with_steps

logger = logging.getLogger("loose_ends_client")


class Outbox:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._closed = threading.Event()
        self._has_work = threading.Event()
        self._courier: threading.Thread | None = None
        self._courier_lock = threading.Lock()

    def add(self, record: Record, kind: str, body: Mapping[str, Any], remediation: str | None = None) -> None:
        message = {"kind": kind, "body": outgoing(body, self._backend.secret_fields), "to": remediation}
        if not any(message.items() <= waiting.items() for waiting in record.outbox):
            is_own = not (record.guarding or record.adapter)
            dating = {"stamp": stamp(message["body"], self._backend.clock)} if is_own else {}
            record.outbox.append(message | dating)

    def send(self, record: Record) -> Refused | None:
        """Send a locked record's messages in order, leaving the rest for later. Returns the last refusal."""
        try:
            return self._drain(record)
        except (Unreachable, Refused, Busy) as error:
            level = logging.ERROR if isinstance(error, Refused) else logging.WARNING
            logger.log(level, "%s waits in the journal and will be sent later. %s", record.key, error)
            self._send_later()
            return error if isinstance(error, Refused) else None

    def refresh(self, record: Record) -> None:
        """Read the escalation again. If Loose Ends is out of reach, the last reading stands."""
        if record.escalation and record.escalation.get("state") != "closed":
            with suppress(Unreachable):
                path = f"/escalations/{record.escalation['id']}"
                record.escalation = self._backend.transport.request("GET", path)

    def close(self) -> None:
        self._closed.set()
        if courier := self._courier:
            courier.join()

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
        refusal = None
        while record.outbox:
            message = record.outbox[0]
            self._correct_times(record, message)
            try:
                self._post(record, message)
            except Refused as error:
                # A guarded transaction has no other way to reach a person, and a token can be put right.
                is_guarded = (record.guarding or record.adapter) and message["kind"] != "progress"
                if error.status in (401, 403) or (is_guarded and not record.escalation):
                    raise
                logger.error("The %s for %s was refused. %s", message["kind"], record.key, error)
                record.refusals.append({**message, "status": error.status, "problem": error.problem})
                refusal = error
            record.outbox.pop(0)
            self._backend.save(record)
        return refusal

    def _correct_times(self, record: Record, message: Json) -> None:
        """Once, and in the journal before it is sent, so that every try sends the same."""
        backend = self._backend
        if "stamp" in message:
            if message["stamp"]:
                backend.follow_clock()
            if late := correct(message["body"], message.pop("stamp"), record.sent_as, backend.clock):
                record.outbox.insert(1, {"kind": "evidence", "body": {"steps": late}, "to": None})
            if record.sent_as:
                backend.save(record)
        elif message.get("is_undated"):
            backend.follow_clock()
            steps = steps_of_calls(backend, record, following=True)
            message["body"] = outgoing(with_steps(message["body"], steps), backend.secret_fields)
            del message["is_undated"]
            backend.save(record)

    def _post(self, record: Record, message: Json) -> None:
        request, kind, body = self._backend.transport.request, message["kind"], message["body"]
        # An earlier release may have journalled it too large to be taken.
        body = fitted(body)
        try:
            if kind == "result":
                request("POST", f"/remediations/{message['to']}/result", body)
            elif kind == "progress":
                request("PUT", f"/transactions/{quote(record.key, safe='')}", body)
            elif kind == "handoff":
                record.escalation = request("POST", "/escalations", body)
            elif record.escalation:
                record.escalation = request("POST", f"/escalations/{record.escalation['id']}/{kind}", body)
            else:
                raise Refused(404, {"code": "not_found", "detail": "Its handoff was refused."})
        except Refused as error:
            if error.code == "key_reused":
                record.escalation = record.escalation or {"id": str(error.problem["escalation_id"])}
            if (kind, error.code) != ("withdraw", "closed"):
                raise
            self.refresh(record)

    def _send_later(self) -> None:
        with self._courier_lock:
            self._has_work.set()
            if not (self._courier and self._courier.is_alive()) and not self._closed.is_set():
                self._courier = threading.Thread(target=self._keep_sending, name="loose-ends", daemon=True)
                self._courier.start()

    def _keep_sending(self) -> None:
        for tries in count(1):
            if self._closed.wait(backoff(tries, first=2, longest=60)):
                return
            self._has_work.clear()
            is_empty = self._send_all()
            with self._courier_lock:
                if is_empty and not self._has_work.is_set():
                    self._courier = None
                    return

    def _send_all(self) -> bool:
        is_empty = True
        for key in self._backend.journal.unfinished():
            try:
                if self._backend.read(key).has_mail:
                    with self._backend.locked(key, wait=0) as record:
                        self._drain(record)
            except Unreachable:
                return False
            except LooseEndsError as error:
                logger.log(logging.DEBUG if isinstance(error, Busy) else logging.ERROR, "%s: %s", key, error)
                is_empty = False
        return is_empty
