"""An agent that declares the order to the real guard, with actions and checks as people write them."""

import io
import json

import requests
import urllib3

from loose_ends_client import Budget, Check, Found, Undo
from tests.simulation import fates
from tests.simulation.agent import Agent
from tests.simulation.order import AMOUNT, ID, LARGE_NOTE
from tests.simulation.provider import Write

_POST = requests.Request("POST", "https://provider.example/writes").prepare()
_NO_ANSWER = {"timeout": requests.ReadTimeout, "no connection": requests.ConnectTimeout}


class GuardedAgent(Agent):
    def __init__(self, history):
        super().__init__(history)
        dice = self.dice
        self._budget = Budget(tries=dice.choice([1, 3, 3]), seconds=dice.choice([0, 20, 20, 45, 180]))
        self._compensates = dice.random() < 0.7
        self._silence = dice.choice([30, 300]) if history.has("progress records") else None
        self._commit_point = "charge" if dice.random() < 0.2 else None

    def start(self):
        self._checkout = self.client.transaction(ID, workflow="checkout")(self._declare)

    def call(self):
        """The first time, this begins the order. Afterwards it is a job that is delivered again."""
        self.history.tell("agent", "calls the guarded function")
        if self.order.large_step:
            self.history.reach("an input too large to send")
        if (outcome := self.run(lambda: self._checkout())) is not None:
            self.history.tell("agent", f"is told {outcome.status}: {outcome.account}")
            self.history.judge.outcome(outcome)
            if self._silence:
                self.ask()

    def moves(self):
        return {self.call: 2, self.ask: 1, self.run_neighbour: 4 * self.history.has("a shared journal")}

    def run_neighbour(self):
        """Another agent on this machine has the same journal, and happens to use the same names."""
        history, provider = self.history, self.provider
        client = self.machine.new_client(history.server.tokens["neighbour"])

        def charge(call):
            write = Write("charge", AMOUNT, call.idempotency_key if step.key_seconds else None, "neighbour")
            if not provider.answer_for(write):
                provider.apply(write)

        def declare(tx):
            tx.step("charge", charge, key_seconds=step.key_seconds)

        step, checkout = self.order.steps["charge"], client.transaction(ID, workflow="checkout")(declare)
        history.tell("neighbour", "recovers, and runs an order of its own under the same id")
        history.reach("a shared journal")
        history.judge.neighbour(lambda: (client.recover(), checkout())[1])

    def _declare(self, tx):
        tx.budget, tx.compensates, tx.silence_seconds = self._budget, self._compensates, self._silence
        for step in self.order.steps.values():
            undo_check = self._look_for_undo if step.undo_has_check else None
            is_large = step.id == self.order.large_step
            tx.step(
                step.id,
                self._act,
                input={"amount": AMOUNT} | ({"note": LARGE_NOTE} if is_large else {}),
                editable=["amount"],
                system=self.history.system,
                check=step.check and self._check(step),
                undo=Undo(self._act, f"{step.id}:undo", check=undo_check) if step.has_undo else None,
                key_seconds=step.key_seconds,
                replays_errors=step.replays_errors,
                settle_seconds=step.settle_seconds,
                timeout=fates.TIMEOUT,
                commit_point=step.id == self._commit_point,
                irreversible=step.id == "apology",
                needs_approval=step.needs_approval,
            )
            if step.has_expectation:
                tx.expect(step.id, AMOUNT, lambda id=step.id: self.provider.total(id), step=step.id)

    def _act(self, call):
        history, machine = self.history, self.machine
        machine.may_crash("before a write")
        answer = fates.send(
            history, call.step, call.input["amount"], call.idempotency_key, timeout=call.timeout
        )
        machine.may_crash("after a write")
        history.meanwhile()
        if answer in _NO_ANSWER:
            raise _NO_ANSWER[answer](self.error_text(answer), request=_POST)
        if answer != "ok":
            return self._fail(int(answer))
        landed = self.provider.landed(call.step)
        machine.unsaved += landed
        return {"id": landed[-1].id if landed else "never_saved"}

    def _fail(self, status):
        body, style = json.dumps({"error": self.error_text("no")}).encode(), self.dice.random()
        if style < 0.15:
            self.history.reach("an error that urllib3 returns")
            return urllib3.HTTPResponse(io.BytesIO(body), status=status, request_method="POST")
        response = requests.Response()
        response.status_code, response.request, response.raw = status, _POST, io.BytesIO(body)
        response.encoding = "utf-8"
        if style < 0.8:
            response.raise_for_status()
        return response

    def _check(self, step):
        method = "search" if step.check == "search" else "record_read"
        return Check(self._look, method=method, lag_seconds=step.lag_seconds)

    def _look(self, call):
        step = self.order.step(call.step)
        lag_seconds = self.dice.choice([0, 0, 600]) if step.check == "search" else step.lag_seconds
        return self._answer(call.step, lag_seconds, is_blind=step.check == "blind")

    def _look_for_undo(self, call):
        return self._answer(call.step, 0, is_blind=False)

    def _answer(self, step_id, lag_seconds, *, is_blind):
        history, dice = self.history, self.dice
        if history.has("failing checks") and dice.random() < 0.3:
            history.reach("a check that fails")
            history.tell("agent", f"checks {step_id}, and gets an error")
            if dice.random() < 0.5:
                return {"code": "rest_cannot_view", "message": "No", "data": {"status": 401}}
            raise requests.ReadTimeout
        result, seen = history.look("agent", step_id, lag_seconds=lag_seconds, is_blind=is_blind)
        history.meanwhile()
        self.machine.unsaved += seen
        records = [{"id": write.id, "amount": write.amount} for write in seen]
        if result == "absent":
            return dice.choice([None, None, None, [], [], {"object": "list", "data": [], "has_more": False}])
        if result == "present":
            return dice.choice([records, records[0]])
        return records if len(records) > 1 and result == "differs" else Found(result, record=records[0])
