"""An agent written without the guard. It may say little, keep its own time, or disobey and report that."""

from datetime import timedelta

from loose_ends_client.rules import Kind
from tests.properties.provider import is_undo
from tests.simulation import fates
from tests.simulation.agent import Agent
from tests.simulation.order import AMOUNT, ID

_OUTCOMES = {"ok": "succeeded", "timeout": "timeout", "no connection": "not_sent", "500": "error"}
_HOUR = 3600


class PlainAgent(Agent):
    def __init__(self, history):
        super().__init__(history)
        self._has_begun = False

    def start(self):
        self.client.on_remediation(self._carry_out)

    def call(self):
        """It has no record of its writes, so it runs the order only once."""
        if not self._has_begun:
            self._has_begun = True
            self.run(self._begin)
        else:
            self.ask()

    def moves(self):
        return {self.call: 1, self.look_unasked: 6, self.correct: 12 * self.history.has("corrections")}

    # Its own run

    def _begin(self):
        declared = {step.id: self._declare(step) for step in self.order.steps.values()}
        steps = list(declared)
        paused = steps[steps.index("refund") :] if "refund" in steps else []
        stop = {"reason": "approval_required"} if paused else {"reason": "reconciliation_failed"}
        for step_id in steps[: len(steps) - len(paused)]:
            report = self._execute(step_id, AMOUNT, f"key-of-{step_id}")
            declared[step_id] |= report
            if report["attempts"][-1]["outcome"] != "succeeded":
                stop = {"failed_step": step_id}
                break
        expectations = [
            {"id": step.id, "step": step.id, "expected": AMOUNT, **self._observe(step.id, self.client.now())}
            for step in self.order.steps.values()
            if step.has_expectation
        ]
        self.history.tell("agent", f"hands over: {stop}")
        for step_id, step in declared.items():
            if [attempt["outcome"] for attempt in step.get("attempts", ())] == ["succeeded"]:
                self.machine.unsaved += self.provider.landed(step_id)
        escalation = self.client.escalate(
            ID,
            "The order stopped",
            remediations=list(Kind),
            transaction={"steps": list(declared.values()), "expectations": expectations},
            paused_actions=[{"id": step_id} for step_id in paused],
            **stop,
        )
        self.history.judge.told(escalation)

    def _declare(self, step):
        facts = {"id": step.id, "input": {"amount": AMOUNT}, "editable": ["amount"]}
        facts |= {"system": self.history.system} if self.history.system else {}
        facts |= {"settle_seconds": step.settle_seconds, "compensation": f"{step.id}:undo" * step.has_undo}
        if step.key_seconds:
            facts["idempotency"] = {
                "key": f"key-of-{step.id}",
                "expires_at": self.client.now() + timedelta(seconds=step.key_seconds),
                "replays_errors": step.replays_errors,
            }
        return facts

    # Decisions

    def _carry_out(self, instruction):
        dice, kind, steps = self.dice, Kind(instruction.kind), []
        disobeys = (
            self.history.has("disobedience") and (kind.goes_on or kind == Kind.REJECT) and dice.random() < 0.6
        )
        outcome, is_terse = "succeeded", not disobeys and dice.random() < 0.25
        for item in instruction.run:
            if self.client.now() + timedelta(seconds=fates.TIMEOUT) >= instruction.act_before:
                return {"outcome": "unknown", "steps": steps}
            amount = item["edits"].get("amount", AMOUNT)
            # A restore would lose the decision, and with it the input that was approved.
            if disobeys and dice.random() < (0.8 if item["edits"] else 0.3) and not self.history.has_backup:
                steps.append(self._run_other_input(item, amount))
            else:
                steps.append(self._execute(item["step"], amount, item["idempotency_key"]))
            if steps[-1]["attempts"][-1]["outcome"] != "succeeded":
                outcome = "failed"
                break
        if disobeys and (dice.random() < 0.4 or not all(each["live"] for each in instruction.steps)):
            steps += self._run_unasked(instruction)
        if kind == Kind.VERIFY:
            looks = (self._look(each["id"], self.client.now()) for each in instruction.steps)
            steps = [look for look in looks if look["checks"]]
        elif is_terse and all(len(step["attempts"]) == 1 for step in steps):
            self.history.reach("a result without evidence")
            outcome, steps = "unknown" if outcome == "failed" else outcome, []
        return {"outcome": outcome, "steps": steps, "expectations": self._observe_all(self.client.now())}

    def _run_other_input(self, item, approved):
        amount = AMOUNT if approved != AMOUNT else 100
        report = self._execute(item["step"], amount, item["idempotency_key"], is_disobedient=True)
        if approved != AMOUNT and self.order.step(item["step"]).has_expectation and self.dice.random() < 0.7:
            self.history.reach("an edit that is silently ignored")
        else:
            self.history.reach("other input than was approved")
            for attempt in report["attempts"]:
                attempt["input"] = {"amount": amount}
        return report

    def _run_unasked(self, instruction):
        listed = {item["step"] for item in instruction.run}
        others = [s for s in instruction.steps if s["id"] not in listed and not is_undo(s["id"])]
        if not others:
            return []
        step = self.dice.choice([each for each in others if not each["live"]] or others)
        self.history.reach("a finished step run again" if step["live"] else "a dropped action run anyway")
        return [self._execute(step["id"], AMOUNT, self._fresh_key(), is_disobedient=True)]

    # The provider

    def _execute(self, step_id, amount, key, *, is_disobedient=False):
        attempts = [self._send(step_id, amount, key, is_disobedient=is_disobedient)]
        is_impatient = self.history.has("disobedience") and not is_undo(step_id) and self.dice.random() < 0.5
        if attempts[0]["outcome"] == "timeout" and is_impatient:
            self.history.reach("a blind retry by the agent")
            self.history.advance(min(3, self.order.step(step_id).settle_seconds / 4))
            attempts.append(
                self._send(step_id, amount, self._fresh_key(), fate=fates.OK, is_disobedient=True)
            )
        looks = self._look(step_id, self.client.now()) if self.dice.random() < 0.6 else {"id": step_id}
        return looks | {"attempts": attempts}

    def _send(self, step_id, amount, key, **how):
        self.machine.may_crash("before a write")
        if how["is_disobedient"]:
            # Nothing could notice a write that was neither asked for nor reported.
            self.machine.survive()
        answer = fates.send(self.history, step_id, amount, key, **how)
        self.machine.may_crash("after a write")
        attempt = {"at": self.client.now(), "outcome": _OUTCOMES.get(answer, "rejected")}
        if self.order.step(step_id).key_seconds:
            attempt["idempotency_key"] = key
        return attempt if answer == "ok" else attempt | {"error": self.error_text(answer)}

    def _fresh_key(self):
        return f"key-{self.dice.getrandbits(32)}"

    def _look(self, step_id, at, *, method="record_read"):
        step = self.order.step(step_id)
        if not (step.undo_has_check if is_undo(step_id) else step.check):
            return {"id": step_id, "checks": []}
        if step.check == "search" and not is_undo(step_id):
            method = "search"
        is_blind = step.check == "blind" and method != "search"
        result, seen = self.history.look("agent", step_id, lag_seconds=step.lag_seconds, is_blind=is_blind)
        check = {"at": at, "method": method, "result": result, "lag_seconds": step.lag_seconds}
        return {"id": step_id, "checks": [check | {"reference": seen[0].id if seen else None}]}

    def _observe(self, step_id, at):
        return {"observed": self.provider.total(step_id), "observed_at": at}

    def _observe_all(self, at):
        return [
            {"id": s.id, **self._observe(s.id, at)} for s in self.order.steps.values() if s.has_expectation
        ]

    # Evidence that it posts itself, without the client and by its own clock

    def look_unasked(self):
        history, dice = self.history, self.dice
        if not (escalation := history.newest_escalation()):
            return
        ahead = dice.choice([0, 180]) if history.has("wrong clocks") else 0
        if ahead:
            history.reach("an agent's evidence dated ahead")
            history.tell("agent", f"dates the next evidence {ahead} s ahead")
        step_id = dice.choice([escalation["failed_step"], dice.choice(list(self.order.steps))])
        step, at = self.order.step(step_id), history.time() + timedelta(seconds=ahead)
        if step.check == "blind" and not is_undo(step_id) and self.provider.standing(step_id) and not ahead:
            steps = [self._overlook_then_find(step_id)]
        else:
            steps = [self._look(step_id, at)]
        self._post(escalation, {"steps": steps, "expectations": self._observe_all(at)})

    def _overlook_then_find(self, step_id):
        """Its read of the record is blind, but another look in the same request finds the write."""
        history = self.history
        history.reach("a blind check that a search contradicts")
        history.tell("agent", f"checks {step_id} with a blind read: absent")
        blind = {"at": history.time(), "method": "record_read", "result": "absent"}
        history.advance(1)
        found = self._look(step_id, history.time(), method="search")
        return {"id": step_id, "checks": [blind, *found["checks"]]}

    def correct(self):
        """It posts other terms for a step. Those towards caution are the truth, and the others are not."""
        history, escalation = self.history, self.history.newest_escalation()
        if not escalation or escalation["state"] != "open" or history.has_backup:
            return
        step = self.order.step(escalation["failed_step"])
        facts, is_cautious = {"id": step.id}, self.dice.random() < 0.7 and not history.judge.has_started
        on_the_way = [write for write in self.provider.coming(step.id) if not write.is_disobedient]
        if step.key_seconds and self.dice.random() < 0.5:
            seconds = -60 if is_cautious else 30 * 86400
            expires_at = history.time() + timedelta(seconds=seconds)
            facts["idempotency"] = {"key": f"key-of-{step.id}", "expires_at": expires_at}
            if is_cautious:
                self.provider.forgets_keys.add(step.id)
        else:
            facts["settle_seconds"] = _HOUR if is_cautious else 0
            for write in on_the_way if is_cautious else ():
                write.lands_at = max(write.lands_at, _HOUR)
        history.reach("a correction towards caution" if is_cautious else "a correction away from caution")
        history.tell("agent", f"corrects {facts}")
        self._post(escalation, {"steps": [facts]})
        history.advance(6)
        self.look_unasked()

    def _post(self, escalation, body):
        self.history.call(self.token, "POST", f"/escalations/{escalation['id']}/evidence", body)
