"""A decision's dialog says what will run, follows the edits, and keeps them when a proposal is declined."""

from decimal import Decimal

import pytest

from tests.escalations.pages.reading import Page, page_of
from tests.support.world import attempt, check, example, handoff, step

EUR_620 = {"amount": {"value": "620.00", "currency": "EUR"}}


def refund(world, amount=Decimal("620.00"), **more):
    values = {"amount": amount, **more}
    action = {"id": "refund", "name": "Refund the order", "input": values, "editable": list(values)}
    return world.agent.hand_over(
        handoff(reason="approval_required", paused_actions=[action], transaction=EUR_620)
    )


def needs_two(world, **policy):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": policy})


def approving(person, escalation, query=""):
    return page_of(person, escalation, f"/decide/approve{query}")


def test_the_heading_leads_with_what_will_happen(world):
    sent = {"amount": 62000, "currency": "eur"}
    charge = step("charge", attempt(), check("present"), name="Charge", compensation="Refund", input=sent)
    paused = [{"id": "mail", "name": "Send the confirmation"}]
    escalation = world.agent.hand_over(handoff(charge, paused_actions=paused, transaction=EUR_620))
    undo = page_of(world.reviewer, escalation, "/decide/compensate")
    assert undo.text("h2#dialog-title") == "Undo: Refund (EUR 620.00)"
    assert "Will not run Send the confirmation" in undo.text("#plan")
    going_on = page_of(world.reviewer, escalation, "/decide/confirm")
    assert going_on.text("#dialog-title") == "Continue: Send the confirmation"

    # Nobody knows for how much a record that does not match is.
    world.wait(5)
    world.agent.add_evidence(escalation, step("charge", check("differs")))
    assert page_of(world.reviewer, escalation, "/decide/compensate").text("#dialog-title") == "Undo: Refund"


@pytest.mark.parametrize(
    ("sent", "standing"), [("timeout", "may not have happened"), ("rejected", "is not done")]
)
def test_a_skip_names_what_will_run_and_for_whom(world, sent, standing):
    mail = {
        "id": "mail",
        "name": "Send the confirmation",
        "destination": "lee@example.com",
        "irreversible": True,
    }
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(sent), name="Charge"), paused_actions=[mail], remediations=["skip"])
    )
    page = page_of(world.reviewer, escalation, "/decide/skip")
    assert page.text("#dialog-title") == "Skip “Charge”, and still run: Send the confirmation"
    assert f"“Charge” {standing}" in page.text("#plan")
    assert "will run “Send the confirmation” for “lee@example.com” (cannot be undone)" in page.text("#plan")


@pytest.mark.parametrize(
    ("asked", "typed", "warning"),
    [
        (Decimal("620.00"), "0", "now EUR 0.00, and the step would still run"),
        (Decimal("620.00"), "-310", "now EUR -310.00, which is negative"),
        (Decimal("620.00"), "310.005", "more decimals than EUR has"),
        (Decimal("620.00"), "6200", "now EUR 6,200.00, which is 10 times the EUR 620.00"),
        (Decimal("620.00"), "620.01", "more than the EUR 620.00"),
        (Decimal("620.00"), "310.50", None),
        (62000, "310.5", "more decimals than EUR has"),
        (62000, "620000", "now EUR 6,200.00"),
        (62000, "31000", None),
        ("620.00", "310,00", "no longer a plain number"),
        ("620.00", "6200", "10 times"),
        (Decimal("-620.00"), "310", "no longer negative"),
        (Decimal("-620.00"), "-310", None),
        (3, "2.5", "more decimals than 3 had"),
        (3, "30", "“amount” is now 30, which is 10 times the 3"),
        ([{"price": 5}], '[{"price": 0}]', "“price” is now 0"),
    ],
)
def test_an_unlikely_number_is_warned_of_before_it_runs(world, asked, typed, warning):
    escalation = refund(world, asked)
    shown = approving(world.reviewer, escalation).submit({"amount": typed}, status=409)
    assert world.agent.read(escalation)["remediation"] is None
    assert warning in shown.text("#above-buttons") if warning else not shown.text("#above-buttons")


