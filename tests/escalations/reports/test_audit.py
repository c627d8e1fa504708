"""Signing off, exports, the printed record and the list of reconciliation failures."""

import csv
import io
import json
from decimal import Decimal

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from escalations.http import export
from escalations.http.paging import page as read_page
from escalations.reports.cells import number_cell, text_cell
from reviewers.models import Change
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.reports.conftest import by_hand, close, timed_out
from tests.support.world import attempt, check, handoff, step


def table(response):
    assert response.status_code == 200
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))


def test_signing_off_is_on_record_and_happens_once(world):
    manager, escalation = world.manager, world.agent.hand_over(handoff(timed_out()))
    assert manager.do(escalation, "sign-off", 409, revision=1)["code"] == "nothing_to_sign_off"
    revision = close(world.reviewer, escalation, "unknown")["revision"]
    world.reviewer.do(escalation, "sign-off", 403, revision=revision)
    preview = page_of(manager, escalation, "/sign-off?from_review")
    assert "Rang the bank" in preview.text("form.preview")

    world.agent.add_evidence(escalation, step("charge", check("present", method="search")))
    again = preview.submit({"Reason": "On the statement"}, status=409)
    assert "changed since you read it" in again.text("form.preview [role=alert]")
    again.submit()
    last = manager.events(escalation)[-1]
    assert (last["actor"], last["summary"], last["text"]) == (
        manager.email,
        "Signed off the closing “Closed without an answer”.",
        "On the statement",
    )
    signed = manager.read(escalation)
    assert (signed["outcome"], signed["signed_off_at"] is None) == ("unknown", False)
    assert manager.do(escalation, "sign-off", 409, revision=signed["revision"])["code"] == "signed_off"
    assert Page.open(manager, "/review").text("#unsigned .big") == "0"
    assert manager.email in page_of(world.viewer, escalation).text("#sign-off")

    own = close(manager, world.agent.hand_over(handoff()), "attested")
    manager.do(own, "sign-off", revision=own["revision"])
    assert manager.events(own)[-1]["summary"] == "Signed off their own closing “Settled by hand”."


def test_a_retry_that_ran_or_a_reported_success_is_not_counted_as_not_needed(world):
    agent, reviewer = world.agent, world.reviewer
    agent.hand_over(handoff(step("charge", attempt("succeeded"), check("present"))))
    agent.hand_over(handoff(step("charge", attempt(), check("present", method="self_report"))))
    retried = agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    agent.carry_out(reviewer.decide(retried, "retry"), "unknown")
    world.wait(5)
    assert reviewer.add_evidence(retried, by_hand("present"))["verdict"]["reason"] == "already_applied"
    undone = agent.hand_over(handoff(step("charge", attempt(), check("present"), compensation="Refund")))
    agent.carry_out(reviewer.decide(undone, "compensate"), "succeeded", step("charge:undo", check("present")))
    found = reviewer.get("/escalations?retry_unneeded=yes")["items"]
    assert [(each["id"], each["outcome"]) for each in found] == [(undone["id"], "compensated")]


def test_an_export_is_the_filtered_list_and_is_audited_in_each_queue(world, paper):
    manager = world.manager
    [c, b] = table(manager.request("GET", "/exports/escalations.csv?outcome=verified,attested"))
    assert (c["id"], c["queue"], c["patterns"]) == (paper.c["id"], "refunds", "duplicate_commitment")
    wanted = ("amount", "currency", "outcome", "remediations", "first_claimed_at", "claim_missed", "url")
    assert [b[name] for name in wanted] == [
        *("50", "EUR", "verified", "retry:failed retry:succeeded", "2026-03-02T12:50:00Z", "yes"),
        paper.b["url"],
    ]
    entries = Change.objects.filter(subject__startswith="export").order_by("pk")
    after = {"format": "csv", "filters": "outcome: verified,attested", "escalations": 1}
    assert [(each.actor, each.queue.slug, each.after) for each in entries] == [
        (manager.record, slug, after) for slug in ("payments", "refunds")
    ]

    lines = manager.request("GET", "/exports/escalations.jsonl?queue=refunds").getvalue().splitlines()
    assert [json.loads(line) for line in lines] == [manager.read(paper.g), manager.read(paper.c)]
    inbox = Page.open(manager, "/?min_amount=100")
    action = inbox.html.select_one("form.exporting")["action"]
    assert [row["key"] for row in table(inbox.browser.post(action))] == ["e", "d"]
    assert not Page.open(world.reviewer, "/").html.select("form.exporting")
    manager.get("/exports/escalations.csv?state=shut", 422)
    assert entries.all().count() == 4
    lines = inbox.browser.post(action, {"jsonl": ""}).getvalue().splitlines()
    assert [json.loads(line)["key"] for line in lines] == ["e", "d"]


def test_an_export_reads_a_page_at_a_time_and_holds_no_way_back_to_the_agent(world, monkeypatch):
    monkeypatch.setattr(export, "_PAGE_SIZE", 2)
    agent = world.add_agent("hooked", callback_url="https://agent.example/hook-path")
    private = {"resume": {"thread": "resume-text"}, "callback_url": "https://agent.example/own-path"}
    keys = [agent.hand_over(handoff(**private))["key"] for _ in range(5)]
    for form in ("csv", "jsonl"):
        parts = iter(world.manager.request("GET", f"/exports/escalations.{form}"))
        with CaptureQueriesContext(connection) as later:
            text = [part.decode() for part in parts]
        assert later
        assert [part.count("\n") for part in text][-3:] == [2, 2, 1]
        assert all(key in "".join(text) for key in keys)
        assert not any(word in "".join(text) for word in ("resume-text", "agent.example"))


