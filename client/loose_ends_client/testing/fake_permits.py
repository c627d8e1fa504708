"""The fake server's permits. It judges only held names, and leaves the rest to the guard's own rules."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from ..clock import Clock
from ..record import Json
from ..rules.states import find_states
from .fake_escalation import FakeEscalation, refusal
from .fake_evidence import FakeEvidence

ANOTHER_AGENT = "another agent"


@dataclass
class _Transaction:
    evidence: FakeEvidence = field(default_factory=FakeEvidence)
    names: set[str] = field(default_factory=set)
    # The id of the step that has a permit out.
    permitted: str | None = None


class FakePermits:
    """`escalations_of` returns the escalations of the transaction with an id, oldest first."""

    def __init__(self, clock: Clock, escalations_of: Callable[[str], list[FakeEscalation]]) -> None:
        self._clock, self._escalations_of = clock, escalations_of
        self._transactions: dict[str, _Transaction] = defaultdict(_Transaction)
        self._permits: list[str] = []
        self.held_by_others: list[str] = []

    def holds(self) -> list[tuple[str, str]]:
        """Return each held name with the id of a transaction that holds it."""
        holding = [(id, each) for id, each in self._transactions.items() if each.names and self._holds(id)]
        own = [(name, id) for id, each in holding for name in sorted(each.names)]
        return [*own, *((name, ANOTHER_AGENT) for name in self.held_by_others)]

    def release(self, name: str) -> None:
        for each in self._transactions.values():
            each.names.discard(name)

    def record(self, id: str, body: Json) -> None:
        self._transactions[id].evidence.merge({"steps": body.get("steps")}, self._clock.now())

    def ask(self, body: Json) -> Json:
        id, step_id = body["transaction"]["id"], body["step"]["id"]
        self.record(id, body["transaction"])
        holders = {holder for name, holder in self.holds() if name in body["touches"]} - {id}
        if any(each == ANOTHER_AGENT or self._holds(each, is_asked=True) for each in holders):
            raise refusal("conflict", "Other work holds a name that this step touches.")
        transaction = self._transactions[id]
        transaction.names.update(body["touches"])
        transaction.permitted = step_id
        self._permits.append(id)
        # With no key of its own, the guard keeps the one that it has.
        return {"id": str(len(self._permits)), "idempotency_key": None, "seconds": body["seconds"]}

    def report(self, permit_id: str, result: Json) -> Json:
        id = self._permits[int(permit_id) - 1]
        transaction = self._transactions[id]
        attempt = {"id": f"permit-{permit_id}", "at": self._clock.now().isoformat(), **result}
        step = {"id": transaction.permitted, "checks": attempt.pop("checks"), "attempts": [attempt]}
        self.record(id, {"steps": [step]})
        transaction.permitted = None
        return {}

    def _holds(self, id: str, *, is_asked: bool = False) -> bool:
        transaction, escalations = self._transactions[id], self._escalations_of(id)
        evidence = escalations[-1].evidence if escalations else transaction.evidence
        findings = find_states(list(evidence.steps.values())).values()
        is_open = any(each.outcome is None for each in escalations)
        if is_asked and any((each.remediation or {}).get("state") == "started" for each in escalations):
            # The fake carries out one decision at a time, so the request comes from that decision's runner.
            is_open = False
        return bool(transaction.permitted) or is_open or any(each.state.in_doubt for each in findings)
