"""The record names who really said or did each thing, and an erased name is gone from the audit."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import IntegrityError, connection
from django.db.transaction import atomic

from reviewers.models import Change
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.reports.conftest import close, timed_out
from tests.escalations.storms.storm import run, send
from tests.support.world import ago, attempt, check, handoff, step


def facts(person, escalation):
    page = page_of(person, escalation, "/record")
    return dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))


def test_our_words_about_a_silent_agent_are_not_the_agents(world):
    posted = {"status": "running", "due_at": ago(-60), "steps": [step("charge")]}
    assert world.agent.request("PUT", "/transactions/quiet", posted).status_code < 300
    world.wait(120)
    [silent] = world.manager.get("/escalations")["items"]
    shown = facts(world.viewer, silent)
    assert "The agent said" not in shown
    assert "has said nothing since" in shown["Loose Ends noted"]
    assert "opened by Loose Ends" in shown["Arrived"]
    spoken = world.agent.hand_over(handoff(timed_out(), summary="The card timed out"))
    assert facts(world.viewer, spoken)["The agent said"] == "The card timed out"


def test_an_erased_record_says_who_erased_it_and_who_labelled_it(world):
    twice = step("charge", attempt("succeeded", 90), attempt("succeeded", 30))
    escalation = close(world.reviewer, world.agent.hand_over(handoff(twice)), "attested")
    world.manager.do(escalation, "patterns", pattern="split_truth", applies=True, reason="The bank differs")
    world.manager.do(escalation, "erase", reason="The customer asked")
    shown = facts(world.viewer, escalation)
    assert shown["Done twice"] == "Loose Ends found this in evidence that has since been erased."
    assert shown["Systems disagree"] == "Labelled by manager@example.com."
    assert page_of(world.viewer, escalation, "/record").text(".erasure") == (
        "The evidence was erased 2026-03-02 12:00:00 UTC by manager@example.com. "
        "Their reason: The customer asked"
    )


def test_the_records_sentences_are_in_the_readers_zone(world):
    escalation = close(world.reviewer, world.agent.hand_over(handoff(timed_out())), "unknown")
    browser = world.viewer.browser()
    browser.cookies["zone"] = "Asia/Tokyo"
    record = Page(browser, browser.get(f"/escalations/{escalation['id']}/record"))
    assert "20:50" in record.text(".saw > p")
    assert "UTC" not in record.text()


def test_the_record_does_not_say_that_a_bulk_decision_showed_the_evidence(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    run(world, send(world.reviewer, "retry", [escalation]), 1)
    assert page_of(world.viewer, escalation, "/record").text(".saw h4") == "How it stood"


def test_a_record_erased_on_time_blames_nobody(world, settings):
    settings.RETENTION_DAYS = 1
    escalation = close(world.reviewer, world.agent.hand_over(handoff()), "attested")
    world.wait(2 * 86400)
    assert "by Loose Ends, because" in page_of(world.viewer, escalation, "/record").text(".erasure")


def test_the_audit_of_an_export_holds_no_search(world):
    escalation = close(world.reviewer, world.agent.hand_over(handoff(title="Refund Kim Lee")), "attested")
    assert b"Kim Lee" in world.manager.browser().post("/export?q=Kim+Lee&queue=payments").getvalue()
    world.manager.request("GET", "/exports/escalations.jsonl?q=Kim").getvalue()
    world.manager.do(escalation, "erase", reason="The customer asked")
    assert Change.objects.filter(subject__startswith="export").count() == 2
    assert "Kim" not in str(list(Change.objects.values()))
    assert "not kept" in Page.open(world.manager, "/settings/audit").text("main")


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_saved_search_goes_with_its_last_case_only_if_erased_by_hand(world, settings, by_hand):
    def erase(escalation):
        close(world.reviewer, escalation, "attested")
        if by_hand:
            world.manager.do(escalation, "erase", reason="The customer asked")
        else:
            settings.RETENTION_DAYS = 1
            world.wait(2 * 86400)
        return sorted(world.viewer.record.saved_views.values_list("name", flat=True))

    first, last = (world.agent.hand_over(handoff(title="Refund Kim Lee")) for _ in range(2))
    world.agent.hand_over(handoff(title="Refund Ann Roe"))
    kept = {
        "Refunds": "q=refund",
        "By key": f"q={last['key']}",
        "Rare": "q=chargeback",
        "High": "severity=high",
    }
    for name, query in {"Kim Lee": "view=closed&q=kim+LEE", "No words": "q=%21", **kept}.items():
        world.viewer.record.saved_views.create(name=name, query=query)
    assert erase(first) == sorted(["Kim Lee", "No words", *kept])
    assert erase(last) == sorted(["No words", *kept, *([] if by_hand else ["Kim Lee"])])


def test_an_upgrade_removes_the_searches_of_earlier_exports_and_nothing_else(world):
    posted = handoff(step("charge", attempt(), system="Stripe"), transaction={"workflow": "Returns, EU"})
    world.agent.hand_over(posted)
    others = (
        "queue: Payments, state: open, On-Hold, verdict: check_first, severity: high, outcome: attested, "
        f"workflow: returns, eu, agent: checkout, assignee: {world.reviewer.email}, cause: 0123456789abcdef, "
        "part: retry, currency: eur, min_amount: 1,240.50, older_than: 4 hours, from: 2026-03-01, "
        "to: 2026-03-02T10:00:00+01:00, system: stripe, pattern: split_truth, remediation: retry:failed, "
        "late: claim,close, closed: no"
    )
    filters = {
        "list: Search, q: Kim Lee": "list: Search, q: (not kept)",
        f"list: Search, q: Lee, Kim, {others}": f"list: Search, q: (not kept), {others}",
        "q: Lee,\nKim, to: Kim Lee, to: 2026-03-02": "q: (not kept), to: (not kept), to: 2026-03-02",
        "q: x, state: Kim, agent: Lee": "q: (not kept), state: (not kept), agent: (not kept)",
        "q: x, assignee: kim@example.org": "q: (not kept), assignee: (not kept)",
        "list: payments, queue: payments": "list: payments, queue: payments",
    }
    entries = [
        Change.objects.create(subject="export of nothing", before={}, after={"filters": old, "format": "csv"})
        for old in filters
    ]
    migration = import_module("escalations.migrations.0009_no_searches_in_the_audit")
    with connection.schema_editor() as editor:
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        migration.remove_searches(apps, editor)
    assert [Change.objects.get(pk=each.pk).after for each in entries] == [
        {"filters": new, "format": "csv"} for new in filters.values()
    ]
    with pytest.raises(IntegrityError), atomic():
        Change.objects.update(subject="rewritten")


@pytest.mark.parametrize(
    ("found", "outcome", "words"),
    [("present", "happened", "It happened"), ("absent", "did_not_happen", "It did not happen")],
)
def test_an_ending_by_hand_has_one_name_in_the_report_the_review_and_the_record(world, found, outcome, words):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check(found))))
    close(world.reviewer, escalation, outcome)
    assert Page.open(world.manager, "/reports").texts("#outcomes th") == [words]
    assert Page.open(world.manager, "/review").text("#to-sign .badge") == f"Closed: {words.lower()}"
    assert facts(world.viewer, escalation)["Status"].startswith(f"Closed: {words.lower()}")
