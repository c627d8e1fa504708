"""A closing that later evidence contradicts is marked wherever a manager meets it, and is counted once."""

from importlib import import_module

import pytest
from django.db import connection

from escalations.models import Escalation
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.reports.conftest import about, close, timed_out
from tests.escalations.reports.test_numbers import listed
from tests.support.world import check, handoff, step


def contradict(world, escalation):
    world.wait(60)
    world.agent.add_evidence(escalation, step("charge", check("differs", detail="It says 300")))
    [follow_up] = world.manager.get("/escalations?closed=no")["items"]
    return follow_up


@pytest.fixture
def settled(world):
    posted = handoff(timed_out(), transaction=about("checkout", "30", "EUR"))
    return close(world.reviewer, world.agent.hand_over(posted), "attested")


def test_the_row_the_screen_the_list_and_the_record_say_so(world, settled):
    manager = world.manager
    assert "question" not in Page.open(manager, "/review").text("#to-sign")
    follow_up = contradict(world, settled)

    review = Page.open(manager, "/review")
    assert "This closing is in question." in review.text("#to-sign li")
    assert "1 of them in question" in review.text("#unsigned")
    assert Page.open(manager, "/?view=closed").texts(".row .badge") == ["Closed, now in question"]
    assert manager.read(settled)["in_question"]
    screen = Page.open(manager, review.html.select_one("#to-sign a.button")["href"])
    assert screen.text("#questioned").startswith("This closing is in question.")
    assert screen.html.select_one("#questioned a")["href"] == f"/escalations/{follow_up['id']}"
    [_, new] = screen.texts(".states td p")
    assert new.startswith("Since the closing")
    assert new.endswith("It says 300")
    assert screen.text("footer button") == "Sign it off anyway"
    screen.submit()

    record = page_of(manager, settled, "/record")
    assert record.text("main > header + div").startswith("This closing is in question.")
    saw = ".decision:last-of-type .saw"
    assert "a warning that it was in question" in record.text(saw)
    assert record.texts(f"{saw} :is(tbody th, .badge, q)") == screen.texts(
        ".states :is(tbody th, td > .badge, q)"
    )
    assert "while it was in question" in manager.events(settled)[-1]["summary"]

    close(world.reviewer, follow_up, "attested")
    assert not manager.read(settled)["in_question"]
    assert "was later called into question" in page_of(manager, settled, "/record").text("#questioned")
    assert "later questioned" in Page.open(manager, "/?view=closed").text(f"#row-{settled['id']}")


def test_a_sign_off_never_covers_evidence_that_was_not_shown(world, settled):
    follow_up = contradict(world, settled)
    screen = page_of(world.manager, settled, "/sign-off")
    world.agent.add_evidence(follow_up, step("charge", check("differs", detail="Now it says 3,000")))
    again = screen.submit(status=409)
    assert "Now it says 3,000" in again.text(".states")
    again.submit()


def test_the_record_claims_no_evidence_for_a_sign_off_that_showed_none(world, settled):
    contradict(world, settled)
    world.manager.do(settled, "sign-off", revision=world.manager.read(settled)["revision"])
    saw = page_of(world.manager, settled, "/record").text(".decision:last-of-type .saw")
    assert saw == "What they saw Nothing records that they were shown the evidence."


def test_every_unsigned_closing_of_the_transaction_is_marked_in_an_upgrade_too(world, settled):
    both = [world.agent.hand_over(handoff(timed_out(), transaction={"id": "shared"})) for _ in range(2)]
    for each in both:
        close(world.reviewer, each, "attested")
    contradict(world, both[0])

    def marked():
        return {each["id"] for each in world.manager.get("/escalations?in_question=yes")["items"]}

    assert marked() == {each["id"] for each in both}
    Escalation.objects.update(follow_up="")
    with connection.cursor() as cursor:
        cursor.execute(import_module("escalations.migrations.0008_closings_in_question").MARK_QUESTIONED)
    assert marked() == {each["id"] for each in both}


def test_it_counts_once(world, settled):
    contradict(world, settled)
    review, report, reconciliation = (
        Page.open(world.manager, path) for path in ("/review", "/reports", "/review/reconciliation")
    )
    assert review.texts("#pressing li") == ["Not as intended 1"]
    assert review.texts("#at-stake li") == ["EUR 30.00 in 1 case"]
    assert reconciliation.text("#found") == "1 case, newest first"
    assert report.texts("#patterns :is(th, .figure)") == ["Systems disagree", "1"]
    assert world.manager.get("/reports/summary")["patterns"] == {"split_truth": 1}
    for page in (review, report, reconciliation):
        for link in page.html.select("a.figure"):
            assert listed(page.browser, link["href"]) == int(link["data-count"])
