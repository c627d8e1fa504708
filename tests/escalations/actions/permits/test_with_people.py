"""Permits while a person has the transaction, during a remediation, and after a closing."""

import re

import pytest

from tests.support.permits import ask, cases, refused, report, write
from tests.support.world import ago, attempt, check, handoff, step

ORDER = {"id": "order-1"}
CARD, OTHER_CARD = "4242424242424242", "4000056655665556"


def hand_over(world, *steps, **fields):
    return world.agent.hand_over(handoff(*steps, transaction=ORDER, **fields))


def manual(result):
    return check(result, method="manual", detail="In the dashboard.")


@pytest.fixture
def confirmed(world):
    """A charge whose permit ran out, which a person found and told the agent to go on from."""
    ask(world.agent)
    world.wait(60)
    (case,) = cases(world.agent)
    world.reviewer.add_evidence(case, step("charge", manual("present")))
    decision = world.reviewer.decide(case, "confirm")
    assert world.agent.start(decision)["run"] == []
    assert refused(world.agent, "ship", runner="runner-1", remediation=decision["id"]) == "escalated"
    world.agent.report(decision)
    return world.agent.read(case)


def test_a_step_that_a_guard_handed_over_gets_no_permit_and_a_refusal_changes_nothing(world):
    case = hand_over(world, step("charge", attempt(), check("absent"), input={"amount": 9}))
    decision = world.reviewer.decide(case, "retry")
    before = world.agent.read(case)
    assert ask(world.agent, status=409)["escalation_id"] == case["id"]
    assert refused(world.agent, "ship", transaction=ORDER | {"intent": "New"}) == "escalated"
    assert refused(world.agent, remediation=decision["id"]) == "escalated"
    assert world.agent.read(case) == before
    world.agent.carry_out(decision)
    assert refused(world.agent, step("charge", input={"amount": 9})) == "already_applied"
    assert refused(world.agent, step("charge", input={"amount": 10})) == "input_differs"


def test_no_decision_writes_while_a_permit_is_out(world):
    keyed = step("charge", idempotency={"key": "k", "expires_at": ago(-86400)})
    permit = ask(world.agent, keyed)
    case = hand_over(world, step("charge"))
    assert case["verdict"]["reason"] == "key_protects"
    assert "right now" in world.reviewer.decide(case, "retry", 409)["detail"]
    assert refused(world.agent, keyed) == "escalated"
    report(world.agent, permit, "timeout")
    world.reviewer.decide(case, "retry")
    world.wait(600)
    assert len(cases(world.agent)) == 1


def test_a_remediation_gets_permits_for_its_runner_steps_and_approved_input(world):
    agent = world.agent

    def charge(amount, card=CARD):
        return step("charge", input={"card": card, "amount": amount}, editable=["amount"])

    write(agent, charge(900) | {"idempotency": {"key": "k"}}, "rejected")
    case = hand_over(world, step("charge"), step("ship"), reason="rejected", failed_step="charge")
    decision = world.reviewer.decide(case, "retry", edits={"charge": {"amount": 500}})
    instruction = agent.start(decision, "mine")
    mine = {"runner": "mine", "remediation": decision["id"]}
    assert refused(agent, charge(500), runner="mine") == "escalated"
    assert refused(agent, charge(500), remediation=decision["id"]) == "escalated"
    for unapproved in (charge(900), charge(500, OTHER_CARD), charge(500, "[redacted]"), "email"):
        assert refused(agent, unapproved, **mine) == "escalated"
    assert refused(agent, "ship", **mine) == "unsafe"

    permit = ask(agent, charge(500), seconds=3600, **mine)
    assert permit["idempotency_key"] == instruction["run"][0]["idempotency_key"] != "k"
    assert permit["act_before"] == instruction["act_before"]
    report(agent, permit)
    write(agent, "ship", **mine)
    agent.report(decision)
    closed = agent.read(case)
    assert (closed["outcome"], closed["patterns"]) == ("resumed", [])
    assert [len(each["attempts"]) for each in closed["transaction"]["steps"]] == [2, 1]
    assert [each["kind"] for each in agent.events(case)].count("permitted") == 2
    assert ask(agent, charge(900), status=409)["edits"] == {"amount": 500}
    assert refused(agent, charge(500)) == "already_applied"


def test_an_undo_that_a_person_decided_on_gets_a_permit_and_stops_the_transaction(world):
    agent = world.agent
    write(agent, step("charge", compensation="Refund it"), response={"id": "ch_1"})
    write(agent, "ship", "rejected")
    case = hand_over(world, reason="rejected")
    decision = world.reviewer.decide(case, "compensate")
    instruction = agent.start(decision, "mine")
    assert instruction["steps"][0]["reference"] == "ch_1"
    undo = step(instruction["run"][0]["step"], input={"charge": "ch_1"})
    permit = ask(agent, undo, runner="mine", remediation=decision["id"])
    report(agent, permit, checks=[check("present")])
    agent.report(decision)
    assert agent.read(case)["outcome"] == "compensated"
    assert refused(agent) == refused(agent, "ship") == refused(agent, "email") == "escalated"


def test_new_steps_get_permits_after_a_closing_that_went_on(world, confirmed):
    agent, transaction = world.agent, confirmed["transaction"]
    assert (confirmed["state"], transaction["status"], transaction["committed"]) == (
        "closed",
        "running",
        "unknown",
    )
    assert refused(agent) == "already_applied"
    write(agent, "ship", "timeout")
    world.wait(125)
    write(agent, step("ship", check("absent")))
    write(agent, "email")
    assert agent.call("PUT", "/transactions/order-1", {"status": "completed"})["committed"] == "yes"
    world.wait(7200)
    assert [each["in_question"] for each in cases(agent)] == [False]


