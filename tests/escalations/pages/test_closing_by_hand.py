"""Closing by hand as `happened` or `did_not_happen`, which only the evidence allows."""

import pytest

from tests.escalations.pages.reading import Page, page_of
from tests.support.world import ago, attempt, check, handoff, step


def order(world, *records, **transaction):
    steps = step("reserve", attempt("succeeded")), step("charge", *records, name="Charge the card")
    paused = [{"id": "mail", "name": "Send the confirmation"}]
    return world.agent.hand_over(
        handoff(*steps, failed_step="charge", paused_actions=paused, transaction=transaction)
    )


def offered(world, escalation):
    form = page_of(world.reviewer, escalation, "/close")
    return {each["value"] for each in form.html.select("[name=outcome]:not([disabled])")}


def close(world, escalation, outcome, status=200):
    revision = world.agent.read(escalation)["revision"]
    return world.reviewer.do(escalation, "close", status, outcome=outcome, revision=revision, reason="Gone")


@pytest.mark.parametrize(
    ("outcome", "found", "words"),
    [("happened", "present", "it happened"), ("did_not_happen", "absent", "it did not happen")],
)
def test_a_check_by_hand_gives_a_true_ending_that_every_page_names(world, outcome, found, words):
    escalation = order(world, attempt())
    page_of(world.reviewer, escalation, "/check").submit(result=found, detail="The dashboard")
    form = page_of(world.reviewer, escalation, "/close")
    assert "Will not runSend the confirmation" in form.text(".facts")
    form.submit({"Reason": "The agent is gone"}, outcome=outcome)

    assert world.agent.read(escalation)["outcome"] == outcome
    assert "Not run: “Send the confirmation”" in page_of(world.viewer, escalation).text()
    assert world.manager.get("/reports/summary")["outcomes"] == {outcome: 1}
    for path in ("/?view=closed", "/reports", "/review", f"/escalations/{escalation['id']}/record"):
        assert words in Page.open(world.manager, path).text().lower(), path
    world.manager.do(escalation, "sign-off", revision=world.agent.read(escalation)["revision"])


@pytest.mark.parametrize(
    ("sent", "found", "true_ending"),
    [
        ("timeout", None, None),
        ("timeout", "inconclusive", None),
        ("timeout", "differs", None),
        ("timeout", "undone", None),
        ("timeout", "present", "happened"),
        ("timeout", "absent", "did_not_happen"),
        ("succeeded", None, None),
        ("succeeded", "absent", None),
        ("rejected", None, "did_not_happen"),
        ("rejected", "present", None),
    ],
)
def test_an_ending_that_the_evidence_does_not_show_is_refused(world, sent, found, true_ending):
    escalation = order(world, attempt(sent), *([check(found)] if found else []))
    assert offered(world, escalation) == {"attested", "unknown", true_ending} - {None}
    for outcome in {"happened", "did_not_happen"} - {true_ending}:
        assert close(world, escalation, outcome, 409)["code"] == "not_shown"
    assert world.agent.read(escalation)["assignee"] is None


def test_an_early_check_a_duplicate_or_a_contrary_observation_gives_no_ending(world):
    def seen(count):
        return [{"id": "charges", "step": "charge", "expected": 1, "observed": count, "observed_at": ago()}]

    twice = attempt("succeeded", 700), attempt("succeeded"), check("present")
    for escalation in (
        order(world, attempt(seconds_ago=5), check("absent")),
        order(world, *twice),
        order(world, attempt(), check("absent"), expectations=seen(1)),
        order(world, attempt(), check("present"), expectations=seen(2)),
    ):
        assert offered(world, escalation) == {"attested", "unknown"}


@pytest.mark.parametrize(
    ("outcome", "first", "later"),
    [("happened", "present", "absent"), ("did_not_happen", "absent", "present")],
)
def test_later_evidence_against_the_ending_opens_a_new_case(world, outcome, first, later):
    escalation = order(world, attempt(), check(first))
    close(world, escalation, outcome)
    world.wait(60)
    world.agent.add_evidence(escalation, step("charge", check(later)))
    assert world.agent.get("/escalations")["items"][0]["origin"] == "late_evidence"
