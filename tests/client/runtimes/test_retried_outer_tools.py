"""A tool that fails after an inner write is tried again, and nobody has been told of that write."""

import importlib

import pytest
from agents import Agent
from langchain.agents.middleware import ToolRetryMiddleware
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy
from pydantic_ai import ModelRetry

from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of
from tests.client.runtimes.test_inner_agents import DELEGATE, charge_tool

ONCE = ["charge 7 500"]


def failing_once(agents, charge, error):
    errors = [error]

    def delegate(task: str):
        answer = agents.run_inner([charge], task)
        if errors:
            raise errors.pop()
        return answer

    agents.plan("pay", [charge_of("7", 500)])
    return agents.tool(delegate)


def require_a_person(agents, run):
    assert (run.status, ledger()) == ("escalated", ONCE)
    assert "may be the same write" in agents.fake.handoffs[-1]["summary"]
    assert agents.decide("reject").outcome == "rejected"
    assert (agents.desk.resumed[-1].status, ledger()) == ("finished", ONCE)


def test_retry_middleware(desk_for):
    agents = Agents("middleware", desk_for)
    delegate = failing_once(agents, charge_tool(agents), ConnectionError())
    agents.attach(delegate, after=[ToolRetryMiddleware(initial_delay=0)])
    agents.plan("go", [DELEGATE])
    require_a_person(agents, agents.run())


def test_a_nodes_retry_policy(desk_for):
    agents = Agents("middleware", desk_for)
    charge, errors = charge_tool(agents), [ConnectionError()]

    def pay(state):
        charge.invoke({"order": "7", "cents": 500})
        if errors:
            raise errors.pop()

    agents.runs.middleware()
    graph = StateGraph(MessagesState).add_node(
        pay, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    agents.runs.attach(graph.add_edge(START, "pay").compile(agents.saver))
    require_a_person(agents, agents.run())


@pytest.mark.parametrize("setup", ["openai", "pydantic"])
def test_the_model_delegates_again(desk_for, setup):
    agents = Agents(setup, desk_for)
    agents.attach(failing_once(agents, charge_tool(agents), ModelRetry("Try again")))
    agents.plan("go", [DELEGATE], [DELEGATE])
    require_a_person(agents, agents.run())


def test_an_openai_agent_that_is_used_as_a_tool_fails_after_its_write(desk_for, monkeypatch):
    agents, script = Agents("openai", desk_for), importlib.import_module("script")
    calls_after, errors = script.calls_after, [ConnectionError()]

    def failing(prompt, turn):
        if (prompt, turn) == ("pay", 1) and errors:
            raise errors.pop()
        return calls_after(prompt, turn)

    monkeypatch.setattr(script, "calls_after", failing)
    inner = Agent(name="Inner", model=agents.model, tools=[charge_tool(agents)])
    agents.attach(inner.as_tool("delegate", "Pays"))
    agents.plan("go", *[[("delegate", {"input": "pay"})]] * 2)
    agents.plan("pay", [charge_of("7", 500)])
    require_a_person(agents, agents.run())


def test_the_model_makes_the_write_itself(desk_for):
    agents = Agents("pydantic", desk_for)
    charge = charge_tool(agents)
    agents.attach(charge, failing_once(agents, charge, ModelRetry("Try again")))
    agents.plan("go", [DELEGATE], [charge_of("7", 500)])
    require_a_person(agents, agents.run())


def test_new_input_may_ask_for_the_same_write(desk_for):
    agents = Agents("pydantic", desk_for)
    agents.attach(failing_once(agents, charge_tool(agents), ModelRetry("Try again")))
    agents.plan("go", [DELEGATE])
    assert ([agents.run().status, agents.run().status], ledger()) == (["finished"] * 2, ONCE * 2)
