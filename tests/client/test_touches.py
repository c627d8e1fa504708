"""With `tx.touches` the guard takes permits, from the fake and from the real server."""

import pytest

from loose_ends_client import Budget, Refused, Rejected, UsageError
from tests.client.machines import Killed, Machine
from tests.client.shop import Shop
from tests.escalations.actions.held_names.asking import ask, cases_of, close, end, held, release

ORDER = "order:1"


def touching(tx):
    tx.touches = [ORDER]


def refunding(client, shop):
    @client.transaction("refund-{ticket}")
    def refund(tx, ticket):
        tx.touches = ORDER
        tx.budget = Budget(seconds=20)
        tx.require("It has no refund yet", lambda: "refund" not in shop.effects)
        tx.step("refund", lambda call: shop.write("refund", call), check=lambda _: shop.find("refund"))

    return refund


def lose_the_charge(shop):
    shop.fail("charge", TimeoutError(), applied=True)
    shop.blind.add("charge")


def test_the_fake_holds_a_name_through_a_doubt_and_its_case(client, fake, shop):
    checkout, refund = shop.checkout(client, touching), refunding(client, shop)
    lose_the_charge(shop)
    assert checkout(1).status == "escalated"
    assert refund(1).status == "escalated"
    assert "Other work held “order:1”" in fake.handoffs[-1]["summary"]
    assert fake.decide("retry", key="refund-1").state == "open"
    assert (fake.held_names, shop.effects) == ({ORDER: "order-1"}, ["reserve", "charge"])

    shop.blind.clear()
    fake.decide("verify", key="order-1")
    assert fake.decide("confirm", key="order-1").outcome == "verified"
    assert fake.decide("retry", key="refund-1").state == "closed"
    assert (fake.held_names, shop.effects) == ({}, ["reserve", "charge", "email", "refund"])


def test_the_fake_can_play_another_agent_and_release_a_name(client, fake, shop):
    checkout, refund = shop.checkout(client, touching), refunding(client, shop)
    with fake.holding(ORDER):
        assert refund(1).status == "escalated"
    lose_the_charge(shop)
    checkout(1)
    fake.close("unknown")
    assert fake.held_names == {ORDER: "order-1"}
    fake.release(ORDER)
    assert fake.decide("retry", key="refund-1").state == "closed"


@pytest.mark.parametrize(
    "touches", [[1042], 1042, None, [""], ["x" * 256], {"order": "1"}, map(str, range(101))]
)
def test_bad_names_are_refused_before_anything_runs(client, fake, shop, touches):
    with pytest.raises(UsageError, match="touches"):
        shop.checkout(client, lambda tx: setattr(tx, "touches", touches))(1)
    assert shop.effects == []


def permits_of(machine):
    return [each.split("/")[-1] for each in machine.requests if "/permits" in each]


def test_each_write_and_undo_has_a_permit_and_no_case_opens(world, shop):
    machine = Machine(world)
    checkout = shop.checkout(machine.start(), touching, charge={"key_seconds": 3600})
    shop.fail("charge", TimeoutError())
    assert checkout(1)
    assert permits_of(machine) == ["permits", "result"] * 4
    assert len({call.idempotency_key for call in shop.calls if call.step == "charge"}) == 1

    declined = Shop()
    declined.fail("charge", Rejected("Declined"))
    machine = Machine(world)
    assert declined.checkout(machine.start(), touching)(2).status == "compensated"
    assert (declined.effects, permits_of(machine)) == (["reserve", "release"], ["permits", "result"] * 3)
    world.wait(3600)
    assert (held(world.manager), world.agent.get("/escalations")["items"]) == ([], [])
    steps = world.agent.get("/transactions/order-1")["steps"]
    assert [len(each["attempts"]) for each in steps] == [1, 2, 1]


def test_a_transaction_without_touches_asks_for_no_permit(world, shop):
    machine = Machine(world)
    assert shop.checkout(machine.start())(1)
    assert permits_of(machine) == []


def test_a_refund_agent_cannot_act_on_an_order_whose_charge_is_in_doubt(world, shop):
    refunder = world.add_agent("refunds")
    charges, refunds = Machine(world).start(), Machine(world).start(refunder)
    checkout, refund = shop.checkout(charges, touching), refunding(refunds, shop)
    lose_the_charge(shop)
    assert checkout(1).status == refund(1).status == "escalated"
    [charge_case], [refund_case] = cases_of(world.agent, "order-1"), cases_of(refunder, "refund-1")
    assert refund_case["verdict"]["reason"] == "never_applied"

    world.reviewer.decide(refund_case, "retry")
    refunds.poll()
    assert refunder.read(refund_case)["remediation"]["state"] == "failed"
    assert shop.effects == ["reserve", "charge"]

    shop.blind.clear()
    for kind in ("verify", "confirm"):
        world.reviewer.decide(charge_case, kind)
        charges.poll()
    world.reviewer.decide(refund_case, "retry")
    refunds.poll()
    assert checkout(1).status == refund(1).status == "completed"
    world.wait(3600)
    assert shop.effects == ["reserve", "charge", "email", "refund"]
    assert (held(world.manager), world.manager.get("/escalations?state=open")["items"]) == ([], [])


