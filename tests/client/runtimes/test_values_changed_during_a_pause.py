"""In LangGraph, an approval does not cover a value that changed while the run was paused."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents


class Quoted(TypedDict, total=False):
    paid: bool


def quoting(desk_for, node):
    agents = Agents("middleware", desk_for)
    graph = StateGraph(Quoted).add_node("pay", lambda state: node(agents) or {}).add_edge(START, "pay")
    agents.runs.attach(graph.compile(InMemorySaver()))
    agents.runs.run("order", {"paid": False})
    return agents


def test_a_quote_that_changes_during_the_pause_is_a_new_pause(desk_for):
    price = {"cents": 100}

    def pay(agents):
        quote = dict(price)
        if interrupt(quote)["type"] == "approve":
            agents.shop._record(f"paid {quote['cents']}")

    agents = quoting(desk_for, pay)
    price["cents"] = 9000
    old = agents.decide("approve")
    assert (old.state, ledger(), agents.shown()[0]["input"]) == ("open", [], {"cents": 9000})
    assert "no longer asks about these values" in agents.desk.results[-1]["detail"]
    assert (agents.decide("approve", key=old.key).state, ledger()) == ("open", [])
    assert agents.decide("reject", key=old.key).outcome == "rejected"
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["paid 9000"])


def test_the_adapters_interrupt_notices_a_change_at_the_last_moment(desk_for):
    quotes = iter([100, 100, *[9000] * 3])

    def pay(agents):
        if agents.runs.interrupt({"cents": (cents := next(quotes))}) == {"type": "approve"}:
            agents.shop._record(f"paid {cents}")

    agents = quoting(desk_for, pay)
    agents.decide("approve")
    assert (ledger(), agents.shown()[0]["input"]) == ([], {"cents": 9000})
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["paid 9000"])


def test_the_adapters_interrupt_notices_a_change_during_a_later_pause(desk_for):
    price = {"cents": 100}

    def pay(agents):
        agents.runs.interrupt(quote := dict(price))
        agents.runs.interrupt("Today?")
        agents.shop._record(f"paid {quote['cents']}")

    agents = quoting(desk_for, pay)
    agents.decide("approve")
    price["cents"] = 9000
    agents.decide("approve")
    assert (ledger(), agents.shown()[0]["input"]) == ([], {"cents": 9000})
    agents.decide("approve")
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["paid 9000"])
