"""The ways in which Pydantic AI runs a tool twice, or with other arguments than were seen."""

import asyncio
from itertools import count

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
)

from loose_ends_client import Budget, UsageError
from tests.client.runtimes.desks import ledger, paused


@pytest.fixture
def desk(desk_for):
    return desk_for("pydantic")


def use(desk, *tools):
    desk.runs.attach(Agent(desk.example.model, tools=tools, output_type=str | DeferredToolRequests))


def test_the_same_history_twice_runs_the_tool_once(desk):
    desk.start("refund 7 40")
    saved = desk.runs._store.read_run(desk.id).state
    desk.decide("approve")
    desk.runs._paused(desk.id, state=saved)
    assert "re_7" in desk.runs.resume(desk.id).result.output
    assert ledger() == ["refund 7 40"]


def test_a_call_in_doubt_and_an_approval_are_answered_together(desk):
    handoff = desk.start("charge 7 500, refund 8 9000")
    desk.decide("verify")
    assert desk.decide("confirm", edits={paused(handoff)["8"]: {"cents": 40}}).outcome == "reported"
    assert ("ch_7" in desk.told(), ledger()) == (True, ["charge 7 500", "refund 8 40"])


def test_the_reviewer_sees_the_arguments_that_would_run(desk):
    def refund(order: str, cents: int, fee: int = 3):
        return desk.shop.refund(order, cents - fee)

    use(desk, Tool(refund, requires_approval=True))
    desk.monkeypatch.setattr(
        "script.calls_after", lambda _, turn: [("refund", {"order": "7", "cents": "43"})][turn:]
    )
    assert desk.start("anything")["paused_actions"][0]["input"] == {"order": "7", "cents": 43, "fee": 3}
    desk.decide("approve")
    assert ledger() == ["refund 7 40"]


def test_arguments_that_change_between_validations_are_not_run(desk):
    numbers = count()

    class Refund(BaseModel):
        order: str
        cents: int
        fee: int = Field(default_factory=lambda: next(numbers))

    def refund(given: Refund):
        return desk.shop.refund(given.order, given.cents)

    use(desk, Tool(refund, requires_approval=True))
    desk.start("refund 7 40")
    assert desk.decide("approve").state == "open"
    assert ("other arguments" in desk.results[-1]["detail"], ledger()) == (True, [])
    assert desk.decide("reject").outcome == "rejected"
    assert "decided against" in desk.told()


def test_a_reused_call_id_is_another_step(desk):
    first = paused(desk.start("refund 7 40; refund 7 9000"))
    desk.decide("approve")
    assert [call[0] for call in desk.runs._store.read_run(desk.id).state["calls"]] == ["call_0"]
    assert (paused(desk.next_handoff(2)) != first, ledger()) == (True, ["refund 7 40"])


def test_a_tool_that_asks_for_approval_itself(desk):
    def refund(context: RunContext, order: str, cents: int):
        if not context.tool_call_approved:
            raise ApprovalRequired
        return desk.shop.refund(order, cents - context.deps)

    use(desk, refund)
    desk.runs._options = lambda run_id: {"deps": 1}
    assert desk.start("refund 7 41")["reason"] == "approval_required"
    assert (desk.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_an_invitation_to_retry_is_an_unknown_outcome(desk):
    desk.fail_once("charge", ModelRetry("Try again"), applied=True)
    run = asyncio.run(desk.runs.run_async(desk.id, "charge 7 500; charge 7 501"))
    assert (run.escalations[0].data["reason"], ledger()) == ("unknown_outcome", ["charge 7 500"])


def test_an_agent_that_cannot_pause_is_refused(desk):
    with pytest.raises(UsageError, match="DeferredToolRequests"):
        desk.runs.attach(Agent(desk.example.model))


def test_a_confirmed_call_is_confirmed_to_the_model_even_if_its_arguments_drift(desk):
    numbers = count()

    def charge(order: str, cents: int, nonce: int = Field(default_factory=lambda: next(numbers))):
        return desk.shop.charge(order, cents)

    use(desk, charge)
    desk.start("charge 7 500")
    desk.decide("verify")
    assert desk.decide("confirm").outcome == "reported"
    assert ("ch_7" in desk.told(), ledger()) == (True, ["charge 7 500"])


def test_an_edit_that_fails_validation_runs_nothing(desk):
    ids = paused(desk.start("refund 7 40"))
    assert desk.decide("approve", edits={ids["7"]: {"cents": 1.5}}).state == "open"
    assert ("was not run" in desk.results[-1]["detail"], "valid integer" in desk.told()) == (True, True)
    assert ledger() == []


def test_the_model_cannot_spend_an_edited_retry_on_its_own_arguments(desk):
    desk.runs.guard(desk.example.charge, editable=["cents"], budget=Budget(seconds=0))
    desk.fail_once("charge", TimeoutError(), applied=False)
    step = desk.start("charge 7 500; charge 7 500")["failed_step"]
    desk.fake.advance(130)
    desk.fake.check(step, "absent")
    assert desk.decide("retry", edits={step: {"cents": 1.5}}).state == "open"
    assert ("without the reviewer's edit" in desk.results[-1]["detail"], ledger()) == (True, [])
    assert desk.decide("retry", edits={step: {"cents": 2}}).outcome == "reported"
    assert ledger() == ["charge 7 2"]


def test_a_call_that_the_developer_deferred_is_not_escalated(desk):
    def fetch(order: str, cents: int):
        raise CallDeferred

    use(desk, fetch, Tool(desk.example.refund, requires_approval=True))
    assert len(desk.start("fetch 1 1, refund 7 40")["transaction"]["steps"]) == 1
    desk.decide("approve")
    assert ("not known" in desk.told(), ledger()) == (True, ["refund 7 40"])
