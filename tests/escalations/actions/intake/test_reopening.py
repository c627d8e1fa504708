"""Evidence that arrives after a closing."""

import pytest

from tests.escalations.pages.reading import Page
from tests.support.world import ago, attempt, check, handoff, step

PAID = {"id": "paid", "step": "charge", "expected": 1}


def newer(world, closed):
    return [each for each in world.agent.get("/escalations")["items"] if each["id"] != closed["id"]]


@pytest.fixture
def verified(world):
    """The charge timed out, was found, and a confirm closed it. A minute has passed."""
    found = step("charge", attempt(id="first"), check("present", 300, reference="ch_1", id="look"))
    body = handoff(found, key="order-1", resume={"at": 3}, transaction={"expectations": [PAID]})
    remediation = world.reviewer.decide(world.agent.hand_over(body), "confirm")
    closed = world.agent.carry_out(remediation, expectations=[PAID | {"observed": 1}])
    assert closed["outcome"] == "verified"
    world.wait(60)
    return closed


def charge(*records):
    return {"steps": [step("charge", *records)]}


SURPRISES = {
    "a new write": lambda: charge(attempt("succeeded", 1)),
    "a new write in doubt": lambda: charge(attempt("timeout", 1)),
    "a write to a new step": lambda: {"steps": [step("refund", attempt("succeeded", 1), undoes="charge")]},
    "gone": lambda: charge(check("absent")),
    "differs": lambda: charge(check("differs")),
    "undone": lambda: charge(check("undone")),
    "a second record": lambda: charge(check("present", reference="ch_2")),
    "two old successes": lambda: charge(attempt("succeeded", 500), attempt("succeeded", 400)),
    "no longer as expected": lambda: {"expectations": [{"id": "paid", "observed": 2}]},
}
HARMLESS = {
    "a repeat": lambda: charge(attempt(seconds_ago=660, id="first")),
    "a confirming check": lambda: charge(check("present", reference="ch_1")),
    "an inconclusive check": lambda: charge(check("inconclusive")),
    "a search that misses": lambda: charge(check("absent", method="search")),
    "an absence from before it was found": lambda: charge(check("absent", 655)),
    "an attempt that never left": lambda: charge(attempt("not_sent", 1)),
    "an attempt that the deciding check came after": lambda: charge(attempt("timeout", 700)),
    "still as expected": lambda: {"expectations": [{"id": "paid", "observed": 1, "observed_at": ago()}]},
}


@pytest.mark.parametrize("name", SURPRISES)
def test_a_contradiction_or_a_new_write_opens_one_linked_escalation(world, verified, name):
    assert world.agent.do(verified, "evidence", **SURPRISES[name]())["outcome"] == "verified"
    world.wait(1)
    world.agent.do(verified, "evidence", **charge(attempt("succeeded", 0)))
    (new,) = newer(world, verified)
    assert (new["follows"], new["origin"], new["state"]) == (verified["id"], "late_evidence", "open")
    assert (new["queue"], new["assignee"]) == ("payments", None)


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_late_evidence_opens_nothing(world, verified, name):
    world.agent.do(verified, "evidence", **HARMLESS[name]())
    assert newer(world, verified) == []


@pytest.mark.parametrize("route", ["record", "reused key", "conflicting check", "reviewer"])
def test_every_way_in_for_evidence_can_reopen(world, verified, route):
    written = step("charge", attempt("succeeded", 1))
    if route == "record":
        world.agent.call("PUT", "/transactions/order-1", {"steps": [written]})
    elif route == "reused key":
        world.agent.hand_over(handoff(written, key="order-1"), 409)
    elif route == "conflicting check":
        world.agent.add_evidence(verified, step("charge", check("absent", id="look")), status=409)
    else:
        world.reviewer.add_evidence(
            verified, step("charge", check("differs", method="manual", detail="Bank"))
        )
    assert [each["follows"] for each in newer(world, verified)] == [verified["id"]]


def test_a_new_handoff_is_the_only_escalation_for_its_own_write(world, verified):
    world.agent.hand_over(handoff(step("charge", attempt("timeout", 1)), transaction={"id": "order-1"}))
    assert [each["origin"] for each in newer(world, verified)] == ["handoff"]


def test_the_new_one_is_remediated_like_any_other_and_each_page_links_to_the_other(world, verified):
    world.agent.do(verified, "evidence", **SURPRISES["a new write in doubt"]())
    (new,) = newer(world, verified)
    for page, selector, target in (verified, "#in-question a", new), (new, "#follows a", verified):
        link = Page.open(world.viewer, f"/escalations/{page['id']}").html.select_one(selector)
        assert link["href"] == f"/escalations/{target['id']}"
    assert world.agent.start(world.reviewer.decide(new, "verify"))["resume"] == {"at": 3}


def retried(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    remediation = world.reviewer.decide(escalation, "retry")
    world.agent.start(remediation)
    world.wait(5)
    return escalation, remediation


def test_the_late_result_of_the_run_that_closed_it_opens_nothing_but_a_second_write_does(world):
    escalation, remediation = retried(world)
    assert world.agent.report(remediation)["outcome"] == "reported"
    world.wait(5)
    world.agent.report(remediation, "succeeded", step("charge", attempt("succeeded", 0)))
    assert newer(world, escalation) == []
    world.wait(5)
    world.agent.report(remediation, "succeeded", step("charge", attempt("succeeded", 0)))
    assert [each["patterns"] for each in newer(world, escalation)] == [["duplicate_commitment"]]


@pytest.mark.parametrize(("outcome", "opened"), [("succeeded", 1), ("timeout", 0)])
def test_a_lost_run_that_turns_out_to_have_written_reopens_what_a_person_closed(world, outcome, opened):
    escalation, remediation = retried(world)
    world.wait(900)
    revision = world.reviewer.read(escalation)["revision"]
    world.reviewer.do(escalation, "close", outcome="attested", reason="Charged by hand", revision=revision)
    world.agent.report(remediation, "unknown", step("charge", attempt(outcome, 890)))
    assert len(newer(world, escalation)) == opened


@pytest.mark.parametrize(("closing", "opened"), [("attested", 0), ("unknown", 1)])
def test_finding_what_was_proven_absent_is_a_surprise_unless_a_person_did_it(world, closing, opened):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent", 1))))
    world.reviewer.do(escalation, "close", outcome=closing, reason="Done", revision=1)
    world.agent.add_evidence(escalation, step("charge", check("present")))
    assert len(newer(world, escalation)) == opened


def test_checks_that_bear_out_an_undo_open_nothing(world):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), check("present", 1), compensation="Void"))
    )
    assert world.agent.carry_out(world.reviewer.decide(escalation, "compensate"))["state"] == "closed"
    world.wait(5)
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    after = world.agent.add_evidence(escalation, step("charge:undo", check("present")))
    assert (newer(world, escalation), after["patterns"]) == ([], [])
