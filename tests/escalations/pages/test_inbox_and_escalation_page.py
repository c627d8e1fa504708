import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.escalations.pages.reading import Page, page_of
from tests.support.world import ago, attempt, check, example, handoff, step


@pytest.mark.parametrize(
    ("name", "headline", "first_action", "disabled"),
    [
        (
            "charge-timed-out",
            "A retry is safe: it cannot happen twice",
            "Retry",
            ["Continue", "Undo"],
        ),
        ("credential-expired", "It did not happen: fix the cause, then a retry is safe", "Retry", []),
        (
            "minimal",
            "Check first: a retry could do it twice",
            "Check again",
            ["Retry", "Continue", "Undo"],
        ),
        ("refund-approval", "The agent is waiting for approval", "Approve", []),
        ("split-truth", "Do not retry: the record does not match", "Undo", ["Retry", "Continue"]),
    ],
)
def test_each_example_leads_with_its_verdict_and_the_fitting_action(
    world, name, headline, first_action, disabled
):
    page = page_of(world.reviewer, world.agent.hand_over(example(name)))
    assert (page.text("#verdict h2"), page.text("#actions .primary b")) == (headline, first_action)
    assert page.texts("#actions [disabled]") == disabled
    assert [reason.split(" is not available")[0] for reason in page.texts(".blocked li")] == disabled


def test_the_page_gives_the_four_answers_and_the_evidence(world):
    page = page_of(world.viewer, world.agent.hand_over(example("charge-timed-out")))
    assert page.texts(".answers section") == [
        "The goal Order 1042 is paid once, its stock is reserved and the customer is told.",
        "Known Reserve stock: happened, checked",
        "Unknown Whether Charge the card happened",
        "Not run yet Send the order confirmation If it runs, it cannot be undone.",
    ]
    for fact in (
        "EUR 1,240.00",
        "Makes it final",
        "ReadTimeout",
        "not reliable",
        "buyer@example.com",
        "checkout policy 7",
        "DESK-OAK",
    ):
        assert fact in page.text("#escalation")
    assert "t-8841" not in page.text()
    assert page.texts("#actions button") == page.texts(".note-form") == []


def test_times_are_in_the_readers_zone(world):
    browser = world.viewer.browser()
    path = f"/escalations/{world.agent.hand_over(handoff(step('charge', attempt())))['id']}"
    for zone, time in (("Asia/Tokyo", "20:50:00 JST"), ("../../etc/passwd", "11:50:00 UTC")):
        browser.cookies["zone"] = zone
        assert time in Page(browser, browser.get(path)).text("#explanation")


def test_the_inbox_puts_the_most_severe_first_then_the_oldest_and_pages(world):
    for number in range(52):
        world.wait(1, sweeping=False)
        world.agent.hand_over(handoff(title=f"No. {number}", severity="critical" if number == 7 else "low"))
    first = Page.open(world.viewer, "/")
    second = Page.open(world.viewer, first.html.select_one(".more a")["href"])
    expected = [f"No. {number}" for number in (7, *range(7), *range(8, 52))]
    assert first.texts(".row-title") + second.texts(".row-title") == expected
    assert first.text("#count-queue-payments") == "52"


def test_a_lists_verdict_lapses_with_time(world):
    world.agent.hand_over(
        handoff(
            step("charge", attempt(), check("absent")), transaction={"authority": {"expires_at": ago(-7200)}}
        )
    )
    for seconds, standing in ((0, "Safe to retry"), (3600, "Check first"), (3600, "Permission expired")):
        world.wait(seconds)
        assert Page.open(world.viewer, "/").text(".row .badge") == standing


def test_new_arrivals_are_counted_and_move_no_row(world):
    world.agent.hand_over(handoff(title="Old"))
    poll = Page.open(world.viewer, "/").html.select_one(".list > [hx-trigger]")["hx-get"]
    world.agent.hand_over(handoff(title="New", severity="critical"))
    changes = Page.open(world.viewer, poll)
    assert (changes.texts(".row-title"), changes.text("#arrivals")) == (["Old"], "Show 1 more")
    Page.open(world.viewer, changes.html.select_one("[hx-trigger]")["hx-get"], 204)


def test_an_open_page_hears_of_news_and_of_a_lapsing_verdict(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    poll = page_of(world.viewer, escalation).html.select_one("#detail > [hx-trigger]")["hx-get"]
    Page.open(world.viewer, poll, 204)
    world.reviewer.do(escalation, "notes", text="Asked the bank")
    changes = Page.open(world.viewer, poll)
    assert "Asked the bank" in changes.text("#timeline")
    world.wait(3601, sweeping=False)
    assert "Check first" in Page.open(world.viewer, changes.html.select_one("[hx-trigger]")["hx-get"]).text(
        "#verdict"
    )


def test_queries_do_not_grow_with_rows(world):
    browser = world.reviewer.browser()

    def queries(count):
        for _ in range(count):
            steps = [step(f"s{n}", attempt(), check("absent")) for n in range(count)]
            escalation = world.agent.hand_over(
                handoff(*steps, paused_actions=[{"id": n} for n in range(count)])
            )
            world.reviewer.decide(escalation, "verify")
        for n in range(count):
            world.reviewer.add_evidence(
                escalation, step(f"s{n}", check("absent", method="manual", detail="Looked"))
            )
        with CaptureQueriesContext(connection) as captured:
            Page(browser, browser.get(f"/escalations/{escalation['id']}"))
        return len(captured)

    assert queries(1) == queries(6)


def test_five_thousand_attempts_open_short_and_page_back(world):
    attempts = [attempt(seconds_ago=6000 - n, error=f"try {n}") for n in range(5000)]
    page = page_of(world.viewer, world.agent.hand_over(handoff(step("charge", *attempts))))
    assert page.size < 60_000
    assert page.texts(".step pre") == [f"try {n}" for n in range(4992, 5000)]
    earlier = Page.open(world.viewer, page.html.select_one(".step .more button")["hx-get"])
    assert earlier.texts("pre") == [f"try {n}" for n in range(4892, 4992)]


@pytest.mark.parametrize(
    "where", ["title", "summary", "state_snapshot", "input", "destination", "expected", "steps"]
)
def test_a_two_mebibyte_handoff_opens_short_with_a_way_to_the_rest(world, where):
    big = "word " * 400_000 + "THE END"
    body = {
        "input": handoff(step("charge", attempt(), input={"text": big})),
        "destination": handoff(paused_actions=[{"id": "mail", "destination": big}]),
        "expected": handoff(transaction={"expectations": [{"id": "e", "expected": big}]}),
        "steps": handoff(*(step(n, attempt(), input=big[-10_000:]) for n in range(200))),
    }.get(where) or handoff(**{where: big})
    page = page_of(world.reviewer, world.agent.hand_over(body))
    assert page.size < 250_000
    assert "THE END" not in page.text()
    assert "THE END" in Page.open(world.viewer, page.html.select_one("a[href*='/whole/']")["href"]).text()
