"""After a restore, Loose Ends offers decisions that a run has already carried out."""

import pytest

from loose_ends_client import Budget
from tests.client.machines import Machine, lost_in_a_restore
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of, refund_of
from tests.support.world import check


@pytest.fixture(params=["middleware", "batched", "openai", "pydantic"])
def agents(request, desk_for, world):
    agents = Agents(request.param, desk_for)
    runner, started = agents.desk.client._runner, Machine(world).start()._runner
    runner.backend, runner.outbox = started.backend, started.outbox

    def charge(order: str, cents: int):
        return agents.shop.charge(order, cents)

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    options = {
        "check": lambda call: {"id": "ch_7"} if len(ledger()) and agents.is_check_up else "inconclusive",
        "undo": lambda call: agents.shop.refund(call.reference, 500),
    }
    agents.is_check_up = False
    agents.attach(agents.guarded(charge, budget=Budget(seconds=0), **options), agents.for_approval(refund))
    return agents


def decide(world, agents, kind):
    [escalation] = [each for each in world.agent.get("/escalations")["items"] if each["state"] != "closed"][
        -1:
    ]
    world.reviewer.decide(escalation, kind, reason="Because")
    agents.desk.client.poll()
    return world.agent.read(escalation)


def test_an_approval_that_was_carried_out_is_not_carried_out_again(world, agents):
    agents.plan("go", [refund_of("7", 40)])
    agents.run()
    with lost_in_a_restore():
        decide(world, agents, "approve")
    [escalation] = world.agent.get("/escalations")["items"]
    [step] = decide(world, agents, "verify")["transaction"]["steps"]
    assert ("succeeded" in [each["outcome"] for each in step["attempts"]], ledger()) == (
        True,
        ["refund 7 40"],
    )
    assert world.agent.read(escalation)["verdict"]["reason"] == "already_applied"


def test_an_undo_that_was_carried_out_is_not_carried_out_again(world, agents):
    agents.plan("go", [charge_of("7", 500)])
    agents.run()
    agents.is_check_up = True
    decide(world, agents, "verify")
    with lost_in_a_restore():
        decide(world, agents, "compensate")
    refusal = world.reviewer.decide(decide(world, agents, "verify"), "compensate", status=409)
    assert "able to undo" in refusal["detail"]
    assert ledger() == ["charge 7 500", "refund ch_7 500"]


def test_a_decision_that_comes_before_any_look_runs_nothing(world, agents):
    agents.plan("go", [refund_of("7", 40), refund_of("8", 1)])
    agents.run()
    with lost_in_a_restore():
        decide(world, agents, "approve")
    world.wait(3600)
    [escalation] = world.agent.get("/escalations")["items"]
    absent = {"checks": [check("absent", method="manual", detail="The dashboard")]}
    steps = [{"id": each["id"], **absent} for each in escalation["transaction"]["steps"]]
    world.reviewer.add_evidence(escalation, *steps)
    steps = decide(world, agents, "approve")["transaction"]["steps"]
    assert all("succeeded" in [each["outcome"] for each in step["attempts"]] for step in steps)
    assert sorted(ledger()) == ["refund 7 40", "refund 8 1"]
