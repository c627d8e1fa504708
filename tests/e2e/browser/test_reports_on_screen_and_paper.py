"""A manager's report in Chromium: its columns at each width and on paper, and its spreadsheet."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.loopback import send
from tests.e2e.browser.person import TOO_WIDE, Operator
from tests.support.world import attempt, check, handoff, step

HEADING_ABOVE = """(cell) => {
    const left = (element) => Math.round(element.getBoundingClientRect().left);
    const headings = [...cell.closest("table").querySelectorAll("thead th")];
    return headings.find((heading) => left(heading) === left(cell)).innerText;
}"""


@pytest.mark.full
def test_a_manager_reads_prints_exports_and_signs_off(browser, installation):
    manager = installation.add("reviewer", "figures@example.com")
    installation.add("queue", "figures", "--owner", manager["email"])
    agent = installation.add("agent", "figures", "--queue", "figures")

    def post(caller, path, **body):
        headers = {"Authorization": f"Bearer {caller['token']}"}
        response = send("POST", f"{installation.url}/api/v1{path}", json=body, headers=headers)
        assert response.status_code < 300, response.text
        return response.json()

    def hand_over(*records):
        amount = {"amount": {"value": "40.50", "currency": "EUR"}}
        return post(agent, "/escalations", **handoff(step("charge", attempt(), *records), transaction=amount))

    for kind, found, outcome in (("retry", "absent", "failed"), ("confirm", "present", "succeeded")):
        path = f"/escalations/{hand_over(check(found))['id']}/remediations"
        decision = post(manager, path, kind=kind, revision=1)
        post(agent, f"/remediations/{decision['id']}/start", runner="one")
        post(agent, f"/remediations/{decision['id']}/result", outcome=outcome)
    settled = f"/escalations/{hand_over()['id']}"
    post(manager, f"{settled}/close", outcome="attested", revision=1, reason="Rang the bank")
    post(agent, f"{settled}/evidence", steps=[step("charge", check("differs"))])

    person = Operator(
        browser, installation.url, manager["email"], manager["password"], timezone_id="Asia/Tokyo"
    )
    page = person.page
    page.goto("/reports?queue=figures")
    for media, width in (("screen", 820), ("screen", 900), ("screen", 960), ("print", 688)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 600})
        assert page.locator("#remediations td.failed").evaluate(HEADING_ABOVE) == "Failed"
        assert not page.evaluate(TOO_WIDE)
    expect(page.locator(".side")).to_be_hidden()
    assert page.locator("main").evaluate("(main) => main.scrollHeight === main.clientHeight")

    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 800})
    with page.expect_download() as download:
        page.get_by_role("button", name="Export for a spreadsheet").click()
    rows = list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert {row["time_zone"] for row in rows} == {"Asia/Tokyo"}
    total = sum(float(row["at_stake"] or 0) for row in rows)
    expect(page.locator("#still-open .stakes")).to_have_text(f"EUR {total:.2f}")

    page.get_by_role("link", name="Review", exact=True).click()
    page.get_by_role("link", name="Read and sign off").click()
    expect(page.locator("#questioned")).to_contain_text("This closing is in question.")
    page.get_by_role("button", name="Sign it off anyway").click()
    expect(page).to_have_url(f"{installation.url}/review?queue=figures")
    assert person.errors == []
