"""Every number against its value on paper, and against the list that it links to."""

import random
import statistics
from datetime import date

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from escalations.domain.periods import DAY, Period
from escalations.pages.reports import query as asking
from escalations.reports.definitions import DEFINITIONS
from tests.escalations.pages.reading import Page
from tests.escalations.reports.conftest import close, timed_out
from tests.support.world import handoff

DAYS = "/reports?from=2026-03-02&to=2026-03-04"
GROUPINGS = ("queue", "workflow", "system", "agent", "period")


def rows(page, selector):
    return [
        " | ".join(" ".join(cell.get_text().split()) for cell in row.select("th, td"))
        for row in page.html.select(f"{selector} tr")
        if row.td
    ]


def read(browser, path, status=200):
    return Page(browser, browser.get(path), status)


def listed(browser, url):
    """The rows of the list at a figure's address, which also says how many it found."""
    html = browser.get(url).content.decode()
    count = html.count('<a id="row-')
    assert f">{count} found<" in html, url
    return count


def test_the_review(world, paper):
    page = Page.open(world.manager, "/review")
    assert page.texts("#open .figure, #late .figure, #unsigned .figure") == ["3", "3", "2", "2"]
    assert page.texts("#at-stake li") == ["EUR 200.50 across 2 cases", "JPY 3,000 in 1 case"]
    assert page.texts("#pressing li") == [
        "Past the time to claim 2",
        "Not as intended 1",
    ]
    assert page.texts("#ages .figure") == ["1", "0", "0", "2", "0"]
    assert rows(page, "#by-queue") == [
        "payments Owner: manager@example.com | EUR 200.50 | 2 | 2 | 2",
        "refunds Owner: manager@example.com | JPY 3,000 | 1 | 1 | 0",
    ]
    assert rows(page, "#by-assignee") == [
        "Nobody yet Each queue's owner answers for these | EUR 200.50 JPY 3,000 | 3 | 3 | 2"
    ]
    assert [link["href"] for link in page.html.select("#to-sign li p a")] == [
        f"/escalations/{each['id']}" for each in (paper.c, paper.f)
    ]

    world.agent.hand_over(handoff(severity="critical"))
    world.reviewer.do(paper.d, "claim")
    world.wait(24 * 3600)
    page = Page.open(world.manager, "/review?queue=payments")
    assert page.texts("#at-stake li") == ["EUR 200.50 across 2 cases", "No amount in 1 case"]
    assert page.texts("#pressing li")[:3] == [
        "Past the time to close 3",
        "Past the time to claim 2",
        "Urgent and unclaimed 1",
    ]


