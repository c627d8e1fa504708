"""The same job reaches two machines, each with a journal of its own. The shop's effects are the ledger."""

from contextvars import Context

import pytest

from escalations.models import Escalation, TransactionClaim
from loose_ends_client import (
    Budget,
    Busy,
    LooseEnds,
    Refused,
    Rejected,
    SQLiteJournal,
    Unreachable,
    UsageError,
)
from tests.client.machines import Killed, Machine, lost_in_a_restore
from tests.client.shop import STEPS, Shop
from tests.support.permits import ask, refused, write
from tests.support.world import states
from transactions.models import Transaction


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


def during(shop, step, event):
    """Something happens while the step's request is on its way."""
    write = shop.write

    def slow(name, call):
        if name == step:
            shop.write = write
            Context().run(event)
        return write(name, call)

    shop.write = slow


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


@pytest.mark.parametrize("order", [("ran", "watched"), ("watched", "ran")])
def test_of_two_imported_journals_the_one_that_ran_a_transaction_carries_it_on(world, shop, tmp_path, order):
    paused = {"charge": {"needs_approval": True}}
    for name in ("ran", "watched"):
        shop.checkout(Machine(world, journal=SQLiteJournal(tmp_path / name)).start(), **paused)("eu/7")
    merged = Replica(world, shop, **paused)
    assert [merged.client.import_journal(tmp_path / name) for name in order] == [[], []]
    world.reviewer.decide(case(world), "approve")
    assert (merged.client.poll(), shop.effects) == (1, STEPS)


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
    with pytest.raises(Unreachable, match="The line is down"):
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


def test_a_stalled_holder_writes_nothing_after_a_takeover_and_sends_what_it_knows(world, shop, a, b):
    during(shop, "reserve", lambda: (world.wait(300), b.checkout("eu/7")))
    assert a.checkout("eu/7").escalation.id == case(world)["id"]
    assert shop.effects == ["reserve"]
    assert states(case(world)) == {"reserve": "accepted", "charge": "submitted", "email": "submitted"}


def test_a_holder_whose_time_is_up_renews_or_stops(world, shop, a):
    during(shop, "reserve", lambda: world.wait(300))
    assert a.checkout("eu/7")

    shop.effects.clear()
    during(shop, "reserve", lambda: (world.wait(300), setattr(a.machine, "is_cut_off", True)))
    assert a.checkout("eu/8").escalation.state == "unsent"
    assert shop.effects == ["reserve"]


def test_a_write_is_given_no_more_time_than_its_claim_has(world, shop, a):
    during(shop, "reserve", lambda: (world.wait(200), setattr(a.machine, "is_cut_off", True)))
    assert a.checkout("eu/7")
    assert shop.call_to("charge").timeout == pytest.approx(40, abs=2)


def test_an_ending_survives_an_outage_and_corrects_a_case_opened_meanwhile(world, shop, a, b):
    during(shop, "email", lambda: setattr(a.machine, "is_cut_off", True))
    assert a.checkout("eu/7")
    world.wait(300)
    assert b.checkout("eu/7").status == "escalated"
    a.machine.is_cut_off = False
    a.machine.start().recover()
    assert all(step["checks"] for step in case(world)["transaction"]["steps"])
    world.reviewer.decide(case(world), "verify")
    b.client.poll()
    assert set(states(case(world)).values()) == {"confirmed"} and shop.effects == STEPS


def test_a_takeover_doubts_the_undos_of_a_holder_that_had_begun_undoing(world, shop, a, b):
    shop.fail("charge", Rejected("Declined"))
    killed_during(a, shop, "release")
    world.wait(300)
    b.checkout("eu/7")
    assert (case(world)["reason"], states(case(world))["reserve:undo"]) == (
        "compensation_failed",
        "submitted",
    )
    world.wait(300)
    world.reviewer.decide(case(world), "verify")
    b.client.poll()
    assert states(case(world))["reserve"] == "compensated"
    assert shop.effects == ["reserve", "release"]


def test_a_takeover_leaves_an_approval_to_be_given(world, shop):
    a, b = (Replica(world, shop, charge={"needs_approval": True}) for _ in "ab")
    killed_during(a, shop, "reserve")
    world.wait(300)
    b.checkout("eu/7")
    assert states(case(world)) == {"reserve": "submitted", "charge": "prepared", "email": "prepared"}
    assert [each["needs_approval"] for each in case(world)["paused_actions"]] == [True, False]


def test_in_an_outage_it_runs_and_tells_later_unless_claims_are_required(world, shop, a, b, monkeypatch):
    a.machine.is_cut_off = True
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "required")
    with pytest.raises(Unreachable):
        a.checkout("eu/7")
    a.machine.is_cut_off = False
    a.client.recover()
    assert shop.effects == []

    a.machine.is_cut_off = True
    monkeypatch.delenv("LOOSE_ENDS_CLAIMS")
    assert a.checkout("eu/7")
    a.machine.is_cut_off = False
    a.client.recover()
    assert b.checkout("eu/7") and shop.effects == STEPS


def test_one_begun_in_an_outage_does_not_go_on_after_another_has_run_it(world, shop, a, b):
    a.machine.is_cut_off = True
    killed_during(a, shop, "reserve", applied=False)
    assert b.checkout("eu/7")
    a.machine.is_cut_off = False
    assert a.checkout("eu/7").status == "escalated"
    assert shop.effects == STEPS


def test_a_server_that_hangs_is_waited_for_once_a_minute(world, shop, a):
    line, waits = a.client._runner.backend.transport, []

    def hang(*request):
        waits.append(world.wait(15, sweeping=False))
        raise Unreachable("No answer.")

    assert a.checkout(0)
    line.request = hang
    for order in range(1, 20):
        shop.effects.clear()
        assert a.checkout(order)
    assert len(waits) == 1

    del line.request
    world.wait(61)
    a.client.recover()
    assert TransactionClaim.objects.filter(ending="completed").count() == 20


