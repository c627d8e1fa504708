"""Whatever kind of callable a tool is, an agent cannot run it unguarded, and ordinary code can call it."""

import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial, update_wrapper, wraps

import pytest
from agents.tool_context import ToolContext
from pydantic_ai import Tool
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from loose_ends_client.runtimes.temporal import TemporalRuns
from tests.client.runtimes.desks import ledger
from tests.client.runtimes.setups import Agents, refund_of
from tests.client.runtimes.test_inner_agents import delegate_to, refund_tool


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def make(kind, agents):
    def send(shop, order: str, cents: int):
        return shop.refund(order, cents)

    async def send_async(shop, order: str, cents: int):
        return shop.refund(order, cents)

    def refund(order: str, cents: int):
        return send(agents.shop, order, cents)

    class Billing:
        def refund(self, order: str, cents: int):
            return refund(order, cents)

    class Counted:
        def __call__(self, *args, **kwargs):
            return refund(*args, **kwargs)

    if kind == "shared with Temporal":
        TemporalRuns(agents.desk.client, "temporal", None).guard(refund)
    if kind == "decorated after guard":
        return logged(agents.runs.guard(refund, needs_approval=True))
    made = {
        "method": Billing().refund,
        "object": update_wrapper(Counted(), refund),
        "partial": partial(send, agents.shop),
        "async partial": partial(send_async, agents.shop),
        "decorated": logged(refund),
    }.get(kind, refund)
    if "partial" in kind:
        made.__name__ = made.__qualname__ = "refund"
    return made


KINDS = ["method", "partial", "async partial", "decorated", "decorated after guard", "shared with Temporal"]


@pytest.mark.parametrize("kind", [*KINDS, "object"])
def test_both_agents_pause_and_other_code_does_not(desk_for, kind):
    agents = Agents("pydantic", desk_for)
    refund = make(kind, agents)
    agents.runs.guard(refund, needs_approval=True, editable=["cents"])
    agents.attach(refund, delegate_to(agents, refund))
    agents.plan("go", [refund_of("7", 40)], [("delegate", {"task": "pay"})])
    agents.plan("pay", [refund_of("8", 9000)])
    agents.run()
    assert (agents.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])
    [action] = agents.shown()
    assert action["input"] == {"order": "8", "cents": 9000}
    assert agents.decide("approve", edits={action["id"]: {"cents": 5}}).outcome == "reported"
    asyncio.run(refund("9", 1)) if "async" in kind else refund("9", 1)
    assert ledger() == ["refund 7 40", "refund 8 5", "refund 9 1"]


def test_a_method_that_serves_another_tool_is_left_alone_there(desk_for):
    agents = Agents("pydantic", desk_for)

    class Endpoint:
        def post(self, order: str):
            return "answered"

    refund, search = (Tool(Endpoint().post, name=name) for name in ("refund", "search"))
    agents.attach(agents.runs.guard(refund, needs_approval=True), search)
    agents.plan("go", [("search", {"order": "7"})])
    assert (agents.run().output, agents.run_inner([search], "go")) == ("answered", "answered")


def test_a_policy_reads_the_keyword_arguments_of_an_inner_call(desk_for):
    agents = Agents("pydantic", desk_for)
    schema = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}
    refund = Tool.from_schema(lambda **given: agents.shop.refund(**given), "refund", "Refunds", schema)
    agents.runs.guard(refund, needs_approval=lambda given: given.get("cents", 0) > 100, editable=["cents"])
    agents.attach(delegate_to(agents, refund))
    agents.plan("pay", [refund_of("7", 9000)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    agents.decide("approve", edits={agents.shown()[0]["id"]: {"cents": 40}})
    assert ledger() == ["refund 7 40"]


@pytest.fixture
def refund_activity(desk_for):
    agents = Agents("pydantic", desk_for)

    @activity.defn
    def refund(order: str, cents: int):
        return agents.shop.refund(order, cents)

    agents.runs.guard(refund)
    return TemporalRuns(agents.desk.client, "temporal", None).guard(refund, needs_approval=True)


def test_an_activity_runs_in_temporals_test_environment(refund_activity):
    ActivityEnvironment().run(refund_activity, "7", 40)
    assert ledger() == ["refund 7 40"]


def test_a_worker_that_is_a_child_process_is_not_taken_for_a_pool(refund_activity, monkeypatch):
    monkeypatch.setattr(multiprocessing, "parent_process", multiprocessing.current_process)
    worker = ActivityEnvironment()
    worker.info = replace(worker.info, task_token=b"from a server")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ApplicationError, match="refund is guarded"):
        pool.submit(worker.run, refund_activity, "7", 40).result()
    assert ledger() == []


def test_a_script_can_invoke_a_langchain_tool(desk_for):
    refund = refund_tool(Agents("middleware", desk_for))
    refund.invoke({"order": "7", "cents": 40})
    asyncio.run(refund.ainvoke({"order": "8", "cents": 40}))
    assert ledger() == ["refund 7 40", "refund 8 40"]


def test_a_script_can_invoke_an_openai_tool(desk_for):
    refund, text = refund_tool(Agents("openai", desk_for)), '{"order": "7", "cents": 40}'
    context = ToolContext(None, tool_name="refund", tool_call_id="1", tool_arguments=text)
    asyncio.run(refund.on_invoke_tool(context, text))
    assert ledger() == ["refund 7 40"]


def test_a_tools_own_thread_is_not_taken_for_a_script(desk_for):
    agents = Agents("middleware", desk_for)
    refund = refund_tool(agents)

    def delegate(task: str):
        with ThreadPoolExecutor(1) as pool:
            return str(pool.submit(refund.invoke, {"order": "7", "cents": 40}).exception())

    agents.attach(agents.tool(delegate))
    agents.plan("go", [("delegate", {"task": "pay"})])
    assert ("refund is guarded" in agents.run().output, ledger()) == (True, [])
