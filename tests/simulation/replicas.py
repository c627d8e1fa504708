"""Replicas of an agent with no journal. Each execution asks for permits, and knows of no other.

An execution is a generator. At each `yield` it may die, or stall while everything else goes on.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from loose_ends_client.rules import Kind
from tests.properties.provider import is_undo, undone_by
from tests.simulation import fates
from tests.simulation.order import AMOUNT, ID
from tests.support.world import NOON

NAME = "order:7"
_OUTCOMES = {"ok": "succeeded", "timeout": "timeout", "no connection": "not_sent", "500": "error"}


@dataclass
class Execution:
    runner: str
    steps: object = None
    # The id of the decision that it has started.
    decision: str | None = None


class Replicas:
    def __init__(self, history):
        self.history, self.dice, self.judge = history, history.dice_for("agent"), history.judge
        self.provider, self.order, self.tokens = history.provider, history.order, history.server.tokens
        self._stalled, self._count = [], 0
        self._declares_all = self.dice.random() < 0.3

    def moves(self):
        has = self.history.has
        return {
            self.call: 8,
            self.wake: 10 * bool(self._stalled),
            self.ask_with_other_input: 2,
            self.ask_for_other_work: 8 * has("other work"),
            self.erase: 4 * has("erasure"),
        }

    def call(self):
        """The job is delivered, perhaps not for the first time."""
        self._begin("is given the order", lambda run: self._run_order(run, list(self.order.steps)))

    def poll(self):
        listed = self.history.request(self.tokens["checkout"], "GET", "/api/v1/remediations", None)
        for decision in json.loads(listed.content)["items"]:
            for _ in range(self.dice.choice([1, 1, 2])):
                self._begin("is given a decision", lambda run, id=decision["id"]: self._carry_out(run, id))

    def wake(self):
        self._go_on(self._stalled.pop(self.dice.randrange(len(self._stalled))), "wakes")

    def restart(self):
        self.history.tell("agent", "is restarted")
        self._stalled.clear()

    def _begin(self, what, steps):
        self._count += 1
        run = Execution(f"replica{self._count}")
        run.steps = steps(run)
        self._go_on(run, what)

    def _go_on(self, run, what):
        history = self.history
        history.tell(run.runner, what)
        for where in run.steps:
            if history.has("crashes") and self.dice.random() < 0.1:
                history.reach(f"a crash {where}")
                history.tell(run.runner, f"dies {where}")
                return
            if history.has("stalls") and self.dice.random() < 0.15:
                history.reach("a stalled process")
                history.tell(run.runner, f"stalls {where}")
                self._stalled.append(run)
                return

    # The order

    def _run_order(self, run, step_ids):
        for step_id in step_ids:
            if not self.judge.is_unattended:
                # A closing speaks only of the steps that were declared before it.
                self.judge.after_move()
            if self.order.step(step_id).needs_approval:
                paused = {"reason": "approval_required", "paused_actions": [{"id": step_id}]}
                if (yield from self._hand_over(run, step_id, step_id, paused)).get("state") != "closed":
                    return
            ending = yield from self._run_step(run, step_id, AMOUNT)
            if ending in ("in_doubt", "rejected") and self.dice.random() < 0.5:
                why = {"reason": "rejected" if ending == "rejected" else "unknown_outcome"}
                yield from self._hand_over(run, step_id, run.runner, {"failed_step": step_id, **why})
            if ending != "done":
                return
        self.history.reach("returned: completed")

    def _run_step(self, run, step_id, amount):
        """Return "done", or why it is not: a refusal's code, an attempt's outcome, or None for no answer."""
        history, checks, ending = self.history, [], None
        for _ in range(1 if run.decision else 3):
            permit = yield from self._ask(run, step_id, amount, checks)
            if permit.get("code") == "in_doubt" and (checks := self._look(run, step_id, permit)):
                permit = yield from self._ask(run, step_id, amount, checks)
            if "act_before" not in permit:
                return "done" if permit.get("code") == "already_applied" else permit.get("code")
            yield "before a write"
            attempt, checks = self._write(run, step_id, amount, permit), []
            yield "after a write"
            answer = yield from self._report(run, permit["id"], attempt)
            if (ending := attempt["outcome"]) == "succeeded" and "verdict" in answer:
                for write in () if history.has("restores") else self.provider.landed(step_id):
                    write.is_known = True
                return "done"
            if ending in ("succeeded", "rejected") or self.dice.random() < 0.3:
                break
        return ending

    def _ask(self, run, step_id, amount, checks):
        def hear(status, answer):
            self.history.reach(f"asked: {answer.get('code', status)}")
            self.judge.permits.answered(run, step_id, status, answer)

        body = self._request(run.runner, step_id, amount) | {"remediation": run.decision}
        body["step"]["checks"] = checks
        return (yield from self._post(run, "/permits", body, hear))

    def _report(self, run, permit_id, attempt):
        path = f"/permits/{permit_id}/result"
        return (yield from self._post(run, path, attempt, lambda *_: self.judge.permits.reported(permit_id)))

    def _write(self, run, step_id, amount, permit):
        seconds_left = (datetime.fromisoformat(permit["act_before"]) - self.history.time()).total_seconds()
        if seconds_left < fates.TIMEOUT + 1:
            self.history.reach("a permit that ran out unused")
            return {"outcome": "not_sent"}
        with self.judge.carrying_out(run.decision):
            answer = fates.send(self.history, step_id, amount, permit["idempotency_key"])
        attempt = {"outcome": _OUTCOMES.get(answer, "rejected")}
        return attempt | {"at": self.history.time()} if self.dice.random() < 0.5 else attempt

    def _look(self, run, step_id, refusal=None):
        """Look at once, which is often too early, or when an absence would count."""
        history, step = self.history, self.order.step(step_id)
        if not (step.undo_has_check if is_undo(step_id) else step.check):
            return []
        if refusal and refusal["settled_at"] and self.dice.random() < 0.6:
            left = (datetime.fromisoformat(refusal["settled_at"]) - history.time()).total_seconds()
            history.advance(max(left, 0) + step.lag_seconds + 0.1)
        result, _ = history.look(
            run.runner, step_id, lag_seconds=step.lag_seconds, is_blind=step.check == "blind"
        )
        method = "search" if step.check == "search" else "record_read"
        return [{"at": history.time(), "method": method, "result": result, "lag_seconds": step.lag_seconds}]

    def _hand_over(self, run, step_id, key, why):
        body = {"key": f"{ID}/{key}", "title": "The order stopped", "remediations": list(Kind), **why}
        transaction = {"id": ID, "steps": [self._declare(step_id, AMOUNT)]}
        return (yield from self._post(run, "/escalations", body | {"transaction": transaction}))

    def _request(self, runner, step_id, amount):
        unattended = [step.id for step in self.order.steps.values() if step.id in ("reserve", "charge")]
        steps = [self._declare(each, AMOUNT) for each in unattended if self._declares_all and each != step_id]
        if steps and step_id in unattended:
            steps.insert(unattended.index(step_id), {"id": step_id})
        transaction = {"id": ID, "steps": steps}
        step = self._declare(step_id, amount)
        return {"transaction": transaction, "step": step, "runner": runner, "touches": [NAME]}

    def _declare(self, step_id, amount):
        if is_undo(step_id):
            return {"id": step_id, "undoes": undone_by(step_id), "system": self.history.system}
        step = self.order.step(step_id)
        facts = {"id": step_id, "input": {"amount": amount}, "editable": ["amount"]}
        facts |= {"system": self.history.system} if self.history.system else {}
        facts |= {"settle_seconds": step.settle_seconds, "compensation": f"{step_id}:undo" * step.has_undo}
        if step.key_seconds:
            expires_at = NOON + timedelta(seconds=step.key_seconds)
            key = {
                "key": f"key-of-{step_id}",
                "expires_at": expires_at,
                "replays_errors": step.replays_errors,
            }
            facts["idempotency"] = key
        return facts

    # Decisions

    def _carry_out(self, run, decision_id):
        path = f"/remediations/{decision_id}"
        instruction = yield from self._post(run, f"{path}/start", {"runner": run.runner})
        if "run" not in instruction:
            return
        run.decision, kind = decision_id, Kind(instruction["kind"])
        self.judge.has_started |= kind != Kind.VERIFY
        known, result = [each["id"] for each in instruction["steps"]], {"outcome": "succeeded"}
        if kind == Kind.VERIFY:
            result["steps"] = [{"id": each, "checks": self._look(run, each)} for each in known]
        for item in instruction["run"]:
            if (yield from self._run_step(run, item["step"], item["edits"].get("amount", AMOUNT))) != "done":
                result = {"outcome": self.dice.choice(["failed", "unknown"])}
                break
        answer = yield from self._post(run, f"{path}/result", result)
        run.decision = None
        if kind.goes_on and answer.get("state") == "succeeded":
            self.history.reach("an order that goes on after a decision")
            yield from self._run_order(run, [each for each in self.order.steps if each not in known])

    # The network

    def _post(self, run, path, body, hear=lambda status, answer: None):
        """Try twice, and return the answer, or {} if none came."""
        history = self.history
        for _ in range(2):
            yield "before a call to Loose Ends"
            luck = self.dice.random() if history.has("outages") else 1
            if history.machine.is_cut_off or luck < 0.1:
                history.reach("Loose Ends out of reach")
                history.tell(run.runner, f"POST {history.shorten(path)} is lost")
                continue
            status, answer = history.call(self.tokens["checkout"], "POST", path, body)
            what = " ".join(
                str(each) for each in (body.get("step", {}).get("id"), body.get("outcome")) if each
            )
            history.tell(
                run.runner, f"POST {history.shorten(path)} {what}: {status} {answer.get('detail', '')}"
            )
            self.judge.permits.well_formed(status, answer)
            hear(status, answer)
            yield "before an answer from Loose Ends"
            if luck >= 0.2:
                return answer
            history.reach("a lost answer from Loose Ends")
            history.tell(run.runner, "does not get that answer")
        return {}

    # What others do meanwhile

    def ask_with_other_input(self):
        """The order was changed after a write, and its job is delivered again."""
        history = self.history
        if (written := [s for s in self.order.steps if self.provider.standing(s)]) and not history.restores:
            body = self._request("changed", self.dice.choice(written), 100)
            status, answer = history.call(self.tokens["checkout"], "POST", "/permits", body)
            history.tell(
                "agent", f"asks for {body['step']['id']} with other input: {answer.get('code', status)}"
            )
            history.reach(f"asked: {answer.get('code', status)}")
            self.judge.permits.answered_other_input(answer)

    def ask_for_other_work(self):
        """Another agent of the queue wants to change the same order. If it may, it gives the permit back."""
        history, token = self.history, self.tokens["neighbour"]
        self._count += 1
        body = {"transaction": {"id": f"credit-{self._count}"}, "runner": "other", "touches": [NAME]}
        status, answer = history.call(token, "POST", "/permits", body | {"step": {"id": "credit"}})
        history.tell("neighbour", f"asks to touch the order: {answer.get('code', status)}")
        history.reach(f"other work: {answer.get('code', status)}")
        if status == 201:
            self.judge.permits.let_other_work_in()
            history.call(token, "POST", f"/permits/{answer['id']}/result", {"outcome": "not_sent"})

    def erase(self):
        history, token = self.history, self.tokens["manager"]
        if (escalation := history.newest_escalation()) and self.dice.random() < 0.7:
            body = {"reason": "The customer asked", "even_if_open": self.dice.random() < 0.3}
            status, _ = history.call(token, "POST", f"/escalations/{escalation['id']}/erase", body)
            history.tell("manager", f"erases the evidence: {status}")
            history.reach("an erasure" if status == 200 else "a refused erasure")
        else:
            history.call(token, "PATCH", "/queues/payments", {"retention_days": 1})
            history.tell("manager", "keeps evidence for a day")
            history.reach("a retention that ends")
            history.wait(140)
            history.wait(90_000)
