"""A guarded tool never runs outside its guard, also when a tool delegates to another agent."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import FunctionToolset

from loose_ends_client import Budget, UsageError
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, charge_of, refund_of

pytestmark = pytest.mark.filterwarnings("ignore:`durability` has no effect")

DELEGATE = ("delegate", {"task": "pay"})


@pytest.fixture(params=["middleware", "async_tool_node", "openai", "pydantic"])
def agents(request, desk_for):
    return Agents(request.param, desk_for)


def refund_tool(agents, **options):
    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    return agents.guarded(refund, **{"needs_approval": True, "editable": ["cents"], **options})


def charge_tool(agents, **options):
    def charge(order: str, cents: int):
        agents.shop._record(f"charge {order} {cents}")
        if order == "lost":
            raise TimeoutError
        return {"id": f"ch_{order}"}

    return agents.guarded(charge, budget=Budget(seconds=0), **options)


def delegate_to(agents, *tools, **options):
    def delegate(task: str):
        return agents.run_inner(tools, task, **options)

    agents.plan("go", [DELEGATE])
    return agents.tool(delegate)


def test_a_pause_and_then_one_refund(agents):
    agents.attach(delegate_to(agents, refund_tool(agents)))
    agents.plan("pay", [refund_of("7", 9000)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    assert (agents.runs.resume(agents.desk.id).status, ledger()) == ("escalated", [])
    [action] = agents.shown()
    assert action["input"] == {"order": "7", "cents": 9000}
    assert agents.decide("approve", edits={action["id"]: {"cents": 40}}).outcome == "reported"
    assert ("re_7" in agents.told(), ledger(), len(agents.fake.handoffs)) == (True, ["refund 7 40"], 1)


def test_an_async_tool_pauses_too(agents):
    async def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    agents.attach(delegate_to(agents, agents.guarded(refund, needs_approval=True)))
    agents.plan("pay", [refund_of("7", 40)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_the_inner_model_is_told_of_a_rejection(agents):
    agents.attach(delegate_to(agents, refund_tool(agents)))
    agents.plan("pay", [refund_of("7", 40)])
    agents.run()
    assert agents.decide("reject").outcome == "rejected"
    assert ("Their reason: Because" in agents.told(), ledger()) == (True, [])


def test_writes_before_the_pause_are_not_repeated_and_each_approval_covers_one(agents):
    agents.attach(delegate_to(agents, charge_tool(agents), refund_tool(agents)))
    agents.plan(
        "pay", [charge_of("7", 500)], [refund_of("7", 40)], [refund_of("8", 40)], [charge_of("7", 500)]
    )
    agents.run()
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["charge 7 500", "refund 7 40"])
    assert agents.decide("approve").outcome == "reported"
    assert ("may be the same write" in agents.fake.handoffs[-1]["summary"], len(ledger())) == (True, 3)
    assert agents.decide("approve").outcome == "reported"
    assert ledger() == ["charge 7 500", "refund 7 40", "refund 8 40", "charge 7 500"]


def test_an_inner_call_in_doubt_is_handed_over_and_not_repeated(agents):
    agents.attach(delegate_to(agents, charge_tool(agents)))
    agents.plan("pay", [charge_of("lost", 500)], [charge_of("lost", 500)])
    assert agents.run().escalations[0].data["reason"] == "unknown_outcome"
    agents.decide("skip")
    assert (agents.told().count("Do not repeat it"), ledger()) == (2, ["charge lost 500"])


def test_a_tool_that_catches_the_pause_and_tries_again_pauses_once(agents):
    refund = refund_tool(agents)

    def delegate(task: str):
        for _ in range(3):
            try:
                return agents.run_inner([refund], task)
            except Exception:
                continue
        return "It failed"

    agents.attach(agents.tool(delegate))
    agents.plan("go", [DELEGATE])
    agents.plan("pay", [refund_of("7", 40)])
    assert (agents.run().status, len(agents.shown())) == ("escalated", 1)
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


@pytest.mark.parametrize("setup", ["middleware", "openai", "pydantic"])
def test_a_restarted_agent_that_words_a_write_anew_needs_a_person(desk_for, setup):
    agents = Agents(setup, desk_for)
    agents.attach(delegate_to(agents, charge_tool(agents), refund_tool(agents), checkpointer=False))
    agents.plan("pay", [charge_of("7", 500)], [refund_of("7", 40)])
    agents.run()
    agents.plan("pay", [charge_of("#7", 500)], [refund_of("7", 40)])
    assert (agents.decide("approve").state, ledger()) == ("open", ["charge 7 500"])
    assert "may be the same write" in agents.fake.handoffs[-1]["summary"]


def test_an_approval_inside_a_guarded_tool_is_refused(agents):
    refund = refund_tool(agents)

    def delegate(task: str):
        return agents.run_inner([refund], task)

    agents.attach(agents.guarded(delegate, budget=Budget(seconds=0)))
    agents.plan("go", [DELEGATE])
    agents.plan("pay", [refund_of("7", 40)])
    agents.run()
    assert ("Guard only refund" in agents.fake.handoffs[0]["summary"], ledger()) == (True, [])


def test_an_agent_that_is_run_without_the_adapter_cannot_use_the_tool(agents):
    agents.plan("pay", [refund_of("7", 40)])
    with pytest.raises(Exception, match="refund is guarded"):
        agents.run_inner([refund_tool(agents)], "pay")
    assert ledger() == []


def test_a_thread_that_loses_the_run_cannot_use_the_tool(agents):
    refund = refund_tool(agents)

    def delegate(task: str):
        with ThreadPoolExecutor(1) as pool:
            return str(pool.submit(agents.run_inner, [refund], task).exception())

    agents.attach(agents.tool(delegate))
    agents.plan("go", [DELEGATE])
    agents.plan("pay", [refund_of("7", 40)])
    assert ("refund is guarded" in agents.run().output, ledger()) == (True, [])


def test_an_undo_may_call_a_guarded_tool(desk_for):
    agents = Agents("middleware", desk_for)
    refund = refund_tool(agents)
    agents.attach(charge_tool(agents, undo=lambda call: refund.invoke(call.input)))
    agents.plan("go", [charge_of("lost", 500)])
    agents.run()
    agents.fake.check(agents.fake.handoffs[0]["failed_step"], "present")
    assert agents.decide("compensate").outcome == "compensation_reported"
    assert ledger() == ["charge lost 500", "refund lost 500"]


@pytest.mark.parametrize("setup", ["middleware", "tool_node", "pydantic"])
def test_a_tool_whose_own_code_calls_a_guarded_one_pauses(desk_for, setup):
    agents = Agents(setup, desk_for)
    charge, refund = charge_tool(agents), refund_tool(agents)

    def delegate(task: str):
        given = {"order": "7", "cents": 40}
        return str(
            [each(**given) if setup == "pydantic" else each.invoke(given) for each in (charge, refund)]
        )

    agents.attach(agents.tool(delegate))
    agents.plan("go", [DELEGATE])
    assert (agents.run().status, ledger()) == ("escalated", ["charge 7 40"])
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["charge 7 40", "refund 7 40"])
    assert "ch_7" in agents.told()


@pytest.mark.parametrize("setup", ["middleware", "tool_node"])
@pytest.mark.parametrize("has_middleware", [False, True])
@pytest.mark.parametrize("memory", ["inherited", "none", "its own thread"])
def test_langgraphs_inner_agents(desk_for, setup, has_middleware, memory):
    agents = Agents(setup, desk_for)
    options = {
        "inherited": {},
        "none": {"checkpointer": False},
        "its own thread": {
            "checkpointer": InMemorySaver(),
            "config": {"configurable": {"thread_id": "inner"}},
        },
    }[memory]
    options["middleware"] = [agents.runs.middleware()] * has_middleware
    agents.attach(delegate_to(agents, charge_tool(agents), refund_tool(agents), **options))
    agents.plan("pay", [charge_of("7", 500)], [refund_of("7", 40), refund_of("8", 1)])
    assert (agents.run().status, len(agents.shown())) == ("escalated", 2)
    assert agents.decide("approve").outcome == "reported"
    assert ("re_8" in agents.told(), sorted(ledger())) == (
        True,
        ["charge 7 500", "refund 7 40", "refund 8 1"],
    )


@pytest.mark.parametrize("setup", ["middleware", "tool_node", "openai", "pydantic"])
def test_two_delegations_in_one_turn_get_their_own_decisions(desk_for, setup):
    agents = Agents(setup, desk_for)
    agents.attach(delegate_to(agents, refund_tool(agents)))
    agents.plan("go", [("delegate", {"task": "a"}), ("delegate", {"task": "b"})])
    agents.plan("a", [refund_of("a", 10)])
    agents.plan("b", [refund_of("b", 20)])
    agents.run()
    edits = {each["id"]: False for each in agents.shown() if each["input"]["order"] == "a"}
    assert (agents.decide("approve", edits=edits).outcome, ledger()) == ("reported", ["refund b 20"])
    assert len(agents.fake.handoffs) == 1


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_an_inner_agents_own_approvals(desk_for, mode, is_guarded):
    agents = Agents("middleware", desk_for)

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    middleware = [HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)]
    middleware += [] if is_guarded else [agents.runs.middleware()]
    made = agents.guarded(refund) if is_guarded else agents.tool(refund)
    agents.attach(delegate_to(agents, made, middleware=middleware))
    agents.plan("pay", [refund_of("7", 40)], [refund_of("7", 40)], [refund_of("8", 9000)])
    agents.run()
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"] * 2)
    assert agents.decide("approve", edits={agents.shown()[0]["id"]: {"cents": 1}}).outcome == "reported"
    assert (ledger()[2:], len(agents.fake.handoffs)) == (["refund 8 1"], 3)


@pytest.mark.parametrize("outer", ["agent", "node"])
def test_only_the_inner_agent_has_the_middleware(desk_for, outer):
    agents = Agents("middleware", desk_for)
    tools, middleware = [refund_tool(agents)], [agents.runs.middleware()]
    if outer == "agent":
        delegate = delegate_to(agents, *tools, middleware=middleware)
        graph = create_agent(agents.model, [delegate], checkpointer=InMemorySaver())
    else:

        def pay(state):
            return {"messages": [("ai", agents.run_inner(tools, "pay", middleware=middleware))]}

        graph = StateGraph(MessagesState).add_node(pay).add_edge(START, "pay").compile(InMemorySaver())
    agents.runs.attach(graph)
    agents.plan("pay", [refund_of("7", 40)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


@pytest.mark.parametrize("setup", ["middleware", "tool_node"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_langgraph_refuses_a_tool_that_it_knows_only_by_name(desk_for, setup, is_streamed):
    agents = Agents(setup, desk_for)

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    agents.runs.guard("refund", needs_approval=True)
    graph = agents.attach(delegate_to(agents, agents.tool(refund)))
    agents.plan("pay", [refund_of("7", 40)])
    stream = graph.stream({"messages": [("user", "go")]}, {"configurable": {"thread_id": "7"}})
    with pytest.raises(UsageError, match="without its guard"):
        list(stream) if is_streamed else agents.run()
    assert ledger() == []


def test_openai_refuses_where_it_has_saved_no_state_to_pause_at(desk_for):
    agents = Agents("openai", desk_for)
    refund = refund_tool(agents)
    agents.attach(refund, delegate_to(agents, refund))
    agents.plan("pay", [refund_of("7", 40)])
    with pytest.raises(UsageError, match="as_tool"):
        agents.run()
    assert ledger() == []


def test_pydantic_ai_guards_a_function_under_any_name_and_leaves_other_code_alone(desk_for):
    agents = Agents("pydantic", desk_for)
    refund = refund_tool(agents)
    agents.runs._options = lambda run_id: {"toolsets": [FunctionToolset([refund]).prefixed("shop")]}
    agents.attach()
    agents.plan("go", [("shop_refund", {"order": "7", "cents": 40})])
    assert (asyncio.run(agents.runs.run_async("run", "go")).status, ledger()) == ("escalated", [])
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])
    assert refund("8", cents=1) == {"id": "re_8", "cents": 1}


def test_pydantic_ai_refuses_a_guarded_name_that_it_cannot_find(desk_for):
    agents = Agents("pydantic", desk_for)

    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    agents.runs.guard("refund", needs_approval=True)
    agents.attach(delegate_to(agents, refund))
    agents.plan("pay", [refund_of("7", 40)])
    with pytest.raises(UsageError, match="its function"):
        agents.run()
    assert ledger() == []
