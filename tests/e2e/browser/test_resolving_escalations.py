"""Resolving escalations in Chromium, against the demo's real processes and its shop's ledger."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from loose_ends.demo.shop.orders import Fault
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo")).start() as running:
        yield running


@pytest.fixture
def operator(browser, demo):
    person = Operator(browser, demo.url, demo.email, demo.password)
    person.stay_after_deciding()
    yield person
    assert person.errors == []


@pytest.mark.parametrize(
    ("fault", "amount", "found", "action", "button"),
    [
        (Fault.LOST_ANSWER, "EUR 1,240.00", "it happened", "Continue", "Continue now"),
        (Fault.LOST_REQUEST, "USD 858.00", "it did not happen", "Retry", "Retry now"),
    ],
)
def test_a_timed_out_charge_closes_verified_with_one_charge(
    demo, operator, fault, amount, found, action, button
):
    operator.open(amount)
    expect(operator.action("Retry")).to_be_disabled()
    expect(operator.action("Retry")).to_have_accessible_description(re.compile("no duplicate protection"))
    expect(operator.verdict).to_have_css("display", "grid")

    operator.act("Check again", "Ask the agent to check")
    expect(operator.verdict).to_contain_text(found)
    operator.act(action, button)
    expect(operator.verdict).to_contain_text("Closed: completed")
    expect(operator.page.locator(".stages .good")).to_have_count(4)
    expect(operator.page.locator(".row[aria-current=true]")).to_contain_text("Closed: completed")
    assert operator.never_reloaded()
    assert demo.effects(demo.sample(fault)) == ["reservation", "charge", "email"]


def test_one_is_resolved_on_a_phone(browser, demo):
    number = demo.place(Fault.LOST_ANSWER)
    demo.escalation(f"order-{number}")
    person = Operator(browser, demo.url, demo.email, demo.password, viewport={"width": 375, "height": 667})
    person.stay_after_deciding()
    person.open(f"order-{number}")
    person.act("Check again", "Ask the agent to check")
    expect(person.verdict).to_contain_text("it happened")
    expect(person.action("Continue")).to_be_in_viewport(ratio=1)
    person.act("Continue", "Continue now")
    expect(person.verdict).to_contain_text("Closed: completed")
    assert (demo.effects(number), person.errors) == (["reservation", "charge", "email"], [])


def test_a_record_that_differs_is_compensated_last_step_first(demo, operator):
    operator.open("JPY 48,600")
    operator.action("Undo").click()
    expect(operator.dialog.locator(".plan h3")).to_have_text(["Refund the charge", "Release the stock"])
    operator.send("Undo these steps")
    expect(operator.verdict).to_contain_text("Closed: undone")
    assert demo.effects(demo.sample(Fault.DIFFERING_RECORD)) == ["reservation", "charge", "refund", "release"]


def test_two_people_edit_and_approve_a_refund(browser, demo, operator):
    number = demo.sample(Fault.DAMAGED_GOODS)
    operator.open("above the agent's limit")
    operator.action("Approve").click()
    operator.dialog.get_by_label("amount").fill("310.00")
    operator.dialog.get_by_label("amount").press("Enter")
    expect(operator.dialog.locator("ins")).to_contain_text("310.00")
    operator.dialog.get_by_role("group", name="Send an apology").get_by_label("Leave this step out").check()
    expect(operator.dialog).to_contain_text("Send an apology: left out")
    operator.send("Propose it")
    expect(operator.page.locator("#actions")).to_contain_text("A second, different person must approve it")
    assert demo.ledger(number).of("refund") == []

    second = Operator(browser, demo.url, demo.reviewer, demo.password, viewport={"width": 375, "height": 700})
    second.page.get_by_role("button", name="Menu").click()
    second.page.get_by_role("link", name="Second approvals").click()
    second.open("above the agent's limit")
    second.page.get_by_role("link", name="Review the proposal").click()
    expect(second.dialog.locator("del")).to_contain_text("620")
    second.send("Approve and send")
    expect(operator.verdict).to_contain_text("Closed: completed")
    assert demo.ledger(number).total("refund") == Decimal("310.00")
    assert demo.effects(number) == ["reservation", "charge", "email", "refund"]


def test_a_stale_preview_and_a_live_update_both_keep_what_was_typed(demo, operator):
    operator.open("CHF 465.00")
    operator.page.get_by_label("Note", exact=True).fill("Half a thought")
    operator.action("Stop").click()
    operator.dialog.get_by_label("Reason").fill("The customer is away")

    escalation = demo.escalation(f"order-{demo.sample(Fault.EXPIRED_AUTHORITY)}")
    renewal = {"expires_at": "2999-01-01T00:00:00Z", "reason": "She agreed by phone"}
    assert demo.api("POST", f"/escalations/{escalation['id']}/renew", renewal).status_code == 200
    expect(operator.page.locator("#timeline")).to_contain_text("She agreed by phone")
    operator.dialog.get_by_role("button", name="Stop for good").click()
    expect(operator.dialog.get_by_role("alert")).to_contain_text("She agreed by phone")
    expect(operator.dialog.get_by_label("Reason")).to_have_value("The customer is away")

    operator.page.keyboard.press("Escape")
    operator.page.get_by_role("button", name="Add note").click()
    expect(operator.page.locator("#timeline")).to_contain_text("Half a thought")
    expect(operator.page.get_by_label("Note", exact=True)).to_be_empty()


def test_one_is_resolved_by_keyboard_alone_and_the_next_opens(browser, demo):
    number = demo.place(Fault.LOST_ANSWER)
    demo.escalation(f"order-{number}")
    waiting = demo.place(Fault.DIFFERING_RECORD)
    demo.escalation(f"order-{waiting}")
    person = Operator(browser, demo.url, demo.email, demo.password)
    page, keys = person.page, person.page.keyboard

    keys.press("/")
    keys.type(str(number))
    keys.press("Enter")
    expect(page.locator(".row")).to_have_count(1)
    page.go_back()
    page.wait_for_load_state()
    keys.press("Escape")
    rows = page.locator(".row").all_inner_texts()
    for key in ["j"] * (1 + next(n for n, row in enumerate(rows) if f"order-{number}" in row)) + ["j", "k"]:
        keys.press(key)
    expect(page.locator("#title")).to_contain_text(f"order-{number}")
    expect(page.locator(".row.htmx-request")).to_have_count(0)
    keys.press("c")
    expect(page.locator("#overview")).to_contain_text("Claimed by you")
    keys.press("n")
    keys.type("jack is on it")
    keys.press("Control+Enter")
    expect(page.locator("#timeline")).to_contain_text("jack is on it")
    expect(page.get_by_label("Note", exact=True)).to_have_value("")
    keys.press("Escape")

    for fitting in ("Check again", "Continue"):
        expect(page.locator("#actions .primary b")).to_have_text(fitting)
        keys.press("a")
        expect(person.dialog.get_by_role("heading", name=fitting, level=2)).to_be_focused()
        keys.press("Control+Enter")
    expect(page.locator("#followed")).to_contain_text("Closed: completed")
    expect(page.locator("#title")).not_to_contain_text(f"order-{number}")
    assert (demo.effects(number), person.errors) == (["reservation", "charge", "email"], [])
