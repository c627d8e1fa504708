"""A sign of a write counts however it arrives: refused, late, misdated, or under another decision."""

import pytest

from tests.escalations.actions.remediation.test_closing_outcomes import approve, ask, by_hand, observed, ran
from tests.escalations.actions.remediation.test_second_approval import require
from tests.support.world import attempt, check, handoff, step

ALL = ["verify", "retry", "confirm", "approve", "skip", "reject", "abort", "compensate"]
PAID = {"id": "paid", "step": "charge", "expected": 1}
SEEN = [{"id": "paid", "observed": 1}]


def still_open(world):
    return [e for e in world.viewer.get("/escalations")["items"] if e["state"] != "closed"]


def absent_charge(world, **fields):
    body = handoff(step("charge", attempt(), check("absent", 60, id="look")), **fields)
    return body, world.agent.hand_over(body)


@pytest.mark.parametrize("how", ["same check id", "same handoff key"])
def test_a_sighting_in_a_refused_request_voids_the_absence(world, how):
    body, found = absent_charge(world)
    if how == "same check id":
        seen = step("charge", check("present", id="look", reference="ch_1"))
        world.agent.add_evidence(found, seen, status=409)
    else:
        body["transaction"]["steps"][0]["checks"].append(check("present", reference="ch_1"))
        world.agent.hand_over(body, 409)
    assert world.viewer.read(found)["verdict"]["retry"] != "safe"


def test_a_cautious_correction_in_a_refused_handoff_takes_effect(world):
    body = handoff(step("charge", attempt(), check("absent"), settle_seconds=10))
    found = world.agent.hand_over(body)
    body["transaction"]["steps"][0]["settle_seconds"] = 3600
    world.agent.hand_over(body, 409)
    assert world.viewer.read(found)["verdict"]["retry"] != "safe"


def test_the_default_settle_time_cannot_be_shortened(world):
    found = world.agent.hand_over(handoff(step("charge", attempt(seconds_ago=20), check("absent"))))
    assert found["verdict"]["retry"] == "check_first"
    assert world.agent.add_evidence(found, step("charge", settle_seconds=10))["verdict"]["retry"] != "safe"


def asks_to_pay(world):
    steps = [step("charge", attempt(), check("present")), step("pay", input={"amount": 9000})]
    body = handoff(*steps, reason="approval_required", failed_step="pay", remediations=ALL)
    body["transaction"]["id"] = "order"
    return world.agent.hand_over(body)


@pytest.mark.parametrize("rejected", [False, True])
def test_a_second_escalation_does_not_run_a_step_that_awaits_approval(world, rejected):
    require(world, {"kinds": ["approve"]})
    first = asks_to_pay(world)
    if rejected:
        assert world.agent.carry_out(world.colleague.decide(first, "reject", reason="No"))["outcome"]
    second = world.agent.hand_over(handoff(failed_step="charge", transaction={"id": "order"}))
    decision = world.reviewer.decide(second, "confirm")
    run = world.agent.start(decision)["run"] if decision["state"] == "pending" else []
    assert [each["step"] for each in run] == []


def test_a_return_does_not_lift_the_need_for_approval(world):
    require(world, {"kinds": ["approve"]})
    first = asks_to_pay(world)
    proposal = world.reviewer.decide(first, "approve")
    world.colleague.post(f"/remediations/{proposal['id']}/approve")
    world.agent.carry_out(proposal, "succeeded", ran("pay", outcome="rejected"))
    edited = world.reviewer.decide(first, "retry")
    assert edited["state"] == "proposed"


def test_a_late_report_of_other_input_reopens(world):
    decision = approve(world, ask(world, 1), refund={"amount": 3100})
    assert world.agent.carry_out(decision, expectations=observed(1))["outcome"] == "verified"
    world.wait(2)
    late = step("refund", attempt("succeeded", 2, input={"amount": 9000}))
    world.agent.report(decision, "succeeded", late)
    assert still_open(world)


@pytest.mark.parametrize("kind", ["skip", "abort"])
def test_a_search_that_finds_it_after_a_closing_reopens(world, kind):
    _, found = absent_charge(world, remediations=ALL)
    assert world.agent.carry_out(world.reviewer.decide(found, kind, reason="No"))["state"] == "closed"
    world.wait(60)
    world.agent.add_evidence(found, step("charge", check("present", method="search", reference="ch_1")))
    assert still_open(world)


def test_a_search_that_found_the_first_charge_stops_verified(world):
    _, found = absent_charge(world, transaction={"expectations": [PAID | {"expected": True}]})
    retry = world.reviewer.decide(found, "retry")
    world.agent.start(retry)
    world.wait(1)
    world.agent.add_evidence(found, step("charge", check("present", method="search", reference="ch_1")))
    world.wait(20)
    again = ran("charge", check("present", method="search", reference="ch_2"), response={"id": "ch_2"})
    world.agent.report(retry, "succeeded", again, expectations=[{"id": "paid", "observed": True}])
    assert world.viewer.read(found)["outcome"] is None


def test_two_successes_with_two_ids_are_a_duplicate_whatever_the_key(world):
    twice = [attempt("succeeded", 600 - n, response={"id": f"ch_{n}"}) for n in (1, 2)]
    found = world.agent.hand_over(handoff(step("charge", *twice, idempotency={"key": "k"})))
    assert world.agent.carry_out(world.reviewer.decide(found, "confirm"))["outcome"] is None


