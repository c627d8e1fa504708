"""Searching, stopping a bulk decision and running its rest, and the questions about used names."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.e2e.api.callers import add_team
from tests.e2e.browser.person import Operator

pytestmark = pytest.mark.full


@pytest.fixture
def team(installation):
    team = add_team(installation)
    at = (datetime.now(UTC) - timedelta(minutes=20)).isoformat()
    for number, customer in enumerate(["lee.kim", "kim.lee", "ann"]):
        steps = [{"id": "charge", "attempts": [{"at": at, "outcome": "not_sent", "error": "No route"}]}]
        team.case = team.agent.hand_over(
            {
                "key": f"order-{number}",
                "title": f"Order {number} was not charged",
                "failed_step": "charge",
                "transaction": {"steps": steps},
                "paused_actions": [{"id": "receipt", "destination": f"{customer}@example.com"}],
            }
        )
    return team


def test_a_search_a_stopped_retry_and_a_used_name(browser, team):
    operator = Operator(browser, *team.sign_in)
    page = operator.page

    page.goto("/?view=mine")
    page.get_by_role("searchbox").fill("lee.kim@example.com")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Show the 1 found elsewhere").click()
    expect(page.locator(".row-title")).to_have_text(["Order 0 was not charged"])
    for query in ("lee.kim@example.com", "route"):
        page.goto(f"/?q={query}")
        page.get_by_text("Save this view").click()
        page.get_by_label("Name of the view").fill("Mine to watch")
        page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("button", name="Replace the old view").click()
    expect(page.locator(".row")).to_have_count(3)

    page.goto(f"/groups/{team.manager.get('/groups')['items'][0]['id']}")
    page.get_by_role("link", name="Retry 3").click()
    operator.send("Retry these 3")
    batch = page.get_by_role("article", name="Retry 3 cases")
    expect(batch).to_contain_text("3 sent to the agent")
    batch.get_by_role("link", name="Stop").click()
    expect(operator.dialog).to_contain_text("3 not started")
    assert operator.flaws() == {}
    operator.send("Stop and cancel the rest")
    expect(batch).to_contain_text("3 cancelled, not run")
    assert team.manager.read(team.case)["assignee"] is None
    batch.get_by_role("link", name="Run the rest").click()
    operator.dialog.get_by_role("button", name="Retry these 3").click()
    expect(page.locator(".items .badge")).to_have_text(["Sent to the agent"] * 3)
    for remediation in team.agent.get("/remediations")["items"]:
        team.agent.carry_out(remediation, "failed", detail="The account is frozen")
    expect(page.locator(".reasons tbody tr")).to_have_text(["3 casesFailedThe account is frozen"])

    page.goto(f"/settings/queues/{team.case['queue']}/runbooks")
    page.set_viewport_size({"width": 390, "height": 700})
    form = page.get_by_role("form", name="Add a runbook")
    for text in ("Ask finance", "password: see vault"):
        form.get_by_label("What to do").fill(text)
        form.get_by_label("Link to more").fill("http://wiki/runbook")
        form.get_by_role("button", name="Add the runbook").click()
    for answer in ("Replace it with what I typed", "It holds no secret"):
        expect(form.get_by_role("alert")).to_be_in_viewport()
        form.get_by_label(answer).check()
        form.get_by_role("button", name="Add the runbook").click()
    expect(page.get_by_label("What to do").first).to_have_value("password: see vault")
    page.get_by_text("Remove the runbook…").click()
    page.get_by_role("button", name="Remove the runbook", exact=True).click()
    expect(page.get_by_label("What to do")).to_have_count(1)
    assert operator.errors == []
