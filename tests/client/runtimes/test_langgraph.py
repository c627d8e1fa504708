"""The ways in which LangGraph runs a tool twice, or answers the wrong pause."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

from loose_ends_client import UsageError
from loose_ends_client.runtimes import RunStopped
from loose_ends_client.runtimes.langgraph import LangGraphRuns
from tests.client.runtimes.desks import ledger, paused


@pytest.fixture
def desk(desk_for):
    return desk_for("langgraph")


def thread(desk):
    return {"configurable": {"thread_id": desk.id}}


def agent(desk, interrupt_on, *, checkpointer=InMemorySaver, gate=True, **options):
    example = desk.example
    middleware = [HumanInTheLoopMiddleware(interrupt_on, **options), *[desk.runs.middleware()] * gate]
    tools = [example.charge, example.refund]
    return create_agent(example.model, tools, middleware=middleware, checkpointer=checkpointer())


def own_graph(desk, tools, **options):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [desk.example.model.invoke(state["messages"])]})
    graph.add_node("tools", desk.runs.tool_node(tools, **options))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())


def test_a_replayed_node_neither_charges_nor_hands_over_again(desk):
    desk.start("charge 7 500")
    for answer in (None, Command(resume="skip"), Command(resume={"type": "approve"})):
        desk.example.agent.invoke(answer, thread(desk))
        assert desk.runs.hand_over(desk.id).status == "escalated"
    assert desk.decide("skip").outcome == "unknown"
    assert ("Do not repeat it" in desk.told(), ledger(), len(desk.fake.handoffs)) == (
        True,
        ["charge 7 500"],
        1,
    )


def test_an_answer_from_elsewhere_runs_nothing_even_twice_at_once(desk):
    desk.start("refund 7 9000")
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: desk.example.agent.invoke(approval, thread(desk)), range(2)))
    assert ledger() == []
    assert (desk.decide("approve").outcome, ledger()) == ("reported", ["refund 7 9000"])


def test_an_old_approval_does_not_answer_the_next_pause(desk):
    desk.start("refund 7 40")
    desk.example.agent.invoke({"messages": [("user", "refund 7 9000")]}, thread(desk))
    assert desk.decide("approve").state == "open"
    assert ("moved on" in desk.results[-1]["detail"], ledger()) == (True, [])
    [waiting] = desk.runs.hand_over(desk.id).escalations
    assert waiting.data["paused_actions"][0]["input"]["cents"] == 9000


def test_two_interrupts_in_one_node_are_two_escalations(desk):
    class State(TypedDict):
        answers: list

    def ask(state):
        return {"answers": [interrupt({"cents": 40})["type"], interrupt("And 9,000?")["type"]]}

    desk.runs.attach(StateGraph(State).add_node(ask).add_edge(START, "ask").compile(InMemorySaver()))
    desk.runs.run(desk.id, {"answers": []})
    assert desk.decide("approve").outcome == "reported"
    inputs = [handoff["paused_actions"][0]["input"] for handoff in desk.fake.handoffs]
    assert inputs == [{"cents": 40}, {"question": "And 9,000?"}]
    desk.decide("reject")
    assert desk.resumed[-1].result == {"answers": ["approve", "reject"]}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_decisions_reach_their_own_calls(desk, mode, is_nested):
    graph = agent(
        desk,
        {"refund": True},
        interrupt_mode=mode,
        checkpointer=lambda: None if is_nested else InMemorySaver(),
    )
    if is_nested:
        graph = (
            StateGraph(MessagesState)
            .add_node("inner", graph)
            .add_edge(START, "inner")
            .compile(InMemorySaver())
        )
    desk.runs.attach(graph)
    desk.change("charge", lambda order, cents: "ok")
    desk.change("find_charge", lambda order: True)
    ids = paused(desk.start("refund 1 10, charge 9 9, refund 2 20, refund 3 30"))
    assert desk.decide("approve", edits={ids["1"]: False, ids["3"]: {"cents": 3}}).outcome == "reported"
    assert ("ok" in desk.told(), sorted(ledger())) == (True, ["refund 2 20", "refund 3 3"])


def test_an_invalid_edit_does_not_jam_the_thread(desk):
    ids = paused(desk.start("refund 7 40"))
    assert desk.decide("approve", edits={ids["7"]: {"cents": 1.5}}).state == "open"
    assert "cents: Input should be a valid integer" in desk.results[-1]["detail"]
    assert desk.decide("approve", edits={ids["7"]: {"cents": 2}}).outcome == "reported"
    assert ledger() == ["refund 7 2"]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_only_what_the_middleware_allows_is_offered(desk, mode):
    desk.runs.attach(
        agent(desk, {"refund": {"allowed_decisions": ["approve", "reject"]}}, interrupt_mode=mode)
    )
    assert desk.start("refund 7 40")["paused_actions"][0]["editable"] == []
    desk.runs.attach(agent(desk, {"refund": {"allowed_decisions": ["approve"]}}, interrupt_mode=mode))
    with pytest.raises(UsageError, match="both approve and reject"):
        desk.example.start("another", "refund 7 40")


def test_parallel_tools_of_one_node_get_their_own_decisions(desk):
    desk.runs.guard(desk.example.refund, needs_approval=lambda given: given["cents"] > 5, editable="cents")
    desk.runs.attach(own_graph(desk, [desk.example.refund]))
    for number in range(10):
        desk.id = f"thread-{number}"
        desk.start("refund a 10, refund b 20, refund c 1")
        # A call that the node had not begun when the first one paused comes in an escalation of its own.
        while desk.fake.escalation().state == "open":
            wanted, ids = {"a": False, "b": {"cents": 7}}, paused(desk.fake.handoffs[-1])
            assert desk.decide("approve", edits={id: wanted[order] for order, id in ids.items()}).outcome
    assert sorted(ledger()) == ["refund b 7"] * 10 + ["refund c 1"] * 10


def test_two_calls_with_one_id_are_not_taken_for_each_other(desk):
    calls = [{"id": "same", "name": "refund", "args": {"order": "7", "cents": cents}} for cents in (40, 9000)]
    turns = iter([AIMessage("", tool_calls=calls), AIMessage("Done")])
    desk.monkeypatch.setattr(desk.example, "model", RunnableLambda(lambda _: next(turns)))
    desk.runs.guard(desk.example.refund, needs_approval=True)
    desk.runs.attach(own_graph(desk, [desk.example.refund]))
    [action] = desk.start("anything")["paused_actions"]
    desk.decide("approve")
    assert ledger() == [f"refund 7 {action['input']['cents']}"]


def test_a_raw_interrupt_among_parallel_tools_is_refused(desk):
    @tool
    def refund(order: str, cents: int):
        """Asks for itself."""
        return interrupt(cents)

    desk.runs.attach(own_graph(desk, [refund]))
    with pytest.raises(UsageError, match="needs_approval=True"):
        desk.example.start(desk.id, "refund a 10, refund b 20")


def test_an_error_turned_into_text_is_still_an_unknown_outcome(desk):
    desk.runs.attach(own_graph(desk, [desk.example.charge], handle_tool_errors=True))
    [attempt] = desk.start("charge 7 500; charge 7 500")["transaction"]["steps"][0]["attempts"]
    assert (attempt["outcome"], "No answer" in attempt["error"], ledger()) == (
        "unknown",
        True,
        ["charge 7 500"],
    )


def test_a_thread_that_is_gone_is_not_started_afresh(desk):
    desk.start("refund 7 40")
    desk.example.agent.checkpointer.delete_thread(desk.id)
    assert desk.decide("approve").state == "open"
    assert "moved on" in desk.results[-1]["detail"]
    assert (desk.example.agent.get_state(thread(desk)).values, ledger()) == ({}, [])


@pytest.mark.parametrize("description", [{}, {"description": lambda call, *_: f"Use {call['args']['pin']}"}])
def test_a_secret_is_removed_from_the_description_too(desk, description):
    desk.client._runner.backend.secret_fields = ("pin",)
    call = ("refund", {"order": "7", "cents": 1, "pin": "open sesame"})
    desk.monkeypatch.setattr("script.calls_after", lambda *_: [call])
    desk.runs.attach(agent(desk, {"refund": {"allowed_decisions": ["approve", "reject"], **description}}))
    handoff = desk.start("anything")
    assert "sesame" not in json.dumps(handoff, default=str)
    assert handoff["paused_actions"][0]["consequence"] in (
        "Use [redacted]",
        "Tool execution requires approval",
    )


@pytest.mark.parametrize("ending", ["abort", "close"])
def test_invoking_the_graph_directly_does_not_get_past_a_stop(desk, ending):
    desk.start("charge 7 500")
    desk.decide("abort") if ending == "abort" else desk.fake.close()
    with pytest.raises(RunStopped):
        desk.example.agent.invoke({"messages": [("user", "charge 8 1")]}, thread(desk))
    assert ledger() == ["charge 7 500"]


def test_a_call_that_went_round_the_gate_is_reported_as_unknown(desk):
    desk.runs.attach(agent(desk, {"refund": True}, gate=False))
    desk.start("refund 7 40")
    assert desk.decide("approve").data["verdict"]["retry"] == "check_first"


def test_guarded_tools_need_the_gate_and_a_checkpointer(desk):
    runs = LangGraphRuns(desk.client, "other")
    runs.guard("charge")
    with pytest.raises(UsageError, match="Nothing guards"):
        runs.attach(desk.example.agent)
    with pytest.raises(UsageError, match="checkpointer"):
        runs.attach(agent(desk, {}, checkpointer=lambda: None))


def test_async_tools_run_on_the_callers_loop(desk):
    loops = []

    @tool
    async def charge(order: str, cents: int):
        """Times out once."""
        loops.append(asyncio.get_running_loop())
        return desk.shop.charge(order, cents)

    async def main():
        run = await desk.runs.run_async(desk.id, {"messages": [("user", "charge 7 500, charge 8 1")]})
        return run.status, loops == [asyncio.get_running_loop()] * 2

    desk.runs._is_async = True
    desk.runs.attach(own_graph(desk, [charge]))
    assert asyncio.run(main()) == ("escalated", True)
    desk.decide("verify")
    assert desk.decide("confirm").outcome == "reported"
    assert (desk.told().count("ch_"), len(ledger()), len(desk.fake.handoffs)) == (2, 2, 1)
