"""The reviewer is shown the arguments that will run, after defaults and validators."""

from datetime import date
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Annotated

import pytest
from agents import RunContextWrapper, function_tool
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import InjectedToolCallId, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, field_validator
from pydantic_ai import RunContext, Tool

from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import OWN_APPROVALS, SETUPS, Agents, refund_of

Euros = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Payment(BaseModel):
    order: str
    cents: int
    fee: int = 3

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


@pytest.fixture(params=[*SETUPS, *OWN_APPROVALS])
def agents(request, desk_for):
    return Agents(request.param, desk_for)


def assert_default_is_shown_and_editable(agents, default):
    action = agents.pause_at(("refund", {"order": "7"}))
    assert action["input"] == {"order": "7", "cents": default}
    agents.decide("approve", edits={action["id"]: {"cents": 40}})
    assert ledger() == ["refund 7 40"]


def test_a_default_is_shown_and_can_be_edited(agents):
    def refund(order: str, cents: int = 50000):
        return agents.shop.refund(order, cents)

    agents.attach(agents.for_approval(refund, editable=["cents"]))
    agents.plan("go", [("refund", {"order": "7"})], [("refund", {"order": "8"})])
    agents.run()
    assert agents.shown()[0]["input"] == {"order": "7", "cents": 50000}
    agents.decide("approve")
    assert agents.decide("approve", edits={agents.shown()[0]["id"]: {"cents": 40}}).outcome == "reported"
    assert ledger() == ["refund 7 50000", "refund 8 40"]


@pytest.mark.parametrize(
    ("edit", "written"),
    [(None, "refund 7 4000"), ({"cents": 3100}, "refund 7 3100"), ({"order": "8"}, "refund 8 4000")],
)
def test_a_validator_changes_neither_what_was_shown_nor_an_edit(agents, edit, written):
    def refund(order: str, cents: Euros):
        return agents.shop.refund(order, cents)

    agents.attach(agents.for_approval(refund, editable=["order", "cents"]))
    action = agents.pause_at(refund_of("7", 40))
    assert action["input"] == {"order": "7", "cents": 4000}
    assert agents.decide("approve", edits=edit and {action["id"]: edit}).outcome == "reported"
    assert ledger() == [written]


def test_a_model_among_the_arguments_is_shown_and_edited_as_validated(agents):
    def refund(payment: Payment, day: date, rate: Decimal):
        assert (day, rate) == (date(2026, 1, 2), Decimal("1.10"))
        return agents.shop.refund(payment.order, payment.cents - payment.fee)

    agents.attach(agents.for_approval(refund, editable=["payment"]))
    action = agents.pause_at(
        ("refund", {"payment": {"order": "7", "cents": 40}, "day": "2026-01-02", "rate": "1.10"})
    )
    payment = {"order": "7", "cents": 4000, "fee": 3}
    assert action["input"] == {"payment": payment, "day": "2026-01-02", "rate": "1.10"}
    agents.decide("approve", edits={action["id"]: {"payment": {**payment, "cents": 103}}})
    assert ledger() == ["refund 7 100"]


