"""The ways in which the OpenAI Agents SDK runs a tool twice, or with other arguments than were seen."""

import asyncio
import json
import sys
from dataclasses import dataclass

import pytest
from agents import Agent, RunContextWrapper, Runner, SQLiteSession, function_tool
from agents import handoff as hand_to

from loose_ends_client import Budget, UsageError
from loose_ends_client.runtimes.openai_agents import OpenAIAgentsRuns
from tests.client.runtimes.desks import ledger, paused


@pytest.fixture
def desk(desk_for):
    return desk_for("openai")


def use(desk, tools_for, **options):
    desk.runs = runs = OpenAIAgentsRuns(desk.client, "other", on_resumed=desk.resumed.append, **options)
    desk.monkeypatch.setattr(desk.example, "runs", runs)
    runs.attach(Agent(name="Billing", model=desk.example.model, tools=tools_for(runs)))


def test_the_same_saved_state_twice_runs_the_tool_once(desk):
    desk.start("refund 7 40")
    saved = desk.runs._store.read_run(desk.id).state
    desk.decide("approve")
    desk.runs._paused(desk.id, state=saved)
    assert "re_7" in desk.runs.resume(desk.id).result.final_output
    assert ledger() == ["refund 7 40"]


@dataclass
class Login:
    word: str


@pytest.mark.parametrize("context", [Login("open sesame"), {"word": "open sesame"}])
def test_the_context_stays_with_the_agent(desk, context):
    @function_tool(needs_approval=True)
    def refund(wrapper: RunContextWrapper, order: str, cents: int):
        return str(wrapper.context == context)

    use(desk, lambda runs: [refund], options=lambda run_id: {"context": context})
    assert "sesame" not in json.dumps(desk.start("refund 7 40"), default=str)
    desk.decide("approve")
    assert desk.told() == "True"


@pytest.mark.parametrize("text", ['{"order": "7", "cents": 1, "cents": 9000}', '{"order": "7"', "[1]"])
def test_ambiguous_arguments_reach_neither_a_person_nor_the_tool(desk, text):
    desk.monkeypatch.setattr(type(desk.example.model), "text_of", lambda *_: text)
    run = desk.example.start(desk.id, "refund 7 1")
    assert "The arguments are invalid" in run.result.final_output
    assert (run.status, ledger(), desk.fake.handoffs) == ("finished", [], [])


def test_the_sdks_own_timeout_is_an_unknown_outcome(desk):
    @function_tool(timeout=0.05)
    async def charge(order: str, cents: int):
        desk.shop._record("charge")
        await asyncio.Event().wait()

    use(desk, lambda runs: [runs.guard(charge, budget=Budget(seconds=0))])
    [attempt] = desk.start("charge 7 500; charge 7 501")["transaction"]["steps"][0]["attempts"]
    assert (attempt["outcome"], ledger()) == ("timeout", ["charge"])


def test_the_tools_own_policy_says_who_needs_a_person(desk):
    async def is_large(context, arguments, call_id):
        return arguments["cents"] > 100

    @function_tool(needs_approval=is_large)
    def refund(order: str, cents: int):
        return desk.shop.refund(order, cents)

    use(desk, lambda runs: [refund])
    [action] = desk.start("refund 7 40, refund 8 9000")["paused_actions"]
    assert (action["input"]["cents"], ledger()) == (9000, ["refund 7 40"])
    desk.decide("approve")
    assert ledger() == ["refund 7 40", "refund 8 9000"]


def test_other_calls_of_the_turn_are_not_repeated(desk):
    @function_tool
    def note(order: str, cents: int):
        desk.shop._record("note")

    session = SQLiteSession("conversation")
    check = desk.runs._store.tools["charge"]
    use(
        desk,
        lambda runs: [runs.guard(desk.example.charge, **check), desk.example.refund, note],
        options=lambda run_id: {"session": session},
    )
    handoff = desk.start("note 1 1, charge 7 500, charge 8 5, refund 9 40")
    assert (len(handoff["transaction"]["steps"]), len(handoff["paused_actions"])) == (3, 1)
    desk.decide("verify")
    assert desk.decide("confirm").outcome == "reported"
    assert sorted(ledger()) == ["charge 7 500", "charge 8 5", "note", "refund 9 40"]
    kinds = [item.get("type") for item in asyncio.run(session.get_items())]
    assert (kinds.count("function_call"), kinds.count("function_call_output")) == (4, 4)


