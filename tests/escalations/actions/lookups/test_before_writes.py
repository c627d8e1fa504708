"""The look before a second attempt, and looks that race a start or a permit."""

import pytest

from escalations.actions.batches.pacing import advance
from escalations.actions.lookups import rounds
from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery, StepLookup
from harness.loopback import serving
from tests.escalations.storms.storm import send
from tests.support.connections import charge_step
from tests.support.world import attempt, check, step


@pytest.fixture
def absent(proven):
    case = proven.hand_over(1)
    proven.look()
    proven.stripe.requests.clear()
    proven.world.wait(1)
    return case


def between_reading_and_storing(monkeypatch, act):
    note_matches = rounds.note_matches

    def acting_first(*arguments):
        monkeypatch.undo()
        act()
        return note_matches(*arguments)

    monkeypatch.setattr(rounds, "note_matches", acting_first)


def test_a_retry_does_not_start_if_the_charge_has_landed_since_the_last_look(proven, absent, world):
    proven.stripe.add(order=1)
    world.agent.start(world.reviewer.decide(absent, "retry"), status=409)
    assert proven.step_of(absent)["state"] == "confirmed"


def test_a_retry_starts_after_one_fresh_look(proven, absent, world):
    assert world.agent.start(world.reviewer.decide(absent, "retry"))["run"]
    assert len(proven.stripe.requests) == 1


def test_a_retry_that_rests_on_an_old_look_waits_for_the_provider_and_the_agent_is_called_again(
    proven, world
):
    calls = []
    with serving(lambda request: (calls.append(request.body), (200, {}, b""))[1]) as url:
        agent = world.add_agent("kiosk", callback_url=url)
        proven.stripe.add(order=2)
        _, case = (proven.hand_over(order, agent=agent) for order in (2, 1))
        proven.look()
        world.wait(1)
        retry = world.reviewer.decide(case, "retry")
        deliver(Delivery.objects.get().pk)
        proven.stripe.faults = [503] * 3
        for _ in range(3):
            assert agent.start(retry, status=409)["code"] == "in_progress"
        assert len(proven.stripe.faults) == 2
        assert [each["kind"] for each in agent.events(case)].count("look_awaited") == 1
        proven.look_for(50)
        deliver(Delivery.objects.get().pk)
        assert len(calls) == 2
        assert agent.start(retry)["run"]


def test_a_retry_that_rests_on_a_persons_check_starts_although_the_look_fails(proven, absent, world):
    world.reviewer.add_evidence(absent, step("charge", check("absent", method="manual", detail="Dashboard")))
    proven.stripe.faults = [503]
    assert world.agent.start(world.reviewer.decide(absent, "retry"))["run"]
    assert proven.stripe.faults == []


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_pushed_retry_waits_for_a_workers_look(proven, world, has_landed):
    calls = []
    with serving(lambda request: (calls.append(request.body), (200, {}, b""))[1]) as url:
        agent = world.add_agent("kiosk", callback_url=url, push=True)
        proven.stripe.add(order=2)
        _, case = (proven.hand_over(order, agent=agent) for order in (2, 1))
        proven.look()
        world.wait(1)
        if has_landed:
            proven.stripe.add(order=1)
        world.reviewer.decide(case, "retry")
        deliver(Delivery.objects.get().pk)
        assert (calls, len(proven.stripe.requests)) == ([], 1)
        proven.look()
        deliver(Delivery.objects.get().pk)
        assert len(calls) == (not has_landed)


def test_a_batch_of_retries_shares_its_look_and_leaves_out_what_has_landed(proven, world):
    cases = [proven.hand_over(order) for order in range(6)]
    proven.look()
    world.wait(20)
    proven.stripe.add(order=0)
    batch = send(world.reviewer, "retry", [world.reviewer.read(each) for each in cases], per_second=10)
    for _ in range(8):
        advance(batch["id"])
        proven.look(0.1)
    assert len([world.agent.start(each) for each in world.agent.get("/remediations")["items"]]) == 5
    assert len(proven.stripe.requests) == 2


def test_a_large_batch_asks_for_looks_only_at_the_cases_that_are_next(proven, world, monkeypatch):
    monkeypatch.setattr("escalations.actions.batches.shared_looks._WRITES_AT_A_TIME", 2)
    cases = [proven.hand_over(order) for order in range(4)]
    proven.look()
    world.wait(20)
    batch = send(world.reviewer, "retry", [world.reviewer.read(each) for each in cases], per_second=10)
    advance(batch["id"])
    assert StepLookup.objects.filter(asked_at__isnull=False).count() == 2
    for _ in range(6):
        proven.look(0.1)
        advance(batch["id"])
    assert len(world.agent.get("/remediations")["items"]) == 4


