"""What all adapters promise, on each real runtime. The fake stands in for Loose Ends."""

import subprocess
import sys

import pytest

from loose_ends_client import Budget, NotSent, Refused, Rejected, Undo, UsageError
from loose_ends_client.runtimes import current_call
from tests.client.runtimes.desks import RUNTIMES, WITH_MODELS, ledger, paused


@pytest.fixture(params=RUNTIMES)
def desk(request, desk_for):
    return desk_for(request.param)


@pytest.fixture(params=WITH_MODELS)
def agent(request, desk_for):
    return desk_for(request.param)


def test_an_unknown_outcome_is_handed_over_checked_and_confirmed(desk):
    handoff = desk.start("charge 7 500")
    [step] = handoff["transaction"]["steps"]
    assert (handoff["reason"], step["input"]) == ("unknown_outcome", {"order": "7", "cents": 500})
    assert [attempt["outcome"] for attempt in step["attempts"]] == ["timeout"]
    assert [check["result"] for check in step["checks"]] == ["inconclusive"]
    assert set(handoff["resume"]) == {"adapter", "run"}
    with pytest.raises(Refused, match="unsafe"):
        desk.decide("retry")
    assert desk.decide("verify").data["verdict"]["reason"] == "already_applied"
    assert desk.resumed == []
    assert desk.decide("confirm").outcome == "reported"
    assert "ch_7" in desk.told()
    assert (ledger(), len(desk.fake.handoffs)) == (["charge 7 500"], 1)


def test_a_write_proven_absent_is_retried_once(desk):
    desk.fail_once("charge", TimeoutError(), applied=False)
    desk.start("charge 7 500")
    desk.fake.advance(130)
    desk.decide("verify")
    assert desk.decide("retry").outcome == "reported"
    assert ("ok" in desk.told(), ledger()) == (True, ["charge 7 500"])


def test_an_approved_call_that_times_out_stays_on_its_escalation(desk):
    desk.fail_once("refund", TimeoutError(), applied=True)
    ids = paused(desk.start("refund 7 90, refund 8 90"))
    assert desk.decide("approve", edits={ids["7"]: {"cents": 40}, ids["8"]: False}).state == "open"
    with pytest.raises(Refused, match="unsafe"):
        desk.decide("approve")
    desk.fake.check(ids["7"], "present", reference="re_by_hand")
    assert desk.decide("approve").outcome == "reported"
    assert "decided against" in desk.told()
    assert (ledger(), len(desk.fake.handoffs)) == (["refund 7 40"], 1)


def test_an_approved_call_that_is_refused_can_be_edited_and_approved_again(desk):
    desk.fail_once("refund", Rejected("Over the limit"), applied=False)
    ids = paused(desk.start("refund 7 9000"))
    assert desk.decide("approve", edits={ids["7"]: {"cents": 800}}).state == "open"
    assert "Over the limit" in desk.results[-1]["detail"]
    assert desk.decide("approve", edits={ids["7"]: {"cents": 40}}).outcome == "reported"
    assert ledger() == ["refund 7 40"]


def test_an_approval_covers_one_call_and_a_rejection_lets_the_run_go_on(desk):
    desk.start("refund 7 40; refund 7 9000; refund 7 40")
    desk.decide("approve")
    assert desk.next_handoff(2)["paused_actions"][0]["input"]["cents"] == 9000
    assert desk.decide("reject").outcome == "rejected"
    desk.next_handoff(3)
    assert ledger() == ["refund 7 40"]
    desk.decide("reject")
    assert ("Their reason: Because" in desk.told(), ledger()) == (True, ["refund 7 40"])


def test_a_closing_stops_the_run(desk):
    handoff = desk.start("refund 7 40; charge 8 1")
    desk.fake.close()
    desk.client.poll()
    assert (desk.is_stopped(), ledger(), desk.fake.handoffs) == (True, [], [handoff])


