"""Seeded histories of runners, lost messages and people. The provider's ledger never has a write twice.

The provider ignores idempotency keys. Every write lands within the times that the agent declared.
"""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from escalations.actions.retention.erase import erase_what_is_due
from tests.support.permits import cases, report
from tests.support.sizes import size
from tests.support.world import check, handoff, step

STEPS = ("reserve", "charge", "ship")
SECONDS, SETTLE = 20, 10
ORDERS, MOVES = size(small=8, full=80), 35


class History:
    def __init__(self, world, seed):
        self.world, self.agent, self.random = world, world.agent, random.Random(seed)
        self.order = f"order-{seed}"
        self.ledger = []  # Each write's step, and when it shows.
        self.held = []  # The step, permit and deadline of each runner that has not acted yet.
        self.results = []  # Results that have been lost, or may be sent again.
        self.started = None
        self.answers = Counter()

    def look(self, step_id, **how):
        is_there = any(name == step_id and at <= timezone.now() for name, at in self.ledger)
        return check("present" if is_there else "absent", **how)

    def open_case(self):
        found = self.agent.request("GET", f"/transactions/{self.order}").json().get("escalations", [])
        return next((each for each in found if each["state"] != "closed"), None)

    def deliver_job(self):
        """A new runner, or the one with a remediation, goes through the steps until one is not done."""
        mine = self.started if self.random.random() < 0.8 else None
        who = {"runner": "decided", "remediation": mine["id"]} if mine else {"runner": self.random.random()}
        for step_id in STEPS:
            checks = [self.look(step_id)] * (self.random.random() < 0.3)
            posted = step(step_id, *checks, input={"order": self.order}, settle_seconds=SETTLE)
            body = {"transaction": {"id": self.order}, "step": posted, "seconds": SECONDS, **who}
            answer = self.agent.request("POST", "/permits", body)
            assert answer.status_code in (200, 201, 409), answer.content
            code = answer.json().get("code", "permit")
            self.answers[code] += 1
            if answer.status_code == 201 and self.random.random() < 0.95:
                self.held.append((step_id, answer.json(), timezone.now() + timedelta(seconds=SECONDS)))
            if code != "already_applied":
                break
        if self.random.random() < 0.85:
            self.act()

    def act(self):
        if not self.held:
            return
        step_id, permit, deadline = self.held.pop(self.random.randrange(len(self.held)))
        outcome = self.random.choice(["succeeded", "timeout", "timeout", "error", "rejected"])
        if timezone.now() >= deadline:
            outcome = "not_sent"
        elif outcome == "succeeded":
            self.ledger.append((step_id, timezone.now()))
        elif outcome != "rejected" and self.random.random() < 0.5:
            self.ledger.append((step_id, timezone.now() + timedelta(seconds=self.random.uniform(0, SETTLE))))
        self.results.append((permit, outcome))
        if self.random.random() < 0.85:
            report(self.agent, permit, outcome)

    def send_a_result_again(self):
        if self.results:
            permit, outcome = self.random.choice(self.results)
            report(self.agent, permit, outcome)

    def wait(self):
        self.world.wait(self.random.choice([1, 4, 9, 16, 16, 70]), sweeping=self.random.random() < 0.2)

    def hand_over(self):
        if self.held and not self.open_case():
            self.agent.hand_over(handoff(transaction={"id": self.order}, reason="rejected"))

    def decide(self):
        if self.started or not (case := self.open_case()):
            return
        reviewer = self.world.reviewer
        declared = [each["id"] for each in self.agent.read(case)["transaction"]["steps"]]
        looked = [step(name, self.look(name, method="manual", detail="Looked.")) for name in declared]
        revision = reviewer.add_evidence(case, *looked)["revision"]
        for kind in ("confirm", "retry"):
            path = f"/escalations/{case['id']}/remediations"
            if (
                answer := reviewer.request("POST", path, {"kind": kind, "revision": revision})
            ).status_code == 201:
                self.started = self.agent.start(answer.json(), "decided")
                self.answers[kind] += 1
                return

    def end_remediation(self):
        if self.started:
            is_done = all(self.look(each["step"])["result"] == "present" for each in self.started["run"])
            self.agent.report(self.started, "succeeded" if is_done else "failed")
            self.started = None

    def play(self):
        moves = [self.deliver_job] * 6 + [self.wait] * 4 + [self.decide, self.end_remediation] * 2
        for _ in range(MOVES):
            self.random.choice([*moves, self.act, self.send_a_result_again, self.hand_over])()
            assert max(Counter(name for name, _ in self.ledger).values(), default=0) <= 1, self.order


@pytest.mark.full
def test_nothing_is_written_twice_and_no_doubt_is_left_without_a_person(world, settings):
    histories = [History(world, seed) for seed in range(ORDERS)]
    for each in histories:
        each.play()
    world.wait(3600)
    for each in histories:
        for stored in world.agent.get(f"/transactions/{each.order}")["steps"]:
            is_done = stored["state"] in ("accepted", "confirmed")
            is_known = is_done or stored["state"] in ("absent", "rejected", "prepared")
            has_happened = each.look(stored["id"])["result"] == "present"
            assert is_done == has_happened if is_known else each.open_case(), (each.order, stored["id"])
    assert not any("duplicate_commitment" in each["patterns"] for each in cases(world.agent))

    settings.RETENTION_DAYS = 1
    world.wait(86_400, sweeping=False)
    erase_what_is_due()
    for each in histories:
        each.started = None
        for _ in range(3):
            each.deliver_job()
        assert max(Counter(name for name, _ in each.ledger).values(), default=0) <= 1, each.order
    seen = sum((each.answers for each in histories), Counter())
    assert seen.keys() >= {"permit", "already_applied", "escalated", "in_progress", "in_doubt", "confirm"}