def test_the_report(world, paper):
    browser = world.manager.browser()
    page = read(browser, DAYS)
    assert page.texts("#arrived .figure") == ["7", "3", "1"]
    assert page.texts("#still-open .figure") == ["3", "EUR 200.50", "JPY 3,000"]
    assert page.texts("#to-claim .figure") == ["40 min", "1 h 42 min", "4"]
    assert page.texts("#to-close .figure") == ["1 h 10 min", "1 h 51 min", "4"]
    assert rows(page, "#flow") == ["Mon 2 Mar | 3 | 2 | 1", "Tue 3 Mar | 2 | 1 | 2", "Wed 4 Mar | 2 | 1 | 3"]
    assert page.texts("#outcomes :is(th, .figure)") == [
        "Completed",
        "1",
        "Completed, not checked",
        "1",
        "Settled by hand",
        "1",
        "Closed without an answer",
        "1",
    ]
    assert page.texts("#patterns :is(th, .figure)") == ["Done twice", "1", "Systems disagree", "1"]
    assert page.texts("#remediations thead th") == ["Decision", "Carried out", "Failed"]
    assert rows(page, "#remediations") == ["Retry | 1 | 1", "Continue | 1 | 0"]

    payments = "5 | 2 | 3 | 1 | 20 min / 1 h 40 min | 50 min / 1 h 46 min"
    refunds = "2 | 1 | 0 | 0 | 1 h / 1 h | 1 h 30 min / 1 h 30 min"
    unnamed = "(none) | 1 | 0 | 0 | 0 | 2 h / 2 h | 2 h / 2 h"
    assert {by: rows(read(browser, f"{DAYS}&by={by}"), "#groups") for by in GROUPINGS} == {
        "queue": [f"payments | {payments}", f"refunds | {refunds}"],
        "agent": [f"checkout | {payments}", f"billing | {refunds}"],
        "workflow": [
            "checkout | 4 | 2 | 3 | 1 | 15 min / 19 min | 40 min / 48 min",
            f"returns | {refunds}",
            unnamed,
        ],
        "system": [
            "cards | 4 | 2 | 2 | 1 | 35 min / 55 min | 1 h / 1 h 24 min",
            "bank | 2 | 1 | 1 | 0 | 20 min / 20 min | 50 min / 50 min",
            unnamed,
        ],
        "period": [
            "Mon 2 Mar | 3 | 0 | 1 | 1 | 20 min / 52 min | 50 min / 1 h 22 min",
            "Tue 3 Mar | 2 | 2 | 2 | 0 | None yet | None yet",
            "Wed 4 Mar | 2 | 1 | 0 | 0 | 2 h / 2 h | 2 h / 2 h",
        ],
    }
    # The backlog of a past day counts what arrived before the period, and what has closed since.
    assert rows(read(browser, "/reports?from=2026-03-03&to=2026-03-03"), "#flow") == ["Tue 3 Mar | 2 | 1 | 2"]
    browser.cookies["zone"] = "Asia/Tokyo"
    assert rows(read(browser, DAYS), "#flow") == [
        "Mon 2 Mar | 2 | 2 | 0",
        "Tue 3 Mar | 3 | 1 | 2",
        "Wed 4 Mar | 2 | 1 | 3",
    ]


def test_every_number_is_the_length_of_its_list(world, paper):
    world.agent.hand_over(handoff(severity="critical"))
    world.reviewer.do(paper.d, "claim")
    browser, counts = world.manager.browser(), {}
    browser.cookies["zone"] = "America/New_York"
    days = "/reports?from=2026-03-02"
    for path in ("/review", "/review/reconciliation", *(f"{days}&by={by}" for by in GROUPINGS)):
        page = read(browser, path)
        counts |= {link["href"]: int(link["data-count"]) for link in page.html.select("a.figure")}
        assert {bar["href"] for bar in page.html.select(".plot a")} <= counts.keys()
    assert len(counts) > 90
    assert {url: listed(browser, url) for url in counts} == counts


def test_a_recurring_failures_numbers_are_on_the_review_and_lead_to_their_lists(world):
    def fail(**fields):
        return world.agent.hand_over(handoff(timed_out(), **fields))

    close(world.reviewer, fail(), "attested")
    world.wait(30 * 86400)
    for days in (0, 0, 7):
        fail()
        world.wait(days * 86400)
    fail(reason="approval_required")
    fail()
    world.other_agent.hand_over(handoff(timed_out()))
    world.wait(1)

    review = Page.open(world.manager, "/review")
    assert review.text("#recurring tbody th").endswith("payments · yours")
    assert review.texts("#recurring .figure") == ["5", "4"]
    page = Page.open(world.viewer, review.html.select_one("#recurring tbody th a")["href"])
    assert page.texts(".facts .figure") == ["1", "3", "5", "4"]
    assert [listed(page.browser, link["href"]) for link in page.html.select("a.figure")] == [1, 3, 5, 4]
    assert not Page.open(world.outsider, "/review").html.select("#recurring")


