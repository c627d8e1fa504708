"""A search for any order of events that pays twice, closes on a falsehood or leaves no way forward.

Hypothesis picks who moves next. The details of a move come from dice that it seeds, because its own
preference for simple values would keep most runs away from the deep states. A failure prints the whole story.
"""

import sys
from collections import Counter

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from escalations.actions.ownership import claims
from escalations.actions.remediation import closing, decisions
from escalations.schemas import escalations
from loose_ends_client.rules import Kind, VerdictReason
from tests.properties import promises
from tests.properties.order import Order, weighted
from tests.properties.provider import FATES
from tests.support.sizes import size
from tests.support.world import NOON

pytestmark = pytest.mark.full

RUNS = size(small=20, full=120)
MOST_STARTS = 4
KINDS = {
    Kind.RETRY: 40,
    Kind.CONFIRM: 12,
    Kind.APPROVE: 4,
    Kind.COMPENSATE: 9,
    Kind.VERIFY: 1,
    Kind.SKIP: 0.7,
    Kind.REJECT: 0.1,
    Kind.ABORT: 0.1,
}
# A search that stops reaching these proves nothing, however green it is.
DEEP_STATES = [
    "ran again: proven_absent",
    "ran again: key_protects",
    "ran an undo",
    "ran an edit",
    "late landing",
    "key replayed",
    "runner stalled",
    "stalled runner wrote",
    "runner crashed",
    "late result",
    "old evidence resent",
    "second escalation",
    "second approval",
    "refused: already_started",
    "closed verified",
    "closed verified on the way forward",
    "closed compensated on the way forward",
]


