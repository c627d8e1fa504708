"""Money by person and by queue, the spreadsheet of a report, and filters that follow a manager's links."""

import random
from collections import Counter
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

import pytest

from escalations.http import export
from escalations.models import Escalation, RecurringFailure
from tests.escalations.pages.reading import Page
from tests.escalations.reports.conftest import about, close, timed_out
from tests.escalations.reports.test_audit import table
from tests.escalations.reports.test_numbers import DAYS, read, rows
from tests.support.world import handoff


def sums(exported, column):
    totals = Counter()
    for row in exported:
        totals[row["currency"]] += Decimal(row[column] or 0)
    return +totals


def test_each_amount_on_review_is_the_sum_of_its_list(world, monkeypatch):
    monkeypatch.setattr(export, "_PAGE_SIZE", 3)
    dice = random.Random(1)
    for number in range(10):
        posted = about(
            "checkout", f"{dice.randint(-900, 900)}.25", dice.choice(["EUR", "USD"]), id=f"t{number}"
        )
        for _ in range(dice.randint(1, 3)):
            escalation = world.agent.hand_over(handoff(timed_out(), transaction=posted))
            if person := dice.choice([None, world.reviewer, world.colleague]):
                person.do(escalation, "claim")
                if dice.random() < 0.3:
                    close(person, escalation, "unknown")
    page = Page.open(world.manager, "/review")
    assert [each["id"] for each in page.html.select("section.panel")][:2] == ["by-assignee", "by-queue"]
    assert "once in the total" in page.text("#by-assignee")
    amounts = page.html.select(".stakes a")
    assert len(amounts) == 10
    for link in amounts:
        currency, shown = link.get_text().replace(",", "").split()
        exported = table(page.browser.post(f"/export{link['href'][1:]}"))
        assert len(exported) == int(link["data-count"])
        each_once = {row["transaction"]: abs(Decimal(row["amount"])) for row in exported}
        assert sum(each_once.values()) == Decimal(shown)
        assert sums(exported, "at_stake") == {currency: Decimal(shown)}


def asking_to_refund(world):
    refund = {"id": "refund", "input": {"amount": 620}, "editable": ["amount"]}
    posted = about("returns", "620", "EUR", id="return-1")
    return world.agent.hand_over(
        handoff(transaction=posted, reason="approval_required", paused_actions=[refund])
    )


def assert_at_stake(world, escalation, amount, edited):
    """Assert that Review, Reports, the group, the summary, the CSV and the API all give these amounts."""
    counted = edited or amount
    assert Page.open(world.manager, "/review").text("#at-stake a.figure") == f"EUR {counted}.00"
    assert Page.open(world.manager, "/reports").texts("#still-open .stakes a") == [f"EUR {counted}.00"]
    assert Decimal(world.manager.get("/reports/summary")["at_stake"]["EUR"]) == counted
    cause = Escalation.objects.get(pk=escalation["id"]).cause
    assert f"EUR {counted}.00" in Page.open(world.manager, f"/groups/{cause}").text("#whole")
    row = table(world.manager.request("GET", "/exports/escalations.csv"))[-1]
    cells = [row[name] for name in ("amount", "edited_amount", "at_stake")]
    assert [Decimal(cell) if cell else None for cell in cells] == [amount, edited, counted]
    shown = world.manager.read(escalation)["transaction"]
    values = [shown[name] and Decimal(shown[name]["value"]) for name in ("amount", "edited_amount")]
    assert values == [amount, edited]


def test_an_edited_amount_is_at_stake_until_the_edit_is_cancelled(world):
    escalation = asking_to_refund(world)
    decided = world.reviewer.decide(escalation, "approve", edits={"refund": {"amount": 310}})
    assert_at_stake(world, escalation, 620, 310)
    world.reviewer.post(f"/remediations/{decided['id']}/cancel", {})
    assert_at_stake(world, escalation, 620, None)


def test_a_larger_amount_from_the_agent_replaces_an_earlier_edit(world):
    escalation = asking_to_refund(world)
    world.agent.start(world.reviewer.decide(escalation, "approve", edits={"refund": {"amount": 310}}))
    assert_at_stake(world, escalation, 620, 310)
    world.agent.hand_over(handoff(timed_out(), transaction=about("returns", "900", "EUR", id="return-1")))
    assert_at_stake(world, escalation, 900, None)


