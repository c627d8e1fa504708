"""One sample escalation, which a story takes through the real actions on a simulated clock."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.utils import timezone

from escalations.actions.intake import evidence
from escalations.actions.intake import hand_over as intake
from escalations.actions.intake.overdue_agents import escalate_if_overdue
from escalations.actions.intake.record_progress import record_transaction
from escalations.actions.ownership import claims
from escalations.actions.ownership.deadlines import handle_deadlines
from escalations.actions.remediation import closing, decisions, results, start
from escalations.actions.review import feedback
from escalations.actions.review import sign_off as signing_off
from escalations.models import Escalation, Remediation
from escalations.models.choices import RemediationState
from escalations.schemas import escalations
from escalations.schemas.findings import Recording, StopJudgement
from loose_ends.demo.history.clock import Clock
from reviewers.models import Reviewer
from transactions.models import Agent
from transactions.schemas.parsing import read

Posted = dict[str, Any]


@dataclass(frozen=True)
class Workflow:
    """A sample agent's transaction: a write that moves money, then a message to the customer.

    `lacks` is what its agent leaves out of a handoff: any of `key`, `checks` and `input`.
    """

    name: str
    queue: str
    thing: str
    system: str
    write: str
    undo: str
    message: str
    lacks: tuple[str, ...] = ()


def attempt(outcome: str, seconds_ago: int = 0, **fields: Any) -> Posted:
    return {"at": timezone.now() - timedelta(seconds=seconds_ago), "outcome": outcome, **fields}


def check(result: str, detail: str, **fields: Any) -> Posted:
    return {"at": timezone.now(), "method": "client_reference", "result": result, "detail": detail, **fields}


@dataclass
class SampleCase:
    """One sample escalation. Its reviewer takes `claim_after` minutes to claim it, `work_for` to decide."""

    clock: Clock
    workflow: Workflow
    agent: Agent
    reviewer: Reviewer
    colleague: Reviewer
    number: int
    amount: Decimal
    currency: str
    severity: str
    claim_after: float
    work_for: float

    @property
    def key(self) -> str:
        return f"sample-{self.workflow.thing}-{self.number}"

    @property
    def escalation(self) -> Escalation:
        light = Escalation.objects.only("revision", "attend_at", "outcome", "signed_off_at")
        return light.get(transaction__agent=self.agent, transaction__external_id=self.key)

    def hand_over(self, what: str, write: Posted, message: Posted | None = None, **more: Any) -> None:
        """Hand the transaction over. `write` and `message` hold each step's attempts and checks."""
        transaction = self._transaction(write, message, more.pop("total", None), more.pop("expects", True))
        posted = {"key": self.key, "title": self._title(what), "transaction": transaction, **more}
        usual = {"severity": self.severity, "failed_step": "write"}
        intake.hand_over(read(escalations.Handoff, usual | posted), actor=self.agent)

    def become_overdue(self, what: str, write: Posted) -> None:
        """Record the agent's progress, then let it become overdue so that the server escalates."""
        posted = {"title": self._title(what), "due_at": timezone.now() + timedelta(minutes=5)}
        recording = read(Recording, self._transaction(write, None, self.amount, True) | posted)
        recorded = record_transaction(self.key, recording, actor=self.agent)
        self.clock.advance(5 * 60 + 2)
        escalate_if_overdue(recorded.evidence.transaction.pk)

    def _title(self, what: str) -> str:
        return f"[Sample] {self.workflow.thing.capitalize()} {self.number}: {what}"

    def _transaction(self, write: Posted, message: Posted | None, total: object, expects: bool) -> Posted:
        """Return the transaction as an agent would post it. `total` is the amount that the agent observed."""
        workflow, price = self.workflow, f"{self.currency} {self.amount:,}"
        subject = f"{workflow.thing} {self.number}"
        first = {
            "id": "write",
            "name": workflow.write,
            "system": workflow.system,
            "input": None
            if "input" in workflow.lacks
            else {"amount": str(self.amount), "currency": self.currency},
            "compensation": workflow.undo,
            "commit_point": True,
            "settle_seconds": 20,
        }
        second = {"id": "message", "name": workflow.message, "system": "email", "irreversible": True}
        expected = {
            "id": "total",
            "description": "Total recorded",
            "step": "write",
            "expected": str(self.amount),
        }
        return {
            "workflow": workflow.name,
            "intent": f"{price} moves once for {subject}, and one message says so.",
            "amount": {"value": self.amount, "currency": self.currency},
            "references": {workflow.thing: f"S-{self.number}"},
            "steps": [first | write, second | (message or {})],
            "expectations": [expected | {"observed": total and str(total)}] if expects else [],
        }

    def wait(self, minutes: float) -> None:
        """Advance the clock, handling each deadline that passes as the sweep would."""
        until = self.clock.now + timedelta(minutes=minutes)
        while (due_at := (escalation := self.escalation).attend_at) and due_at <= until:
            self.clock.now = max(due_at, self.clock.now) + timedelta(seconds=1)
            handle_deadlines(escalation.pk)
        self.clock.now = max(until, self.clock.now)

    def claim(self) -> None:
        self.wait(self.claim_after)
        claims.claim(self.escalation.pk, actor=self.reviewer)
        self.wait(self.work_for)

    def remediate(self, kind: str, reason: str = "") -> "StartedRemediation":
        escalation = self.escalation
        decision = read(
            escalations.Decision, {"kind": kind, "revision": escalation.revision, "reason": reason}
        )
        remediation = decisions.decide(escalation.pk, decision, actor=self.reviewer)
        if remediation.state == RemediationState.PROPOSED:
            self.wait(9)
            decisions.approve(remediation.pk, actor=self.colleague)
        self.clock.advance(2)
        start.start(remediation.pk, read(escalations.Starting, {"runner": self.key}), actor=self.agent)
        self.clock.advance(3)
        return StartedRemediation(self, remediation)

    def check_by_hand(self, result: str, detail: str) -> None:
        posted = {"steps": [{"id": "write", "checks": [check(result, detail, method="manual")]}]}
        evidence.add_evidence(self.escalation.pk, read(escalations.NewEvidence, posted), actor=self.reviewer)
        self.clock.advance(40)

    def close_by_hand(self, outcome: str, reason: str) -> None:
        escalation = self.escalation
        posted = {"outcome": outcome, "revision": escalation.revision, "reason": reason}
        closing.close_by_hand(escalation.pk, read(escalations.ClosingByHand, posted), actor=self.reviewer)

    def withdraw(self, reason: str) -> None:
        closing.withdraw(self.escalation.pk, read(escalations.Remark, {"reason": reason}), actor=self.agent)

    def judge(self, stopped: str) -> None:
        feedback.judge_stop(
            self.escalation.pk, read(StopJudgement, {"stopped": stopped}), actor=self.reviewer
        )

    def sign_off(self, manager: Reviewer) -> None:
        escalation = self.escalation
        posted = {"revision": escalation.revision, "reason": "Checked against the weekly statement."}
        signing_off.sign_off(escalation.pk, read(escalations.SigningOff, posted), actor=manager)


@dataclass(frozen=True)
class StartedRemediation:
    case: SampleCase
    remediation: Remediation

    def ends(self, outcome: str, *steps: Posted, total: object = None) -> None:
        observed = [] if total is None else [{"id": "total", "observed": str(total)}]
        result = read(
            escalations.Result, {"outcome": outcome, "steps": list(steps), "expectations": observed}
        )
        results.report_result(self.remediation.pk, result, actor=self.case.agent)
        self.case.clock.advance(45)