def test_compensation_undoes_the_call_and_stops_the_run(desk):
    undo = Undo(lambda call: desk.shop.refund(call.reference, call.input["cents"]), "Refund it")
    check = desk.runs._store.tools["charge"]["check"]
    desk.runs.guard(desk.example.charge, check=check, undo=undo, budget=Budget(seconds=0))
    desk.start("charge 7 500")
    desk.decide("verify")
    assert desk.decide("compensate").outcome == "compensation_reported"
    assert (desk.is_stopped(), ledger()) == (True, ["charge 7 500", "refund ch_7 500"])


def test_a_paused_action_carries_its_key_and_the_tool_is_given_it(desk):
    keys, options = [], {"needs_approval": True, "key_seconds": 3600, "system": "Bank", "settle_seconds": 9}
    options["references"] = lambda given: {"cents": given["cents"], "shop": "Osaka"}
    desk.runs.guard(desk.example.refund, amount=lambda given: (given["cents"], "JPY"), **options)
    desk.change("refund", lambda *_: keys.append(current_call().idempotency_key) or {})
    transaction = desk.start("refund 7 40, refund 8 2")["transaction"]
    assert transaction["amount"] == {"value": "42", "currency": "JPY"}
    assert transaction["references"].keys() == {"shop", "run"}
    assert {(step["system"], step["settle_seconds"]) for step in transaction["steps"]} == {("Bank", 9)}
    desk.decide("approve")
    assert sorted(keys) == sorted({step["idempotency"]["key"] for step in transaction["steps"]})


def test_what_a_check_settles_needs_nobody(agent):
    agent.runs.guard(agent.example.charge, check=lambda call: agent.shop.find_charge(call.input["order"]))
    run = agent.example.start(agent.id, "charge 7 500")
    assert (run.status, "ch_7" in agent.output_of(run)) == ("finished", True)
    assert (ledger(), agent.fake.handoffs) == (["charge 7 500"], [])


@pytest.mark.parametrize("prompt", ["charge 7 many", "charge declined 5"])
def test_what_certainly_did_not_happen_goes_back_to_the_model(agent, prompt):
    agent.fail_once("charge", Rejected("Card declined"), applied=False)
    run = agent.example.start(agent.id, prompt)
    assert (run.status, ledger(), agent.fake.handoffs) == ("finished", [], [])
    assert ("Card declined" in agent.output_of(run)) == ("declined" in prompt)


def test_the_model_is_told_of_an_edit(agent):
    agent.change("refund", lambda order, cents: "Done")
    ids = paused(agent.start("refund 7 9000"))
    agent.decide("approve", edits={ids["7"]: {"cents": 4321}})
    assert "4321" in agent.told()


def test_a_decision_on_a_run_that_has_moved_on_runs_nothing(agent):
    first = agent.start("refund 7 40")
    agent.start("refund 7 9000")
    assert agent.decide("approve", key=first["key"]).state == "open"
    assert (agent.results[-1]["outcome"], "moved on" in agent.results[-1]["detail"]) == ("failed", True)
    assert agent.decide("reject", key=first["key"]).outcome == "rejected"
    assert ledger() == []
    agent.decide("approve")
    assert ledger() == ["refund 7 9000"]


def test_asking_again_for_a_write_in_doubt_waits_on_the_same_escalation(agent):
    first = agent.start("charge 7 500")
    assert agent.start("charge 7 500") == first
    agent.decide("verify")
    agent.decide("confirm")
    assert ("ch_7" in agent.told(), ledger()) == (True, ["charge 7 500"])


def test_a_skipped_write_in_doubt_cannot_be_had_by_asking_again(agent):
    agent.start("charge 7 500; charge 7 500")
    assert agent.decide("skip").outcome == "unknown"
    assert (agent.told().count("Do not repeat it"), ledger()) == (2, ["charge 7 500"])


def test_resuming_without_a_decision_runs_nothing(agent):
    agent.start("charge 7 500; refund 7 40")
    assert agent.runs.resume(agent.id).status == "escalated"
    agent.decide("verify")
    agent.decide("confirm")
    assert agent.runs.resume(agent.id).status == "escalated"
    assert (ledger(), len(agent.fake.handoffs)) == (["charge 7 500"], 2)


