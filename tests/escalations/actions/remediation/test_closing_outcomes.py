"""A closing says only what the evidence shows of what really ran."""

import pytest

from tests.support.world import attempt, check, handoff, step


def by_hand(result, **fields):
    return check(result, method="manual", detail="In the dashboard.", **fields)


def ran(step_id, *more, outcome="succeeded", **fields):
    return step(step_id, attempt(outcome, 0, **fields), *more)


def why_returned(world, escalation):
    assert (escalation["state"], escalation["outcome"]) == ("open", None)
    return [event for event in world.viewer.events(escalation) if event["kind"] == "returned"][-1]["text"]


def ask(world, expected=9000):
    paused = [
        {"id": "refund", "name": "Refund", "input": {"amount": 9000}, "editable": ["amount"]},
        {"id": "apology", "name": "Apology"},
    ]
    expectations = [
        {"id": "refunded", "step": "refund", "expected": expected},
        {"id": "sent", "step": "apology", "expected": 1},
    ]
    body = handoff(
        reason="approval_required", paused_actions=paused, transaction={"expectations": expectations}
    )
    return world.agent.hand_over(body)


def observed(refunded):
    return [{"id": "refunded", "observed": refunded}, {"id": "sent", "observed": 1}]


def approve(world, escalation, **edits):
    return world.reviewer.decide(escalation, "approve", edits=edits)


@pytest.mark.parametrize(
    ("expected", "seen", "outcome"),
    [
        (9000, 3100, "verified"),
        (9000, 9000, None),
        ({"amount": 9000, "currency": "eur"}, {"amount": 3100, "currency": "eur"}, "verified"),
        ("90.00", "90.00", "reported"),
        ("90.00", "31.00", "reported"),
        ("refunded", "refunded", "reported"),
        ("refunded", "failed", None),
        (1, 1, "verified"),
        (1, 2, None),
    ],
)
def test_an_expectation_follows_an_edit_or_proves_nothing(world, expected, seen, outcome):
    decision = approve(world, ask(world, expected), refund={"amount": 3100})
    escalation = world.agent.carry_out(decision, expectations=observed(seen))
    assert escalation["outcome"] == outcome
    assert "Changed by a reviewer: “Refund”." in escalation["account"]


def test_an_expectation_that_followed_an_edit_is_still_met_once_erased(world):
    decision = approve(world, ask(world), refund={"amount": 3100})
    closed = world.agent.carry_out(decision, expectations=observed(3100))
    assert closed["transaction"]["expectations"][0]["expected"] == 3100
    erased = world.manager.do(closed, "erase", reason="Asked for.")
    assert [each["met"] for each in erased["transaction"]["expectations"]] == [True, True]


@pytest.mark.parametrize("edits", [{}, {"refund": {"amount": 3100}}])
def test_other_input_than_was_approved_returns_until_a_person_has_looked(world, edits):
    decision = approve(world, ask(world, 1), **edits)
    other = ran("refund", check("present"), input={"amount": 9000 if edits else 9001})
    escalation = world.agent.carry_out(decision, "succeeded", other, expectations=observed(1))
    assert "“Refund” ran with other details than were approved" in why_returned(world, escalation)
    assert escalation["transaction"]["steps"][0]["attempts"][0]["unapproved"] == "input"

    again = world.agent.carry_out(approve(world, escalation), expectations=observed(1))
    assert "other details" in why_returned(world, again)
    assert (
        world.reviewer.add_evidence(escalation, step("refund", by_hand("present")))["outcome"] == "verified"
    )


@pytest.mark.parametrize("report", [lambda: ran("refund"), lambda: step("refund", check("present"))])
def test_a_dropped_action_that_ran_returns_to_a_person(world, report):
    decision = approve(world, ask(world), refund=False)
    escalation = world.agent.carry_out(decision, "succeeded", report(), expectations=observed(9000))
    assert "“Refund” was left out, yet it happened" in why_returned(world, escalation)
    assert "Left out" not in escalation["account"]
    assert world.reviewer.add_evidence(escalation, step("refund", by_hand("present")))["state"] == "open"


@pytest.mark.parametrize("kind", ["skip", "abort", "reject"])
def test_a_write_during_a_decision_that_left_it_out_returns_to_a_person(world, kind):
    body = handoff(reason="approval_required", paused_actions=[{"id": "payout"}], remediations=[kind])
    decision = world.reviewer.decide(world.agent.hand_over(body), kind, reason="No.")
    escalation = world.agent.carry_out(decision, "succeeded", ran("payout"))
    why = "no decision on record included it" if kind == "abort" else "yet it happened"
    assert why in why_returned(world, escalation)