def test_totals_count_the_groups_that_are_not_shown(world, monkeypatch):
    monkeypatch.setattr(asking, "_USUAL_ROWS", 2)
    for minutes, workflow in enumerate("abbccc", 1):
        escalation = world.agent.hand_over(handoff(transaction={"workflow": workflow}))
        world.wait(60 * minutes, sweeping=False)
        world.reviewer.do(escalation, "claim")
    page = Page.open(world.manager, "/reports?by=workflow")
    assert page.texts("#groups tbody th") == ["c", "b"]
    assert page.texts("#to-claim .figure")[2] == page.text("#arrived .big") == "6"
    more = read(page.browser, page.html.find("a", string="Show more")["href"])
    assert more.texts("#groups tbody th") == ["c", "b", "a"]
    assert "Only the" not in more.text("#groups")
    waits = world.manager.get("/reports/summary")["seconds_to_claim"]
    assert waits == {"count": 6, "median": 210, "p90": 330}


def test_percentiles_are_those_of_the_standard_library_for_any_number_of_cases(world):
    dice, waits = random.Random(1), []
    for _ in range(12):
        escalation = world.agent.hand_over(handoff())
        waits.append(dice.choice([0, 7, dice.randrange(100), dice.randrange(40 * 3600)]))
        world.wait(waits[-1], sweeping=False)
        world.reviewer.do(escalation, "claim")
        deciles = statistics.quantiles(waits if waits[1:] else waits * 2, n=10, method="inclusive")
        expected = {"count": len(waits), "median": deciles[4], "p90": deciles[8]}
        assert world.manager.get("/reports/summary")["seconds_to_claim"] == pytest.approx(expected)


def test_the_summary(world, paper):
    assert world.manager.get("/reports/summary") == {
        "arrived": 7,
        "open": 3,
        "at_stake": {"EUR": "200.50", "JPY": "3000"},
        "missed": 3,
        "needs_sign_off": 2,
        "retry_unneeded": 1,
        "sample": 0,
        "seconds_to_claim": {"count": 4, "median": 2400, "p90": 6120},
        "seconds_to_close": {"count": 4, "median": 4200, "p90": 6660},
        "outcomes": {"verified": 1, "reported": 1, "attested": 1, "unknown": 1},
        "patterns": {"duplicate_commitment": 1, "split_truth": 1},
        "remediations": {"retry": {"succeeded": 1, "failed": 1}, "confirm": {"succeeded": 1}},
    }
    arrivals = {
        "queue=Refunds": 2,
        "from=2026-03-03": 4,
        "to=2026-03-03": 5,
        "from=2026/3/2&to=2026-03-02T12:30:00Z": 1,
        "from=2026-03-02T13:30:00+01:00": 6,
        "from=1772454600": 6,
        "from=2027-01-01": 0,
    }
    for query, count in arrivals.items():
        assert world.manager.get(f"/reports/summary?{query}")["arrived"] == count, query

    for query in ("from=yesterday", "to=2026-02-30", "to=9999-12-31", "from=2026-03-02T12:00:00"):
        assert world.manager.get(f"/reports/summary?{query}", 422)["errors"][0]["path"] == query.split("=")[0]