def test_a_guarded_tool_does_not_run_outside_the_adapter(desk):
    async def main():
        agent = Agent(name="Billing", model=desk.example.model, tools=desk.example.tools)
        state = (await Runner.run(agent, "refund 7 40")).to_state()
        state.approve(*state.get_interruptions())
        await Runner.run(agent, state)

    with pytest.raises(Exception, match=r"runs\.run"):
        asyncio.run(main())
    assert ledger() == []
    with pytest.raises(UsageError, match="function_tool"):
        desk.runs.guard(print)


def delegate(desk, task, tool_for):
    """Returns the handoff of an agent that gives the task to another, used as a tool."""
    calls_after = sys.modules["script"].calls_after
    outer = [[("delegate", {"input": task})], []]
    desk.monkeypatch.setattr(
        "script.calls_after",
        lambda prompt, turn: outer[turn] if prompt == "go" else calls_after(prompt, turn),
    )

    def tools_for(runs):
        inner = Agent(name="Inner", model=desk.example.model, tools=[tool_for(runs)])
        return [inner.as_tool("delegate", "Pays")]

    use(desk, tools_for)
    return desk.start("go")


def test_an_approval_inside_an_agent_used_as_a_tool(desk):
    handoff = delegate(desk, "refund 7 40", lambda runs: desk.example.refund)
    assert handoff["paused_actions"][0]["input"] == {"order": "7", "cents": 40}
    assert (desk.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_an_unknown_outcome_inside_an_agent_used_as_a_tool(desk):
    options = desk.runs._store.tools["charge"]
    delegate(desk, "charge 7 500", lambda runs: runs.guard(desk.example.charge, **options))
    desk.decide("verify")
    assert desk.decide("confirm").outcome == "reported"
    assert ("ch_7" in desk.told(), ledger()) == (True, ["charge 7 500"])


def test_an_edit_reaches_a_tool_that_an_inner_agent_was_given_unguarded(desk):
    def tool_for(runs):
        runs.guard(desk.example.refund, editable=["cents"])
        return desk.example.refund

    ids = paused(delegate(desk, "refund 7 9000", tool_for))
    outcome = desk.decide("approve", edits={ids["7"]: {"cents": 40}}).outcome
    assert (outcome, ledger()) == ("reported", ["refund 7 40"])


def test_a_guarded_tool_behind_a_handoff_passes_the_gate(desk):
    calls_after = sys.modules["script"].calls_after
    desk.monkeypatch.setattr(
        "script.calls_after", lambda *at: calls_after(*at) if at[1] else [("transfer_to_payer", {})]
    )
    payer = Agent(name="payer", model=desk.example.model, tools=[desk.example.charge])
    desk.runs.attach(Agent(name="Triage", model=desk.example.model, handoffs=[hand_to(payer)]))
    handoff = desk.start("transfer 0 0; charge 7 500; charge 7 500")
    assert (handoff["reason"], ledger()) == ("unknown_outcome", ["charge 7 500"])


@pytest.fixture
def ungated(desk):
    """Its agent gains a tool that `attach` never saw, with the name of a guarded one."""
    agent = Agent(name="Billing", model=desk.example.model)
    desk.runs.attach(agent)
    agent.tools.append(desk.example.refund)
    return desk


def test_a_call_that_goes_round_the_gate_offers_no_edit_and_is_reported_as_run(ungated):
    assert ungated.start("refund 7 40")["paused_actions"][0]["editable"] == []
    assert (ungated.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_a_grant_that_a_crash_left_behind_is_not_used_again(ungated):
    ungated.start("refund 7 40")
    with pytest.MonkeyPatch.context() as crash:
        crash.setattr("script.calls_after", lambda *_: 1 / 0)
        crash.setattr("loose_ends_client.runtimes.decisions.take_grants_back", lambda *_, **__: None)
        ungated.decide("approve")
    assert (ungated.runs.resume(ungated.id).status, ledger()) == ("escalated", ["refund 7 40"])
