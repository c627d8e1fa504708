"""An in-memory Loose Ends server, on which a test acts as the reviewer."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from .. import exact_json, rules
from ..backend import Backend
from ..claim_requests import ClaimRequests
from ..client import LooseEnds
from ..errors import Refused, Unreachable, UsageError
from ..escalation import Escalation, escalation_of
from ..journal import Journal
from ..outbox import Outbox
from ..record import Json, Record
from ..runner import Runner
from .fake_claims import FakeClaims
from .fake_escalation import FakeEscalation, refusal
from .fake_permits import FakePermits
from .memory import MemoryJournal, SkippingClock


class _Server:
    def __init__(self) -> None:
        self.clock = SkippingClock()
        self.escalations: dict[str, FakeEscalation] = {}
        self.claims = FakeClaims(self.clock, self._escalation_of)
        self.permits = FakePermits(self.clock, self._escalations_of)
        self.is_down = False

    def verify_settings(self) -> None:
        """Do nothing, because the fake needs no settings."""

    def follow_clock(self) -> None:
        if self.is_down:
            raise Unreachable("The fake is down.")

    def request(self, method: str, path: str, body: Any = None) -> Any:
        self.follow_clock()
        return _over_the_wire(self._route(path.split("/")[1:], _over_the_wire(body)))

    def _route(self, path: list[str], body: Any) -> Any:
        if path == ["escalations"]:
            return self._hand_over(body).read()
        if path[0] == "transactions":
            # The fake accepts progress reports, but never escalates an overdue agent.
            self.permits.record(unquote(path[1]), body or {})
            return {"escalations": []}
        if path[0] == "permits":
            return self.permits.report(path[1], body) if path[1:] else self.permits.ask(body)
        if path[0] == "transaction-claims":
            return self.claims.end(body) if path[1:] else self.claims.claim(body)
        if path[0] == "agent":
            ids = path[1].removeprefix("escalations?ids=").split(",")
            known = [self.escalations[each] for each in ids if each in self.escalations]
            return {"states": {each.id: each.read()["state"] for each in known}}
        if path == ["remediations"]:
            latest = [each.remediation for each in self.escalations.values() if each.remediation]
            return {"items": [each for each in latest if each["state"] == "pending"], "next": None}
        if (escalation := self.escalations.get(path[1].partition("-")[0])) is None:
            raise Refused(404, {"code": "not_found", "detail": "The fake does not have this."})
        match path[2:]:
            case ["start"]:
                return escalation.start()
            case ["cannot-start"]:
                return {"is_recorded": False}
            case ["result"]:
                escalation.report(body)
            case ["evidence"]:
                escalation.add_evidence(body)
            case ["withdraw"]:
                escalation.close(rules.Outcome.WITHDRAWN)
        return escalation.read() if path[0] == "escalations" else escalation.remediation

    def _escalation_of(self, name: str) -> str | None:
        for each in reversed(self.escalations.values()):
            if name in (each.handoff["key"], (each.handoff.get("transaction") or {}).get("id")):
                return each.id
        return None

    def _escalations_of(self, transaction_id: str) -> list[FakeEscalation]:
        return [
            each for each in self.escalations.values() if each.read()["transaction"]["id"] == transaction_id
        ]

    def _hand_over(self, handoff: Json) -> FakeEscalation:
        # The fake never loses data, so it already has this evidence.
        handoff.pop("later_evidence", None)
        for known in self.escalations.values():
            if known.handoff["key"] == handoff["key"]:
                if exact_json.canonical(known.handoff) == exact_json.canonical(handoff):
                    return known
                reused = refusal("key_reused", "This key was used for other content.")
                reused.problem = {**reused.problem, "escalation_id": known.id}
                raise reused
        new = FakeEscalation(str(len(self.escalations) + 1), handoff, self.clock)
        self.escalations[new.id] = new
        return new


class Fake:
    """Lets a test act as the reviewer. Without `key`, each method acts on the newest escalation."""

    def __init__(self, client: LooseEnds, server: _Server) -> None:
        self._client, self._server = client, server

    @property
    def handoffs(self) -> list[Json]:
        """The handoffs that the agent posted, oldest first."""
        return [each.handoff for each in self._server.escalations.values()]

    def escalation(self, key: str | None = None) -> Escalation:
        found = self._find(key)
        return escalation_of(Record(found.handoff["key"], escalation=_over_the_wire(found.read())))

    def decide(
        self,
        kind: str,
        *,
        key: str | None = None,
        edits: rules.Edits | None = None,
        reason: str | None = None,
    ) -> Escalation:
        """Decide on a remediation and have the agent poll once. Raises Refused if the rules forbid it."""
        found = self._find(key)
        found.decide(rules.Kind(kind), _over_the_wire(edits), reason)
        self._client.poll()
        return self.escalation(found.handoff["key"])

    def check(self, step: str, result: str, *, key: str | None = None, reference: str | None = None) -> None:
        """Record a reviewer's manual check of a step, with a `result` such as "present" or "absent"."""
        check = {"at": self._server.clock.now(), "method": "manual", "result": result, "reference": reference}
        self._find(key).add_evidence({"steps": [{"id": step, "checks": [check]}]})

    def withdraw_check(self, step: str, *, key: str | None = None) -> None:
        """Withdraw the reviewer's newest check of this step."""
        self._find(key).withdraw_check(step)

    def renew(self, expires_at: datetime, *, key: str | None = None) -> None:
        """Renew the transaction's authority, as a manager would."""
        self._find(key).authority_expires_at = expires_at

    def close(self, outcome: str = "attested", *, key: str | None = None) -> None:
        """Close the escalation by hand."""
        self._find(key).close(rules.Outcome(outcome))

    @property
    def held_names(self) -> dict[str, str]:
        """Each name that is held, with the id of a transaction that holds it."""
        return dict(self._server.permits.holds())

    def release(self, name: str) -> None:
        """Release a name that the agent's transactions hold, as a manager would."""
        self._server.permits.release(name)

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Let another agent hold the name for the length of the block."""
        self._server.permits.held_by_others.append(name)
        try:
            yield
        finally:
            self._server.permits.held_by_others.remove(name)

    def advance(self, seconds: float) -> None:
        """Advance the clock that the client and the fake share."""
        self._server.clock.sleep(seconds)

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Make the fake server unreachable for the length of the block."""
        self._server.is_down = True
        try:
            yield
        finally:
            self._server.is_down = False

    @contextmanager
    def another_replica(self) -> Iterator[None]:
        """Give the client an empty journal for the length of the block, as on another machine."""
        backend = self._client._runner.backend
        first, backend.journal = backend.journal, MemoryJournal()
        try:
            yield
        finally:
            backend.journal = first

    def _find(self, key: str | None) -> FakeEscalation:
        for each in reversed(self._server.escalations.values()):
            if key in (None, each.handoff["key"]):
                return each
        raise UsageError(f"The agent has handed over nothing{f' with the key {key}' if key else ''}.")


@contextmanager
def fake_loose_ends(client: LooseEnds, *, journal: Journal | None = None) -> Iterator[Fake]:
    """Give the client a fake server, an empty journal and a clock that never waits, within the block."""
    with faking(client._runner, journal or MemoryJournal()) as server:
        yield Fake(client, server)


@contextmanager
def faking(runner: Runner, journal: Journal) -> Iterator[_Server]:
    server, real = _Server(), (runner.backend, runner.outbox)
    claims = ClaimRequests(runner.backend.claims.given)
    runner.backend = Backend(server, journal, server.clock, runner.backend.secret_fields, claims=claims)
    runner.outbox = Outbox(runner.backend)
    # No background thread may send anything during a test.
    runner.outbox.close()
    try:
        yield server
    finally:
        runner.backend, runner.outbox = real


def _over_the_wire(value: Any) -> Any:
    return exact_json.loads(exact_json.dumps(value))
