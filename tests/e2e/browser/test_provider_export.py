"""A provider's workbook, uploaded in Chromium."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.e2e.api.callers import add_team
from tests.e2e.browser.person import Operator
from tests.escalations.storms.exporting import workbook

pytestmark = pytest.mark.full

HEADER = (
    "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Statement Descriptor,Status,Description"
)


@pytest.fixture
def team(installation):
    """A manager and an agent, on a queue of their own."""
    return add_team(installation)


def hand_over(agent, order, amount, at, *earlier_steps, currency="EUR"):
    charge = {"id": "charge", "system": "cards", "attempts": [{"at": at.isoformat(), "outcome": "timeout"}]}
    transaction = {
        "references": {"order": order},
        "amount": {"value": amount, "currency": currency},
        "steps": [*earlier_steps, charge],
    }
    body = {"key": order, "title": "A charge timed out", "failed_step": "charge", "transaction": transaction}
    agent.hand_over(body)


def send(page, name, content):
    page.get_by_label("The export, as CSV or .xlsx").set_input_files(
        {"name": name, "mimeType": "", "buffer": content}
    )
    page.get_by_role("button", name="Read the file").click()


def test_a_workbook_that_a_spreadsheet_changed_unlocks_no_second_charge(browser, team):
    at = datetime.now(UTC) - timedelta(minutes=20)

    def paid(charge, order, amount, refunded="0", minutes=0, currency="eur"):
        created = f"{at + timedelta(minutes=minutes):%Y-%m-%d %H:%M:%S}"
        return f"{charge},{created},{amount},{refunded},{currency},true,ACME SHOP,Paid,{order}"

    rows = [
        paid("ch_new", "9001", "12", minutes=15),
        paid("ch_1", "4100200300400510", "25"),
        paid("ch_2", "4100200300400520", "25"),
        paid("ch_3", "Nov-26", "80"),
        paid("ch_dep", "6001", "50"),
        paid("ch_4", "6002", "40", refunded="10"),
        paid("ch_5", "6003", "40", refunded="40"),
        paid("ch_6", "6005", "45", minutes=-30),
    ]
    found = {"at": (at + timedelta(seconds=5)).isoformat(), "method": "record_read", "result": "present"}
    deposit = {"id": "deposit", "system": "cards", "checks": [found | {"reference": "ch_dep"}]}
    amounts = {"4100200300400510": "25", "4100200300400527": "25", "2026-11": "80"}
    amounts |= {"6002": "40", "6003": "40", "6004": "40", "6005": "45"}
    for order, amount in amounts.items():
        hand_over(team.agent, order, amount, at)
    hand_over(team.agent, "6001", "50", at, deposit)
    operator = Operator(browser, *team.sign_in, timezone_id="America/New_York")
    page = operator.page
    group = next(each for each in team.manager.get("/groups")["items"] if each["count"] == 8)
    page.goto(f"/groups/{group['id']}")
    page.get_by_role("link", name="Upload a provider export").click()
    send(page, "payments.xlsx", b"%PDF-1.7")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("This is a PDF")
    send(page, "payments.xlsx", workbook("\n".join([HEADER, *rows])))
    expect(page.locator("#recognised")).to_contain_text("Stripe")

    page.get_by_label("I state that it is complete").check()
    page.get_by_role("button", name="Preview the matches").click()

    expect(page.locator(".result summary .badge")).to_have_text(
        ["Did happen", "Did not happen", "Does not match", "Undone", "May have happened"]
    )
    expect(page.locator(".result tbody th")).to_have_text(
        ["4100200300400510", "6004", "6002", "6003", "4100200300400527", "2026-11", "6005", "6001"]
    )
    expect(page.locator("#strays tbody tr")).to_contain_text(["4100200300400520", "Nov-26"])
    assert operator.flaws() == {}
    page.get_by_role("button", name="Record 4 checks").click()
    expect(page.locator(".parts .figure")).to_contain_text(["1", "1", "1", "1", "4"])
    expect(page.locator("#part-undone")).to_contain_text("EUR 40.00")
    assert operator.flaws() == {}
    for _ in range(2):
        page.go_back()
        expect(page.get_by_label("The export, as CSV or .xlsx")).to_be_visible()
    assert operator.errors == []


def test_cents_of_forints_rupiahs_and_pesos_match(browser, team):
    at = datetime.now(UTC) - timedelta(minutes=20)
    orders = {"7001": "HUF", "7002": "IDR", "7003": "COP"}
    rows = [f"{order},500000,{currency}" for order, currency in orders.items()]
    for order, currency in orders.items():
        hand_over(team.agent, order, "5000", at, currency=currency)
    page = Operator(browser, *team.sign_in, timezone_id="UTC").page
    groups = team.manager.get("/groups")["items"]
    page.goto(f"/groups/{next(each['id'] for each in groups if 'HUF' in str(each['amounts']))}/export")
    send(page, "payments.csv", "\n".join(["order,amount,currency", *rows, ""]).encode())
    page.get_by_label("Amounts are in").select_option("minor")
    page.get_by_label("Exported at").fill(f"{at + timedelta(minutes=10):%Y-%m-%dT%H:%M}")
    page.get_by_role("button", name="Preview the matches").click()

    expect(page.locator(".result summary .badge")).to_have_text(["Did happen"])
    expect(page.locator(".result tbody th")).to_have_text(list(orders))
