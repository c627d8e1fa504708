"""A case's page and its row say how it stands now, what will run, and what to do next."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from escalations.models import Escalation
from loose_ends_client.rules import Kind
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import NOON, attempt, check, example, handoff, step
from transactions.models import Agent, Transaction

TITLE = "The charge may or may not have happened"


def order(world, *records):
    charge = step(
        "charge", attempt(), *records, name="Charge", input={"amount": 85800}, compensation="Refund"
    )
    mail = {"id": "mail", "name": "Send the receipt", "irreversible": True}
    amount = {"amount": {"value": "858", "currency": "EUR"}}
    body = handoff(charge, title=TITLE, paused_actions=[mail], transaction=amount, remediations=list(Kind))
    return world.agent.hand_over(body)


def heading(world, case):
    """The page's heading, which the row must repeat."""
    text = page_of(world.viewer, case).text("h1")
    assert Page.open(world.viewer, "/?view=all").text(f"#row-{case['id']} .row-standing") == text
    return text


def amount(world, case):
    text = page_of(world.viewer, case).text(".heading .money")
    assert Page.open(world.viewer, "/?view=all").text(f"#row-{case['id']} .money") == text
    return text


def test_the_heading_follows_the_case_and_the_title_stays_as_history(world):
    case = order(world)
    assert heading(world, case) == "“Charge” may have happened"
    world.agent.add_evidence(case, step("charge", check("present")))
    assert heading(world, case) == "“Charge” happened"
    report = page_of(world.viewer, case).text("#report")
    assert report.startswith(f"What the agent reported at 12:00:00 {TITLE}")

    undo = world.reviewer.decide(case, "compensate")
    assert heading(world, case) == "“Charge” is with the agent"
    assert page_of(world.viewer, case).text("#verdict h2") == "Waiting for the agent: Undo"
    assert page_of(world.viewer, case).text("#evidence .badge") == "Not run yet"

    world.agent.carry_out(undo, "succeeded", step("charge:undo", attempt("succeeded", 0), check("present")))
    assert heading(world, case) == "Closed: “Charge” was undone"
    page = page_of(world.viewer, case)
    assert page.texts(".answers section")[-1] == "Not run Send the receipt"
    assert page.text("#evidence .badge") == "Not run"


def test_a_check_that_found_nothing_stops_leading_once_it_is_too_old(world):
    case = order(world, check("absent"))
    assert heading(world, case) == "“Charge” did not happen"
    assert not page_of(world.viewer, case).texts("#verdict.good")
    world.wait(3601)
    assert heading(world, case) == "“Charge” may have happened"


def test_a_row_from_the_last_release_goes_by_its_verdict(world):
    case = order(world, check("present"))
    Escalation.objects.update(step_standing="")
    assert heading(world, case) == "“Charge” happened"


def rows(world):
    return Page.open(world.viewer, "/?view=all&sort=oldest").texts(".row-standing")


def test_rows_from_the_last_release_claim_no_more_than_their_verdict_until_the_sweep_reads_them(world):
    refused = [world.agent.hand_over(handoff(step("charge", attempt("rejected")))) for _ in range(2)]
    world.agent.do(refused[1], "withdraw")
    world.agent.hand_over(example("refund-approval"))
    exact = rows(world)
    assert exact == ["“charge” was refused", "Closed: “charge” was refused", "“Refund” needs approval"]
    Escalation.objects.update(step_standing="")
    assert all(row.endswith("was refused or not run") for row in rows(world))

    migration = import_module("escalations.migrations.0011_search_reindex_and_batch_claims")
    migration.ask_for_reindexing(apps, SimpleNamespace(connection=connection))
    world.wait(1)
    assert rows(world) == exact


def test_an_upgrade_has_the_sweep_first_refresh_the_rows_that_read_too_safe(world):
    case = world.agent.hand_over(handoff(step("charge", attempt("rejected"), check("present"))))
    Escalation.objects.update(step_standing="")
    with connection.cursor() as cursor:
        cursor.execute(import_module("escalations.migrations.0010_refresh_open_verdicts").MARK_AS_DUE)
    world.wait(1)
    assert rows(world) == ["“charge” failed, but left a record"]
    assert Escalation.objects.get().verdict_changes_at is None
    assert world.agent.read(case)["revision"] == case["revision"]


