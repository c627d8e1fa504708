"""The same job reaches two machines, each with a journal of its own. The shop's effects are the ledger."""

from contextvars import Context

import pytest

from escalations.models import Escalation, TransactionClaim
from loose_ends_client import Busy, Rejected, UsageError
from tests.client.machines import Machine
from tests.client.shop import STEPS, Shop
from transactions.models import Transaction


class Killed(BaseException):
    pass


class Replica:
    def __init__(self, world, shop, adjust=lambda tx: None, **options):
        self.machine = Machine(world)
        self.client = self.machine.start()
        self.checkout = shop.checkout(self.client, adjust, **options)


@pytest.fixture
def a(world, shop):
    return Replica(world, shop)


@pytest.fixture
def b(world, shop):
    return Replica(world, shop)


def killed_during(replica, shop, step, *, applied=True):
    shop.fail(step, Killed(), applied=applied)
    with pytest.raises(Killed):
        replica.checkout("eu/7")


def case(world):
    [listed] = world.agent.get("/escalations")["items"]
    return world.agent.get(f"/escalations/{listed['id']}")


def states(escalation):
    return {step["id"]: step["state"] for step in escalation["transaction"]["steps"]}


def test_a_charge_in_doubt_is_not_made_again_by_the_next_replica(world, shop, a, b):
    shop.fail("charge", TimeoutError(), applied=True)
    shop.blind.add("charge")
    first, second = a.checkout("eu/7"), b.checkout("eu/7")
    assert (second.status, second.escalation.id) == ("escalated", first.escalation.id)
    assert shop.effects == ["reserve", "charge"]

    shop.blind.clear()
    world.reviewer.decide(case(world), "verify")
    assert (b.client.poll(), a.client.poll()) == (0, 1)
    world.reviewer.decide(case(world), "confirm")
    assert (b.client.poll(), a.client.poll()) == (0, 1)
    assert b.checkout("eu/7") and Replica(world, shop).checkout("eu/7")
    assert shop.effects == STEPS


def test_a_completed_transaction_is_reported_and_leaves_no_evidence(world, shop, a, b):
    assert a.checkout("eu/7")
    assert a.machine.requests == ["POST /transaction-claims", "POST /transaction-claims/ending"]
    assert not Transaction.objects.exists()
    again = b.checkout("eu/7")
    assert again and again.results["charge"] == {"id": "charge-1"}
    b.machine.is_cut_off = True
    assert b.checkout("eu/7")
    assert shop.effects == STEPS


def test_a_compensated_transaction_is_not_tried_again(shop, a, b):
    shop.fail("charge", Rejected("Declined"))
    assert [a.checkout("eu/7").status, b.checkout("eu/7").status] == ["compensated"] * 2
    assert shop.effects == ["reserve", "release"]


def test_other_arguments_are_refused_as_by_the_first_journal(shop, a, b):
    assert a.checkout("eu/7")
    with pytest.raises(UsageError, match="begun with another value of cents"):
        b.checkout("eu/7", cents=5)
    assert b.checkout("eu/7") and shop.effects == STEPS


def test_another_agent_may_use_the_same_id(world, shop, a):
    assert a.checkout("eu/7")
    other = Shop()
    assert other.checkout(Machine(world).start(world.other_agent))("eu/7")
    assert other.effects == STEPS


def test_a_transaction_recorded_as_completed_without_a_claim_is_not_run_again(world, shop, b, monkeypatch):
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "off")
    assert Replica(world, shop, lambda tx: setattr(tx, "silence_seconds", 30)).checkout("eu/7")
    assert not TransactionClaim.objects.exists()
    monkeypatch.delenv("LOOSE_ENDS_CLAIMS")
    assert b.checkout("eu/7") and shop.effects == STEPS


def test_the_second_waits_for_a_live_claim_and_returns_its_ending(shop, a, b):
    killed_during(a, shop, "charge")
    b.machine.once_asleep(lambda: Context().run(a.client.recover))
    assert b.checkout("eu/7")
    assert shop.effects == STEPS and not Escalation.objects.exists()


def test_the_second_gives_up_waiting_and_never_runs_it_in_an_outage(world, shop):
    a, b = (Replica(world, shop, charge={"timeout": 3600}) for _ in "ab")
    killed_during(a, shop, "charge")
    b.machine.once_asleep(lambda: world.wait(600, sweeping=False))
    with pytest.raises(Busy):
        b.checkout("eu/7")
    b.client.recover()
    b.machine.is_cut_off = True
    with pytest.raises(Exception, match="The line is down"):
        b.checkout("eu/7")
    assert shop.effects == ["reserve", "charge"]


def test_after_the_claims_time_every_step_is_unknown_and_the_second_carries_out_the_decision(world, shop):
    a, b = (Replica(world, shop, charge={"key_seconds": 86400}) for _ in "ab")
    killed_during(a, shop, "charge")
    world.wait(300)
    assert b.checkout("eu/7").status == "escalated"
    handed = case(world)
    assert states(handed) == dict.fromkeys(STEPS, "submitted")
    assert [step["verdict"]["retry"] for step in handed["transaction"]["steps"]] == ["check_first"] * 3

    world.wait(300)
    world.reviewer.decide(handed, "verify")
    assert b.client.poll() == 1
    assert states(case(world)) == {"reserve": "confirmed", "charge": "confirmed", "email": "absent"}
    world.reviewer.decide(case(world), "confirm")
    assert b.client.poll() == 1
    assert b.checkout("eu/7") and shop.effects == STEPS

    a.client.recover()
    assert a.checkout("eu/7").escalation.id == handed["id"]
    assert shop.effects == STEPS
