"""One escalation of the fake, judged by the same rules as the server's."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from typing import Any, TypeVar
from uuid import uuid4

from .. import rules
from ..clock import Clock
from ..errors import Refused
from ..exact_json import canonical
from ..record import Json
from ..rules import AttemptOutcome, Kind, Outcome
from ..rules.holdings import holdings
from ..shortened import cannot_be_shown, is_whole

_RESULT_TIMEOUT = timedelta(seconds=900)
_Dated = TypeVar("_Dated", rules.Attempt, rules.Check, rules.Observation)


def refusal(code: str, detail: str, status: int = 409) -> Refused:
    return Refused(status, {"code": code, "detail": detail})


class FakeEscalation:
    def __init__(self, escalation_id: str, handoff: Json, clock: Clock) -> None:
        self.id, self.handoff, self._clock = escalation_id, handoff, clock
        self.outcome: Outcome | None = None
        self.remediation: Json | None = None
        self._steps: dict[str, rules.Step] = {}
        self._declared: dict[str, Json] = {}
        self._attempt_ids: dict[str, dict[int, str]] = defaultdict(dict)
        self._check_ids: dict[str, list[str]] = defaultdict(list)
        self._expectations: dict[str, rules.Expectation] = {}
        self._edits: Json = {}
        self._started: set[str] = set()
        self._left_out_at: dict[str, datetime] = {}
        self._numbers = count(1)
        self._transaction = {"id": handoff["key"], **(handoff.get("transaction") or {})}
        expires_at = (self._transaction.get("authority") or {}).get("expires_at")
        self.authority_expires_at = datetime.fromisoformat(expires_at) if expires_at else None

        paused = handoff.get("paused_actions") or []
        self._paused = [action["id"] for action in paused]
        steps = [*(self._transaction.get("steps") or ()), *paused] or [{"id": "main"}]
        self.add_evidence({**self._transaction, "steps": steps})
        self._reason = handoff.get("reason") or "unknown_outcome"
        is_approval = self._reason == "approval_required"
        tried = [step["id"] for step in reversed(steps) if step.get("attempts")]
        self._failed = (
            handoff.get("failed_step") or [*(self._paused if is_approval else tried), *self._steps][0]
        )
        usual = ["approve", "reject"] if is_approval else ["retry", "confirm", "compensate", "abort"]
        self._offered = handoff.get("remediations") or ["verify", *usual]
        if not (is_approval or self._reason == "rejected" or self._steps[self._failed].attempts):
            self._gain(self._failed, AttemptOutcome.UNKNOWN)

    def read(self) -> Json:
        assessments = self._assess()
        verdict = assessments[self._failed].verdict
        return {
            **self.handoff,
            "id": self.id,
            "reason": self._reason,
            "state": "closed"
            if self.outcome
            else "remediating"
            if self._is_in("pending", "started")
            else "open",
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
        for posted in evidence.get("steps") or ():
            known = self._steps.get(posted["id"])
            ids = [attempt.get("id") for attempt in posted.get("attempts") or ()]
            self._attempt_ids[posted["id"]].update(enumerate(ids, len(known.attempts) if known else 0))
            self._check_ids[posted["id"]] += [check.get("id") for check in posted.get("checks") or ()]
            facts = {name: value for name, value in posted.items() if name not in ("attempts", "checks")}
            facts = self._declared[posted["id"]] = facts | self._declared.get(posted["id"], {})
            step = self._on_arrival(rules.read_step(posted | facts))
            if known:
                step = replace(
                    step,
                    attempts=known.attempts + step.attempts,
                    checks=known.checks + step.checks,
                    set_aside=known.set_aside,
                    unedited_input=known.unedited_input,
                )
            self._steps[step.id] = replace(step, paused=step.id in self._paused)
        for posted in evidence.get("expectations") or ():
            new = rules.read_expectation(posted, self._clock.now())
            new = replace(new, observations=tuple(map(self._dated, new.observations)))
            old = self._expectations.get(new.id)
            self._expectations[new.id] = (
                replace(old, observations=old.observations + new.observations) if old else new
            )
        if self.remediation and self._is_in("pending") and self.remediation["kind"] != Kind.VERIFY:
            self.remediation["state"] = "cancelled"

    def withdraw_check(self, step_id: str) -> None:
        """Withdraw the step's newest check by hand."""
        step = self._steps[step_id]
        by_hand = [c for c in step.checks if c.is_by_a_person and c.result != rules.CheckResult.INCONCLUSIVE]
        if not by_hand:
            raise refusal("invalid", f"{step_id} has no check by hand to withdraw.", 422)
        withdrawal = rules.Check(
            self._clock.now(), rules.CheckMethod.MANUAL, rules.CheckResult.INCONCLUSIVE, withdraws=True
        )
        kept = (check for check in step.checks if check is not by_hand[-1])
        self._steps[step_id] = replace(step, checks=(*kept, withdrawal))
        self.add_evidence({})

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
        self._start = rules.Start(-1, now, min(filter(None, [plan.until, now + _RESULT_TIMEOUT])))
        self.remediation["state"] = "started"
        for step_id, why in plan.set_aside.items():
            self._steps[step_id] = replace(self._steps[step_id], set_aside=why)
        self._run = [self._issue(planned) for planned in plan.run]
        self._started.update(planned.step.id for planned in plan.run)
        if plan.kind != Kind.VERIFY:
            left_out = {key for key, step in self._steps.items() if not step.undoes}
            left_out -= {planned.step.id for planned in plan.run}
            self._left_out_at = {key: self._left_out_at.get(key, now) for key in left_out}
        case = self._case()
        return {
            **self.remediation,
            "transaction_id": self._transaction["id"],
            "decided_by": "reviewer@example.com",
            "resume": self.handoff.get("resume"),
            "act_before": self._start.act_before,
            "started_at": now,
            "held": [
                holdings(step, self._attempt_ids[key], self._check_ids[key])
                for key, step in self._steps.items()
            ],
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
        earlier = {step_id: len(step.attempts) for step_id, step in self._steps.items()}
        self.add_evidence(result)
        if not (self.remediation and self._is_in("started")):
            return
        outcome = self.remediation["state"] = rules.ResultOutcome(result["outcome"])
        ran = [self._steps[item["step"]] for item in self._run]
        only_new = [replace(step, attempts=step.attempts[earlier[step.id] :]) for step in ran]
        for step_id, gained in rules.gained_attempts(outcome, only_new, self._start).items():
            self._gain(step_id, gained, self._start)
        if outcome == rules.ResultOutcome.SUCCEEDED:
            self._conclude(self.remediation["kind"])

    def close(self, outcome: Outcome) -> None:
        self._require_open()
        self.outcome = rules.closing_outcome(outcome, self._assess())
        if self.remediation and self._is_in("pending"):
            self.remediation["state"] = "cancelled"

    def _conclude(self, kind: Kind) -> None:
        if kind == Kind.VERIFY:
            return
        outcome = rules.closing_test(kind, self._case(), self._assess()).outcome
        if outcome is None:
            self._reason = "compensation_failed" if kind == Kind.COMPENSATE else "reconciliation_failed"
        else:
            self.close(outcome)

    def _on_arrival(self, step: rules.Step) -> rules.Step:
        def judged(attempt: rules.Attempt) -> rules.Attempt:
            was_approved = step.id in self._started and step.input is not None
            is_other = was_approved and canonical(attempt.input) != canonical(step.input)
            left_out_at = self._left_out_at.get(step.id)
            return replace(
                attempt, unapproved=rules.unapproved(attempt.at, left_out_at, has_other_input=is_other)
            )

        attempts = tuple(judged(self._dated(attempt)) for attempt in step.attempts)
        return replace(step, attempts=attempts, checks=tuple(map(self._dated, step.checks)))

    def _dated(self, record: _Dated) -> _Dated:
        return replace(record, **rules.dated(record.at, self._clock.now()))

    def _issue(self, planned: rules.PlannedStep) -> Json:
        step, key = planned.step, planned.step.idempotency
        if key and planned.needs_new_key:
            key = rules.Idempotency(str(uuid4()), replays_errors=key.replays_errors)
        self._steps[step.id] = replace(planned.as_started, idempotency=key)
        facts = self._declared.setdefault(
            step.id, {"undoes": step.undoes, "settle_seconds": step.settle_seconds}
        )
        facts["input"] = planned.input
        if key:
            facts["idempotency"] = {
                name: getattr(key, name) for name in ("key", "expires_at", "replays_errors")
            }
        edits = self._edits[step.id] = {**self._edits.get(step.id, {}), **planned.edits}
        return {"step": step.id, "undoes": step.undoes, "idempotency_key": key and key.key, "edits": edits}

    def _gain(self, step_id: str, outcome: AttemptOutcome, start: rules.Start | None = None) -> None:
        step = self._steps[step_id]
        key = step.idempotency.key if step.idempotency else None
        attempt = rules.Attempt(self._clock.now(), outcome, key, step.input, gained=True, start=start)
        self._steps[step_id] = replace(step, attempts=(*step.attempts, attempt))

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
        steps, expectations = tuple(self._steps.values()), tuple(self._expectations.values())
        return rules.Case(steps, self._failed, frozenset(self._paused), expectations)

    def _conditions(self) -> rules.Conditions:
        return rules.Conditions(self._clock.now(), self.authority_expires_at)

    def _assess(self) -> dict[str, rules.Assessment]:
        return rules.assess(list(self._steps.values()), self._conditions())


def _reference(step: rules.Step) -> str | None:
    return next((check.whole_reference for check in reversed(step.checks) if check.reference), None)