def test_it_waits_for_a_name_and_tests_its_conditions_again_once_it_has_it(world, shop):
    other, machine = world.add_agent("other"), Machine(world)
    refund = refunding(machine.start(), shop)
    permit = ask(other, "first", touches=[ORDER])
    machine.once_asleep(lambda: (shop.effects.append("refund"), end(other, permit)))
    assert refund(1).status == "compensated"
    assert (shop.effects, held(world.manager)) == (["refund"], [])

    shop.effects.clear()
    permit = ask(other, "second", touches=[ORDER])
    machine.once_asleep(lambda: end(other, permit, "rejected"))
    assert refund(2)
    world.wait(3600)
    assert (shop.effects, world.agent.get("/escalations")["items"]) == (["refund"], [])


def test_an_undo_waits_too_and_a_decision_carries_it_out(world, shop):
    other, client, permits = world.add_agent("other"), Machine(world).start(), []

    def is_open():
        if shop.effects:
            permits.append(ask(other, "first", touches=[ORDER], seconds=900))
        return not shop.effects

    checkout = shop.checkout(client, lambda tx: (touching(tx), tx.require("The shop is open", is_open)))
    assert checkout(1).status == "escalated"
    [case] = cases_of(world.agent, "order-1")
    assert (case["reason"], case["verdict"]["reason"]) == ("compensation_failed", "never_applied")
    assert shop.effects == ["reserve"]
    end(other, permits[0])
    world.reviewer.decide(case, "compensate")
    client.poll()
    assert (checkout(1).status, shop.effects) == ("compensated", ["reserve", "release"])


@pytest.mark.parametrize("seconds_down", [1, 600])
def test_a_killed_agent_goes_on_holding_and_repeats_nothing(world, shop, seconds_down):
    machine, other = Machine(world), world.add_agent("other")
    shop.fail("charge", Killed(), applied=True)
    with pytest.raises(Killed):
        shop.checkout(machine.start(), touching, email={"needs_approval": True})(1)
    world.wait(seconds_down)
    assert ask(other, "refund", touches=[ORDER], status=409)["code"] == "conflict"
    client = machine.start()
    checkout = shop.checkout(client, touching, email={"needs_approval": True})
    assert checkout(1).status == "escalated"
    [case] = cases_of(world.agent, "order-1")
    assert [each["id"] for each in case["paused_actions"]] == ["email"]
    for kind in ("verify", "approve" if seconds_down == 1 else "confirm"):
        world.reviewer.decide(case, kind)
        client.poll()
    assert (checkout(1).status, shop.effects) == ("completed", ["reserve", "charge", "email"])
    ask(other, "refund", touches=[ORDER])


def test_nothing_is_written_while_loose_ends_is_away_and_a_late_result_arrives(world, shop):
    machine = Machine(world)
    client = machine.start()

    def reserve_then_lose_the_line(_):
        machine.is_cut_off = True
        return shop.find("reserve")

    checkout = shop.checkout(client, touching, reserve={"check": reserve_then_lose_the_line})
    assert (checkout(1).status, shop.effects) == ("escalated", ["reserve"])
    machine.is_cut_off = False
    client.recover()
    [case] = cases_of(world.agent, "order-1")
    assert (case["failed_step"], case["verdict"]["reason"]) == ("charge", "never_applied")
    close(world.reviewer, case, "did_not_happen")
    assert held(world.manager) == []


def test_an_old_server_gets_a_handoff_and_no_write(world, shop):
    client = Machine(world).start()
    line = client._runner.backend.transport
    request = line.request

    def without_permits(method, path, body=None):
        if path.startswith(("/permits", "/transaction-claims")):
            raise Refused(404, {"code": "not_found"})
        return request(method, path, body)

    line.request = without_permits
    assert (refunding(client, shop)(1).status, shop.effects) == ("escalated", [])
    assert "too old" in cases_of(world.agent, "refund-1")[0]["summary"]


def test_a_wait_beyond_the_servers_limit_becomes_its_case_and_the_guard_stops(world, shop):
    other, machine = world.add_agent("other"), Machine(world)
    end(other, ask(other, "first", touches=[ORDER]), "timeout")
    machine.after_sleep = lambda: world.wait(60)
    client = machine.start()
    checkout = shop.checkout(client, lambda tx: (touching(tx), setattr(tx, "budget", Budget(seconds=3600))))
    assert (checkout(1).status, shop.effects) == ("escalated", [])
    [case] = cases_of(world.agent, "order-1")
    assert case["origin"] == "conflict"
    release(world.manager, ORDER)
    world.reviewer.decide(case, "retry")
    client.poll()
    assert (checkout(1).status, shop.effects) == ("completed", ["reserve", "charge", "email"])
