"""An adapter's records and handoffs are dated, owned and sent again like any others."""

import importlib
import sys
from datetime import datetime

import pytest
from django.utils import timezone

from tests.client.machines import Machine, lost_in_a_restore
from tests.client.runtimes.desks import ledger
from tests.support.world import states


@pytest.fixture
def machine(world):
    yield Machine(world)
    sys.modules.pop("pydantic_agent", None)


def process(machine, agent=None):
    """The example, loaded afresh."""
    sys.modules.pop("pydantic_agent", None)
    example = importlib.import_module("pydantic_agent")
    runner, started = example.loose_ends._runner, machine.start(agent)._runner
    runner.backend, runner.outbox = started.backend, started.outbox
    return example


def only(agent):
    [escalation] = agent.get("/escalations")["items"]
    return escalation


def test_two_agents_with_one_run_id_have_a_run_each(world, machine):
    for agent, prompt in (world.agent, "refund 7 90"), (world.other_agent, "refund 7 15"):
        assert process(machine, agent).start("run", prompt).status == "escalated"
    world.reviewer.decide(only(world.agent), "approve")
    assert process(machine, world.other_agent).loose_ends.poll() == 0
    assert process(machine).loose_ends.poll() == 1
    assert (ledger(), only(world.other_agent)["state"]) == (["refund 7 90"], "open")
    world.outsider.decide(only(world.other_agent), "approve")
    process(machine, world.other_agent).loose_ends.poll()
    assert ledger() == ["refund 7 90", "refund 7 15"]


@pytest.mark.parametrize("call", ["resume", "poll"])
def test_a_lost_pause_is_sent_again_and_can_be_approved(world, machine, call):
    with lost_in_a_restore():
        process(machine).start("run", "refund 7 90")
    example = process(machine)
    if call == "resume":
        assert [each.id for each in example.runs.resume("run").escalations] == [only(world.agent)["id"]]
    else:
        example.loose_ends.poll()
    world.reviewer.decide(only(world.agent), "approve")
    example.loose_ends.poll()
    assert (only(world.agent)["outcome"], ledger()) == ("reported", ["refund 7 90"])


def test_an_edited_call_that_ran_since_is_sent_again_as_done(world, machine, monkeypatch):
    example = process(machine)

    def refund_and_lose_the_line(order, cents, refund=example.shop.refund):
        machine.is_cut_off = True
        return refund(order, cents)

    monkeypatch.setattr(example.shop, "refund", refund_and_lose_the_line)
    with lost_in_a_restore():
        example.start("run", "refund 7 90")
        [action] = only(world.agent)["paused_actions"]
        world.reviewer.decide(only(world.agent), "approve", edits={action["id"]: {"cents": 40}})
        example.loose_ends.poll()
    machine.is_cut_off = False
    example.loose_ends.poll()
    again = only(world.agent)
    assert (states(again), again["paused_actions"][0]["input"]["cents"]) == ({action["id"]: "accepted"}, 40)
    assert ledger() == ["refund 7 40"]


@pytest.mark.parametrize("error", [-240, 600])
def test_a_pause_made_out_of_reach_is_dated_rightly_by_another_process(world, machine, error):
    machine.is_cut_off, machine.wall_error, began = True, error, timezone.now()
    assert process(machine).start("run", "charge 7 500").escalations[0].state == "unsent"
    world.wait(30)
    machine.is_cut_off, machine.wall_error = False, 0
    machine.start().recover()
    [attempt] = only(world.agent)["transaction"]["steps"][0]["attempts"]
    assert abs(datetime.fromisoformat(attempt["at"]) - began).total_seconds() < 2
