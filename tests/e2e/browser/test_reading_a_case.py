"""What only a browser shows of a case: what is on the first screen, what is cut, and the move to the next."""

import pytest
from playwright.sync_api import expect

from harness.loopback import send
from tests.e2e.browser.person import Operator
from tests.support.world import attempt, check, handoff, step

ADDRESS = "amara.okafor.lindqvist@customers.example.com"
LINES_OF_EACH_PART = """(element) => [...element.childNodes].filter((node) => node.data).map((node) => {
    const range = document.createRange();
    range.selectNodeContents(node);
    return range.getClientRects().length;
})"""
CUT = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText)"


@pytest.mark.full
def test_the_verdict_leads_nothing_is_cut_and_the_next_case_is_announced(browser, installation):
    reader = installation.add("reviewer", "reader@example.com")
    installation.add("queue", "reading", "--owner", reader["email"])
    token = installation.add("agent", "reading", "--queue", "reading")["token"]
    for number, result in ((1, "present"), (2, "differs")):
        body = handoff(
            step("charge", attempt(), check(result), name="Charge the card"),
            key=f"order-{number}",
            title=f"Order {number} may or may not have been paid. " * 6,
            summary="The provider did not answer. " * 25,
            paused_actions=[{"id": "mail", "name": "Send the receipt", "destination": ADDRESS}],
            transaction={"id": f"order-{number}", "amount": {"value": "1240", "currency": "EUR"}},
        )
        headers = {"Authorization": f"Bearer {token}"}
        assert (
            send("POST", f"{installation.url}/api/v1/escalations", json=body, headers=headers).status_code
            == 201
        )

    window = {"width": 1280, "height": 800}
    person = Operator(browser, installation.url, reader["email"], reader["password"], viewport=window)
    page, heading = person.page, person.page.locator("#escalation h1")
    expect(page.locator(".row").last).to_contain_text("Unclaimed")
    assert page.locator(".row, .row .line > *").evaluate_all(CUT) == []

    person.open("Order 1")
    page.set_viewport_size({"width": 390, "height": 664})
    expect(heading).to_have_text("“Charge the card” happened")
    verdict, actions = person.verdict.bounding_box(), page.locator("#actions").bounding_box()
    assert verdict["y"] + verdict["height"] <= actions["y"]
    assert page.get_by_text(ADDRESS).first.evaluate(LINES_OF_EACH_PART) == [1, 1]
    expect(person.action("Stop")).to_be_hidden()
    page.get_by_role("button", name="More", exact=True).click()
    expect(person.action("Stop")).to_be_in_viewport(ratio=1)

    person.act("Continue", "Continue now")
    expect(heading).to_have_text("“Charge the card” happened, but not as intended")
    expect(heading).to_be_focused()
    expect(heading).to_have_accessible_description("Next case. You have not decided this one.")
    expect(page.get_by_role("status").filter(has_text="You decided: Continue")).to_contain_text("order-1")
    expect(person.verdict.get_by_role("heading")).to_be_in_viewport(ratio=1)
    assert person.flaws() == {}

    page.locator(".row").filter(has_text="Order 1").click()
    expect(heading).to_have_text("“Charge the card” is with the agent")
    expect(page.locator("#next-case")).to_be_hidden()
    expect(page.locator(".decided")).to_have_count(0)
    assert person.errors == []
