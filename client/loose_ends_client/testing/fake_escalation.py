"""An escalation on the fake server, judged by the same rules as on the real one."""

from datetime import datetime, timedelta
from itertools import count
from typing import Any

from .. import rules
from ..clock import Clock
from ..errors import Refused
from ..record import Json
from ..rules import AttemptOutcome, Kind, Outcome
from ..shortened import cannot_be_shown, is_whole
from .fake_evidence import FakeEvidence

_RESULT_TIMEOUT = timedelta(seconds=900)


def refusal(code: str, detail: str, status: int = 409) -> Refused:
    return Refused(status, {"code": code, "detail": detail})


class FakeEscalation:
    def __init__(self, escalation_id: str, handoff: Json, clock: Clock) -> None:
        self.id, self.handoff, self._clock = escalation_id, handoff, clock
        self.outcome: Outcome | None = None
        self.remediation: Json | None = None
        self.evidence = FakeEvidence()
        # The kind of remediation whose closing test later evidence may still pass.
        self._retest: Kind | None = None
        self._numbers = count(1)
        self._transaction = {"id": handoff["key"], **(handoff.get("transaction") or {})}
        expires_at = (self._transaction.get("authority") or {}).get("expires_at")
        self.authority_expires_at = datetime.fromisoformat(expires_at) if expires_at else None

        paused = handoff.get("paused_actions") or []
        self._paused = [action["id"] for action in paused]
        steps = [*(self._transaction.get("steps") or ()), *paused] or [{"id": "main"}]
        self.evidence.merge({**self._transaction, "steps": steps}, clock.now())
        for step_id in self._paused:
            self.evidence.change(step_id, paused=True)
        self._reason = handoff.get("reason") or "unknown_outcome"
        is_approval = self._reason == "approval_required"
        tried = [step["id"] for step in reversed(steps) if step.get("attempts")]
        self._failed = (
            handoff.get("failed_step") or [*(self._paused if is_approval else tried), *self.evidence.steps][0]
        )
        usual = ["approve", "reject"] if is_approval else ["retry", "confirm", "compensate", "abort"]
        self._offered = handoff.get("remediations") or ["verify", *usual]
        if not (is_approval or self._reason == "rejected" or self.evidence.steps[self._failed].attempts):
            self.evidence.gain(self._failed, AttemptOutcome.UNKNOWN, clock.now())

    def read(self) -> Json:
        assessments = self._assess()
        verdict = assessments[self._failed].verdict
        state_if_open = "remediating" if self._is_in("pending", "started") else "open"
        return {
            **self.handoff,
            "id": self.id,
            "reason": self._reason,
            "state": "closed" if self.outcome else state_if_open,
            "outcome": self.outcome,
            "account": f"{self.handoff['title']}. {self.outcome or 'A person has it'}.",
            "verdict": {"retry": verdict.retry, "reason": verdict.reason, "explanation": verdict.explanation},
            "remediation": self.remediation,
            "transaction": {
                **self._transaction,
                "steps": [{"id": key, "state": each.state} for key, each in assessments.items()],
            },
        }

    def add_evidence(self, evidence: Json) -> None:
        if self.evidence.merge(evidence, self._clock.now()):
            self._outdate()
            self._close_on_evidence()

    def withdraw_check(self, step_id: str) -> None:
        """Withdraw the step's newest manual check."""
        step = self.evidence.steps[step_id]
        by_hand = [c for c in step.checks if c.is_by_a_person and c.result != rules.CheckResult.INCONCLUSIVE]
        if not by_hand:
            raise refusal("invalid", f"{step_id} has no check by hand to withdraw.", 422)
        self.evidence.withdraw(step_id, by_hand[-1], self._clock.now())
        self._outdate()

    def decide(self, kind: Kind, edits: rules.Edits | None, reason: str | None) -> None:
        self._require_open()
        if kind not in self._offered:
            raise refusal("not_offered", f"The agent offers only {', '.join(self._offered)}.")
        if kind.needs_reason and not reason:
            raise refusal("invalid", f"{kind} needs a reason.", 422)
        self._decision = kind, edits
        self._plan()
        self.remediation = {
            "id": f"{self.id}-{next(self._numbers)}",
            "kind": kind,
            "state": "pending",
            "reason": reason,
            "escalation_id": self.id,
            "key": self.handoff["key"],
        }

    def start(self) -> Json:
        if not (self.remediation and self._is_in("pending")):
            raise refusal("not_pending", "This remediation is not waiting to start.")
        plan, now = self._plan(), self._clock.now()
        self._start = self.evidence.start(plan, now, min(filter(None, [plan.until, now + _RESULT_TIMEOUT])))
        self.remediation["state"] = "started"
        self._run = [self._to_run(planned.step) for planned in plan.run]
        if plan.kind != Kind.VERIFY:
            self._retest = None
        case = self._case()
        return {
            **self.remediation,
            "transaction_id": self._transaction["id"],
            "decided_by": "reviewer@example.com",
            "resume": self.handoff.get("resume"),
            "act_before": self._start.act_before,
            "started_at": now,
            "held": self.evidence.held(),
            "run": self._run,
            "steps": [
                {
                    "id": key,
                    "state": each.state,
                    "live": case.is_live(each.step),
                    "reference": _reference(each.step),
                }
                for key, each in self._assess().items()
            ],
        }

    def report(self, result: Json) -> None:
        if not (self.remediation and self._is_in("started")):
            self.add_evidence(result)
            return
        evidence, kind, now = self.evidence, self.remediation["kind"], self._clock.now()
        evidence.merge(result, now)
        outcome = self.remediation["state"] = rules.ResultOutcome(result["outcome"])
        ran = [evidence.steps[item["step"]] for item in self._run]
        for step_id, gained in rules.gained_attempts(outcome, ran, self._start, evidence.arrival).items():
            evidence.gain(step_id, gained, now, self._start, None if result.get("still_running") else now)
        succeeded = outcome == rules.ResultOutcome.SUCCEEDED
        if kind == Kind.COMPENSATE or (succeeded and kind != Kind.VERIFY):
            self._retest = kind
        if succeeded or kind == Kind.VERIFY:
            self._close_on_evidence()
        if self._retest and not self.outcome:
            is_undoing = self._retest == Kind.COMPENSATE
            self._reason = "compensation_failed" if is_undoing else "reconciliation_failed"

    def close(self, outcome: Outcome) -> None:
        self._require_open()
        self.outcome = rules.closing_outcome(outcome, self._assess())
        if self.remediation and self._is_in("pending"):
            self.remediation["state"] = "cancelled"

    def _outdate(self) -> None:
        if self.remediation and self._is_in("pending") and self.remediation["kind"] != Kind.VERIFY:
            self.remediation["state"] = "cancelled"

    def _close_on_evidence(self) -> None:
        if self.outcome or not self._retest:
            return
        if outcome := rules.closing_test(self._retest, self._case(), self._assess()).outcome:
            self.close(outcome)

    def _to_run(self, step: rules.Step) -> Json:
        started = self.evidence.starts[step.id][-1]
        return {
            "step": step.id,
            "undoes": step.undoes,
            "idempotency_key": started.key,
            "edits": started.edits,
        }

    def _plan(self) -> rules.Plan:
        kind, edits = self._decision
        try:
            plan = rules.plan(kind, self._case(), self._conditions(), edits)
        except rules.EditError as error:
            raise refusal("invalid", error.detail, 422) from None
        if not plan.allowed:
            raise refusal("unsafe", " ".join(plan.obstacles))
        running = {planned.step.id for planned in plan.run}
        for action in self.handoff.get("paused_actions") or ():
            if action["id"] in running and not is_whole(action):
                raise refusal("unsafe", cannot_be_shown(f"“{action.get('name') or action['id']}”"))
        return plan

    def _require_open(self) -> None:
        if self.outcome:
            raise refusal("closed", f"It has closed as {self.outcome}.")

    def _is_in(self, *states: Any) -> bool:
        return self.remediation is not None and self.remediation["state"] in states

    def _case(self) -> rules.Case:
        steps, expectations = tuple(self.evidence.steps.values()), tuple(self.evidence.expectations.values())
        return rules.Case(
            steps, self._failed, frozenset(self._paused), expectations, self.evidence.is_aborted
        )

    def _conditions(self) -> rules.Conditions:
        return rules.Conditions(self._clock.now(), self.authority_expires_at)

    def _assess(self) -> dict[str, rules.Assessment]:
        return rules.assess(list(self.evidence.steps.values()), self._conditions())


def _reference(step: rules.Step) -> str | None:
    return next((check.whole_reference for check in reversed(step.checks) if check.reference), None)
