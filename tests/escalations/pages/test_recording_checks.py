"""When a check that a reviewer records is taken to have been made."""

from tests.escalations.pages.reading import page_of
from tests.support.world import attempt, handoff, states, step

NOT_FOUND = {"result": "absent", "detail": "The dashboard"}


def checked_at(world, escalation):
    return [each["at"] for each in world.agent.read(escalation)["transaction"]["steps"][0]["checks"]]


def test_a_check_is_dated_when_it_is_saved_unless_a_time_is_typed(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(seconds_ago=0))))
    form = page_of(world.reviewer, escalation, "/check")
    assert "check again after that time" in form.text()
    world.wait(600)
    form.submit({"When you looked": "2026-03-02T12:01"}, **NOT_FOUND)
    assert states(world.agent.read(escalation)) == {"charge": "unresolved"}

    form = page_of(world.reviewer, escalation, "/check")
    world.wait(60)
    form.submit(**NOT_FOUND)
    assert checked_at(world, escalation) == ["2026-03-02T12:01:00Z", "2026-03-02T12:11:00Z"]
    assert states(world.agent.read(escalation)) == {"charge": "absent"}


def test_saving_twice_does_not_date_a_check_after_an_attempt_that_arrived_meanwhile(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    form = page_of(world.reviewer, escalation, "/check")
    world.wait(60)
    world.agent.add_evidence(escalation, step("charge", attempt(seconds_ago=0)))
    world.wait(600)
    refused = form.submit(status=409, **NOT_FOUND)
    assert "while this was open" in refused.text("[role=alert]")
    refused.submit()
    assert checked_at(world, escalation) == ["2026-03-02T12:00:00Z"]
    assert states(world.agent.read(escalation))["charge"] != "absent"


def test_a_start_on_another_case_of_the_transaction_also_keeps_the_earlier_time(world):
    body = {"transaction": {"id": "order"}}
    first = world.agent.hand_over(handoff(step("charge", attempt("rejected")), **body))
    second = world.agent.hand_over(handoff(step("charge"), failed_step="charge", **body))
    form = page_of(world.reviewer, first, "/check")
    world.wait(30)
    world.agent.start(world.colleague.decide(second, "retry"))
    refused = form.submit(status=409, **NOT_FOUND)
    assert refused.control("When you looked")["value"] == "2026-03-02T12:00:00"

    refused.submit({"When you looked": ""})
    assert checked_at(world, first) == ["2026-03-02T12:00:30Z"]
