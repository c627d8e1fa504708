"""Stopping a batch, running its rest, reading why items went wrong, and the counts that a group offers."""

import random
import re
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.models import Batch, Remediation
from escalations.pages.storms import items, offers
from reviewers.models import ReviewerGrant
from tests.escalations.pages.reading import Page
from tests.escalations.storms.exporting import group_url
from tests.escalations.storms.storm import (
    charge,
    charges,
    counts,
    pending,
    reporting,
    reread,
    run,
    send,
    steer,
)
from tests.support.world import attempt, check, handoff, step

pytestmark = pytest.mark.full


def open_batch(person, batch, part=""):
    return Page.open(person, f"/batches/{batch['id']}{part}")


def newest_batch():
    return {"id": Batch.objects.latest("pk").pk}


def test_stopping_asks_first_and_releases_only_the_claims_that_the_batch_took(world):
    found = charges(world, 4, "absent")
    world.reviewer.do(found[1], "claim")
    batch = send(world.reviewer, "retry", found, per_second=3)
    run(world, batch, 1.25)
    world.agent.start(pending(world.agent)[0])

    question = open_batch(world.colleague, batch, "/stop")

    assert [text.partition(":")[0] for text in question.texts("main li")] == ["3 not started", "1 running"]
    assert counts(world.viewer, batch) == {"started": 1, "pending": 2, "waiting": 1}
    question.submit(action="stop")
    me = world.reviewer.email
    assert [world.viewer.read(each)["assignee"] for each in found] == [me, me, None, None]
    assert counts(world.viewer, batch) == {"started": 1, "cancelled": 3}


def test_the_rest_passes_the_rules_again(world):
    ran, turned_up, claimed, free = charges(world, 4, "absent")
    batch = send(
        world.reviewer, "retry", [ran, turned_up, claimed, free], per_second=0.5, reason="It is back"
    )
    run(world, batch, 0.25, reporting(world, "failed", "absent"))
    steer(world.reviewer, batch, "stop")
    world.agent.add_evidence(turned_up, step("charge", check("present")))
    world.colleague.do(claimed, "claim")
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    assert open_batch(world.viewer, batch).texts(".batch .button") == []
    assert open_batch(world.reviewer, batch).texts(".batch .button") == ["Run the rest"]

    preview = open_batch(world.reviewer, batch, "/rest")
    preview.submit()

    rest = Batch.objects.latest("pk")
    assert (rest.state, rest.per_second, rest.reason) == ("proposed", 0.5, "It is back")
    assert [item.given_id for item in rest.items.all()] == [free["id"]]
    assert "handled meanwhile" in preview.submit(status=422).text()
    steer(world.colleague, newest_batch(), "stop")
    assert open_batch(world.reviewer, newest_batch()).texts(".batch .button") == []


@pytest.mark.parametrize("seed", range(4))
def test_however_often_it_is_stopped_and_continued_each_case_runs_once(world, seed):
    chance, found = random.Random(seed), charges(world, 6, "absent")
    batches, previews = [send(world.reviewer, "retry", found, per_second=2)], []

    def fail(remediation):
        """The case is safe to retry again, so only the choice of items prevents a repeat."""
        world.agent.start(remediation)
        world.agent.report(remediation, "failed", step("charge", attempt("not_sent", seconds_ago=0)))

    for _ in range(4):
        run(world, batches[-1], chance.choice([0.25, 1]), chance.choice([None, fail]))
        world.reviewer.request("POST", f"/batches/{batches[-1]['id']}/stop")
        previews += [open_batch(world.reviewer, each, "/rest") for each in batches]
        for preview in chance.sample(previews, len(previews)):
            preview.browser.post(preview.html.select_one("form.preview")["action"], preview.typed())
        batches = [{"id": pk} for pk in Batch.objects.order_by("pk").values_list("pk", flat=True)]
    for each in batches:
        run(world, each, 4, fail)

    started = Remediation.objects.exclude(started_at=None).values_list("escalation", flat=True)
    assert Counter(map(str, started)) == {each["id"]: 1 for each in found}


def test_a_case_that_someone_retried_alone_is_not_in_the_rest(world):
    retried, other = charges(world, 2, "absent")
    batch = steer(world.reviewer, send(world.reviewer, "retry", [retried, other]), "stop")
    unsent = step("charge", attempt("not_sent", seconds_ago=0))
    world.agent.carry_out(world.reviewer.decide(retried, "retry"), "failed", unsent)
    assert open_batch(world.reviewer, batch, "/rest").typed()["items"].startswith(other["id"])
    assert open_batch(world.reviewer, batch, "/rest").text("#dialog-title") == "Retry 1 case"


