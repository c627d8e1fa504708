"""Wall clocks that are wrong or step, judged by the server's time."""

from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from loose_ends_client import Budget
from tests.client.machines import Killed, Machine, die
from tests.client.shop import STEPS
from tests.support.world import NOON, check, states, step

WRONG = [-240, 600]
SETTLED = 125
FORMS = {
    "datetime": lambda at: at,
    "text": datetime.isoformat,
    "seconds": datetime.timestamp,
    "earlier": lambda at: at - timedelta(seconds=0.5),
}


def timed_out(at):
    return {"steps": [{"id": "charge", "attempts": [{"id": "a1", "at": at, "outcome": "timeout"}]}]}


def only_escalation(world):
    [escalation] = world.agent.get("/escalations")["items"]
    return escalation


def seconds_after_noon(escalation, step_id="charge"):
    [found] = [each for each in escalation["transaction"]["steps"] if each["id"] == step_id]
    return [(datetime.fromisoformat(each["at"]) - NOON).total_seconds() for each in found["attempts"]]


def absence_counts(world):
    looked = step("charge", check("absent", method="manual", detail="Dashboard"))
    return states(world.reviewer.add_evidence(only_escalation(world), looked))["charge"] == "absent"


def charge_times(shop):
    """When each charge was sent, in seconds after noon."""
    times, write = [], shop.write

    def timed(name, call):
        if name == "charge":
            times.append((timezone.now() - NOON).total_seconds())
        return write(name, call)

    shop.write = timed
    return times


@pytest.mark.parametrize("error", WRONG)
def test_a_fresh_process_dates_its_handoff_by_the_server(world, error):
    client = Machine(world, wall_error=error).start()
    client.escalate("k", "Timed out", transaction=timed_out(client.now()))
    assert seconds_after_noon(only_escalation(world)) == [pytest.approx(0, abs=2)]
    assert not absence_counts(world)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("error", WRONG)
def test_another_process_corrects_a_handoff_made_out_of_reach(world, error, form):
    machine = Machine(world, wall_error=error)
    machine.is_cut_off, client = True, machine.start()
    assert (
        client.escalate("k", "Timed out", transaction=timed_out(FORMS[form](client.now()))).state == "unsent"
    )
    world.wait(30)
    machine.is_cut_off, machine.wall_error = False, 77
    machine.start().recover()
    assert seconds_after_noon(only_escalation(world)) == [pytest.approx(0, abs=2)]
    assert not absence_counts(world)


@pytest.mark.parametrize("form", FORMS)
def test_a_time_read_out_of_reach_is_corrected_after_the_server_is_back_and_alike_in_a_repeat(world, form):
    machine = Machine(world, wall_error=-240)
    machine.is_cut_off, client = True, machine.start()
    transaction = timed_out(FORMS[form](client.now()))
    machine.is_cut_off = False
    client.poll()
    first = client.escalate("k", "Timed out", transaction=transaction)
    world.wait(7.3)
    assert machine.start().escalate("k", "Timed out", transaction=transaction).id == first.id
    machine.start().add_evidence("k", **transaction)
    assert seconds_after_noon(only_escalation(world)) == [pytest.approx(0, abs=2)]


def test_a_handoff_that_waited_through_a_restart_settles_from_then(world):
    machine = Machine(world, wall_error=-240)
    machine.is_cut_off, client = True, machine.start()
    client.escalate("k", "Timed out", transaction=timed_out(client.now()))
    world.wait(30)
    machine.reboot()
    machine.is_cut_off, machine.wall_error = False, 0
    machine.start().recover()
    assert not absence_counts(world)
    world.wait(SETTLED + 2)
    assert absence_counts(world)


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize("seconds", [180, -180, -86400])
def test_a_step_during_the_settle_wait_neither_shortens_nor_lengthens_it(world, shop, seconds, is_cut_off):
    machine, times = Machine(world), charge_times(shop)
    machine.is_cut_off = is_cut_off
    machine.once_asleep(lambda: setattr(machine, "wall_error", seconds))
    shop.fail("charge", TimeoutError())
    assert shop.checkout(machine.start())(1)
    assert times == [0, pytest.approx(SETTLED + 8, abs=8)]


@pytest.mark.parametrize("reboots", [False, True])
@pytest.mark.parametrize("cut_off", ["never", "before", "after", "always"])
@pytest.mark.parametrize("error", [0, *WRONG])
def test_a_step_between_two_processes_does_not_shorten_it(world, shop, error, cut_off, reboots, monkeypatch):
    # A claim that cannot be renewed would stop the retry altogether.
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "off")
    machine, times = Machine(world, wall_error=error), charge_times(shop)
    machine.is_cut_off = cut_off in ("before", "always")
    machine.once_asleep(die)
    shop.fail("charge", TimeoutError())
    with pytest.raises(Killed):
        shop.checkout(machine.start())(1)
    if reboots:
        machine.reboot()
    machine.wall_error, machine.is_cut_off = error + 180, cut_off in ("after", "always")
    assert shop.checkout(machine.start())(1)
    assert times == [0, pytest.approx(SETTLED + 9, abs=9)]


@pytest.mark.parametrize("how", ["pause", "restart with the clock set back"])
def test_a_key_that_lapsed_unnoticed_protects_no_retry(world, shop, how):
    machine = Machine(world)
    machine.once_asleep((lambda: machine.pause(7200)) if how == "pause" else die)
    shop.fail("charge", TimeoutError(), applied=True)
    options = {"charge": {"key_seconds": 3600, "check": None}}
    if how != "pause":
        with pytest.raises(Killed):
            shop.checkout(machine.start(), **options)(1)
        world.wait(7200)
        machine.reboot()
        machine.wall_error, machine.is_cut_off = -7200, True
    assert shop.checkout(machine.start(), **options)(1).status == "escalated"
    assert shop.effects == ["reserve", "charge"]


@pytest.mark.parametrize("error", WRONG)
def test_the_guards_handoff_is_dated_rightly_by_another_process(world, shop, error):
    machine = Machine(world, wall_error=error)
    machine.is_cut_off = True
    shop.fail("charge", TimeoutError())
    shop.checkout(machine.start(), lambda tx: setattr(tx, "budget", Budget(seconds=0)))(1)
    world.wait(30)
    machine.is_cut_off, machine.wall_error = False, 0
    machine.start().recover()
    assert seconds_after_noon(only_escalation(world)) == [pytest.approx(0, abs=2)]


@pytest.mark.parametrize("how", ["pause", "step back"])
def test_no_write_begins_after_act_before(world, shop, how):
    machine = Machine(world)

    def slow_check(_):
        if machine.requests and machine.requests[-1].endswith("/start"):
            if how == "pause":
                machine.pause(1000)
            else:
                world.wait(1000, sweeping=False)
                machine.wall_error -= 1000
        return True

    client = machine.start()
    shop.checkout(client, reserve={"check": slow_check}, charge={"needs_approval": True})(1)
    world.reviewer.decide(only_escalation(world), "approve")
    assert (client.poll(), shop.effects) == (1, STEPS[:1])


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_wait_gives_up_on_time(world, seconds):
    machine = Machine(world)
    client = machine.start()
    client.escalate("k", "Stopped")
    machine.once_asleep(lambda: setattr(machine, "wall_error", seconds))
    with pytest.raises(TimeoutError):
        client.wait("k", timeout=30, interval=10)
    assert timezone.now() - NOON == timedelta(seconds=30)