def test_a_slow_clock_does_not_hide_other_input(world):
    found = world.agent.hand_over(
        handoff(
            reason="approval_required",
            paused_actions=[{"id": "refund", "input": {"amount": 9000}, "editable": ["amount"]}],
            transaction={
                "steps": [step("refund", idempotency={"key": "k"})],
                "expectations": [{"id": "paid", "step": "refund", "expected": 1}],
            },
        )
    )
    decision = approve(world, found, refund={"amount": 3100})
    report = step("refund", attempt("succeeded", 15, input={"amount": 9000}))
    assert world.agent.carry_out(decision, "succeeded", report, expectations=SEEN)["outcome"] is None


def test_a_slow_clock_does_not_hide_a_charge_during_a_confirm(world):
    found = world.agent.hand_over(handoff(step("charge", attempt()), transaction={"expectations": [PAID]}))
    world.reviewer.add_evidence(found, step("charge", by_hand("present")))
    decision = world.reviewer.decide(found, "confirm")
    report = step("charge", attempt("succeeded", 15))
    assert world.agent.carry_out(decision, "succeeded", report, expectations=SEEN)["outcome"] is None


@pytest.mark.parametrize("how", ["check in the result", "ran before"])
def test_a_reject_does_not_say_that_a_payout_which_happened_was_dropped(world, how):
    found = ask(world)
    if how == "ran before":
        world.agent.add_evidence(found, ran("refund"))
    decision = world.reviewer.decide(found, "reject", reason="No")
    report = [step("refund", check("present"))] if how != "ran before" else []
    after = world.agent.carry_out(decision, "succeeded", *report)
    assert after["outcome"] is None, after["account"]


def test_a_skipped_step_that_is_found_does_not_close_as_skipped(world):
    _, found = absent_charge(world, remediations=ALL)
    decision = world.reviewer.decide(found, "skip", reason="No")
    after = world.agent.carry_out(decision, "succeeded", step("charge", check("present")))
    assert after["outcome"] is None, after["account"]


def test_a_refund_during_an_abort_returns(world):
    require(world, {"kinds": ["compensate"]})
    found = world.agent.hand_over(handoff(step("charge", attempt(), check("present"), compensation="Refund")))
    undo = step("refund", attempt("succeeded", 0), undoes="charge")
    after = world.agent.carry_out(world.reviewer.decide(found, "abort", reason="Stop"), "succeeded", undo)
    assert after["outcome"] is None, after["account"]


def test_a_payout_during_a_verify_is_not_verified_by_one_person(world):
    require(world, {"kinds": ["approve"]})
    body = handoff(
        step("charge", attempt()),
        transaction={"expectations": [PAID]},
        paused_actions=[{"id": "payout", "input": {"amount": 100}}],
    )
    found = world.agent.hand_over(body)
    look = world.reviewer.decide(found, "verify")
    world.agent.carry_out(
        look, "succeeded", step("charge", check("present")), ran("payout", input={"amount": 900000})
    )
    decision = world.reviewer.decide(found, "confirm")
    after = world.agent.carry_out(decision, expectations=SEEN)
    assert after["outcome"] is None, after["account"]


def test_a_dropped_refund_that_is_observed_paid_returns(world):
    after = world.agent.carry_out(approve(world, ask(world), refund=False), expectations=observed(9000))
    assert after["outcome"] is None, after["account"]


def test_erasing_does_not_put_a_duplicate_right(world):
    looks = [check("present", 9 - n, reference=f"ch_{n}") for n in (1, 2)]
    found = world.agent.hand_over(
        handoff(step("charge", attempt(), *looks), transaction={"expectations": [PAID]})
    )
    assert (
        world.agent.carry_out(world.reviewer.decide(found, "confirm"), expectations=SEEN)["state"] == "open"
    )
    world.manager.do(found, "erase", reason="Asked", even_if_open=True)
    world.wait(5)
    assert world.agent.add_evidence(found, step("charge", check("present")))["outcome"] is None


def test_the_agent_cannot_withdraw_a_case_returned_for_other_input(world):
    decision = approve(world, ask(world, 1), refund={"amount": 3100})
    found = world.agent.carry_out(
        decision, "succeeded", ran("refund", input={"amount": 9000}), expectations=observed(1)
    )
    assert found["state"] == "open"
    world.agent.request("POST", f"/escalations/{found['id']}/withdraw", {})
    assert still_open(world), world.viewer.read(found)["account"]


def test_a_longer_settle_time_after_a_closing_reopens(world):
    found = world.agent.hand_over(
        handoff(step("charge", attempt(seconds_ago=20), check("absent"), settle_seconds=10))
    )
    assert world.agent.carry_out(world.reviewer.decide(found, "retry"), "succeeded", ran("charge"))["outcome"]
    world.agent.add_evidence(found, step("charge", settle_seconds=3600))
    assert still_open(world)


def test_a_retry_after_a_withdrawal_was_answered_closes(world):
    found = world.agent.hand_over(handoff(step("charge", attempt())))
    world.reviewer.add_evidence(found, step("charge", by_hand("present")))
    world.reviewer.do(found, "withdraw-check", step="charge", check=1, reason="Another order")
    world.wait(30)
    world.reviewer.add_evidence(found, step("charge", by_hand("absent")))
    world.wait(30)
    after = world.agent.carry_out(world.reviewer.decide(found, "retry"), "succeeded", ran("charge"))
    assert after["outcome"] == "reported", after["account"]
