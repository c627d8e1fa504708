"""Sentences that Loose Ends stored are shown in today's words and in the reader's time zone."""

import random
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from django.utils import timezone

from escalations.domain.local_times import in_current_zone
from escalations.domain.old_wording import reworded
from loose_ends_client.rules import Conditions
from loose_ends_client.rules.phrases import clock
from tests.escalations.pages.reading import Page
from tests.escalations.storms.storm import charge, send
from tests.support.world import NOON, ago, attempt, check, handoff, step


def in_tokyo(person, escalation, part=""):
    browser = person.browser()
    browser.cookies["zone"] = "Asia/Tokyo"
    return Page(browser, browser.get(f"/escalations/{escalation['id']}{part}"))


def test_pages_have_no_utc_except_in_other_peoples_words_and_the_api_keeps_it(world):
    typed = "The bank said 09:00:00 UTC, about this escalation."
    body = handoff(
        step("charge", attempt(), check("absent")), transaction={"authority": {"expires_at": ago(-60)}}
    )
    case = world.agent.hand_over(body)
    world.manager.do(case, "renew", expires_at=ago(-7200), reason="Agreed")
    world.manager.do(case, "hold", until=ago(-13 * 3600), reason=typed)
    world.manager.decide(case, "retry")
    world.wait(2 * 86400)
    for part in ("", "/record"):
        text = in_tokyo(world.manager, case, part).text()
        assert "permission until 23:00:00 JST on 2 Mar" in text
        assert "on hold until 10:00:00 JST on 3 Mar" in text
        assert typed in text
        assert "UTC" not in text.replace(typed, "")
    assert "Put it on hold until 2026-03-03 01:00 UTC." in [e["summary"] for e in world.manager.events(case)]


def test_a_refusal_gives_its_times_in_the_readers_zone(world):
    case = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    preview = in_tokyo(world.reviewer, case, "/decide/retry")
    world.wait(3601, sweeping=False)
    refusal = preview.submit(status=409).text("[role=alert]")
    assert "at 21:00:00 JST found nothing" in refusal
    assert "at 12:00:00 UTC found nothing" in world.reviewer.decide(case, "retry", 409)["detail"]


def test_the_reason_for_leaving_a_case_out_of_a_bulk_decision_is_in_the_readers_zone(world):
    batch = send(world.reviewer, "retry", [charge(world, 1, "absent"), charge(world, 2)])
    world.wait(2 * 86400, sweeping=False)
    browser = world.manager.browser()
    browser.cookies["zone"] = "Asia/Tokyo"
    text = Page(browser, browser.get(f"/batches/{batch['id']}")).text()
    assert "the attempt at 20:50:00 JST on 2 Mar timed out" in text
    assert "UTC" not in text


def test_a_stored_time_converts_to_the_same_moment_whenever_it_is_read():
    chance = random.Random(15)
    for _ in range(300):
        spread = chance.choice([3600, 86400, 400 * 86400])
        written, moment, read = (NOON + timedelta(seconds=chance.randint(-spread, spread)) for _ in range(3))
        zone = ZoneInfo(chance.choice(["UTC", "Pacific/Auckland", "America/Los_Angeles", "Asia/Kathmandu"]))
        stored = f"“At 01:02:03 UTC” ran at {clock(moment, Conditions(written))}."
        with time_machine.travel(read, tick=False), timezone.override(zone):
            expected = f"“At 01:02:03 UTC” ran at {clock(moment, Conditions(read, zone=zone))}."
            assert in_current_zone(stored, written) == expected


def test_a_time_that_cannot_be_converted_is_left_as_it_is():
    text = "Until 9999-12-31 23:59 UTC, or 25:00:00 UTC on 31 Feb."
    with timezone.override("Asia/Tokyo"):
        assert in_current_zone(text, NOON) == text


@pytest.mark.parametrize(
    ("stored", "shown"),
    {
        "Approved the approve that a@example.com proposed.": (
            "Approved the decision to run the waiting steps, which a@example.com proposed."
        ),
        "Decided to compensate. It is one of a batch.": (
            "Decided to undo what was done. It is part of a bulk decision."
        ),
        "Decided to confirm 1,200, at up to 5 a second.": "Decided “Continue 1,200”, at up to 5 a second.",
        "Reported that the verify succeeded.": "Reported that the check was carried out.",
        "The abort was cancelled: the escalation closed.": (
            "The decision to stop for good was cancelled: the case closed."
        ),
        "No result came in time. The confirm is unknown, and is never sent again.": (
            "No result came in time. Nobody knows how the decision to continue without repeating the step "
            "ended. It is not sent again."
        ),
        "Closed as partly compensated.": "Closed: partly undone.",
        "Signed off the closing as attested.": "Signed off the closing: settled by hand.",
        "Added the label split truth.": "Added the label Systems disagree.",
        "The agent received the escalation.closed callback.": "The agent was told that the case has closed.",
        "“Send the escalation”: a status check, absent.": "“Send the escalation”: a status check, not found.",
        '“Note”: observed "this escalation".': '“Note”: observed "this escalation".',
    }.items(),
)
def test_the_first_releases_sentences_are_reworded_once(stored, shown):
    assert reworded(stored) == shown
    assert reworded(shown) == shown


def test_a_reworded_cause_still_groups_with_the_first_releases_cases(world):
    for _ in range(2):
        world.agent.hand_over(handoff(step("charge", attempt())))
    [group] = world.manager.get("/groups")["items"]
    # The id is the one in tests/upgrade/released/0.1.0 for "charge: timeout".
    assert (group["id"], group["cause"]) == ("b13909418822a030", "charge: timed out")


@pytest.mark.parametrize("name", ["Post “A” to the escalation at 09:00:00 UTC", "Post\nthis escalation\nnow"])
def test_an_agents_names_and_values_are_neither_reworded_nor_converted(world, name):
    case = world.agent.hand_over(handoff(step("post", attempt(), name=name)))
    slot = {"id": "slot", "expected": "none", "observed": "2026-03-05 09:00 UTC", "observed_at": ago()}
    world.agent.add_evidence(case, step("post", check("present")), expectations=[slot])
    timeline = in_tokyo(world.viewer, case).text(".timeline")
    assert f"“{' '.join(name.split())}”: a status check" in timeline
    assert '“slot”: found "2026-03-05 09:00 UTC"' in timeline
