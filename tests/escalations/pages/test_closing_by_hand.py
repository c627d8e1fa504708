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


def counted(**seen):
    return [{"id": "charges", "description": "Charges", "step": "charge", "expected": 1, **seen}]


@pytest.mark.parametrize(
    ("outcome", "first", "count", "reopens"),
    [
        ("happened", "present", 0, True),
        ("happened", "present", 2, True),
        ("happened", "present", 1, False),
        ("did_not_happen", "absent", 1, True),
        ("did_not_happen", "absent", 0, False),
    ],
)
def test_a_later_count_against_the_ending_opens_a_new_case(world, outcome, first, count, reopens):
    escalation = order(world, attempt(), check(first), expectations=counted())
    close(world, escalation, outcome)
    world.wait(60)
    world.agent.add_evidence(escalation, expectations=counted(observed=count, observed_at=ago()))
    origins = [each["origin"] for each in world.agent.get("/escalations")["items"]]
    assert ("late_evidence" in origins) == reopens


def test_finding_undone_what_did_not_happen_opens_a_new_case(world):
    escalation = order(world, attempt(), check("absent"))
    close(world, escalation, "did_not_happen")
    world.wait(60)
    world.agent.add_evidence(escalation, step("charge", check("undone")))
    assert world.agent.get("/escalations")["items"][0]["origin"] == "late_evidence"


def test_a_check_too_old_for_a_retry_is_too_old_for_an_ending(world):
    escalation = order(world, attempt(), check("absent"))
    world.wait(3601)
    assert page_of(world.viewer, escalation).text("h1") == "“Charge the card” may have happened"
    assert "too old" in close(world, escalation, "did_not_happen", 409)["detail"]


def test_an_ending_does_not_turn_into_doubt_as_its_check_ages(world):
    escalation = order(world, attempt(), check("absent"))
    close(world, escalation, "did_not_happen")
    world.wait(3601)
    world.manager.do(escalation, "sign-off", revision=world.agent.read(escalation)["revision"])
    assert page_of(world.viewer, escalation).text("h1") == "Closed: “Charge the card” did not happen"
    assert Page.open(world.viewer, "/?view=closed").text(".row-standing").endswith("did not happen")


def another_case(world, *records, failed_step="charge"):
    body = handoff(step(failed_step, *records), failed_step=failed_step, transaction={"id": "order"})
    return world.agent.hand_over(body)


def test_no_ending_is_true_while_another_case_may_run_the_step(world):
    first, second = order(world, attempt("rejected"), id="order"), another_case(world)
    retry = world.colleague.decide(second, "retry")
    assert offered(world, first) == {"attested", "unknown"}
    world.agent.start(retry)
    assert close(world, first, "did_not_happen", 409)["code"] == "not_shown"


@pytest.mark.parametrize("comes_with_the_handoff", [True, False])
def test_evidence_on_another_case_calls_the_ending_into_question(world, comes_with_the_handoff):
    first = order(world, attempt(), check("absent"), id="order")
    close(world, first, "did_not_happen")
    world.wait(60)
    if comes_with_the_handoff:
        second = another_case(world, check("present"))
    else:
        second = another_case(world, attempt(), failed_step="ship")
        assert not page_of(world.viewer, first).texts("#in-question")
        world.agent.add_evidence(second, step("charge", check("present")))
    page = page_of(world.viewer, first)
    assert page.text("h1") == "The closing of “Charge the card” is in question"
    assert "new case" not in page.text("#in-question")
    close(world, second, "attested")
    assert page_of(world.viewer, first).text("#verdict h2").endswith("later questioned")


def test_a_record_still_wrong_after_it_was_settled_by_hand_is_questioned_despite_another_case(world):
    first = order(world, attempt(), check("differs"), id="order")
    close(world, first, "attested")
    world.wait(60)
    second = another_case(world, attempt(), failed_step="ship")
    assert not page_of(world.viewer, first).texts("#in-question")
    world.agent.add_evidence(second, step("charge", check("differs")))
    assert page_of(world.viewer, first).text("h1") == "The closing of “Charge the card” is in question"


def test_a_retry_on_another_case_calls_the_ending_into_question_even_as_that_case_closes(world):
    first, second = order(world, attempt("rejected"), id="order"), another_case(world)
    close(world, first, "did_not_happen")
    assert world.agent.carry_out(world.colleague.decide(second, "retry"))["state"] == "closed"
    assert page_of(world.viewer, first).text("#verdict h2").endswith("later questioned")
