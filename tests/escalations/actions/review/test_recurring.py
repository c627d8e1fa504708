"""Causes that repeat, and who fixes them."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import time_machine
from django.db import connection
from django.db.transaction import atomic
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from escalations.models import Escalation, Notification, RecurringFailure
from escalations.selectors.recurring import trends
from reviewers.models import ReviewerGrant
from tests.escalations.pages.reading import Page
from tests.support.world import NOON, World, attempt, handoff, step

DAY = 86400
_numbers = itertools.count(1000)


def fail(world, times=1, error="Timeout on order", agent=None, **fields):
    for _ in range(times):
        failed = step("charge", attempt(error=f"{error} {next(_numbers)}"), system="payments")
        (agent or world.agent).hand_over(handoff(failed, **fields))
    world.wait(1)


def failures(person):
    return person.get("/recurring")["items"]


def told():
    return [
        (each.title, each.message.person.email)
        for each in Notification.objects.filter(topic="other").order_by("pk")
    ]


@pytest.fixture
def failure(world, settings):
    settings.EMAIL_ENABLED = True
    fail(world, 3)
    return failures(world.manager)[0]


def change(person, failure, expect=200, **body):
    return person.call("PATCH", f"/recurring/{failure['id']}", body, expect)


def test_a_cause_recurs_at_the_threshold_and_goes_to_the_queues_owner(world, failure):
    assert (failure["cause"], failure["owner"]) == (
        "charge › payments: Timeout on order …",
        "manager@example.com",
    )
    fail(world)
    (now,) = failures(world.viewer)
    assert (now["status"], now["count"], now["trend"][-1]) == ("open", 4, {"day": "2026-03-02", "count": 4})
    assert told() == [(f"A failure keeps recurring: {failure['cause']}", "manager@example.com")]


def test_near_misses_do_not_recur(world):
    fail(world, 2)
    fail(world, 2, agent=world.other_agent)
    fail(world, 2, error="Declined")
    fail(world, 3, error="One order", transaction={"id": "order-1"})
    for _ in range(3):
        world.agent.hand_over(handoff(reason="approval_required", paused_actions=[{"id": "refund"}]))
    world.wait(7 * DAY)
    fail(world, 2)
    assert failures(world.manager) == failures(world.outsider) == []


def test_the_threshold_and_its_days_are_the_queues(world):
    world.manager.call("PATCH", "/queues/payments", {"recurring_threshold": 1}, 422)
    world.manager.call("PATCH", "/queues/payments", {"recurring_threshold": 2, "recurring_days": 30})
    fail(world)
    world.wait(20 * DAY)
    fail(world)
    assert [each["count"] for each in failures(world.manager)] == [2]


def test_a_scheduler_that_was_down_comes_to_the_same_result(world):
    for _ in range(3):
        world.agent.hand_over(handoff())
    assert failures(world.manager) == []
    world.wait(10 * DAY)
    assert len(failures(world.manager)) == 1


def test_each_queue_counts_its_own_and_learns_nothing_of_another(world, failure):
    fail(world, 5, agent=world.other_agent)
    assert [each["count"] for each in failures(world.manager)] == [3]
    assert world.manager.get("/recurring?queue=support")["items"] == []
    assert (
        Page.open(world.manager, "/recurring")
        .texts(".failures tbody td:last-child")[0]
        .startswith("3 in all")
    )
    assert len(Page.open(world.manager, f"/recurring/{failure['id']}").html.select(".row")) == 3
    Escalation.objects.filter(queue=world.other_queue).update(queue=world.queue)
    assert [each["count"] for each in failures(world.manager) + failures(world.outsider)] == [8, 0]


def test_marked_fixed_it_reopens_once_and_tells_its_owner_if_it_comes_back(world, failure):
    change(world.manager, failure, owner=" Reviewer@example.com")
    change(world.reviewer, failure, status="Fixed", fix_url="https://example.com/pull/7")
    world.wait(60)
    fail(world, error="Declined")
    fail(world, transaction={"id": Escalation.objects.earliest("pk").key})
    assert failures(world.viewer)[0]["status"] == "fixed"
    fail(world, 2)
    fail(world)
    (back,) = failures(world.viewer)
    assert (back["status"], back["times_reopened"], back["fix_url"]) == (
        "open",
        1,
        "https://example.com/pull/7",
    )
    assert [(title.partition(":")[0], who) for title, who in told()[1:]] == [
        ("manager@example.com gave you a recurring failure", "reviewer@example.com"),
        ("A failure that was marked fixed is back", "reviewer@example.com"),
    ]


def test_it_reopens_for_a_failure_that_arrives_while_it_is_being_marked_fixed(transactional_db):
    def fail_elsewhere():
        try:
            fail(world)
        finally:
            connection.close()

    with time_machine.travel(NOON, tick=False) as clock, ThreadPoolExecutor(1) as elsewhere:
        world = World(clock)
        fail(world, 3)
        with atomic():
            change(world.manager, failures(world.manager)[0], status="fixed")
            clock.shift(1)
            elsewhere.submit(fail_elsewhere).result()
        world.wait(2)
        assert [(each["status"], each["times_reopened"]) for each in failures(world.viewer)] == [("open", 1)]


def test_it_comes_back_to_the_queues_owner_if_its_own_has_left(world, failure):
    change(world.manager, failure, owner="reviewer@example.com", status="fixed")
    ReviewerGrant.objects.filter(user=world.reviewer.record).delete()
    world.wait(1)
    fail(world)
    assert failures(world.manager)[0]["owner"] == told()[-1][1] == "manager@example.com"


@pytest.mark.parametrize("status", ["open", "fixing"])
def test_one_still_to_be_fixed_goes_to_the_queues_owner_once_its_own_has_left(world, failure, status):
    change(world.manager, failure, owner="reviewer@example.com", status=status)
    world.wait(1)
    assert failures(world.manager)[0]["owner"] == "reviewer@example.com"
    ReviewerGrant.objects.filter(user=world.reviewer.record).delete()
    for _ in range(2):
        world.wait(1)
    (now,) = failures(world.manager)
    assert (now["owner"], now["status"]) == ("manager@example.com", status)
    assert [who for title, who in told() if "lost its owner" in title] == ["manager@example.com"]


def test_what_is_tolerated_is_counted_and_tells_nobody(world, failure):
    change(world.manager, failure, status="tolerated")
    fail(world)
    assert [(each["status"], each["count"]) for each in failures(world.viewer)] == [("tolerated", 4)]
    assert len(told()) == 1


def test_only_its_owner_or_a_manager_changes_it_and_any_reviewer_notes(world, failure):
    change(world.reviewer, failure, 403, status="fixed")
    refusals = [
        change(world.manager, failure, 422, owner=f"{who}@example.com")
        for who in ("viewer", "outsider", "no")
    ]
    assert refusals[0] == refusals[1] == refusals[2]
    world.reviewer.post(f"/recurring/{failure['id']}/notes", {"text": "<b>The pool</b> is small"})
    assert (
        world.viewer.get(f"/recurring/{failure['id']}/history")["items"][0]["text"]
        == "<b>The pool</b> is small"
    )
    page = Page.open(world.viewer, f"/recurring/{failure['id']}")
    assert (page.text(".quote"), page.html.select("#change, #note-form")) == ("<b>The pool</b> is small", [])


def test_the_link_to_the_fix_is_a_web_address(world, failure):
    bad = [
        "javascript:alert(1)",
        " JavaScript://example.com/%0a1",
        "data:text/html,x",
        "//example.com",
        "https://",
    ]
    for url in [
        *bad,
        "https://[",
        "https://ada:hunter2@example.com",
        "https://a.com/\nb",
        "https://a.com/" + "x" * 2000,
    ]:
        assert change(world.manager, failure, 422, fix_url=url)["errors"][0]["path"] == "fix_url", url
    assert (
        change(world.manager, failure, fix_url=" HTTP://example.com/a?b=1 ")["fix_url"]
        == "HTTP://example.com/a?b=1"
    )
    assert change(world.manager, failure, status="fixing")["fix_url"]
    assert change(world.manager, failure, fix_url="")["fix_url"] is None


def test_its_form_keeps_what_was_typed_and_a_stale_one_changes_only_that(world, failure):
    change(world.manager, failure, status="fixed")
    page = Page.open(world.manager, f"/recurring/{failure['id']}")
    form = {each["name"]: each["value"] for each in page.html.select('#change [name^="was_"]')}
    form |= {"status": "fixed", "owner": "manager@example.com"}
    world.wait(1)
    fail(world)
    path = f"/recurring/{failure['id']}/change"
    refused = Page(page.browser, page.browser.post(path, form | {"fix_url": "ftp://x"}), 422)
    assert refused.html.select_one("#fix_url")["value"] == "ftp://x"
    page.browser.post(path, form | {"fix_url": "https://example.com/7"})
    assert [(each["status"], each["fix_url"]) for each in failures(world.viewer)] == [
        ("open", "https://example.com/7")
    ]


def test_the_trend_follows_the_readers_days_and_the_list_takes_fixed_queries(world, failure):
    def queries():
        browser = world.viewer.browser()
        with CaptureQueriesContext(connection) as captured:
            browser.get("/recurring")
        return len(captured)

    world.wait(2 * DAY)
    fail(world)
    assert Page.open(world.viewer, f"/recurring/{failure['id']}").texts(".trend title") == [
        "2 Mar: 3",
        "4 Mar: 1",
    ]
    with timezone.override("Pacific/Auckland"):
        (trend,) = trends(RecurringFailure.objects.all()).values()
    assert [(day.day, count) for day, count in trend.days if count] == [(3, 3), (5, 1)]
    before = queries()
    fail(world, 3, error="Declined")
    assert (len(failures(world.viewer)), queries()) == (2, before)