@pytest.mark.parametrize("dialog", ["/decide/confirm", "/check", "/close"])
def test_a_dialog_says_how_the_case_stands_now(world, dialog):
    case = order(world, check("present"))
    subject = page_of(world.reviewer, case, dialog).text("#dialog-subject")
    assert subject == f"{case['transaction']['id']} · “Charge” happened · EUR 858.00"


def test_an_agent_that_polls_rarely_is_not_said_to_be_gone(world):
    case = order(world)
    world.agent.get("/remediations")
    world.wait(600, sweeping=False)
    assert page_of(world.reviewer, case).text("#agent-away") == (
        "The agent may not pick up a decision. It has not asked for decisions in the last 5 min, and "
        "Loose Ends has no way to call it. If it is gone, record a check and close the case by hand."
    )


def test_a_closing_that_later_evidence_contradicts_says_so_first(world):
    case = order(world)
    revision = world.reviewer.read(case)["revision"]
    world.reviewer.do(case, "close", outcome="attested", reason="Put right", revision=revision)
    assert heading(world, case) == "“Charge” was settled by hand"
    world.agent.add_evidence(case, step("charge", check("differs")))
    assert heading(world, case) == "The closing of “Charge” is in question"
    assert "Do not rely on" in page_of(world.viewer, case).text("#in-question")


def test_buttons_say_what_will_run_and_name_an_amount_only_if_it_is_known(world):
    page = page_of(world.reviewer, order(world, check("present")))
    assert page.text("#actions .primary") == "Continue: Send the receipt"
    assert page.text("#action-compensate") == "Undo: Refund, EUR 858.00"
    assert (
        page_of(world.reviewer, order(world, check("differs"))).text("#action-compensate") == "Undo: Refund"
    )
    assert page_of(world.reviewer, order(world)).text("#action-skip") == "Skip: Still runs “Send the receipt”"


def test_an_edited_amount_is_shown_from_the_decision_to_the_closing(world):
    case, edits = world.agent.hand_over(example("refund-approval")), {"call_1": {"amount": 31000}}
    assert heading(world, case) == "“Refund” needs approval"
    called_off = world.reviewer.decide(case, "approve", edits=edits)
    assert amount(world, case) == "EUR 310.00 edited from EUR 620.00"
    assert page_of(world.viewer, case).text("#evidence .data") == "order1042amount31000"
    world.reviewer.post(f"/remediations/{called_off['id']}/cancel", {})
    assert amount(world, case) == "EUR 620.00"
    assert not page_of(world.viewer, case).texts(".edited")

    assert world.agent.carry_out(world.reviewer.decide(case, "approve", edits=edits))["state"] == "closed"
    assert amount(world, case) == "EUR 310.00 edited from EUR 620.00"
    page = page_of(world.viewer, case)
    assert page.text(".edited") == "Edited amount is 31000 in place of 62000"
    assert "leaves the account. The agent wrote this before the edit." in page.text("#evidence")


def test_an_upgrade_finds_the_amounts_that_were_edited_before_it(world):
    case = world.agent.hand_over(example("refund-approval"))
    world.agent.carry_out(world.reviewer.decide(case, "approve", edits={"call_1": {"amount": 31000}}))
    Transaction.objects.update(edited_amount=None)
    import_module("transactions.migrations.0006_edited_amount").copy_edited_amounts(apps, None)
    assert amount(world, case) == "EUR 310.00 edited from EUR 620.00"


