"""What a decision counts as, in Chromium: the buttons, the previews and the amount at stake."""

import pytest
from playwright.sync_api import expect

from loose_ends_client import LooseEnds
from tests.e2e.browser.desk import Desk

pytestmark = pytest.mark.full

PAYOUT = {"id": "payout", "name": "Pay the seller", "input": {"amount": 100}, "editable": ["amount"]}


@pytest.fixture(scope="module")
def desk(installation):
    return Desk(installation)


def test_a_confirm_that_edits_a_paused_action_is_proposed_at_the_larger_amount(desk, browser):
    for value in ("10", "9000"):
        transaction = {"id": "order", "amount": {"value": value, "currency": "EUR"}}
        escalation = desk.hand_over(PAYOUT | {"needs_approval": False}, transaction=transaction)
    manager = desk.sign_in(browser, desk.manager)
    manager.page.goto(escalation["url"])
    expect(manager.page.locator("#escalation .money")).to_have_text("EUR 9,000.00")
    manager.action("Continue").click()
    expect(manager.dialog.get_by_role("button", name="Continue now")).to_be_enabled()

    manager.dialog.get_by_label("amount").fill("900000")
    expect(manager.dialog).to_contain_text("Nothing runs until someone else approves.")
    expect(manager.dialog).to_contain_text("counts as Approve")
    assert manager.flaws() == {}
    manager.send("Propose it")
    assert desk.agent.read(escalation)["remediation"]["state"] == "proposed"
    assert manager.errors == []


def test_a_grant_to_confirm_is_told_why_it_cannot_pay(desk, browser):
    with desk.site.connect() as database:
        database.execute(
            "UPDATE reviewers_reviewergrant SET kinds = '{verify,confirm}' "
            "WHERE user_id = (SELECT id FROM reviewers_reviewer WHERE email = %s)",
            [desk.reviewer.printed["email"]],
        )
    reviewer = desk.sign_in(browser, desk.reviewer)
    reviewer.page.goto(desk.hand_over(PAYOUT)["url"])
    expect(reviewer.action("Continue")).to_be_disabled()
    expect(reviewer.page.locator("#why-confirm")).to_contain_text("does not include that decision")

    reviewer.page.goto(desk.hand_over(PAYOUT | {"needs_approval": False})["url"])
    reviewer.action("Continue").click()
    reviewer.dialog.get_by_label("amount").fill("900000")
    expect(reviewer.dialog).to_contain_text("does not include that decision")
    expect(reviewer.dialog.locator("#send-decision")).to_be_disabled()
    reviewer.dialog.get_by_label("amount").fill("100")
    reviewer.send("Continue now")
    assert reviewer.errors == []


def test_an_action_that_cannot_be_shown_whole_can_only_be_dropped(desk, browser, tmp_path):
    client = LooseEnds(desk.site.url, desk.agent.token, journal=tmp_path / "journal.db")
    letter = {"id": "letter", "name": "Send the letter", "input": {"scan": "x" * 2_200_000, "to": "Anna"}}
    alone, beside = (
        client.escalate(key, "Send it?", reason="approval_required", paused_actions=actions)
        for key, actions in (("alone", [letter]), ("beside", [letter, PAYOUT]))
    )
    manager = desk.sign_in(browser, desk.manager)
    manager.page.goto(alone.data["url"])
    expect(manager.action("Approve")).to_be_disabled()
    expect(manager.page.locator("#why-approve")).to_contain_text("too large to send whole")
    expect(manager.page.locator("#escalation")).to_contain_text("Some evidence was too large to send")
    expect(manager.page.locator("#escalation")).to_contain_text("Anna")
    assert manager.flaws() == {}

    manager.page.goto(beside.data["url"])
    manager.action("Approve").click()
    expect(manager.dialog).to_contain_text("too large to send whole")
    manager.dialog.get_by_role("group", name="Send the letter").get_by_label("Leave this step out").check()
    expect(manager.dialog).to_contain_text("Will not run")
    manager.send("Propose it")
    assert client.escalation("beside").data["remediation"]["edits"] == {"letter": False}