@pytest.mark.parametrize("setup", SETUPS)
def test_the_policy_and_the_amount_judge_what_would_run(desk_for, setup):
    agents = Agents(setup, desk_for)

    def refund(order: str, cents: Euros):
        return agents.shop.refund(order, cents)

    policy = {
        "needs_approval": lambda given: given["cents"] > 500,
        "amount": lambda given: (given["cents"], "JPY"),
        "validated": True,
    }
    agents.attach(agents.guarded(refund, **policy))
    agents.plan("go", [refund_of("7", 40)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    assert agents.fake.handoffs[0]["transaction"]["amount"]["value"] == "4000"


@pytest.mark.parametrize("setup", ["middleware", "batched", "openai"])
def test_a_default_that_changes_runs_as_it_was_shown(desk_for, setup):
    agents, quotes = Agents(setup, desk_for), count(100)

    def refund(order: str, cents: Annotated[int, Field(default_factory=lambda: next(quotes))]):
        return agents.shop.refund(order, cents)

    agents.attach(agents.for_approval(refund))
    agents.plan("go", [("refund", {"order": "7"})])
    agents.run()
    agents.decide("approve")
    assert ledger() == [f"refund 7 {agents.shown()[0]['input']['cents']}"]


@pytest.mark.parametrize("setup", ["middleware", "batched", "pydantic"])
def test_the_default_of_a_json_schema_is_shown(desk_for, setup):
    agents = Agents(setup, desk_for)
    fields = {"order": {"type": "string"}, "cents": {"type": "integer", "default": 50000}}
    schema = {"type": "object", "properties": fields}

    def server(**given):
        return agents.shop.refund(given["order"], given.get("cents", 50000))

    if setup == "pydantic":
        refund = Tool.from_schema(server, "refund", "Refunds", schema)
    else:
        refund = StructuredTool(name="refund", description="Refunds", args_schema=schema, func=server)
    agents.attach(agents.runs.guard(refund, needs_approval=True, editable=["cents"]))
    assert_default_is_shown_and_editable(agents, 50000)


@pytest.mark.parametrize("setup", ["middleware", "async_middleware", "batched"])
@pytest.mark.parametrize("kind", ["injected", "subclass"])
def test_other_kinds_of_langchain_tool(desk_for, setup, kind):
    agents = Agents(setup, desk_for)

    def refund(order: str, runtime: ToolRuntime, cents: Euros = 7):
        assert runtime.tool_call_id
        return agents.shop.refund(order, cents)

    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refunds"

        def _run(self, order: str, cents: int = 7, run_manager=None):
            return agents.shop.refund(order, cents)

    made = agents.tool(refund) if kind == "injected" else Refund()
    agents.attach(agents.runs.guard(made, needs_approval=True, editable=["cents"]))
    assert_default_is_shown_and_editable(agents, 7)


def test_two_approvals_in_one_turn_are_one_escalation(agents):
    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    if agents.runtime == "langgraph":
        agents.runs._options = lambda thread_id: {"config": {"max_concurrency": 1}}
    agents.attach(agents.for_approval(refund))
    agents.plan("go", [refund_of(order, 40) for order in "abcdefgh"])
    agents.run()
    assert agents.decide("approve").outcome == "reported"
    assert (sorted(ledger()), len(agents.fake.handoffs)) == ([f"refund {each} 40" for each in "abcdefgh"], 1)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("gate", ["first", "missing", "in an inner agent"])
def test_an_edit_is_never_converted_again_wherever_the_middleware_is(desk_for, mode, gate):
    agents = Agents("middleware", desk_for)

    def refund(order: str, cents: Euros, fee: int = 0):
        return agents.shop.refund(order, cents)

    def delegate(task: str):
        return agents.run_inner(tools, task, middleware=middleware)

    tools, middleware = (
        [agents.tool(refund)],
        [HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)],
    )
    if gate != "missing":
        middleware.insert(0, agents.runs.middleware())
    if gate == "in an inner agent":
        agents.attach(agents.tool(delegate))
    else:
        agents.runs.attach(
            create_agent(agents.model, tools, middleware=middleware, checkpointer=agents.saver)
        )
    agents.plan("go", [("delegate", {"task": "pay"})])
    agents.plan("pay", [refund_of("7", 40)])
    agents.run("go" if gate == "in an inner agent" else "pay")
    [action] = agents.shown()
    assert action["input"]["cents"] == 4000
    decided = agents.decide("approve", edits={action["id"]: {"cents": 3100}})
    assert (decided.state, ledger()) == (("closed", ["refund 7 3100"]) if gate == "first" else ("open", []))


@pytest.mark.parametrize("setup", ["middleware", "async_tool_node"])
@pytest.mark.parametrize("kind", ["artifact", "command", "config", "one string", "alias"])
def test_a_guarded_langchain_tool_works_as_it_did(desk_for, setup, kind):
    agents = Agents(setup, desk_for)

    def write(order):
        return agents.shop.refund(order, 40)["id"]

    def with_artifact(order: str):
        return write(order), {"pdf": 1}

    def with_command(order: str, id: Annotated[str, InjectedToolCallId]):
        return Command(update={"messages": [ToolMessage(write(order), tool_call_id=id)]})

    def with_config(order: str, config: RunnableConfig):
        return write(order) if config["configurable"]["thread_id"] else ""

    class Aliased(BaseModel):
        number: str = Field(alias="order")

    build = partial(StructuredTool.from_function, name="refund", description="Refunds")
    refund = {
        "artifact": lambda: build(with_artifact, response_format="content_and_artifact"),
        "command": lambda: build(with_command),
        "config": lambda: build(with_config),
        "one string": lambda: SimpleTool("refund", write, "Refunds"),
        "alias": lambda: build(lambda number: write(number), args_schema=Aliased),
    }[kind]()
    agents.attach(agents.runs.guard(refund, needs_approval=True))
    agents.plan("go", [("refund", {"__arg1" if kind == "one string" else "order": "7"})])
    agents.run()
    assert list(agents.shown()[0]["input"].values()) == ["7"]
    assert (agents.decide("approve").outcome, agents.told(), ledger()) == (
        "reported",
        "re_7",
        ["refund 7 40"],
    )


@pytest.mark.parametrize("setup", ["openai", "pydantic"])
def test_a_guarded_method_with_a_context_works_as_it_did(desk_for, setup):
    agents = Agents(setup, desk_for)
    context = RunContextWrapper if setup == "openai" else RunContext

    class Billing:
        async def refund(self, given: context, order: str, *, cents: int = Field(default=7, gt=0)):
            return agents.shop.refund(order, cents)

    made = function_tool(Billing().refund) if setup == "openai" else Billing().refund
    agents.attach(agents.runs.guard(made, needs_approval=True, editable=["cents"]))
    assert_default_is_shown_and_editable(agents, 7)
