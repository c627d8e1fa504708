"""The real rules in memory: the client's fake, with time-outs, restores and evidence after a closing.

It answers the same routes as the server, so agents and reviewers cannot tell which of the two they have.
"""

import copy
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

from django.conf import settings

from escalations.domain.late_evidence import contradictions
from escalations.domain.situation import Situation
from escalations.domain.summary import account
from escalations.models.choices import Origin
from loose_ends_client import Refused, exact_json, rules
from loose_ends_client.identity import token_prefix
from loose_ends_client.rules import AttemptOutcome, CheckResult, Kind, Outcome, StepState
from loose_ends_client.testing.fake_escalation import FakeEscalation, refusal

_LARGEST_BODY = 2 * 1024 * 1024
_FURTHEST_AHEAD = timedelta(minutes=5)
_START_WITHIN = timedelta(hours=1)


class MemoryServer:
    name = "memory"
    tokens = {
        "checkout": f"{token_prefix('1' * 16, 'checkout')}first",
        "neighbour": f"{token_prefix('2' * 16, 'neighbour')}first",
        "reviewer": "reviewer",
    }

    @contextmanager
    def empty(self, history):
        self._clock = SimpleNamespace(now=history.time)
        self._escalations, self._numbers = {}, iter(range(1, 1000))
        yield

    def request(self, token, method, path, data):
        try:
            if len(data or b"") > _LARGEST_BODY:
                raise refusal("too_large", "The limit is 2 MiB.", 413)
            parts = path.removeprefix("/api/v1").split("/")[1:]
            status, answer = self._route(token, parts, data and exact_json.loads(data))
        except Refused as refused:
            status, answer = refused.status, refused.problem
        return SimpleNamespace(status_code=status, content=exact_json.dumps(answer).encode(), headers={})

    def escalations(self):
        return [each.read() for each in self._escalations.values()]

    def new_token(self):
        return self.tokens["checkout"].replace("first", "second")

    def sweep(self):
        return [each for each in self._escalations.values() if each.lapse()]

    def back_up(self):
        self._backup = self._copy(self._escalations)

    def restore(self):
        self._escalations = self._backup
        for each in self._escalations.values():
            if not each.outcome:
                each.put_in_doubt()

    def _route(self, token, path, body):
        visible = {} if token == self.tokens["neighbour"] else self._escalations
        match path:
            case ["healthz"]:
                return 200, {}
            case ["agent", _]:
                return 200, {"states": {key: each.state for key, each in visible.items()}}
            case ["transactions", _]:
                # Progress is taken, and no watch is kept on it.
                return 200, {"escalations": [{"id": key} for key in visible]}
            case ["escalations"]:
                return 201, self._hand_over(body).read()
            case ["remediations"]:
                latest = [each.remediation for each in visible.values() if each.remediation]
                return 200, {"items": [each for each in latest if each["state"] == "pending"], "next": None}
        escalation = visible.get(path[1].partition("-")[0])
        if escalation is None or (path[0] == "remediations" and path[1] not in escalation.decisions):
            raise refusal("not_found", "There is no such thing.", 404)
        if path[0] == "remediations":
            return 200, self._about_remediation(escalation, escalation.decisions[path[1]], path[2:], body)
        match path[2:]:
            case ["evidence"]:
                self._take(escalation, body)
            case ["withdraw-check"]:
                escalation.withdraw_check(body["step"])
            case ["close"]:
                escalation.close_by_hand(Outcome(body["outcome"]))
            case ["remediations"]:
                return 201, escalation.press(next(self._numbers), body)
        return 200, escalation.read()

    def _about_remediation(self, escalation, remediation, action, body):
        is_latest = remediation is escalation.remediation
        match action:
            case ["start"] if is_latest:
                return escalation.start_as(body["runner"])
            case ["start"]:
                raise refusal("not_pending", "Run nothing.")
            case ["result"] if "runner" not in remediation:
                raise refusal("not_started", "It was never started.")
            case ["result"] if is_latest and remediation["state"] == "started":
                escalation.report(body)
            case ["result"]:
                self._take(escalation, body, is_result=True)
            case ["cancel"] if remediation["state"] == "pending":
                remediation["state"] = "cancelled"
        return remediation | {"escalation_state": escalation.state}

    def _hand_over(self, handoff):
        later = handoff.pop("later_evidence", ())
        attempts = [a for step in handoff["transaction"]["steps"] for a in rules.read_step(step).attempts]
        if any(attempt.at > self._clock.now() + _FURTHEST_AHEAD for attempt in attempts):
            raise refusal("invalid", "A time is in the future.", 422)
        for known in self._escalations.values():
            if known.handoff == handoff:
                return known
            if known.handoff["key"] == handoff["key"]:
                raise Refused(409, {"code": "key_reused", "detail": "", "escalation_id": known.id})
        new = _Escalation(str(next(self._numbers)), handoff, self._clock)
        self._escalations[new.id] = new
        for evidence in later:
            new.add_evidence(evidence)
        return new

    def _take(self, escalation, evidence, *, is_result=False):
        """The escalations of one order share its evidence, and only the newest can be open."""
        newest = next(reversed(self._escalations.values()))
        was_closed = newest.outcome
        newest.add_evidence(evidence)
        if was_closed and (
            found := contradictions(newest.situation(), newest.evidence.arrival, is_result=is_result)
        ):
            follower = newest.follower(str(next(self._numbers)), found[0].step)
            self._escalations[follower.id] = follower

    def _copy(self, escalations):
        """Handoffs and the rules' records never change, so the copy shares them."""
        shared = [self._clock]
        for each in escalations.values():
            shared += [each.handoff, each._transaction, each._shown, *each.evidence.steps.values()]
        return copy.deepcopy(escalations, {id(each): each for each in shared})