@pytest.mark.parametrize("checks", [[], ["absent"]])
def test_a_refusal_after_an_approval_is_shown(world, checks):
    case = world.agent.hand_over(example("refund-approval"))
    approval = world.reviewer.decide(case, "approve", edits={"call_1": {"amount": 620000}})
    refusal = attempt("rejected", 0, status_code=422, error="More than was paid")
    world.agent.carry_out(approval, "failed", step("call_1", refusal, *map(check, checks)))
    assert heading(world, case) == "“Refund” was refused"
    verdict = page_of(world.reviewer, case).text("#verdict")
    assert "refused “Refund” at 12:00:00, with status 422. More than was paid" in verdict
    assert "has not run" not in verdict
    assert Page.open(world.viewer, "/").text(".row .badge") == "Refused"


def test_a_refusal_of_a_later_step_is_shown(world):
    case = order(world, check("present"))
    refused = step("mail", attempt("rejected", 0, response={"error": "No such mailbox"}))
    world.agent.carry_out(world.reviewer.decide(case, "confirm"), "failed", refused)
    assert heading(world, case) == "“Charge” happened, but another step needs attention"
    assert "No such mailbox" in page_of(world.viewer, case).text("#verdict .refusal")


def test_no_decision_is_recommended_while_no_agent_would_collect_it(world):
    case = order(world)

    def advice():
        page = page_of(world.reviewer, case)
        return page.text("#actions .primary b"), bool(page.texts("#agent-away"))

    assert advice() == ("Check again", False)
    world.wait(301, sweeping=False)
    assert advice() == ("Record a check", True)
    world.reviewer.add_evidence(case, step("charge", check("absent", method="manual", detail="Looked")))
    assert advice() == ("Close by hand", True)
    world.agent.get("/remediations")
    assert advice() == ("Retry", False)
    world.reviewer.decide(case, "retry")
    world.wait(301, sweeping=False)
    assert "call this decision off" in page_of(world.reviewer, case).text("#agent-away")


def test_a_retired_agent_is_gone_at_once(world):
    case = order(world, check("present"))
    Agent.objects.update(retired_at=NOON)
    assert page_of(world.reviewer, case).text("#actions .primary") == "Close by hand"


def test_the_conversation_comes_before_the_evidence_and_advice_for_developers_is_folded(world):
    messages = [
        {"role": "system", "content": "You are a helpful agent"},
        {"role": "user", "content": [{"type": "text", "text": "It came <b>scratched</b>"}]},
        *({"role": "assistant", "content": f"Reply {number}"} for number in range(5)),
        None,
    ]
    memory = {"cursor": "a1", "messages": messages, "policy": "Refund damaged goods in full"}
    page = page_of(world.viewer, world.agent.hand_over(handoff(state_snapshot=memory)))
    assert page.texts("#overview #background p") == [
        "User: It came <b>scratched</b>",
        "2 more in between. Read all of it",
        *(f"The agent: Reply {number}" for number in (2, 3, 4)),
        "Policy: Refund damaged goods in full",
    ]
    assert page.texts("details:not([open]) #checklist")


def test_the_banner_names_the_decision_and_changes_only_with_the_case(world):
    case = order(world, check("present"))
    decision = world.reviewer.decide(case, "confirm")
    banner = page_of(world.reviewer, case, "/follow")
    assert banner.text(".decided .line") == "You decided: Continue With the agent"
    poll = banner.html.select_one(".decided")["hx-get"]
    Page.open(world.reviewer, poll, 204)
    world.agent.carry_out(decision, "failed")
    assert (
        Page.open(world.reviewer, poll).text(".decided b") == "Not finished, and back in the list: Continue"
    )


def test_the_banner_tells_a_stop_from_a_closing_by_hand(world):
    stopped, closed = order(world), order(world)
    world.agent.carry_out(world.reviewer.decide(stopped, "abort", reason="The customer left"))
    revision = world.reviewer.read(closed)["revision"]
    world.reviewer.do(closed, "close", outcome="unknown", reason="No records", revision=revision)
    banners = [page_of(world.reviewer, case, "/follow").text(".decided .line") for case in (stopped, closed)]
    assert banners == [
        "You decided: Stop Closed without an answer",
        "You closed it by hand Closed without an answer",
    ]