def test_a_new_step_that_gets_no_result_opens_a_new_case(world, confirmed):
    ask(world.agent, "ship")
    world.wait(60)
    assert [(each["failed_step"], each["state"]) for each in cases(world.agent)] == [
        ("ship", "open"),
        ("charge", "closed"),
    ]


def test_a_late_success_after_a_retry_reopens_the_transaction(world):
    first = ask(world.agent)
    world.wait(200)
    (case,) = cases(world.agent)
    world.reviewer.add_evidence(case, step("charge", manual("absent")))
    decision = world.reviewer.decide(case, "retry")
    world.agent.start(decision, "mine")
    write(world.agent, response={"id": "ch_2"}, runner="mine", remediation=decision["id"])
    world.agent.report(decision)
    world.wait(5)
    report(world.agent, first, response={"id": "ch_1"})
    assert [each["origin"] for each in cases(world.agent)] == ["late_evidence", "silence"]
    assert refused(world.agent, "ship") == "escalated"


@pytest.mark.parametrize("outcome", ["did_not_happen", "attested", "unknown"])
def test_a_closing_by_hand_stops_the_transaction_and_a_withdrawal_does_not_lift_that(world, outcome):
    write(world.agent, outcome="rejected")
    case = hand_over(world, reason="rejected")
    world.reviewer.do(case, "close", outcome=outcome, revision=case["revision"], reason="Told the customer.")
    world.wait(1)
    world.agent.do(hand_over(world, reason="rejected"), "withdraw")
    assert ask(world.agent, status=409)["escalation_id"] == case["id"]
    assert refused(world.agent, "ship") == "escalated"


def test_withdrawing_gives_the_transaction_back_but_approves_nothing(world):
    write(world.agent, outcome="rejected")
    world.agent.do(hand_over(world, reason="rejected", paused_actions=[{"id": "refund"}]), "withdraw")
    write(world.agent)
    assert refused(world.agent, "refund") == "escalated"
    assert len(cases(world.agent)) == 1


@pytest.mark.parametrize("outcome", ["rejected", "timeout"])
def test_a_skipped_step_stays_skipped_and_the_agent_goes_on(world, outcome):
    write(world.agent, outcome=outcome)
    case = hand_over(world, reason="rejected", remediations=["skip"])
    world.agent.carry_out(world.reviewer.decide(case, "skip", reason="On the house."))
    assert refused(world.agent) == "escalated"
    write(world.agent, "ship")


def test_no_page_calls_a_resumed_transaction_complete(world):
    write(world.agent, outcome="timeout")
    case = hand_over(world)
    world.reviewer.add_evidence(case, step("charge", manual("present")))
    browser, here = world.reviewer.browser(), f"/escalations/{case['id']}"
    assert "The agent goes on from here" in browser.get(here).text
    assert "steps that are not shown here" in browser.get(f"{here}/decide/confirm").text

    closed = world.agent.carry_out(world.reviewer.decide(case, "confirm"))
    assert closed["outcome"] == "resumed"
    for text in (closed["account"], browser.get(here).text):
        assert "Closed: handed back to the agent" in text
        assert not re.search("Completed|completed|Every step|Nothing was left out", text)


@pytest.mark.parametrize("how", ["lists its steps first", "says that it is complete"])
def test_an_agent_with_no_more_steps_closes_as_any_other(world, how):
    if how == "lists its steps first":
        world.agent.call("PUT", "/transactions/order-1", {"steps": [step("charge")]}, 201)
    write(world.agent, outcome="not_sent")
    decision = world.reviewer.decide(hand_over(world, reason="rejected"), "retry")
    world.agent.start(decision, "mine")
    write(world.agent, runner="mine", remediation=decision["id"])
    if how == "says that it is complete":
        world.agent.call("PUT", "/transactions/order-1", {"status": "completed"})
    world.agent.report(decision)
    assert cases(world.agent)[0]["outcome"] == "reported"


def test_an_expectation_of_the_end_result_waits_until_the_agent_says_it_is_complete(world):
    write(world.agent, transaction=ORDER | {"expectations": [{"id": "shipped", "expected": True}]})
    case = hand_over(world, failed_step="charge")
    assert world.agent.carry_out(world.reviewer.decide(case, "confirm"))["outcome"] == "resumed"
    write(world.agent, "ship")
    world.agent.call("PUT", "/transactions/order-1", {"status": "completed"})
    assert cases(world.agent)[0]["title"].startswith("Reported complete too early")


@pytest.mark.parametrize("finishes", [True, False])
def test_a_resumed_agent_with_a_due_time_is_watched_again(world, finishes):
    order = ORDER | {"due_at": ago(-100)}
    write(world.agent, transaction=order)
    world.wait(3600)
    world.agent.carry_out(world.reviewer.decide(cases(world.agent)[0], "confirm"))
    write(world.agent, "ship", transaction=order)
    world.wait(899)
    assert len(cases(world.agent)) == 1
    if finishes:
        world.agent.call("PUT", "/transactions/order-1", {"status": "completed"})
    world.wait(1)
    assert len(cases(world.agent)) == (1 if finishes else 2)