@pytest.mark.parametrize("outcome", ["succeeded", "timeout"])
@pytest.mark.parametrize("key", [None, {"key": "k1"}])
def test_a_second_charge_during_a_confirm_returns_to_a_person(world, outcome, key):
    charge = step("charge", attempt(), check("present", 300), idempotency=key)
    decision = world.reviewer.decide(world.agent.hand_over(handoff(charge)), "confirm")
    escalation = world.agent.carry_out(
        decision, "succeeded", ran("charge", check("present"), outcome=outcome)
    )
    assert "no decision on record included it" in why_returned(world, escalation)


TWICE = {
    "two successes": lambda: [attempt("succeeded"), attempt("succeeded", 500), check("present", 400)],
    "a check says so": lambda: [attempt(), check("differs", 9, duplicate=True), check("present", 8)],
    "two records": lambda: [attempt(), *(check("present", 9 - n, reference=f"ch_{n}") for n in (1, 2))],
}


@pytest.mark.parametrize("records", TWICE.values(), ids=TWICE)
@pytest.mark.parametrize(
    ("kind", "then_seen", "outcome"),
    [("confirm", "present", "reported"), ("compensate", "undone", "compensated")],
)
def test_a_duplicate_stops_a_closing_until_a_person_sees_it_put_right(
    world, records, kind, then_seen, outcome
):
    escalation = world.agent.hand_over(handoff(step("charge", *records(), compensation="Refund")))
    undo = [ran("charge:undo", check("present"))] if kind == "compensate" else []
    returned = world.agent.carry_out(world.reviewer.decide(escalation, kind), "succeeded", *undo)
    assert "Put that right in the system" in why_returned(world, returned)
    assert why_returned(world, returned).partition(" Put that right")[0] in returned["account"]
    world.wait(5)
    assert world.agent.add_evidence(escalation, step("charge", check(then_seen)))["state"] == "open"
    assert world.reviewer.add_evidence(escalation, step("charge", by_hand(then_seen)))["outcome"] == outcome


def test_a_check_that_finds_a_duplicate_differs(world):
    refused = world.agent.hand_over(handoff(step("charge", check("present", duplicate=True))), 422)
    assert refused["errors"][0]["path"] == "transaction.steps[0].checks[0].result"


def test_a_person_who_finds_a_second_record_has_not_put_the_first_right(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    for reference in ("ch_1", "ch_2"):
        world.reviewer.add_evidence(escalation, step("charge", by_hand("present", reference=reference)))
    returned = world.agent.carry_out(world.reviewer.decide(escalation, "confirm"))
    assert "2 different records" in why_returned(world, returned)


def timed_out_then_succeeded(world, **fields):
    charge = step("charge", attempt(seconds_ago=3), attempt("succeeded", 1), check("present"), **fields)
    paid = {"id": "paid", "step": "charge", "expected": 1, "observed": 1}
    escalation = world.agent.hand_over(handoff(charge, transaction={"expectations": [paid]}))
    return world.agent.carry_out(world.reviewer.decide(escalation, "confirm"))


@pytest.mark.parametrize("look", ["check", "observation"])
def test_nothing_closes_while_an_earlier_write_can_still_land(world, look):
    def look_again():
        if look == "check":
            return world.agent.add_evidence(escalation, step("charge", check("present")))
        seen = {"id": "paid", "observed": 1, "observed_at": check("present")["at"]}
        return world.agent.add_evidence(escalation, expectations=[seen])

    escalation = timed_out_then_succeeded(world)
    assert "may happen twice" in why_returned(world, escalation)
    world.wait(121)
    assert look_again()["state"] == "open"
    world.wait(1)
    assert world.agent.read(escalation)["state"] == "open"
    assert look_again()["outcome"] == "verified"


def test_a_shared_key_needs_no_such_wait(world):
    assert timed_out_then_succeeded(world, idempotency={"key": "k1"})["outcome"] == "verified"


def test_the_account_and_the_timeline_say_what_was_left_out(world):
    closed = world.agent.carry_out(approve(world, ask(world), refund=False), expectations=observed(0))
    event = world.viewer.events(closed)[-1]
    assert closed["outcome"] == "verified"
    assert "Left out by a reviewer: “Refund”." in closed["account"]
    assert event["text"] == "Left out: “Refund”."
    assert "Every step" not in closed["account"] + event["summary"]
