"""A reviewer who presses whatever is enabled, has a wrong clock, and takes a mistaken check back."""

from datetime import timedelta

from loose_ends_client.rules import Kind
from tests.properties.order import weighted
from tests.simulation.provider import NEVER

KINDS = {
    Kind.RETRY: 30,
    Kind.CONFIRM: 14,
    Kind.APPROVE: 25,
    Kind.COMPENSATE: 12,
    Kind.VERIFY: 5,
    Kind.SKIP: 1.5,
    Kind.REJECT: 0.7,
    Kind.ABORT: 0.4,
}


class Reviewer:
    def __init__(self, history):
        self.history, self.dice, self.provider = history, history.dice_for("reviewer"), history.provider
        self._token = history.server.tokens["reviewer"]
        habit = self.dice.choice([*(kind for kind in Kind if not kind.needs_reason), Kind.COMPENSATE])
        self._kinds = KINDS | {habit: 8 * KINDS[habit]}

    def moves(self):
        has = self.history.has
        return {
            self.decide: 14,
            self.check: 6,
            self.settle: 10,
            self.observe: 1,
            self.cancel: 0.3,
            self.close: 0.2,
            self.make_mistake: 5 * has("mistaken checks"),
            self.notice_outside_change: 8 * has("outside changes"),
        }

    def decide(self, escalation):
        """A refusal is a disabled button, so the reviewer tries the next."""
        history = self.history
        kinds = {kind: self._kinds[kind] for kind in map(Kind, escalation["remediations"])}
        failed = next(s for s in escalation["transaction"]["steps"] if s["id"] == escalation["failed_step"])
        if failed["state"] in ("submitted", "unresolved") and self.dice.random() < 0.7:
            # These three are always enabled, and would end most histories before anything was tried.
            kinds = {kind: weight for kind, weight in kinds.items() if not kind.needs_reason}
        for _ in range(min(3, len(kinds))):
            kind = weighted(self.dice, kinds)
            del kinds[kind]
            edits = self._edits(escalation) if kind.goes_on and history.has("edits") else {}
            body = {"kind": kind, "revision": escalation["revision"], "reason": "Why not", "edits": edits}
            status, answer = self._post(escalation, "remediations", body)
            what = f"presses {kind}{f' with the edits {edits}' if edits else ''}"
            history.tell("reviewer", what if status == 201 else f"{what}: disabled ({answer['detail']})")
            if status == 201:
                history.judge.decided(answer["id"], kind, edits, escalation)
                if self.dice.random() < 0.7:
                    history.let_agent_poll()
                return
            if answer["code"] not in ("unsafe", "invalid"):
                return

    def _edits(self, escalation):
        paused, edits = {action["id"] for action in escalation["paused_actions"]}, {}
        for step in escalation["transaction"]["steps"]:
            would_run = step["state"] in ("prepared", "rejected", "absent") and not step["set_aside"]
            if would_run and not step["undoes"] and (luck := self.dice.random()) < 0.7:
                is_dropped = step["id"] in paused and luck < 0.2
                edits[step["id"]] = False if is_dropped else {"amount": self.dice.choice([3100, 4200])}
        return edits

    def settle(self, escalation):
        """Come back later, look, and decide on what that shows."""
        self.history.wait(self.dice.choice([45, 140, 1100] if self.history.restores == 0 else [1100]))
        self._if_still_open(self.check)
        self._if_still_open(self.decide)

    def _if_still_open(self, act):
        if (current := self.history.newest_escalation())["state"] != "closed":
            act(current)

    def check(self, escalation):
        """Truthfully: usually the steps in doubt, and sometimes all of them."""
        steps = escalation["transaction"]["steps"]
        chosen = [step for step in steps if step["state"] in ("submitted", "unresolved")]
        if not chosen or self.dice.random() < 0.3:
            chosen = steps
        off = self.dice.choice([0, 130, 130, -130]) if self.history.has("wrong clocks") else 0
        if off:
            self.history.reach("a reviewer's clock ahead" if off > 0 else "a reviewer's clock behind")
            self.history.tell("reviewer", f"dates the next checks {off:+} s off")
        found = {step["id"]: self.history.look("reviewer", step["id"]) for step in chosen}
        self._record(escalation, {step_id: result for step_id, (result, _) in found.items()}, off)

    def observe(self, escalation):
        seen = [
            {"id": each["id"], "observed": self.provider.total(each["id"])}
            for each in escalation["transaction"]["expectations"]
        ]
        if seen:
            self.history.tell("reviewer", f"observes {seen}")
            self._post(escalation, "evidence", {"expectations": seen})

    def cancel(self, escalation):
        if (decision := escalation["remediation"]) and decision["state"] == "pending":
            self.history.tell("reviewer", f"cancels the {decision['kind']}")
            self.history.reach("a cancelled decision")
            self.history.call(self._token, "POST", f"/remediations/{decision['id']}/cancel", {})

    def close(self, escalation):
        self.history.tell("reviewer", "closes it by hand, as unknown")
        body = {"outcome": "unknown", "revision": escalation["revision"], "reason": "Nobody can tell"}
        self._post(escalation, "close", body)

    def make_mistake(self, escalation):
        """It is taken back before anything is decided on it, and before it could close the escalation."""
        history, step_id = self.history, escalation["failed_step"]
        if history.judge.has_started or escalation["state"] != "open":
            return
        truth, _ = self.provider.look(step_id, by_hand=True)
        wrong = "present" if truth == "absent" else "absent"
        history.reach(f"a mistaken {wrong}")
        history.tell("reviewer", f"records by mistake that {step_id} is {wrong}")
        answer = self._record(escalation, {step_id: wrong})
        if wrong == "absent" and self.dice.random() < 0.5:
            history.advance(5)
            history.tell("reviewer", f"records that {step_id} is {truth}, which outranks the mistake")
            answer = self._record(escalation, {step_id: truth})
        history.advance(5)
        [step] = [each for each in answer["transaction"]["steps"] if each["id"] == step_id]
        history.reach("a withdrawn check")
        history.tell("reviewer", "withdraws that check")
        body = {"step": step_id, "check": step["checks"][-1]["number"], "reason": "I read the wrong line"}
        status, answer = self._post(escalation, "withdraw-check", body)
        assert status == 200, answer

    def notice_outside_change(self, escalation):
        """Someone alters a record at the provider, and the reviewer says so at once."""
        history, step = self.history, self.dice.choice(list(self.history.order.steps.values()))
        standing, decision = self.provider.standing(step.id), escalation["remediation"]
        is_running = decision and decision["state"] in ("pending", "started", "unknown")
        if not standing or is_running or history.has_backup or history.machine.is_running:
            return
        if standing[0].differs_from != NEVER:
            return
        if not history.order.is_guarded:
            history.agent.look_unasked()
            history.judge.after_move()
        if history.judge.has_ended:
            return
        history.advance(30)
        standing[0].differs_from = history.now
        history.reach("an outside change")
        history.tell("ledger", f"someone alters {standing[0].id}")
        history.advance(30)
        if step.has_expectation and self.dice.random() < 0.5:
            self.observe(escalation)
        else:
            self._record(escalation, {step.id: history.look("reviewer", step.id)[0]})
            standing[0].is_known = True
        self._if_still_open(self.decide)

    def _record(self, escalation, results, off=0):
        check = {
            "at": self.history.time() + timedelta(seconds=off),
            "method": "manual",
            "detail": "Dashboard",
        }
        steps = [{"id": key, "checks": [check | {"result": result}]} for key, result in results.items()]
        status, answer = self._post(escalation, "evidence", {"steps": steps})
        assert status == 200, answer
        return answer

    def _post(self, escalation, action, body):
        return self.history.call(self._token, "POST", f"/escalations/{escalation['id']}/{action}", body)
