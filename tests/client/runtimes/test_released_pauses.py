"""Runs that 0.1.0 paused, with Loose Ends out of reach, are handed over and resumed.

Each file in `released/` holds that release's journal and, for LangGraph, its checkpoints.
"""

import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from loose_ends_client import Budget
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of, refund_of

RELEASED = Path(__file__).parent / "released"
SETUPS = ["middleware", "tool_node", "batched", "openai", "openai_approval", "pydantic", "pydantic_approval"]
PLANS = {"approval": refund_of("7", 40), "doubt": charge_of("7", 500), "default": ("refund", {"order": "7"})}


def build(setup, desk_for, database):
    agents = Agents(setup, desk_for)
    agents.saver = SqliteSaver(database)

    def charge(order: str, cents: int, currency: str = "EUR"):
        agents.shop._record(f"charge {order} {cents} {currency}")

    def refund(order: str, cents: int = 50000):
        return agents.shop.refund(order, cents)

    def ask(state):
        return {"messages": [("ai", interrupt({"cents": 100})["type"])]}

    if setup == "interrupt":
        agents.runs.attach(
            StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(agents.saver)
        )
        return agents
    agents.attach(
        agents.guarded(charge, budget=Budget(seconds=0)), agents.for_approval(refund, editable=["cents"])
    )
    for prompt, call in PLANS.items():
        agents.plan(prompt, [call])
    return agents


@pytest.fixture
def released(desk_for):
    database = sqlite3.connect(":memory:", check_same_thread=False)

    def load(setup):
        kept = json.loads(gzip.decompress((RELEASED / f"{setup}.json.gz").read_bytes()))
        database.executescript(kept["checkpoints"])
        agents = build(setup, desk_for, database)
        journal = agents.desk.client._runner.backend.journal
        for key, (record, is_unfinished) in kept["journal"].items():
            journal.write(key, record, unfinished=is_unfinished)
        agents.desk.client.recover()
        return agents, {each["resume"]["run"]: each for each in agents.fake.handoffs}

    yield load
    database.close()


@pytest.mark.parametrize("setup", SETUPS)
def test_paused_runs_resume(released, setup):
    agents, handoffs = released(setup)
    edits = {handoffs["approval"]["failed_step"]: {"cents": 30}}
    assert agents.decide("approve", key=handoffs["approval"]["key"], edits=edits).outcome == "reported"
    assert ("re_7" in agents.told(), ledger()) == (True, ["refund 7 30"])

    agents.fake.advance(130)
    agents.fake.check(handoffs["doubt"]["failed_step"], "absent", key=handoffs["doubt"]["key"])
    assert agents.decide("retry", key=handoffs["doubt"]["key"]).outcome == "reported"
    assert ledger() == ["refund 7 30", "charge 7 500 EUR"]

    agents.decide("approve", key=handoffs["default"]["key"])
    if "cents" not in handoffs["default"]["paused_actions"][0]["input"]:
        assert (agents.shown()[0]["input"], ledger()[2:]) == ({"order": "7", "cents": 50000}, [])
        assert agents.decide("approve").outcome == "reported"
    assert (agents.desk.resumed[-1].status, ledger()[2:]) == ("finished", ["refund 7 50000"])


def test_a_paused_node_resumes(released):
    agents, _ = released("interrupt")
    assert (agents.decide("approve").outcome, agents.told()) == ("reported", "approve")
