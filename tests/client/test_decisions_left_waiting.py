"""A decision that no process can carry out says so on the timeline, and stays there for one that can."""

import pytest

from tests.client.machines import Machine
from tests.client.shop import STEPS
from tests.escalations.pages.reading import page_of

PAUSED = {"charge": {"needs_approval": True}}


def notes(world, case):
    events = world.reviewer.get(f"/escalations/{case['id']}/events")["items"]
    return [each["summary"] for each in events if each["kind"] == "cannot_start"]


def with_an_empty_disk(world, shop, machine):
    client = Machine(world).start()
    shop.checkout(client, **PAUSED)
    return client


def without_the_function(world, shop, machine):
    return machine.start()


def with_broken_code(world, shop, machine):
    client = machine.start()
    shop.checkout(client, lambda tx: 1 / 0, **PAUSED)
    return client


@pytest.mark.parametrize(
    ("unable", "words"),
    [
        (with_an_empty_disk, "does not have the agent's saved record"),
        (without_the_function, "has not loaded the code"),
        (with_broken_code, "fails before it begins"),
    ],
)
def test_it_is_said_once_and_another_replica_still_carries_it_out(world, shop, unable, words):
    machine = Machine(world)
    able = machine.start()
    case = {"id": shop.checkout(able, **PAUSED)(7).escalation.id}
    world.reviewer.decide(case, "approve")
    first, second = unable(world, shop, machine), unable(world, shop, machine)
    assert first.poll() == 0 and notes(world, case) == []

    world.wait(11)
    assert [each.poll() for each in (first, second, first)] == [0, 0, 0]
    [note] = notes(world, case)
    page = page_of(world.reviewer, case).text()
    assert words in note and words in page
    assert "It could not start on this" in page and "Call it off" in page
    assert able.poll() == 1 and shop.effects == STEPS


def test_waiting_on_another_journals_case_says_so_too(world, shop):
    case = {"id": shop.checkout(Machine(world).start(), **PAUSED)(7).escalation.id}
    second = Machine(world).start()
    shop.checkout(second, **PAUSED)(7)
    world.reviewer.decide(case, "approve")
    with pytest.raises(TimeoutError):
        second.wait("order-7", timeout=20, interval=5)
    assert len(notes(world, case)) == 1 and shop.effects == ["reserve"]