def test_the_button_follows_the_edits_without_scripts(world):
    needs_two(world, from_amount={"EUR": "1000"})
    escalation = refund(world)
    page = approving(world.reviewer, escalation)
    assert page.text("#send-decision") == "Approve and run"
    raised = page.submit({"amount": "6200"}, status=409)
    assert raised.text("#dialog-title") == "Approve: Refund the order (EUR 6,200.00)"
    assert raised.text("#send-decision") == "Propose it"
    dropped = raised.submit({"Leave this step out": "on"}, status=409)
    assert dropped.text("#dialog-title") == "Approve: no step will run"
    assert dropped.text("#send-decision") == "Go on without these steps"
    assert world.agent.read(escalation)["remediation"] is None


@pytest.mark.parametrize(
    ("before", "after", "button", "state"),
    [(["approve"], [], "Approve and run", "pending"), ([], ["approve"], "Propose it", "proposed")],
)
def test_a_button_that_no_longer_says_what_it_does_is_refused(world, before, after, button, state):
    needs_two(world, kinds=before)
    escalation = refund(world)
    page = approving(world.reviewer, escalation)
    needs_two(world, kinds=after)
    refused = page.submit(status=409)
    assert (refused.text("#send-decision"), world.agent.read(escalation)["remediation"]) == (button, None)
    refused.submit()
    assert world.agent.read(escalation)["remediation"]["state"] == state


def test_a_button_that_only_previews_never_decides(world):
    escalation = refund(world)
    refused = approving(world.reviewer, escalation).submit({"amount": "lots"}, status=422)
    assert refused.text("#send-decision") == "Preview the edits"
    corrected = refused.submit({"amount": "620.00"}, status=409)
    assert corrected.text("#send-decision") == "Approve and run"
    assert world.agent.read(escalation)["remediation"] is None


def test_a_declined_proposal_keeps_the_reason_and_the_edits(world):
    needs_two(world, kinds=["approve"])
    escalation = world.agent.hand_over(example("refund-approval"))
    edits = {"call_1": {"amount": 620000}, "call_2": False}
    proposal = world.reviewer.decide(escalation, "approve", edits=edits, reason="As agreed")
    second = Page.open(world.colleague, f"/remediations/{proposal['id']}/approve")
    assert "10 times" in second.text("#above-buttons")
    declining = Page.open(world.colleague, second.html.find("a", string="Decline")["href"])
    assert "Say why" in declining.submit(status=422).text("[role=alert]")
    declining.submit({"Reason": "One zero too many"})
    assert "One zero too many" in page_of(world.viewer, escalation).text("#progress")

    again = approving(world.reviewer, escalation)
    assert "declined" in again.text("#earlier")
    assert "One zero too many" in again.text("#earlier")
    assert (again.control("amount")["value"], again.typed()["reason"]) == ("620000", "As agreed")
    assert approving(world.reviewer, escalation, "?edits=none").control("amount")["value"] == "62000"
    assert approving(world.colleague, escalation).control("amount")["value"] == "62000"
    assert approving(world.colleague, escalation, "?edits=earlier").control("amount")["value"] == "620000"
    again.submit()
    assert world.agent.read(escalation)["remediation"]["edits"] == edits


def test_edits_stay_readable_after_someone_else_ran_the_step(world):
    escalation = refund(world, text="Sorry")
    page = approving(world.reviewer, escalation)
    world.agent.carry_out(world.colleague.decide(escalation, "approve"))
    refused = page.submit({"text": "A long apology", "Reason": "Agreed by phone"}, status=409)
    assert refused.texts(".notice .facts dd") == ["A long apology"]
    assert refused.typed()["reason"] == "Agreed by phone"