def test_a_paused_batch_stops_when_its_decider_loses_a_kind_that_it_counts_as(world):
    batch = steer(world.reviewer, send(world.reviewer, "retry", charges(world, 1, "absent")), "pause")
    held = handoff(step("charge", attempt(), check("absent")), paused_actions=[{"id": "payout"}])
    approving = send(world.reviewer, "retry", [world.agent.hand_over(held)])
    steer(world.reviewer, approving, "pause")
    ReviewerGrant.objects.filter(user=world.reviewer.record).update(kinds=["retry"])
    world.wait(1)
    assert [reread(world.viewer, each)["state"] for each in (batch, approving)] == ["paused", "stopped"]


def test_reasons_are_grouped_and_counted_and_every_item_is_reachable(world, monkeypatch):
    monkeypatch.setattr(items, "PAGE_SIZE", 2)
    found = charges(world, 7, "absent")
    batch = send(world.reviewer, "retry", found, per_second=50)
    run(world, batch, 2)
    sent = pending(world.agent)

    def refusal(error, message):
        return step("charge", attempt("rejected", seconds_ago=0, error=error, response={"message": message}))

    for number, each in enumerate(sent[:3]):
        world.agent.carry_out(each, "failed", refusal("HTTP 402", f"Card {number} declined"))
    world.agent.carry_out(sent[3], "failed", refusal("HTTP 403", "Card 3 declined"))
    world.agent.carry_out(sent[4], "unknown", detail="The connection dropped")
    world.agent.carry_out(sent[5], "failed")
    world.agent.carry_out(sent[6])
    run(world, batch, 0.25)

    page = open_batch(world.viewer, batch)
    assert page.text(".batch .badge") == "Finished, with problems"
    assert [
        [cell.get_text() for cell in row.select("th, td")] for row in page.html.select(".reasons tbody tr")
    ] == [
        ["3 cases", "Failed", "HTTP 402: Card … declined"],
        ["1 case", "Failed", "HTTP 403: Card 3 declined"],
        ["1 case", "Result unknown", "The connection dropped"],
        ["1 case", "Failed", "The agent gave no reason"],
    ]

    def reachable(query):
        listed = open_batch(world.viewer, batch, query)
        following = listed.html.select_one("#next-items")
        return listed.texts(".items th a") + (reachable(following["href"]) if following else [])

    keys = [each["key"] for each in found]
    assert reachable("") == keys
    assert reachable(page.html.select_one(".reasons a")["href"]) == keys[:3]


def test_checks_that_settle_nothing_say_why_in_a_fixed_number_of_queries(world):
    def queries(size, first):
        batch = send(world.reviewer, "verify", charges(world, size + 1, first=first), per_second=50)
        run(world, batch, 2)
        answered, *unanswered = pending(world.agent)
        world.agent.carry_out(answered, "succeeded", step("charge", check("present")))
        for each in unanswered:
            world.agent.carry_out(each, "succeeded", step("charge", check("inconclusive", detail="Pending")))
        browser = world.viewer.browser()
        with CaptureQueriesContext(connection) as captured:
            page = Page(browser, browser.get(f"/batches/{batch['id']}"))
        assert page.texts(".reasons tbody :is(th, td)") == [f"{size} cases", "May have happened", "Pending"]
        assert page.texts(".items .badge")[-1] == "Did happen"
        return len(captured)

    assert queries(2, 0) == queries(5, 10)


def differing(world, **fields):
    failed = step("charge", attempt(error="Timed out"), check("differs"), **fields)
    return world.agent.hand_over(handoff(failed))


@pytest.mark.parametrize(("most_screened", "button"), [(200, "Undo 1"), (1, "Undo up to 1")])
def test_a_button_counts_only_what_its_preview_takes(world, monkeypatch, most_screened, button):
    monkeypatch.setattr(offers, "_MOST_SCREENED", most_screened)
    differing(world), differing(world)
    page = Page.open(world.reviewer, group_url())
    assert page.texts("#part-differs .button") == []
    why = Page.open(world.reviewer, page.html.select_one("#compensate-differs")["href"])
    assert (why.text("#dialog-title"), why.texts("form.preview .primary")) == ("Nothing to undo", [])

    differing(world, compensation="Refund")
    world.colleague.do(differing(world, compensation="Refund"), "claim")

    [link] = Page.open(world.reviewer, group_url()).html.select("#part-differs .button")
    assert link.get_text() == button
    assert Page.open(world.reviewer, link["href"]).text("#dialog-title") == "Undo 1 case"


def test_every_count_on_a_group_is_that_of_its_preview(world):
    chance = random.Random(15)
    for number in range(16):
        case = charge(world, number, *chance.choice([["present"], ["absent"], ["differs"], []]))
        if person := chance.choice([None, None, world.colleague, world.reviewer]):
            person.do(case, "claim")
    shown = Page.open(world.reviewer, group_url()).html.select(".parts .button[hx-get]")
    assert len(shown) == 3
    for link in shown:
        title = Page.open(world.reviewer, link["href"]).text("#dialog-title")
        assert re.findall(r"\d+", title) == re.findall(r"\d+", link.get_text())
