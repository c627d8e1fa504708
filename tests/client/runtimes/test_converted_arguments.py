"""A check, an undo or a policy that converts the model's arguments itself goes on working."""

import pytest

from loose_ends_client import Budget
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of
from tests.client.runtimes.test_shown_arguments import Euros


@pytest.fixture(params=["middleware", "openai"])
def agents(request, desk_for):
    return Agents(request.param, desk_for)


def start(agents, **options):
    def charge(order: str, cents: Euros):
        return agents.shop.charge(order, cents)

    agents.attach(agents.guarded(charge, budget=Budget(seconds=0), settle_seconds=0, **options))
    agents.plan("go", [charge_of("7", 40)])
    return agents.run()


def finder(factor):
    return lambda call: f"charge 7 {call.input['cents'] * factor}" in ledger()


@pytest.mark.parametrize("factor", [1, 100])
def test_a_check_finds_the_charge_whichever_form_it_expects(agents, factor):
    assert (start(agents, check=finder(factor)).status, ledger()) == ("finished", ["charge 7 4000"])


@pytest.mark.parametrize(("factor", "options"), [(100, {}), (1, {"validated": True})])
def test_an_undo_and_the_amount_convert_once(agents, factor, options):
    start(
        agents,
        undo=lambda call: agents.shop.refund("7", call.input["cents"] * factor),
        amount=lambda given: (given["cents"] * factor // 100, "EUR"),
        **options,
    )
    handoff = agents.fake.handoffs[0]
    agents.fake.check(handoff["failed_step"], "present")
    agents.decide("compensate")
    assert (handoff["transaction"]["amount"]["value"], ledger()) == ("40", ["charge 7 4000", "refund 7 4000"])


@pytest.mark.parametrize("policy", [lambda given: given["cents"] < 50, lambda given: given["cents"] > 500])
def test_either_form_can_ask_for_approval(agents, policy):
    assert (start(agents, needs_approval=policy).status, ledger()) == ("escalated", [])


def test_after_an_edit_nothing_is_absent_or_undone_in_the_wrong_unit(agents):
    def undo(call):
        return agents.shop.refund("7", call.input["cents"] * 100)

    start(agents, needs_approval=True, editable=["cents"], check=finder(100), undo=undo)
    step = agents.shown()[0]["id"]
    agents.decide("approve", edits={step: {"cents": 3100}})
    [reported] = agents.desk.results[-1]["steps"]
    assert {check["result"] for check in reported["checks"]} == {"inconclusive"}
    agents.fake.check(step, "present")
    agents.decide("compensate")
    assert ("validated=True" in agents.desk.results[-1]["detail"], ledger()) == (True, ["charge 7 3100"])


def test_pydantic_ai_gives_the_validated_arguments(desk_for):
    agents = Agents("pydantic", desk_for)
    start(agents, undo=lambda call: agents.shop.refund("7", call.input["cents"]))
    agents.fake.check(agents.fake.handoffs[0]["failed_step"], "present")
    agents.decide("compensate")
    assert ledger() == ["charge 7 4000", "refund 7 4000"]