def test_a_run_that_fails_after_the_write_is_carried_on_without_it(agent):
    script = sys.modules["script"]
    calls_after = script.calls_after
    agent.start("refund 7 40")
    agent.monkeypatch.setattr(script, "calls_after", lambda *_: 1 / 0)
    assert agent.decide("approve").state == "open"
    assert "ZeroDivisionError" in agent.results[-1]["detail"]
    agent.monkeypatch.setattr(script, "calls_after", calls_after)
    assert agent.decide("approve").outcome == "reported"
    assert ("re_7" in agent.told(), ledger()) == (True, ["refund 7 40"])


def test_a_write_in_a_later_turn_is_not_repeated_when_the_run_is_carried_on(agent):
    script = sys.modules["script"]
    calls_after = script.calls_after
    agent.change("charge", lambda order, cents: agent.shop._record(f"charge {order} {cents}") or "ch_8")
    agent.start("refund 7 40; charge 8 500")
    agent.monkeypatch.setattr(script, "calls_after", lambda *at: calls_after(*at) or 1 / 0)
    assert agent.decide("approve").state == "open"
    agent.monkeypatch.setattr(script, "calls_after", calls_after)
    assert "ch_8" in agent.output_of(agent.runs.resume(agent.id))
    assert ledger() == ["refund 7 40", "charge 8 500"]


def test_an_abort_stops_a_call_between_its_tries(agent):
    first = agent.start("refund 7 40")

    def aborted_meanwhile(order, cents):
        agent.change("charge", lambda *_: agent.shop._record("charge"))
        agent.decide("abort", key=first["key"])
        raise NotSent("No connection")

    agent.runs.guard(agent.example.charge)
    agent.change("charge", aborted_meanwhile)
    run = agent.example.start(agent.id, "charge 8 500; refund 8 1")
    assert (run.status, ledger(), agent.fake.handoffs) == ("stopped", [], [first])


def test_asking_for_an_edited_write_in_doubt_waits_on_its_escalation(agent):
    charge = agent.shop.charge
    agent.runs.guard(agent.example.charge, editable=["cents"], budget=Budget(seconds=0))
    agent.fail_once("charge", TimeoutError(), applied=False)
    first = agent.start("charge 7 500")
    agent.fake.advance(130)
    agent.fake.check(first["failed_step"], "absent")
    agent.change("charge", charge)
    assert agent.decide("retry", edits={first["failed_step"]: {"cents": 400}}).state == "open"
    assert (agent.start("charge 7 400"), ledger()) == (first, ["charge 7 400"])


def test_a_handoff_waits_out_an_outage(agent):
    with agent.fake.outage():
        run = agent.example.start(agent.id, "refund 7 40")
    assert (run.status, run.escalations[0].state, ledger()) == ("escalated", "unsent", [])
    agent.client.recover()
    assert (agent.decide("approve").outcome, ledger()) == ("reported", ["refund 7 40"])


def test_mistakes_in_a_declaration_are_named(agent):
    with pytest.raises(UsageError, match="not chekc"):
        agent.runs.guard(agent.example.charge, chekc=print)
    with pytest.raises(UsageError, match="must be a function"):
        agent.runs.guard(agent.example.charge, check="find")
    with pytest.raises(UsageError, match="already has"):
        type(agent.runs)(agent.client, "billing")
    with pytest.raises(UsageError, match="nothing to carry on"):
        agent.runs.resume("unknown")


def test_no_runtime_is_imported_unasked():
    program = "import sys, loose_ends_client.runtimes, loose_ends_client.testing; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    runtimes = {"langgraph", "langchain", "langchain_core", "agents", "pydantic_ai", "temporalio"}
    assert "loose_ends_client" in printed.split()
    assert runtimes.isdisjoint(printed.split())