def test_an_old_server_changes_nothing_unless_claims_are_required(shop, a, monkeypatch):
    def not_found(*request):
        raise Refused(404, {"code": "not_found"})

    a.client._runner.backend.transport.request = not_found
    assert a.checkout("eu/7") and a.machine.journal.unfinished() == []
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "required")
    with pytest.raises(Unreachable, match="too old"):
        a.checkout("eu/8")
    assert shop.effects == STEPS


def test_neither_retention_nor_erasing_lets_it_run_again(world, shop, a, b):
    assert a.checkout("eu/7")
    world.manager.call("PATCH", "/queues/payments", {"retention_days": 1})
    world.wait(5 * 366 * 86400)
    assert b.checkout("eu/7") and shop.effects == STEPS


def test_a_restore_stops_a_holder_whose_takeover_it_lost(world, shop, a, b):
    killed_during(a, shop, "reserve")
    with lost_in_a_restore():
        world.wait(300)
        b.checkout("eu/7")
    assert a.checkout("eu/7").status == "escalated"
    assert shop.effects == ["reserve"]


def test_soon_after_a_restore_a_forgotten_transaction_is_found_by_its_checks(world, shop, a, b):
    with lost_in_a_restore():
        assert a.checkout("eu/7")
    assert "restored from a backup" in b.checkout("eu/7").escalation.data["summary"]
    assert shop.effects == STEPS
    world.reviewer.decide(case(world), "verify")
    b.client.poll()
    world.reviewer.decide(case(world), "confirm")
    b.client.poll()
    assert b.checkout("eu/7") and shop.effects == STEPS


@pytest.mark.parametrize(
    ("claims", "has_check", "seconds", "effects"),
    [
        ("required", True, 0, STEPS),
        ("required", False, 0, []),
        ("required", False, 3601, STEPS),
        ("optional", False, 0, STEPS),
    ],
)
def test_new_work_runs_after_a_restore_unless_claims_are_required_and_no_check_can_tell(
    world, shop, monkeypatch, claims, has_check, seconds, effects
):
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", claims)
    with lost_in_a_restore():
        pass
    world.wait(seconds)
    Replica(world, shop, **({} if has_check else {"reserve": {"check": None}})).checkout("eu/7")
    assert shop.effects == effects


def test_a_journal_that_only_watched_a_case_sends_it_again_with_every_step_unknown(world, shop, a, b):
    shop.fail("charge", TimeoutError(), applied=True)
    shop.blind.add("charge")
    with lost_in_a_restore():
        a.checkout("eu/7")
        b.checkout("eu/7")
    b.client.poll()
    assert states(case(world)) == dict.fromkeys(STEPS, "submitted")


def test_permits_respect_a_claim(world, shop, a):
    def answer(step="charge"):
        return refused(world.agent, step, transaction="order-eu/7")

    killed_during(a, shop, "charge")
    assert answer() == "in_progress"
    world.wait(300)
    assert answer() == "in_doubt"
    a.client.recover()
    assert (answer(), answer("another")) == ("already_applied", "unsafe")


def test_a_claim_respects_permits(world, shop, b):
    @b.client.transaction("mail-{order}")
    def mail(tx, order):
        tx.step("email", lambda call: shop.write("email", call))

    write(world.agent, "email", transaction="mail-1")
    assert mail(1)

    write(world.agent, "reserve", transaction="order-2")
    b.machine.once_asleep(lambda: ask(world.agent, "charge", transaction="order-2"))
    assert b.checkout(2).status == "escalated"
    assert states(case(world))["reserve"] == "accepted" and shop.effects == []


@pytest.mark.parametrize(
    ("fault", "status"),
    [(None, "completed"), ("differs", "escalated"), ("is gone", "escalated"), ("was refused", "escalated")],
)
def test_steps_reported_as_done_are_complete_only_if_the_first_guard_would_agree(world, shop, fault, status):
    def ordering(client):
        @client.transaction("order-1")
        def order(tx):
            tx.silence_seconds = 30
            tx.step("charge", lambda call: shop.write("charge", call), check=lambda _: shop.find("charge"))

        return order

    first = Machine(world).start()
    line = first._runner.backend.transport

    def die_after_reporting_the_write(*given, request=line.request):
        answer = request(*given)
        if shop.calls:
            raise Killed
        return answer

    line.request = die_after_reporting_the_write
    if fault == "was refused":
        shop.fail("charge", Rejected("Bad coupon"), applied=True)
    with pytest.raises(Killed):
        ordering(first)()
    if fault == "differs":
        shop.differing.add("charge")
    elif fault == "is gone":
        shop.effects.clear()
    world.wait(300, sweeping=False)
    assert (ordering(Machine(world).start())().status, len(shop.calls)) == (status, 1)


def test_the_fake_has_a_second_replica(client, fake, shop):
    checkout = shop.checkout(client, lambda tx: setattr(tx, "budget", Budget(seconds=0)))
    assert checkout(1)
    shop.effects.clear()
    shop.fail("charge", Killed(), applied=True)
    with pytest.raises(Killed):
        checkout(2)
    with fake.another_replica():
        assert [checkout(1).status, checkout(2).status] == ["completed", "escalated"]
        fake.advance(300)
        fake.decide("verify")
        assert fake.decide("confirm").outcome == "verified"
    assert shop.effects == STEPS


@pytest.mark.parametrize("given", [{"claims": False}, {"claims": "on"}])
def test_a_wrong_setting_is_refused(given):
    with pytest.raises(UsageError, match="one of optional, required, off"):
        LooseEnds(**given)
