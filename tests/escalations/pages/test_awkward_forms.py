"""Forms at awkward moments and sizes."""

from datetime import datetime

import pytest

from escalations.pages.dialogs import manual_check
from tests.escalations.pages.reading import page_of
from tests.support.world import ago, attempt, handoff, states, step

# In Berlin, both are 02:30.
TWICE = ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]


def in_berlin(person, escalation, path):
    form = page_of(person, escalation, path)
    form.browser.cookies["zone"] = "Europe/Berlin"
    return form


@pytest.mark.parametrize("now", TWICE)
def test_a_check_can_be_recorded_in_the_hour_that_comes_twice(world, now):
    world.clock.move_to(datetime.fromisoformat(now))
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    form = in_berlin(world.reviewer, escalation, "/check")
    form.submit(result="absent", detail="The dashboard", at="2026-10-25T02:30:00")
    (charge,) = world.agent.read(escalation)["transaction"]["steps"]
    assert (charge["state"], charge["checks"][0]["at"]) == ("absent", now)


@pytest.mark.parametrize(("now", "until"), [("2026-10-24T23:30:00Z", TWICE[0]), TWICE])
def test_a_renewal_ends_when_the_clock_next_shows_that_time(world, now, until):
    world.clock.move_to(datetime.fromisoformat(now))
    escalation = world.agent.hand_over(handoff(transaction={"authority": {"expires_at": ago(1)}}))
    in_berlin(world.manager, escalation, "/renew").submit({"Until": "2026-10-25T02:30", "Reason": "Agreed"})
    assert world.agent.read(escalation)["transaction"]["authority"]["expires_at"] == until


def test_a_check_by_hand_is_refused_if_a_write_is_reported_while_it_is_being_sent(world, monkeypatch):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    form, add_evidence = page_of(world.reviewer, escalation, "/check"), manual_check.add_evidence

    def overtaken(*arguments, **options):
        world.agent.add_evidence(escalation, step("charge", attempt(seconds_ago=300)))
        add_evidence(*arguments, **options)

    monkeypatch.setattr(manual_check, "add_evidence", overtaken)
    refused = form.submit(status=409, result="absent", detail="The dashboard")
    assert "Added 1 attempt" in refused.text("[role=alert]")
    assert states(world.agent.read(escalation)) == {"charge": "submitted"}


def test_paused_actions_with_over_a_thousand_editable_fields_can_be_approved(world):
    fields = {f"field-{number}": "text" for number in range(30)}
    paused = [{"id": number, "input": fields, "editable": list(fields)} for number in range(40)]
    escalation = world.agent.hand_over(handoff(reason="approval_required", paused_actions=paused))
    page_of(world.reviewer, escalation, "/decide/approve").submit()
    run = world.agent.start(world.agent.read(escalation)["remediation"])["run"]
    assert [each["edits"] for each in run] == [{}] * 40


def test_closing_by_hand_counts_the_steps_that_it_does_not_name(world):
    in_doubt = [step(f"charge-{number}", attempt()) for number in range(8)]
    escalation = world.agent.hand_over(handoff(*in_doubt, paused_actions=[{"id": n} for n in range(7)]))
    form = page_of(world.reviewer, escalation, "/close")
    assert form.text(".preview .warn").endswith("charge-4. And 3 more.")
    assert form.text(".preview .facts").endswith("4. And 2 more.")
