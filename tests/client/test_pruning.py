"""A pruned record has lost its contents, and still stops its work from running again."""

import json
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from loose_ends_client import Rejected, SQLiteJournal, UsageError
from loose_ends_client.journal import open_journal
from tests.client.machines import Machine, lost_in_a_restore
from tests.client.shop import STEPS
from tests.client.test_shared_journals import KEYED, PAUSED, RELEASED

DAY = timedelta(days=1)


@pytest.fixture(params=["sqlite", "postgresql"])
def machine(request, world, tmp_path):
    if request.param == "sqlite":
        yield Machine(world, journal=SQLiteJournal(tmp_path / "journal.db"))
    else:
        with closing(open_journal(request.getfixturevalue("journal_url"))) as journal:
            yield Machine(world, journal=journal)


def test_what_has_ended_is_emptied_and_never_runs_again(world, machine, shop, tmp_path):
    client, options = machine.start(), {}
    checkout = shop.checkout(client, charge=options)

    def order(name):
        shop.effects.clear()
        return checkout(name, cents=7654321)

    order("done")
    shop.fail("charge", Rejected("Card 7654321 is declined"))
    order("undone")
    options["needs_approval"] = True
    world.reviewer.decide({"id": order("approved").escalation.id}, "approve")
    client.poll()
    client.escalate("plain", "Look at 7654321")
    client.withdraw("plain")
    ended = {name: checkout(name, cents=7654321).status for name in ("done", "undone", "approved")}
    assert list(ended.values()) == ["completed", "compensated", "completed"]
    assert client.prune(DAY) == 0
    world.wait(DAY.total_seconds() + 60, sweeping=False)
    assert machine.start(world.other_agent).prune(DAY) == 0
    assert [client.prune(DAY), client.prune(DAY)] == [4, 0]
    kept = [machine.journal.read(key).encode() for key in machine.journal.all_keys()]
    kept += [file.read_bytes() for file in tmp_path.glob("*.db")]
    assert not any(b"7654321" in each for each in kept)

    shop.calls.clear()
    assert {name: order(name).status for name in ended} == ended
    assert (order("done").results, shop.calls) == ({}, [])
    with pytest.raises(UsageError, match="another value of cents"):
        checkout("done", cents=1)
    assert client.escalate("plain", "Look at 7654321").state == "closed"


def test_open_and_unsent_work_is_kept_whatever_its_age(world, machine, shop):
    client = machine.start()
    checkout = shop.checkout(client, **PAUSED)
    escalation = {"id": checkout(1).escalation.id}
    machine.is_cut_off = True
    client.escalate("unsent", "Waits in the journal")
    world.wait(60, sweeping=False)
    assert client.prune(timedelta(0)) == 0
    machine.is_cut_off = False
    world.reviewer.decide(escalation, "approve")
    client.poll()
    assert (shop.effects, client.escalation("unsent").state) == (STEPS, "open")


def test_a_restore_that_reopens_a_pruned_transaction_runs_nothing(world, machine, shop):
    client = machine.start()
    checkout = shop.checkout(client, **PAUSED)
    escalation = {"id": checkout(1).escalation.id}
    decision = world.reviewer.decide(escalation, "approve")
    with lost_in_a_restore():
        client.poll()
        world.wait(60, sweeping=False)
        assert client.prune(timedelta(0)) == 1
    assert world.reviewer.read(escalation)["state"] != "closed"
    assert not client._carry_out(decision["id"])
    world.reviewer.decide(escalation, "verify")
    assert (client.poll(), client.escalation("order-1").state != "closed") == (0, True)
    assert (checkout(1).status, shop.effects) == ("escalated", STEPS)


def test_the_releases_records_can_be_pruned(world, machine, shop):
    world.clock.move_to(datetime.fromisoformat(RELEASED["at"]) + 2 * DAY)
    for key, text, unfinished in RELEASED["rows"]:
        machine.journal.write(key, text, unfinished=bool(unfinished))
    client = machine.start()
    client.prune(DAY)
    assert json.loads(machine.journal.read("order-done"))["is_pruned"]
    assert (shop.checkout(client, **KEYED)("done").status, shop.effects) == ("completed", [])


def test_a_journal_with_four_methods_and_a_bad_age_get_clear_errors(world):
    client = Machine(world).start()
    with pytest.raises(UsageError, match=r"MemoryJournal needs a method all_keys\(\)"):
        client.prune(DAY)
    for age in (90, -DAY):
        with pytest.raises(UsageError, match="an age such as"):
            client.prune(age)