def test_a_manager_learns_nothing_of_another_queue(world, paper):
    """One of the two may read the other's queue, and the other has no grant on theirs."""
    pages = ["/review", "/review/reconciliation", *(f"{DAYS}&by={by}" for by in GROUPINGS)]
    routes = ["/reports/summary", "/exports/escalations.csv", "/exports/escalations.jsonl"]

    def everything(person):
        browser = person.browser()
        return [
            *(read(browser, path).text("main") for path in pages),
            *(person.request("GET", path).getvalue().decode() for path in routes),
            browser.post("/export?view=all").getvalue().decode(),
        ]

    seen = everything(world.manager)
    assert [word for word in ("ecret", "GBP", "helpdesk", "support") if word in "".join(seen)] == []
    theirs = everything(world.outsider)
    assert "secret-flow" in theirs[-1]
    assert [word for word in ("payments", "refunds", "EUR", "checkout") if word in "".join(theirs)] == []

    world.other_agent.hand_over(handoff())
    assert everything(world.manager) == seen
    for route in routes:
        world.manager.get(f"{route}?queue=support", 403)
        assert world.outsider.get(f"{route}?queue=payments", 404) == world.outsider.get(
            f"{route}?queue=no", 404
        )
    for path in ("/review", "/reports", "/review/reconciliation"):
        real, missing = (
            Page.open(world.outsider, f"{path}?queue={slug}", 404) for slug in ("payments", "nothing")
        )
        assert real.text("main").replace("payments", "nothing") == missing.text("main")

    # What is transferred takes its numbers along, and does not say where it came from.
    world.person("administrator", admin=True).do(paper.g, "transfer", queue="support", reason="Theirs")
    assert "JPY" not in "".join(everything(world.manager))
    record = Page.open(world.outsider, f"/escalations/{paper.g['id']}/record").text()
    theirs = "".join([*everything(world.outsider), record])
    assert ("JPY" in theirs, "refunds" in theirs) == (True, False)


def test_queries_do_not_grow_with_the_escalations(world, paper):
    browser = world.manager.browser()

    def queries():
        with CaptureQueriesContext(connection) as made:
            for path in ("/review", "/review/reconciliation", "/reports?by=workflow"):
                read(browser, path)
        return len(made)

    before = queries()
    for number in range(4):
        posted = {"workflow": f"flow-{number}"}
        world.agent.hand_over(handoff(transaction=posted, reason="reconciliation_failed"))
    assert queries() == before


def test_an_empty_report_and_bad_dates_say_what_to_do(world):
    browser = world.manager.browser()
    assert "Choose a longer period" in read(browser, "/reports").text(".empty")
    assert "No open case is late" in read(browser, "/review").text("#pressing")
    assert (
        read(browser, "/reports?from=2026-03-09", 422).text("main [role=alert]")
        == "From: This is after today."
    )
    assert "no such date" in read(browser, "/reports?to=2026-02-30", 422).text("main [role=alert]")
    world.agent.hand_over(handoff())
    assert read(browser, "/reports?from=1970-01-01&to=9000-01-01&by=period").text("#arrived .big") == "1"


def test_a_day_on_which_the_clocks_change_is_still_one_day(world):
    # New York's 8 March has 23 hours, and ends at 04:00 UTC on the 9th.
    world.wait((6 * 24 + 15.5) * 3600)
    for _ in range(2):
        world.agent.hand_over(handoff())
        world.wait(3600)
    browser = world.manager.browser()
    browser.cookies["zone"] = "America/New_York"
    flows = rows(read(browser, "/reports?from=2026-03-08"), "#flow")
    assert flows == ["Sun 8 Mar | 1 | 0 | 1", "Mon 9 Mar | 1 | 0 | 2"]


@given(st.dates(date(1970, 1, 1), date(2100, 1, 1)), st.integers(0, 5000), st.sampled_from([14, 92]))
def test_the_parts_of_a_period_cover_each_day_once(first, length, most):
    period = Period(first, first + length * DAY)
    parts = period.parts(most)
    assert len(parts) <= most
    assert [part.first for part in parts] == [first, *(part.last + DAY for part in parts[:-1])]
    assert parts[-1].last == period.last


def test_a_figures_words_open_its_cases_and_each_page_links_to_the_definitions(world, paper):
    browser = world.manager.browser()
    for path in ("/review", DAYS, "/review/reconciliation"):
        page = read(browser, path)
        terms = page.html.select("a.term")
        assert terms
        assert {term["href"] for term in terms} <= {figure["href"] for figure in page.html.select("a.figure")}
        assert page.html.find("a", string="What the numbers mean")["href"].startswith("/reports/definitions")
    shown = read(browser, "/reports/definitions").html.get_text()
    assert [name for name, meaning in DEFINITIONS.values() if name + meaning not in shown] == []