def test_a_look_that_a_start_overtakes_is_not_stored(proven, absent, world, monkeypatch):
    retry = world.reviewer.decide(absent, "retry")

    def run():
        world.agent.start(retry)
        world.agent.report(retry, "unknown", step("charge", attempt(seconds_ago=5)))

    between_reading_and_storing(monkeypatch, run)
    proven.look(30)
    assert [each["result"] for each in proven.step_of(absent)["checks"]] == [
        "absent"
    ] * 2  # One is the start's.


def test_a_look_with_a_secret_that_was_replaced_meanwhile_is_not_stored(proven, monkeypatch):
    case = proven.hand_over(1)
    between_reading_and_storing(monkeypatch, lambda: proven.save(secret="rk_" + "test_other"))
    proven.look()
    assert proven.step_of(case)["checks"] == []


def test_a_look_that_an_erasure_overtakes_stores_nothing(proven, world, monkeypatch):
    proven.stripe.add(order=1)
    case = proven.hand_over(1)
    between_reading_and_storing(
        monkeypatch, lambda: world.manager.do(case, "erase", reason="x", even_if_open=True)
    )
    proven.look()
    assert proven.step_of(case)["checks"] == []


def test_a_runners_slow_clock_does_not_shorten_the_wait(proven, absent, world):
    retry = world.reviewer.decide(absent, "retry")
    world.agent.start(retry)
    world.wait(200)
    world.agent.report(retry, "failed", step("charge", attempt(seconds_ago=190)))
    proven.look_for(120)
    assert proven.step_of(absent)["state"] == "unresolved"
    proven.look_for(10)
    assert proven.step_of(absent)["state"] == "absent"


class Permitted:
    def __init__(self, connected):
        self.agent = connected.world.agent

    def ask(self, status=201):
        transaction = {"id": "order-1", "workflow": "checkout", "references": {"order": 1}}
        body = {"transaction": transaction, "step": charge_step() | {"attempts": []}, "runner": "one"}
        return self.agent.post("/permits", body, status)

    def write(self, outcome, **fields):
        self.agent.post(f"/permits/{self.ask()['id']}/result", {"outcome": outcome, **fields})

    def cases(self):
        return [each for each in self.agent.get("/escalations")["items"] if each["state"] != "closed"]


def test_a_permit_that_ends_cleanly_is_never_looked_up(proven):
    Permitted(proven).write("succeeded")
    assert proven.look_for(600) == []


def test_an_agent_with_no_check_of_its_own_learns_that_its_write_happened(proven):
    agent = Permitted(proven)
    agent.write("timeout")
    charge = proven.stripe.add(order=1)
    proven.look()
    refusal = agent.ask(409)
    assert (refusal["code"], refusal["reference"]) == ("already_applied", charge["id"])


def test_a_connections_answer_does_not_hide_that_the_agent_has_gone(proven, world):
    agent = Permitted(proven)
    agent.write("timeout")
    proven.stripe.add(order=1)
    proven.look_for(170)
    assert agent.cases() == []
    world.wait(20)
    [case] = agent.cases()
    assert (case["origin"], case["verdict"]["reason"]) == ("silence", "already_applied")


def test_a_second_permit_is_given_on_a_fresh_absence_and_a_late_landing_opens_a_case(proven, world):
    agent = Permitted(proven)
    agent.write("timeout")
    proven.look_for(130)
    agent.write("succeeded", response=proven.stripe.add(order=1))
    world.agent.call("PUT", "/transactions/order-1", {"status": "completed"})
    proven.look_for(3600)
    assert agent.cases() == []
    proven.stripe.add(order=1)
    proven.look_for(7200)
    [case] = agent.cases()
    assert "duplicate_commitment" in case["patterns"]


def test_a_second_permit_is_refused_if_the_write_has_landed_since_a_stale_look(proven, world):
    agent = Permitted(proven)
    agent.write("timeout")
    proven.look_for(130)
    world.agent.call("PUT", "/transactions/order-1", {"steps": [step("charge", check("inconclusive"))]})
    world.wait(100, sweeping=False)
    proven.stripe.faults = [503]
    assert agent.ask(409)["code"] == "in_progress"
    world.wait(10, sweeping=False)
    proven.stripe.add(order=1)
    assert agent.ask(409)["code"] == "already_applied"
