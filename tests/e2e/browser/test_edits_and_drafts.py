"""In Chromium: a dialog follows what is typed, and unsent text is kept for its author alone."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.desk import Desk
from tests.support.world import handoff

pytestmark = pytest.mark.full

REFUND = {"id": "refund", "name": "Refund", "input": {"amount": 620}, "editable": ["amount"]}


@pytest.fixture(scope="module")
def desk(installation):
    desk = Desk(installation)
    policy = {"kinds": [], "from_amount": {"EUR": "1000"}}
    desk.manager.call("PATCH", f"/queues/{desk.queue}", {"second_approval": policy})
    return desk


def ask(desk, title):
    amount = {"amount": {"value": "620.00", "currency": "EUR"}}
    return desk.agent.hand_over(
        handoff(title=title, reason="approval_required", paused_actions=[REFUND], transaction=amount)
    )


def sign_in_again(page, person):
    page.get_by_label("Email").fill(person.printed["email"])
    page.get_by_label("Password").fill(person.printed["password"])
    page.get_by_role("button", name="Sign in", exact=True).click()
    page.locator("#note").wait_for()
    page.wait_for_load_state("networkidle")


def test_the_heading_the_warning_and_the_button_follow_the_edits(desk, browser):
    escalation, reviewer = ask(desk, "A damaged desk"), desk.sign_in(browser, desk.reviewer)
    page, button = reviewer.page, reviewer.page.locator("#send-decision")
    page.goto(f"{escalation['url']}/decide/approve")
    page.get_by_label("Leave this step out").check()
    expect(button).to_have_text("Go on without these steps")
    page.get_by_label("Leave this step out").uncheck()

    page.goto(escalation["url"])
    reviewer.action("Approve").click()
    # The next key is pressed while the preview of the one before is still on its way.
    held = []
    page.route("**/decide/approve", lambda route: held.append(route), times=1)
    with page.expect_request("**/decide/approve"):
        page.get_by_label("amount", exact=True).fill("62")
    page.get_by_label("amount", exact=True).press_sequentially("00")
    expect(button).to_have_text("Propose it")
    expect(page.locator("#dialog-title")).to_have_text("Approve: Refund (EUR 6,200.00)")
    expect(page.locator("#above-buttons")).to_contain_text("10 times the EUR 620.00")
    reviewer.send("Propose it")

    manager = desk.sign_in(browser, desk.manager)
    manager.page.goto(escalation["url"])
    manager.page.locator("#action-second").click()
    manager.dialog.get_by_role("link", name="Decline").click()
    manager.dialog.get_by_label("Reason").fill("One zero too many")
    manager.send("Decline it")
    page.reload()
    reviewer.action("Approve").click()
    expect(page.locator("#earlier")).to_contain_text("One zero too many")
    expect(page.get_by_label("amount", exact=True)).to_have_value("6200")
    assert reviewer.errors == manager.errors == []


def test_unsent_text_is_kept_for_its_author_and_its_case_until_it_is_sent(desk, browser):
    first, _ = ask(desk, "A torn coat"), ask(desk, "A late lamp")
    reviewer = desk.sign_in(browser, desk.reviewer)
    page = reviewer.page
    note, amount = page.locator("#note"), page.get_by_label("amount", exact=True)
    reviewer.open("A torn coat")
    note.fill("Rang the customer")
    reviewer.action("Approve").click()
    amount.fill("310")
    page.keyboard.press("Escape")
    reviewer.open("A late lamp")
    expect(note).to_have_value("")
    reviewer.open("A torn coat")
    expect(note).to_have_value("Rang the customer")

    # The session ends just as the note is sent.
    page.route("**/changes?*", lambda route: route.fulfill(status=204))
    page.route("**/outage*", lambda route: route.fulfill(status=204))
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Add note").click()
    sign_in_again(page, desk.reviewer)
    expect(note).to_have_value("Rang the customer")
    page.get_by_role("button", name="Add note").click()
    expect(note).to_have_value("")
    page.reload(wait_until="networkidle")
    expect(page.locator("#timeline")).to_contain_text("Rang the customer")
    expect(note).to_have_value("")

    reviewer.action("Approve").click()
    expect(page.locator("#dialog-title")).to_contain_text("EUR 310.00")
    reviewer.dialog.get_by_label("Reason").fill("Half, as agreed")
    desk.manager.do(first, "claim")
    page.locator("#send-decision").click()
    expect(reviewer.dialog).to_contain_text("has claimed this")
    desk.manager.do(first, "release")
    page.reload()
    reviewer.action("Approve").click()
    expect(reviewer.dialog.get_by_label("Reason")).to_have_value("Half, as agreed")
    reviewer.dialog.get_by_role("button", name="Discard it").click()
    expect(page.locator("#dialog-title")).to_contain_text("EUR 620.00")
    page.keyboard.press("Escape")

    note.fill("For my eyes only")
    reviewer.open("A late lamp")
    # Someone else signs in from another tab, and then uses this one without reloading it.
    page.context.clear_cookies()
    other_tab = page.context.new_page()
    other_tab.goto(first["url"])
    sign_in_again(other_tab, desk.manager)
    reviewer.open("A torn coat")
    expect(note).to_have_value("")
    assert "my eyes" not in page.evaluate("JSON.stringify(sessionStorage)")
    assert reviewer.errors == []
