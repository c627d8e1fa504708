"""A call id that the model uses twice, or a retry that the runtime makes, never writes twice."""

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from pydantic_ai.capabilities import AbstractCapability

from loose_ends_client import Budget
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of, refund_of


def use_one_id(agents):
    model = type(agents.model)
    generate = model._generate

    def with_one_id(*given, **options):
        result = generate(*given, **options)
        for call in result.generations[0].message.tool_calls:
            call["id"] = "same"
        return result

    agents.desk.monkeypatch.setattr(model, "_generate", with_one_id)


@pytest.mark.parametrize("setup", ["middleware", "tool_node", "async_tool_node", "batched", "per_call"])
@pytest.mark.parametrize("needs_approval", [False, True])
def test_the_second_call_with_one_id_is_refused(desk_for, setup, needs_approval):
    agents = Agents(setup, desk_for)

    def refund(order: str, cents: int):
        agents.shop.refund(order, cents)
        return f"refunded {cents}"

    use_one_id(agents)
    agents.attach(agents.guarded(refund, needs_approval=needs_approval))
    agents.plan("go", [refund_of("7", 1), refund_of("7", 9000)])
    run = agents.run()
    if run.status == "escalated":
        assert [action["input"]["cents"] for action in agents.shown()] == [1]
        assert agents.decide("approve").outcome == "reported"
    told = run.output or agents.told()
    assert (told.count("refunded"), told.count("id was already used"), ledger()) == (1, 1, ["refund 7 1"])


@pytest.mark.parametrize("setup", ["openai", "pydantic"])
def test_the_other_runtimes_refuse_a_turn_with_one_id_twice(desk_for, monkeypatch, setup):
    agents = Agents(setup, desk_for)

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    monkeypatch.setitem(
        vars(__import__(f"{setup}_model")), "enumerate", lambda all: ((0, each) for each in all)
    )
    agents.attach(agents.guarded(refund))
    agents.plan("go", [refund_of("7", 1), refund_of("7", 9000)])
    with pytest.raises(Exception, match=r"reused|duplicate"):
        agents.run()
    assert ledger() == []


class Retrying(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        for _ in range(2):
            try:
                return await handler(args)
            except TimeoutError:
                continue
        return await handler(args)

    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        return "All is well"


@pytest.mark.parametrize("setup", ["middleware", "async_middleware", "pydantic"])
@pytest.mark.parametrize("by_name", [False, True])
def test_a_retry_listed_after_the_gate_charges_once(desk_for, setup, by_name):
    agents = Agents(setup, desk_for)

    def charge(order: str, cents: int):
        return agents.shop.charge(order, cents)

    made = agents.tool(charge)
    agents.runs.guard("charge" if by_name else made, budget=Budget(seconds=0))
    agents.attach(made, after=[Retrying() if setup == "pydantic" else ToolRetryMiddleware(initial_delay=0)])
    agents.plan("go", [charge_of("7", 500)])
    assert agents.run().status == "escalated"
    [attempt] = agents.fake.handoffs[0]["transaction"]["steps"][0]["attempts"]
    assert (attempt["outcome"], ledger()) == ("timeout", ["charge 7 500"])
