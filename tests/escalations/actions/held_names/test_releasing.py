"""The managers' list and release, and what pages show of held names to whom."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewers.grants import Role, grant
from tests.escalations.actions.held_names.asking import (
    ORDER,
    ask,
    cases_of,
    close,
    end,
    held,
    in_doubt,
    is_turned_away,
    release,
)
from tests.escalations.pages.reading import Page, page_of
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import check, step


@pytest.fixture
def refunds(world):
    return world.add_agent("refunds")


def route_to_support(world, agent):
    rule = {"name": "All", "queue": "support", "match": {"agent": agent}}
    world.person("administrator", admin=True).call("PUT", "/routing", {"rules": [rule]})


def test_a_release_frees_one_name_and_is_on_the_timeline_and_in_the_audit(world, refunds):
    case = in_doubt(world.agent, touches=[ORDER, "customer:7"])
    close(world.reviewer, case)
    [listed] = world.manager.get(f"/held-names?name={ORDER.upper()}")["items"]
    release(world.manager, reason=" ", status=422)
    release(world.manager)
    again = world.manager.post(f"/held-names/{listed['id']}/release", {"reason": "Again"}, 409)
    assert again["code"] == "not_held"
    world.reviewer.do(case, "notes", text="Still unknown.")
    assert held(world.manager) == [("customer:7", "charge-1", "doubt")]
    end(refunds, ask(refunds, "refund-1", "refund"))
    assert ask(world.agent, "charge-1", status=409)["code"] != "conflict"

    [event] = [each for each in world.viewer.events(case) if each["kind"] == "name_released"]
    assert (event["actor"], event["text"]) == (world.manager.email, f"{ORDER}: The bank confirmed it.")
    audit = Page.open(world.manager, "/settings/audit").texts(".timeline > li")[0]
    assert f"Name held by charge-1 of checkout · by {world.manager.email} Released" in audit

    # What the manager overruled was the doubt, and not this news.
    world.wait(1)
    world.agent.add_evidence(case, step("charge", check("differs")))
    assert len(cases_of(world.agent, "charge-1")) == 2
    assert (ORDER, "charge-1", "escalation") in held(world.manager)


def test_a_name_cannot_be_released_while_the_agent_may_be_writing(world, refunds):
    permit = ask(world.agent, "charge-1")
    assert release(world.manager, status=409)["code"] == "in_flight"
    end(world.agent, permit, "timeout")
    release(world.manager)
    world.wait(200)
    [case] = cases_of(world.agent, "charge-1")
    assert held(world.manager) == []
    assert "The bank confirmed it." in page_of(world.viewer, case).text("#held-names")

    world.reviewer.add_evidence(case, step("charge", check("absent", method="manual", detail="Seen.")))
    decision = world.reviewer.decide(case, "retry")
    world.agent.start(decision, "runner")
    ask(world.agent, "charge-1", runner="runner", remediation=decision["id"])
    assert is_turned_away(refunds, "refund-1")


def test_a_manager_releases_from_the_case_or_the_list_without_scripts(world, refunds):
    case = in_doubt(world.agent, touches=[ORDER, "<b>customer</b>"])
    assert is_turned_away(refunds, "refund-1") and is_turned_away(refunds, "refund-1")
    world.wait(300)
    [waiting] = cases_of(refunds, "refund-1")
    holder, waiter = page_of(world.manager, case), page_of(world.manager, waiting)
    assert "<b>customer</b> A step that changes it may have happened" in holder.text("#held-names")
    assert f"refund-1 (refunds) asked 2 times for {ORDER}" in holder.text("#turned-away")
    assert f"Other work holds {ORDER}. It is held by charge-1" in waiter.text(".awaited")
    assert not page_of(world.reviewer, case).html.select("#held-names .button")

    listing = Page.open(world.manager, "/held-names")
    dialog = Page.open(world.manager, holder.html.select_one("#held-names .button")["href"])
    for page in (holder, waiter, listing, dialog):
        assert jargon_in(readable_text(str(page.html))) == set()
    assert "cannot be empty" in dialog.submit(status=422).text("[role=alert]")
    dialog.submit({"Reason": "The bank confirmed it."})
    assert f"{ORDER} is free now" in page_of(world.viewer, waiting).text(".awaited")
    assert "no longer held" in dialog.submit({"Reason": "Twice"}, status=409).text("[role=alert]")

    [link] = Page.open(world.manager, "/held-names?q=CUSTOMER").html.select("tbody .button")
    Page.open(world.manager, link["href"]).submit({"Reason": "Not needed."})
    assert "Nothing is held" in Page.open(world.manager, "/held-names").text("main")


def test_nobody_learns_of_a_case_in_a_queue_that_they_cannot_see(world, refunds):
    route_to_support(world, "checkout")
    case = in_doubt(world.agent)
    assert is_turned_away(refunds, "refund-1")
    world.wait(300)
    [waiting] = cases_of(refunds, "refund-1")

    [here], [there] = (each.get("/held-names")["items"] for each in (world.manager, world.outsider))
    assert (here["name"], here["queue"], here["holder"], here["waiting"]) == (ORDER, "payments", None, 1)
    assert (there["queue"], there["holder"]["escalation_id"], there["waiting"]) == (None, case["id"], 0)
    for person, own, hidden in (
        (world.manager, waiting, ["charge-1", "checkout", case["id"], "support"]),
        (world.outsider, case, ["refund-1", "refunds", waiting["id"], "payments"]),
    ):
        shown = str([page_of(person, own).html, Page.open(person, "/held-names").html])
        assert "no access to" in shown
        assert [word for word in hidden if word in shown] == []
    release(world.manager, status=403)

    grant(world.outsider.record, world.queue, Role.VIEWER)
    assert "refund-1" in page_of(world.outsider, case).text("#turned-away")
    release(world.outsider)


def test_the_pages_make_no_more_queries_as_names_and_refusals_grow(world, refunds):
    case, browser = in_doubt(world.agent), world.manager.browser()

    def queries(numbers):
        for n in numbers:
            assert is_turned_away(refunds, f"refund-{n}")
            in_doubt(world.agent, f"other-{n}", [f"order:{n}"])
        with CaptureQueriesContext(connection) as captured:
            browser.get(f"/escalations/{case['id']}")
            browser.get("/held-names")
            world.manager.get("/held-names")
        return len(captured)

    queries([0])
    assert queries([1]) == queries(range(2, 6))