class _Escalation(FakeEscalation):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.decisions, self._restored_at, self._shown = {}, {}, (None, None)

    @property
    def state(self):
        return "closed" if self.outcome else "remediating" if self._is_busy() else "open"

    def read(self):
        """Most readings find the same evidence as the last, and so the same states and account."""
        basis = dict(self.evidence.steps), self.outcome
        if self._shown[0] != basis:
            self._shown = basis, self._show()
        return self._shown[1] | {
            "state": self.state,
            "remediation": self.remediation and dict(self.remediation),
        }

    def _show(self):
        situation = self.situation()
        shown = [
            {
                "id": step.id,
                "state": situation.assessments[step.id].state,
                "input": step.input,
                "undoes": step.undoes,
                "set_aside": step.set_aside,
                "compensation": step.compensation,
                "attempts": [_show_attempt(attempt) for attempt in step.attempts],
                "checks": [_show_check(check) | {"number": n} for n, check in enumerate(step.checks, 1)],
            }
            for step in situation.case.steps
        ]
        return {
            "id": self.id,
            "key": self.handoff["key"],
            "outcome": self.outcome,
            "account": account(situation),
            "revision": 0,
            "failed_step": self._failed,
            "remediations": self._offered,
            "paused_actions": [{"id": step_id} for step_id in self._paused],
            "transaction": {
                "id": self._transaction["id"],
                "workflow": self._transaction.get("workflow"),
                "steps": shown,
                "expectations": [{"id": key} for key in self.evidence.expectations],
            },
        }

    def situation(self):
        """The server's own view, for its account and its test of late evidence, with no rows behind it."""
        row = SimpleNamespace(outcome=self.outcome, is_closed=bool(self.outcome), failed_step=self._failed)
        row.queue, row.assignee, row.origin = _Queue("payments"), None, Origin.HANDOFF
        stored = SimpleNamespace(transaction=SimpleNamespace(status=None, due_at=None), steps={})
        situation = Situation(row, stored, (), self._clock.now())
        vars(situation).update(case=self._case(), conditions=self._conditions(), assessments=self._assess())
        return situation

    def press(self, number, decision):
        if self._is_busy() and self.remediation["kind"] != Kind.VERIFY:
            raise refusal("in_flight", "A decision is under way.")
        earlier, kept = self.remediation, getattr(self, "_decision", None)
        try:
            self.decide(Kind(decision["kind"]), decision["edits"], decision["reason"])
        except Refused:
            self._decision = kept
            raise
        if earlier and earlier["state"] in ("pending", "started"):
            earlier["state"] = "cancelled"
        until = self._plan().until
        self._expires_at = min(filter(None, [self._clock.now() + _START_WITHIN, until]))
        self.remediation["id"] = f"{self.id}-{number}"
        self.remediation["edits"] = decision["edits"]
        self.decisions[self.remediation["id"]] = self.remediation
        return self.remediation

    def start_as(self, runner):
        remediation = self.remediation
        if not (self._is_in("started") and remediation["runner"] == runner):
            if self._is_in("pending"):
                self.lapse()
            try:
                self._instruction = self.start()
            except Refused:
                if self._is_in("pending"):
                    remediation["state"] = "cancelled"
                raise
            remediation["runner"] = runner
        return self._instruction

    def close_by_hand(self, outcome):
        if self._is_in("started") and self.remediation["kind"] != Kind.VERIFY:
            raise refusal("in_flight", "The agent has started a decision.")
        self.close(outcome)

    def lapse(self):
        """Returns whether a decision expired or timed out."""
        now, timeout = self._clock.now(), timedelta(seconds=settings.RESULT_TIMEOUT)
        if self._is_in("pending") and self._expires_at <= now:
            self.remediation["state"] = "expired"
        elif self._is_in("started") and self._start.at + timeout <= now:
            self.report({"outcome": "unknown", "still_running": True})
        else:
            return False
        return True

    def follower(self, escalation_id, failed_step):
        new = copy.copy(self)
        new.id, new._failed, new.decisions = escalation_id, failed_step, {}
        new.outcome = new.remediation = new._retest = None
        return new

    def put_in_doubt(self):
        """What `escalations.actions.retention.after_restore` does to an open escalation."""
        evidence, now, undos = self.evidence, self._clock.now(), []
        if self._is_in("started") and self.remediation["kind"] != Kind.VERIFY:
            self.report({"outcome": "unknown", "still_running": True})
        elif self._is_busy():
            if self.remediation["kind"] == Kind.COMPENSATE:
                undos = [
                    each.step for each in rules.plan(Kind.COMPENSATE, self._case(), self._conditions()).run
                ]
            self.remediation["state"] = "cancelled"
        unfinished = [
            each.step
            for each in self._assess().values()
            if not (each.state in (StepState.CONFIRMED, StepState.COMPENSATED) or each.step.set_aside)
            and (each.step.attempts or not each.step.undoes)
        ]
        evidence.steps |= {step.id: step for step in undos}
        lost = {step.id: {} for step in (*unfinished, *undos)}
        start = evidence.record_start(lost, now, now + timedelta(seconds=settings.RESULT_TIMEOUT))
        evidence.arrival += 1
        for step_id in lost:
            evidence.gain(step_id, AttemptOutcome.UNKNOWN, now, start)
            *earlier, gained = evidence.steps[step_id].attempts
            evidence.change(step_id, attempts=(*earlier, replace(gained, idempotency_key=None)))
        self._restored_at = dict.fromkeys(evidence.steps, now)

    def _plan(self):
        plan = super()._plan()
        for step_id in {name for each in plan.run for name in (each.step.undoes, each.step.id)}:
            if step_id in self._restored_at and not any(
                check.at > self._restored_at[step_id]
                and check.is_authoritative
                and check.result != CheckResult.INCONCLUSIVE
                for check in self.evidence.steps[step_id].checks
            ):
                raise refusal("unsafe", f"{step_id} has not been checked since the restore.")
        return plan

    def _is_busy(self):
        return self._is_in("pending", "started")


def _show_attempt(attempt):
    return {"at": attempt.at, "outcome": attempt.outcome, "idempotency_key": attempt.idempotency_key}


def _show_check(check):
    return {"at": check.at, "method": check.method, "result": check.result, "by": "reviewer", "detail": ""}


class _Queue(str):
    owner = "a manager"