def test_an_export_that_fails_midway_says_so_in_its_last_line(world, monkeypatch):
    def once_only(rows, cursor, *rest, **more):
        if cursor:
            raise OperationalError("The database went away")
        return read_page(rows, cursor, *rest, **more)

    monkeypatch.setattr(export, "_PAGE_SIZE", 1)
    monkeypatch.setattr(export, "page", once_only)
    _, newest = (world.agent.hand_over(handoff()) for _ in range(2))
    warning = "This export failed here, so it is incomplete. Export it again."
    rows = table(world.manager.request("GET", "/exports/escalations.csv"))
    assert [row["id"] for row in rows] == [newest["id"], warning]
    first, last = world.manager.request("GET", "/exports/escalations.jsonl").getvalue().splitlines()
    assert (json.loads(first)["id"], json.loads(last)) == (
        newest["id"],
        {"code": "incomplete", "detail": warning},
    )


def test_what_an_agent_wrote_stays_text_in_a_spreadsheet(world):
    posted = {"id": "00123", "amount": {"value": "12345678901234567.89", "currency": "EUR"}}
    world.agent.hand_over(
        handoff(key="9007199254740993", title='=HYPERLINK("x"), é\nmore', transaction=posted)
    )
    [row] = table(world.manager.request("GET", "/exports/escalations.csv"))
    assert [row[name] for name in ("key", "title", "transaction", "amount")] == [
        "'9007199254740993",
        '\'=HYPERLINK("x"), é\nmore',
        "'00123",
        "'12345678901234567.89",
    ]


@pytest.mark.parametrize(
    "text",
    ["=1", "+1", "-a", "@a", "\ta", " =1", "\uff1d1", "'a", "007", "1E5", "3/4", "MAR1", "9:30 pm", "True"],
)
def test_a_cell_that_would_be_rewritten_is_guarded(text):
    assert text_cell(text) == f"'{text}"


def test_other_cells_are_left_alone():
    plain = ["", "order-1042", "1042 chairs", "May", "a=b", "e", "a@example.com"]
    assert [text_cell(text) for text in plain] == plain
    assert [text_cell("a;=1"), text_cell("\t=1")] == ["a;'=1", "'\t'=1"]
    assert len(text_cell("a" * 40_000)) == 30_001
    amounts = ["1240.00", "-5", "0.000000000000000001", "1000000000000000000"]
    assert [number_cell(Decimal(each)) for each in amounts] == [*amounts[:3], f"'{amounts[3]}"]


def test_the_record_shows_each_decision_on_the_evidence_of_its_time(world, paper):
    page = page_of(world.viewer, paper.b, "/record")
    first, second = ".decision:nth-of-type(1)", ".decision:nth-of-type(2)"
    assert len(page.html.select(".decision")) == 2
    assert page.text(f"{first} h3") == "1. reviewer@example.com, 2026-03-02 13:00:00 UTC"
    assert page.html.select_one(f"{first} .saw h4")["title"] == "At revision 2"
    assert "Safe to retry." in page.text(f"{first} .saw")
    assert page.texts(f"{first} .badge") == ["Did not happen", "Not checked"]
    assert page.texts(f"{first} .saw a") == ["E1", "E2"]
    assert page.texts(f"{second} .saw a") == ["E1", "E2", "E3"]
    assert page.texts(f"{first} .chosen p") == [
        "Decided to retry the failed step. To run: charge.",
        "It is not there",
    ]
    assert "to retry the failed step failed" in page.text(f"{first} .then")
    assert "Closed: completed" in page.text(f"{second} .then")
    assert page.texts("#steps .badge") == ["Went through, not checked", "As expected"]
    assert "Too many requests" in page.text("#e3")
    assert len(page.html.select("#history li")) == len(world.viewer.events(paper.b))
    assert set(page_of(world.viewer, paper.d, "/record").texts("#history .tag")) == {"d", "e"}


def test_the_record_has_both_people_of_a_decision_and_cuts_nothing(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    error = "<b>long</b> " * 2000 + "the end"
    posted = handoff(step("charge", attempt(error=error), check("absent")), resume="resume-text")
    escalation = world.agent.hand_over(posted)
    proposal = world.reviewer.decide(escalation, "retry")
    world.colleague.post(f"/remediations/{proposal['id']}/approve")
    page = page_of(world.viewer, escalation, "/record")
    assert [heading.split()[1] for heading in page.texts(".decision h3")] == [
        "reviewer@example.com,",
        "colleague@example.com,",
    ]
    assert [each["title"] for each in page.html.select(".saw h4")] == ["At revision 1", "At revision 2"]
    assert error in page.text("#e1")
    assert "resume-text" not in str(page.html)


def test_a_reconciliation_failure_shows_intended_beside_observed_by_system(world, paper):
    page = Page.open(world.manager, "/review/reconciliation")
    assert page.text("#found") == "2 cases, newest first"
    assert page.texts(".comparison:first-of-type tbody :is(th, td)") == [
        *("bank", "charge", "Does not match It says 300"),
        *("ledger", "total: 3000", "Not as expected 300"),
    ]
    assert Page.open(world.manager, "/review/reconciliation?closed=no").text("#found .figure") == "1"
