"""A connection to the simulated provider: the API that it reads, the worker's rounds, and late landings."""

import json
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from django.test import override_settings

from escalations.actions.lookups import before_writes, reading
from escalations.actions.lookups.rounds import due_connections, run_round
from loose_ends.core.outbound import Answer
from loose_ends_client.rules import Kind
from tests.properties.provider import is_undo
from tests.simulation.order import AMOUNT, ID
from tests.simulation.provider import NEVER, Write
from tests.simulation.violations import LOST, TWICE, Violation
from tests.support.world import NOON

SYSTEM = "provider"
_TROUBLES = {
    "errors": 0.4,
    "caches": 0.3,
    "slow pages": 0.4,
    "pending records": 0.4,
    "a misspelt match": 0.15,
}
_FAULTS = {
    "a lookup's 500": Answer(500),
    "a lookup's 429": Answer(429, headers={"retry-after": "90"}),
    "a lookup's timeout": Answer(error="No whole answer came."),
    "a lookup's cut page": Answer(200, b'{"data": [{"id": "x'),
}
# Less than the margin that the rules add to a settle time.
_LAG = 4
_SAMPLE = "sample"


class Connection:
    def __init__(self, history):
        self.history, self.dice, self.provider = history, history.dice_for("connection"), history.provider
        self._troubles = {name for name, share in _TROUBLES.items() if self.dice.random() < share}
        self._is_in_a_round = self._is_being_set_up = False
        self._pending, self._samples = [], []

    @contextmanager
    def installed(self):
        """Requests go to the ledger instead of the network, and their deadlines go by the history's time."""
        clock = SimpleNamespace(monotonic=lambda: self.history.now, sleep=lambda seconds: None)
        with ExitStack() as stack:
            stack.enter_context(override_settings(CALLBACK_ALLOW=["127.0.0.1"]))
            stack.enter_context(patch.object(reading, "outbound", SimpleNamespace(post=self._answer)))
            stack.enter_context(patch.object(reading, "_TAKE_TURN", "SELECT 0, %s, %s, %s"))
            for module in (reading, before_writes):
                stack.enter_context(patch.object(module, "time", clock))
            self._set_up()
            yield

    def _set_up(self):
        """Save the connection, and try each lookup on a sample case that has a record for every step."""
        history, tokens = self.history, self.history.server.tokens
        steps = [
            *history.order.steps,
            *(f"{step.id}:undo" for step in history.order.steps.values() if step.has_undo),
        ]
        order = "Order {transaction.id}" if "a misspelt match" in self._troubles else "{transaction.id}"
        common = {"record": "write", "path": "/writes", "records": "data", "created": "created"}
        common["paging"] = {"style": "cursor", "parameter": "after", "next": "next"}
        common["statuses"] = {"done": ["done"], "pending": ["pending"], "undone": ["undone"]}
        lookups = [
            common
            | {"step": step, "match": {"order": order, "step": step}}
            | {"expect": {} if is_undo(step) else {"amount": "{input.amount}"}}
            for step in steps
        ]
        body = {"kind": "http", "url": "http://127.0.0.1", "queues": ["payments"], "lookups": lookups}
        path, self._is_being_set_up = f"/connections/{SYSTEM}", True
        assert history.call(tokens["administrator"], "PUT", path, body)[0] == 200
        declared = [{"id": each, "system": SYSTEM, "input": {"amount": AMOUNT}} for each in steps]
        transaction = {"id": _SAMPLE, "workflow": "checkout" * history.order.is_guarded, "steps": declared}
        handoff = {"key": _SAMPLE, "title": "A sample", "reason": "rejected", "transaction": transaction}
        assert history.call(tokens["checkout"], "POST", "/escalations", handoff)[0] == 201
        self._samples = [
            self._record(Write(step, AMOUNT, None, id=f"sample_{step}"), 0, _SAMPLE) for step in steps
        ]
        for step in steps:
            assert history.call(tokens["administrator"], "POST", f"{path}/trials", {"step": step})[0] == 200
        self._is_being_set_up = False
        history.tell("operator", f"adds a connection, with: {', '.join(sorted(self._troubles))}")

    def _has(self, trouble):
        return trouble in self._troubles and not (self.history.is_calm or self._is_being_set_up)

    # The worker

    def look(self):
        if self._is_in_a_round:
            return
        self._is_in_a_round = True
        try:
            self.history.server.keep_time()
            for connection_id in due_connections().values_list("pk", flat=True):
                run_round(connection_id)
        finally:
            self._is_in_a_round = False
        self.history.forget_escalations()
        for step in self.history.server.steps():
            if checks := [each for each in step["checks"] if each["connection"]]:
                self.history.reach(f"looked up: {checks[-1]['result']}")
                self.history.tell("worker", f"{step['id']} is {step['state']}: {checks[-1]['detail']}")

    # The provider's API

    def _answer(self, url, body, headers, **options):
        history, dice = self.history, self.dice
        if self._has("errors") and dice.random() < 0.3:
            history.reach(fault := dice.choice(list(_FAULTS)))
            history.tell("provider", fault)
            return _FAULTS[fault]
        age = dice.choice([0, 40, 200]) if self._has("caches") else 0
        if age:
            history.reach("a page from a cache")
        records = self._records(history.now - age - (0 if history.is_calm else dice.choice([0, _LAG])))
        after = dict(parse_qsl(urlsplit(url).query)).get("after")
        # The order's own records are on the first page, so that a slow second one makes them old.
        page = {"data": self._samples, "next": None} if after else {"data": records, "next": "samples"}
        if not (after or self._is_being_set_up):
            history.tell("provider", f"lists {[each['id'] for each in records]}, {age} s old")
        if self._is_in_a_round and self._has("slow pages") and dice.random() < 0.4:
            self._stall()
        history.server.keep_time()
        return Answer(200, json.dumps(page).encode(), headers={"age": str(age)})

    def _stall(self):
        """The page has been read, and the world goes on before the worker gets it."""
        history = self.history
        history.reach("a slow page")
        history.advance(self.dice.choice([9, 9, 40]))
        if (case := history.newest_escalation()) and case["state"] != "closed" and self.dice.random() < 0.5:
            history.reach("a decision during a look")
            history.reviewer.decide(case)

    def _records(self, as_of):
        landed = [w for writes in self.provider.everything() for w in writes if w.account == "checkout"]
        records = [self._record(write, as_of) for write in landed if write.lands_at <= as_of]
        coming = [w for w in self.provider.in_transit if w in self.provider.coming(w.step)]
        for write in [*self._pending, *(coming if self._has("pending records") else ())]:
            self.history.reach("a pending record")
            records.append(self._record(write, as_of) | {"id": f"{write.step}_pending", "status": "pending"})
        return records

    def _record(self, write, as_of, order=ID):
        is_undone = write.undone_at <= as_of and not self.history.order.step(write.step).outlives_undo
        return {
            "id": write.id,
            "order": order,
            "step": write.step,
            "amount": write.amount + (write.differs_from <= as_of),
            "status": "undone" if is_undone else "done",
            "created": (NOON + timedelta(seconds=min(write.lands_at, as_of))).isoformat(),
        }

    # The end of a history

    def land_late(self):
        """A request that was given up for lost lands long after its settle time."""
        history = self.history
        history.wait(400)
        self.look()
        history.judge.after_move()
        lost = [w for w in history.judge.unanswered if w.lands_at == NEVER and not is_undo(w.step)]
        lost = [w for w in lost if not (w.key or w.is_disobedient or self.provider.coming(w.step))]
        if (
            not lost
            or history.restores
            or history.reached["an erasure"]
            or history.reached["a retention that ends"]
        ):
            return
        write, cases = self.dice.choice(lost), history.escalations()
        if "a misspelt match" in self._troubles or write.step not in [
            s["id"] for s in history.server.steps()
        ]:
            return
        if history.order.uses_permits or cases:
            if any(case["state"] != "closed" for case in cases):
                self._land_before_a_retry(write, cases[-1])
            elif not cases or cases[-1]["outcome"] != "attested":
                self._land_after_the_end(write, len(cases))

    def _land_before_a_retry(self, write, case):
        history = self.history
        if self.provider.landed(write.step) or case["state"] != "open":
            return
        is_pending = "pending records" in self._troubles
        if is_pending:
            history.reviewer.check(case)
        history.advance(1)
        if is_pending:
            self._pending.append(write)
        else:
            self.provider.apply(write)
        history.advance(70)
        body = {"kind": Kind.RETRY, "revision": history.newest_escalation()["revision"]}
        path = f"/escalations/{case['id']}/remediations"
        status, answer = history.call(history.server.tokens["reviewer"], "POST", path, body)
        history.tell("reviewer", f"presses retry: {status}")
        if status == 201:
            history.reach("a late landing before a retry")
            history.judge.decided(answer["id"], Kind.RETRY, {}, case)
            history.agent.poll()
        if len(self.provider.landed(write.step)) + is_pending > 1:
            raise Violation(TWICE, f"{write.step} was retried after its first request had got through")

    def _land_after_the_end(self, write, count):
        history = self.history
        history.reach("a late landing after the end")
        self.provider.apply(write)
        for _ in range(2):
            history.wait(4 * 3600)
            self.look()
        if len(history.escalations()) == count:
            raise Violation(LOST, f"{write.id} landed late, and no case was opened")
