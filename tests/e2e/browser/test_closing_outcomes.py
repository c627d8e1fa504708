"""Doubt, withdrawn checks, edits and drops, as a reviewer reads them in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.e2e.api.callers import add_team
from tests.e2e.browser.person import Operator
from tests.support.world import attempt, check, handoff, step

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def staff(installation):
    team = add_team(installation)
    return team.manager, team.agent


@pytest.fixture
def agent(staff):
    return staff[1]


@pytest.fixture
def operator(browser, installation, staff):
    person = Operator(browser, installation.url, staff[0].printed["email"], staff[0].printed["password"])
    person.stay_after_deciding()
    yield person
    assert person.errors == []


def record(operator, finding):
    operator.action("Record a check").click()
    operator.dialog.get_by_label(finding).check()
    operator.dialog.get_by_label("Where you looked").fill("The dashboard")
    operator.send("Record it")


def test_a_success_that_the_check_misses_asks_a_person_to_look(operator, agent):
    draft = step("draft", attempt("succeeded", response={"id": 9}), check("absent", 60))
    operator.page.goto(agent.hand_over(handoff(draft))["url"])
    expect(operator.verdict).to_contain_text("The check may be wrong")
    expect(operator.action("Retry")).to_be_disabled()
    actions = operator.page.get_by_role("group", name="Actions").get_by_role("button")
    expect(actions.first).to_contain_text("Record a check")
    record(operator, "It did not happen")
    expect(operator.action("Retry")).to_be_enabled()


def test_a_mistaken_check_is_withdrawn_and_nothing_is_refunded(operator, agent):
    charge = step("charge", attempt(), check("absent", 60), name="Charge the card", compensation="Refund")
    operator.page.goto(agent.hand_over(handoff(charge))["url"])
    record(operator, "It happened, as intended")
    expect(operator.action("Undo")).to_be_enabled()

    operator.page.get_by_role("link", name="Withdraw", exact=True).click()
    operator.dialog.get_by_label("Reason").fill("That was another customer's charge.")
    assert operator.flaws() == {}
    operator.send("Withdraw the check")
    expect(operator.verdict).to_contain_text("a check by hand was withdrawn")
    for action in ("Undo", "Continue", "Retry"):
        expect(operator.action(action)).to_be_disabled()
    expect(operator.page.locator(".timeline")).to_contain_text("That was another customer's charge.")
    expect(operator.page.get_by_role("link", name="Withdraw", exact=True)).to_have_count(0)
    assert operator.flaws() == {}


def test_one_refund_does_not_close_two_charges(operator, agent):
    escalation = agent.hand_over(handoff(step("charge", attempt(), compensation="Refund")))
    operator.page.goto(escalation["url"])
    record(operator, "It happened more than once")
    operator.action("Undo").click()
    expect(operator.dialog).to_contain_text("happened more than once")
    operator.send("Undo these steps")
    refund = step("charge:undo", attempt("succeeded", 0), check("present"))
    agent.carry_out(agent.read(escalation)["remediation"], "succeeded", refund)
    expect(operator.page.locator("#gaps")).to_contain_text("Put that right in the system")
    assert operator.flaws() == {}


def ask(agent):
    paused = [
        {"id": "refund", "name": "Refund", "input": {"amount": 9000}, "editable": ["amount"]},
        {"id": "apology", "name": "Apology"},
    ]
    expectations = [
        {"id": "refunded", "description": "Cents refunded", "step": "refund", "expected": 9000},
        {"id": "balance", "description": "Left to pay", "step": "refund", "expected": "10.00"},
    ]
    transaction = {"expectations": expectations}
    return agent.hand_over(
        handoff(reason="approval_required", paused_actions=paused, transaction=transaction)
    )


def test_the_preview_shows_how_expectations_follow_an_edit(operator, agent):
    escalation = ask(agent)
    operator.page.goto(escalation["url"])
    operator.action("Approve").click()
    operator.dialog.get_by_label("amount").fill("3100")
    expected = operator.dialog.locator("#edited-expectations li")
    expect(expected).to_have_text(
        [
            "Cents refunded: 3100 after the edit, in place of 9000.",
            'Left to pay: "10.00" cannot follow the edit, so it will prove nothing.',
        ]
    )
    assert operator.flaws() == {}
    operator.send("Approve and run")

    seen = [{"id": "refunded", "observed": 3100}, {"id": "balance", "observed": "69.00"}]
    agent.carry_out(agent.read(escalation)["remediation"], expectations=seen)
    expect(operator.verdict).to_contain_text("Closed: completed")
    expect(operator.page.get_by_role("row", name="Cents refunded")).to_contain_text("9000 before the edit")
    expect(operator.page.get_by_role("row", name="Left to pay")).to_contain_text("Proves nothing")
    assert operator.flaws() == {}


def test_a_closing_names_what_was_left_out(operator, agent):
    escalation = ask(agent)
    operator.page.goto(escalation["url"])
    operator.action("Approve").click()
    operator.dialog.get_by_role("group", name="Refund").get_by_label("Leave this step out").check()
    expect(operator.dialog.locator("#plan")).to_contain_text("Will not run")
    operator.send("Approve and run")
    agent.carry_out(agent.read(escalation)["remediation"])
    expect(operator.verdict).to_contain_text("Left out: “Refund”.")
    expect(operator.page.locator("#escalation")).not_to_contain_text("Every step")


def test_skip_warns_then_a_check_is_dated_and_decides_the_ending(operator, agent):
    charge = step("charge", attempt(), name="Charge")
    mail = {"id": "mail", "name": "Send the confirmation", "destination": "lee@example.com"}
    page, dialog = operator.page, operator.dialog
    unpaid, paid = (
        agent.hand_over(handoff(charge, paused_actions=[mail], remediations=["skip"])) for _ in range(2)
    )
    page.goto(unpaid["url"])
    operator.action("Skip").click()
    expect(dialog).to_contain_text("It will run “Send the confirmation” for “lee@example.com”.")
    page.keyboard.press("Escape")

    # A typed time just after the attempt is too early to prove anything.
    operator.action("Record a check").click()
    dialog.get_by_label("Not found").check()
    dialog.get_by_label("Where you looked").fill("The dashboard")
    typed = page.evaluate("new Date(Date.now() - 590000).toLocaleString('sv').replace(' ', 'T').slice(0, 16)")
    dialog.get_by_label("When you looked").fill(typed)
    operator.send("Record it")
    expect(page.locator(".timeline")).to_contain_text("not found")
    expect(page.locator("#standing")).to_have_text("“Charge” may have happened")

    for case, finding, fact, ending, other in (
        (unpaid, "Not found", "did not happen", "It did not happen", "It happened"),
        (paid, "It happened, as intended", "happened", "It happened", "It did not happen"),
    ):
        page.goto(case["url"])
        record(operator, finding)
        expect(page.locator("#standing")).to_have_text(f"“Charge” {fact}")
        operator.action("Close by hand").click()
        expect(page.locator("#dialog-subject")).to_contain_text(f"“Charge” {fact}")
        expect(dialog.get_by_role("radio", name=other)).to_be_disabled()
        dialog.get_by_role("radio", name=ending).check()
        dialog.get_by_label("Reason").fill("The agent is gone.")
        operator.send("Close the case")
        expect(operator.verdict).to_contain_text(f"Closed: {ending.lower()}")
        expect(operator.verdict).to_contain_text("Not run: “Send the confirmation”")