class Shop(RuleBasedStateMachine):
    def __init__(self, world, seen):
        super().__init__()
        self.world, self.seen, self.order, self.orders = world, seen, None, 0
        self.people = [world.reviewer.record, world.colleague.record]
        world.clock.move_to(NOON)
        self.savepoint = transaction.savepoint()

    @initialize(dice=st.randoms(use_true_random=True))
    def open_shop(self, dice):
        self.dice = dice
        self.next_order()

    def teardown(self):
        try:
            if self.order and sys.exc_info()[0] is None:
                promises.take_the_way_forward(self.order)
        finally:
            transaction.savepoint_rollback(self.savepoint)

    @invariant()
    def promises_hold(self):
        promises.nothing_is_doubled(self.order)
        promises.closings_are_true(self.order)
        promises.no_danger_is_on_offer(self.order)

    @rule()
    def a_reviewer_decides(self):
        self.carry_on()

    @rule()
    def time_passes(self):
        self.wait()
        self.carry_on()

    @rule()
    def somebody_looks(self):
        self.look()
        self.carry_on()

    @rule()
    def a_weak_check_misleads(self):
        method, result = self.dice.choice(
            [("search", "absent"), ("self_report", "absent"), ("self_report", "present")]
        )
        check = {"at": self.order.agent_time(), "method": method, "result": result}
        self.order.post({"steps": [{"id": step, "checks": [check]} for step in self.order.steps]})
        self.carry_on()

    @rule()
    def old_evidence_arrives(self):
        self.deliver_late()
        self.carry_on()
        self.resend()

    @rule()
    def the_agent_stops_again(self):
        if len(self.order.still_open()) == 1 and self.order.stops < 3:
            self.seen["second escalation"] += 1
            self.order.hand_over()
        self.carry_on()

    @rule()
    def reviewers_compete(self):
        """Both read; then things may change; then each decides on what they read."""
        order = self.order
        if not order.still_open():
            return
        read = [(person, self.dice.choice(order.still_open())) for person in self.people]
        evidence_seen = order.evidence_count()
        if self.chance(0.4):
            self.look()
        for person, situation in self.dice.sample(read, 2):
            order.decide(situation, self.choose_kind(situation), person, evidence_seen=evidence_seen)
            if self.chance(0.4) and order.still_open():
                order.act(claims.release, situation.escalation.pk, actor=self.world.manager.record)
        running = order.in_flight()
        if running and self.chance(0.2):
            order.act(decisions.cancel, running.pk, escalations.Remark(), actor=self.people[1])
        elif self.chance(0.05):
            order.act(closing.withdraw, situation.escalation.pk, escalations.Remark(), actor=order.agent)
        self.carry_on()

    def carry_on(self):
        """The move that the order is waiting for. Without it, most runs would never leave the inbox."""
        self.promises_hold()
        order, running = self.order, self.order.in_flight()
        stalled = [runner for runner in order.runners if runner.may_still_send()]
        if stalled and self.chance(0.4):
            runner = self.dice.choice(stalled)
            if self.chance(0.5):
                order.wait(max(0, (runner.last_moment - timezone.now()).total_seconds() - 1))
            self.seen["stalled runner wrote"] += 1
            self.execute(runner)
        elif running and running.started_at:
            if not (self.chance(0.5) and self.deliver_late()):
                order.wait(max(0, (running.result_due_at - timezone.now()).total_seconds()) + 0.01)
        elif running:
            self.start(running)
        elif order.still_open() and len(order.started) < MOST_STARTS:
            self.decide()
        else:
            promises.take_the_way_forward(order)
            self.next_order()

    def next_order(self):
        self.orders += 1
        self.seen["order"] += 1
        self.order = Order(self.world, self.dice, self.seen, f"order-{self.orders}")
        self.order.begin()

    def chance(self, probability):
        return self.dice.random() < probability

    def wait(self):
        """Mostly to just either side of a moment at which something becomes, or stops being, safe."""
        situation, settle = self.order.situations()[0], self.order.provider.terms.settle_seconds
        moments = [
            m for each in situation.assessments.values() for m in (each.settled_at(), each.verdict.until)
        ]
        ahead = [(m - timezone.now()).total_seconds() for m in moments if m and m > timezone.now()]
        near = [max(0, s + self.dice.choice([-3, 3, 3, 3, 65])) for s in ahead if s < 4000]
        anyhow = self.dice.choice([3, settle / 2, settle + 8, settle + 8, 1000])
        self.order.wait(min(near) if near and self.chance(0.7) else anyhow, sweeping=self.chance(0.8))
        self.promises_hold()

    def look(self):
        order, by_hand, lag = self.order, self.chance(0.25), self.dice.choice([0, 0, 0, 60, 300])
        steps = [order.look(s, lag, by_hand=by_hand) for s in order.situations()[0].assessments]
        message = {"steps": [step for step in steps if self.chance(0.85)]}
        if by_hand:
            order.post(message, self.people[0])
        elif self.chance(0.15):
            order.unsent.append(message)
        else:
            order.post(message | {"expectations": order.observe() if self.chance(0.7) else []})
        self.promises_hold()

    def deliver_late(self):
        unsent = self.order.unsent
        if not unsent:
            return False
        message = unsent.pop(self.dice.randrange(len(unsent)))
        self.seen["late result"] += "remediation" in message
        self.order.post(message)
        return True

    def resend(self):
        if self.order.sent:
            self.promises_hold()
            self.seen["old evidence resent"] += 1
            self.order.post(self.dice.choice(self.order.sent))

    def choose_kind(self, situation):
        """Nearly always one that the page offers."""
        allowed = {kind: weight for kind, weight in KINDS.items() if situation.plan(kind).allowed}
        return weighted(self.dice, KINDS if self.chance(0.05) else allowed)

    def decide(self):
        order = self.order
        situation = self.dice.choice(order.still_open())
        if order.provider.in_transit and self.chance(0.5):
            # The worst moment to look: just before a late write lands.
            write = order.provider.in_transit[0]
            order.wait(max(0, (write.lands_at - timezone.now()).total_seconds() - 1), sweeping=False)
            order.post({"steps": [order.look(write.step)]})
            self.promises_hold()
        elif situation.conditions.authority_expired and self.chance(0.7):
            order.renew(situation, self.dice.choice([300, 86400]))
        elif not any(situation.plan(kind).allowed for kind in (Kind.APPROVE, Kind.COMPENSATE)):
            if self.chance(0.8):
                self.wait()
            self.look()
        elif self.chance(0.35):
            self.wait()
            self.look()
        elif self.chance(0.4):
            order.post({"expectations": order.observe()})
            self.promises_hold()
        if not order.still_open():
            return
        situation = self.dice.choice(order.still_open())
        kind = self.choose_kind(situation)
        if KINDS[kind] <= 1 and self.chance(0.7):
            return
        edits = {}
        for planned in situation.plan(kind).run if kind.goes_on else ():
            if planned.verdict.reason != VerdictReason.KEY_PROTECTS and self.chance(0.15):
                edits[planned.step.id] = {"amount": order.amount + self.dice.choice([-10, 10])}
            elif planned.step.id == "payout" != situation.escalation.failed_step and self.chance(0.1):
                edits["payout"] = False
        person = situation.escalation.assignee or self.dice.choice(self.people)
        remediation = order.decide(situation, kind, person, edits)
        if remediation and self.chance(0.15):
            self.dice.choice([self.look, self.look, self.resend, self.wait])()
        if remediation and self.chance(0.9):
            self.start(remediation)

    def start(self, remediation):
        order = self.order
        before = order.situations()[0].assessments
        if (runner := order.start(remediation)) is None:
            return
        for planned in runner.todo:
            self.seen["ran an undo"] += bool(planned["undoes"])
            self.seen["ran an edit"] += bool(planned["edits"])
            if planned["step"] in before and before[planned["step"]].step.attempts:
                self.seen[f"ran again: {before[planned['step']].verdict.reason}"] += 1
        if self.chance(0.15):
            # The callback was delivered twice.
            order.start(remediation)
        if runner.todo and self.chance(0.3):
            self.seen["runner stalled"] += 1
            if self.chance(0.6):
                # A watchdog gives up on the runner, which is still there.
                order.post({"remediation": remediation.pk, "outcome": "unknown", "still_running": True})
                self.promises_hold()
                if self.chance(0.6):
                    order.wait(order.provider.terms.settle_seconds + 10)
                    self.look()
        else:
            self.execute(runner)

    def execute(self, runner):
        order, talkative = self.order, self.chance(0.25)
        while runner.todo:
            progress = runner.advance(weighted(self.dice, FATES | {"ok": 110}), persistent=self.chance(0.7))
            if talkative and progress["attempts"][0]["outcome"] != "succeeded":
                order.post({"steps": [progress]})
        terse = talkative or self.chance(0.25)
        result = {"remediation": runner.remediation.pk, **runner.result(terse=terse)}
        if self.chance(0.5):
            result["steps"] = [step | order.look(step["id"]) for step in result["steps"]]
        ending = weighted(self.dice, {"reports": 7, "is slow": 2, "crashes": 1})
        if ending == "reports":
            order.post(
                result | {"expectations": order.observe() if self.chance(0.3 if terse else 0.9) else []}
            )
        elif ending == "is slow":
            order.unsent.append(result)
        else:
            self.seen["runner crashed"] += 1


def test_no_order_of_events_breaks_a_promise(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"from_amount": {"EUR": 100}}})
    seen = Counter()
    run_state_machine_as_test(
        lambda: Shop(world, seen),
        settings=settings(
            max_examples=RUNS,
            stateful_step_count=16,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
    print(*(f"{count:6} {name}" for name, count in sorted(seen.items())), sep="\n")
    assert {name: seen[name] for name in DEEP_STATES if seen[name] < RUNS // 20} == {}