def test_an_edit_below_the_threshold_still_needs_a_second_person(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"from_amount": {"EUR": "500"}}})
    escalation = asking_to_refund(world)
    for _ in range(2):
        proposed = world.reviewer.decide(escalation, "approve", edits={"refund": {"amount": 310}})
        assert proposed["state"] == "proposed"
        assert_at_stake(world, escalation, 620, 310)
        world.reviewer.post(f"/remediations/{proposed['id']}/cancel", {})


def test_a_reports_export_has_its_days_and_its_totals(world, paper):
    browser = world.manager.browser()
    browser.cookies["zone"] = "Asia/Tokyo"
    page = read(browser, "/reports?from=2026-03-03&to=2026-03-04")
    exported = table(browser.post(page.html.select_one("form.exporting")["action"], {"csv": ""}))
    assert [row.split(" | ")[1] for row in rows(page, "#flow")] == ["3", "2"]
    assert Counter(row["arrived_day"] for row in exported) == {"2026-03-03": 3, "2026-03-04": 2}
    assert page.texts("#still-open .stakes a") == ["EUR 200.50", "JPY 3,000"]
    assert sums(exported, "at_stake") == {"EUR": Decimal("200.50"), "JPY": 3000}
    assert sums(exported, "amount_counted_once") == {"EUR": Decimal("200.50"), "JPY": 3000, "USD": 20}
    wanted = ("created_at", "arrived_local", "closed_local", "time_zone", "outcome_in_words")
    assert [exported[-1][name] for name in wanted] == [
        *("2026-03-02T23:30:00Z", "2026-03-03 08:30:00", "2026-03-03 10:00:00"),
        *("Asia/Tokyo", "Settled by hand"),
    ]


def test_links_from_a_filtered_report_keep_its_filters(world, paper):
    browser = world.manager.browser()
    for path in (DAYS, "/review?", "/review/reconciliation?"):
        page = read(browser, f"{path}&queue=refunds&workflow=returns")
        links = page.html.select("main a[href^='/']:not(.tag), #menu a[href^='/rev'], #menu a[href^='/rep']")
        for href in (link["href"] for link in links if not link["href"].startswith("/escalations/")):
            query = parse_qs(urlsplit(href).query)
            assert (query["queue"], query["workflow"]) == (["refunds"], ["returns"]), href
    report = read(browser, "/reports?queue=refunds&from=2026-03-04")
    compared = read(browser, report.html.select_one("#patterns p a")["href"])
    assert compared.text("#found .figure") == "1"
    assert "Arrived from: 2026-03-04" in compared.text("main")


def test_signing_off_in_one_queue_returns_to_that_queue(world, paper):
    review = Page.open(world.manager, "/review?queue=refunds")
    screen = Page.open(world.manager, review.html.select_one("#to-sign a.button")["href"])
    assert screen.html.select_one("form.preview footer a")["href"] == "/review?queue=refunds"
    again = screen.submit(revision="99", status=409)
    signed = again.browser.post(again.html.select_one("form.preview")["action"], again.typed())
    assert signed["Location"] == "/review?queue=refunds"


def test_a_recurring_failure_says_whether_it_came_back_or_was_reopened_by_hand(world):
    def fail():
        world.agent.hand_over(handoff(timed_out(), transaction={"workflow": "checkout"}))
        world.wait(60)

    def set_to(status):
        world.manager.browser().post(f"{path}/change", {"status": status})
        world.wait(60)

    for _ in range(3):
        fail()
    path = RecurringFailure.objects.get().get_absolute_url()
    set_to("fixed")
    fail()
    assert Page.open(world.viewer, path).text("#reopened").startswith("It came back")
    set_to("fixed")
    set_to("open")
    assert Page.open(world.viewer, path).text("#reopened").startswith("manager@example.com set it back")
    for query, count in (("workflow=checkout&queue=payments", 1), ("workflow=returns", 0)):
        assert len(Page.open(world.manager, f"/recurring?{query}").texts(".failures tbody tr")) == count


@pytest.mark.parametrize("name", ["agent", "workflow", "system"])
def test_a_report_on_a_name_that_nothing_has_is_empty(world, name):
    asking_to_refund(world)
    assert world.manager.get(f"/reports/summary?{name}=unheard-of")["arrived"] == 0
    assert "EUR" not in Page.open(world.manager, f"/reports?{name}=unheard-of").text("main")
    assert table(world.manager.request("GET", f"/exports/escalations.csv?{name}=unheard-of")) == []
