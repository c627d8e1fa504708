"""The pages for routing, a queue's settings, transfers, holds and time left."""

import pytest

from reviewers.models import Change
from tests.escalations.pages.reading import Page, page_of
from tests.reviewers.visiting import press
from tests.support.world import ago, attempt, handoff, step

SETTINGS = "/settings/queues/payments"


def save(page, status=302, **typed):
    return press(page, "Save all changes", status, **typed)


def test_every_section_saves_what_was_typed_and_shows_it_again(world):
    typed = {
        "ownership": {
            "chain": ["colleague@example.com", "", "viewer@example.com"],
            "claim_lapses_seconds": "1.5 hours",
            "open_to_transfers": "on",
        },
        "deadlines": {"high_claim": "90m", "high_close": "1 d 2h 3 min 4 s"},
        "hours": {"severities": ["low"], "time_zone": "europe/berlin", "holidays": "2026-12-25"},
        "looks": {"per_escalation": "3"},
        "approval": {"kinds": ["compensate"], "from_amount": "eur 1,000.00\r\n250 USD"},
        "lifetimes": {"absent_lasts_seconds": "10 min"},
    }
    for values in typed.values():
        save(Page.open(world.manager, SETTINGS), **values)
    saved = world.manager.get("/queues/payments")
    assert saved["chain"] == [world.colleague.email, world.viewer.email]
    assert (saved["claim_lapses_seconds"], saved["absent_lasts_seconds"]) == (5400, 600)
    assert saved["deadlines"]["high"] == {"claim_seconds": 5400, "close_seconds": 93784}
    assert (saved["working_hours"]["time_zone"], saved["working_hours"]["severities"]) == (
        "Europe/Berlin",
        ["low"],
    )
    assert (saved["looks"]["per_escalation"], saved["open_to_transfers"]) == (3, True)
    assert saved["second_approval"] == {
        "kinds": ["compensate"],
        "from_amount": {"EUR": "1000.00", "USD": "250"},
    }

    audited = Change.objects.filter(actor=world.manager.record)
    assert audited.count() == len(typed)
    save(Page.open(world.manager, SETTINGS))
    assert (world.manager.get("/queues/payments"), audited.count()) == (saved, len(typed))


def test_a_refused_section_keeps_what_was_typed_and_says_why(world):
    page, before = Page.open(world.manager, SETTINGS), world.manager.get("/queues/payments")
    for section, name, text, why in [
        ("ownership", "chain", "outsider@example.com", "has no access"),
        ("ownership", "owner", "nobody@example.com", "no active account"),
        ("deadlines", "low_claim", "15", "with its unit"),
        ("deadlines", "low_close", "91 d", "90 days"),
        ("hours", "time_zone", "Berlin", "Europe/Berlin"),
        ("hours", "holidays", "25/12/2026", "year, month and day"),
        ("approval", "from_amount", "500", "a currency and an amount"),
        ("approval", "from_amount", "EUR 1,000", "is ambiguous"),
    ]:
        refused = save(page, 422, severities="low", **{name: text})
        assert why in refused.text(f"#{section}-{name}_error")
        assert section == "ownership" or text in str(refused.html.find(id=f"{section}-{name}"))
    assert world.manager.get("/queues/payments") == before


@pytest.fixture
def admin(world):
    return world.person("admin", admin=True)


def test_a_rule_is_saved_only_as_it_was_previewed(world, admin):
    first = {"name": "Urgent", "queue": "triage", "match": {"severity": "critical"}}
    admin.call("PUT", "/routing", {"rules": [first]})
    for title, system, severity in [
        ("Mine", "psp", "low"),
        ("Taken", "psp", "critical"),
        ("Not", "crm", "low"),
    ]:
        body = handoff(step("charge", attempt(), system=system), title=title, severity=severity)
        world.agent.hand_over(body | {"key": title})
    world.agent.hand_over(handoff(transaction={"id": "Mine"}, title="Follows the first"))

    blank = Page.open(admin, "/settings/routing/rule")
    shown = press(
        blank, "Preview", 200, name="Cards", queue="support", system="PSP", reason="unknown_outcome"
    )
    assert "1 of the last 3" in shown.text("#preview")
    assert "An earlier rule takes 1 more" in shown.text("#preview")
    assert shown.texts("#preview tbody th") == ["Mine"]
    moved = press(shown, "Save the rule", 409, position=0)
    assert moved.texts("#preview tbody th") == ["Taken", "Mine"]
    assert admin.get("/routing")["rules"] == [first]
    press(moved, "Save the rule")
    assert Page.open(admin, "/settings/routing").texts("tbody th") == ["1. Cards", "2. Urgent"]

    routed = world.agent.hand_over(handoff(step("charge", attempt(), system="psp")))
    assert "support, by the rule “Cards”" in page_of(world.outsider, routed).text("#overview")


def test_a_rule_is_not_changed_from_a_stale_page(world, admin):
    rules = [{"name": name, "queue": "triage", "match": {}} for name in "abc"]
    admin.call("PUT", "/routing", {"rules": rules})
    page = Page.open(admin, "/settings/routing/rule?n=1")
    assert "Another rule has this name" in press(page, "Preview", 422, name="B").text("#rule")
    other_tab = Page.open(admin, "/settings/routing/rule?n=1")
    for _ in range(2):
        press(page, "Delete it now")
    assert "Somebody changed the rules" in press(other_tab, "Delete it now", 409).text()
    assert admin.get("/routing")["rules"] == rules[1:]


def test_pickers_offer_only_what_the_person_may_know(world):
    escalation = world.agent.hand_over(handoff())
    assert (
        "There is no queue that you can transfer to"
        in page_of(world.reviewer, escalation, "/transfer").text()
    )
    people = page_of(world.reviewer, escalation, "/assign").texts("option")
    assert world.colleague.email in people
    assert not {world.viewer.email, world.outsider.email} & set(people)

    world.outsider.call("PATCH", "/queues/support", {"open_to_transfers": True})
    preview = page_of(world.reviewer, escalation, "/transfer")
    assert preview.texts("option") == ["Choose one", "support (you will no longer see it)"]
    assert preview.submit(status=422, queue="support").typed()["queue"] == "support"
    preview.submit(queue="support", reason="Theirs")
    assert "Transferred to support" in Page(preview.browser, preview.browser.get("/")).text()


def test_assigning_and_holding(world):
    escalation = world.agent.hand_over(handoff())
    page_of(world.reviewer, escalation, "/assign").submit(assignee=world.colleague.email, reason="Yours")
    assert "Assigned to you. Claim" in page_of(world.colleague, escalation).text("#overview")
    preview = page_of(world.colleague, escalation, "/hold")
    assert "in the future" in preview.submit(status=422, until="2020-01-01T00:00", reason="x").text()
    preview.submit(reason="The bank opens at one")
    assert "On hold until 13:00:00" in page_of(world.viewer, escalation).text("#on-hold")


def test_time_left_and_warnings(world):
    authority = {"authority": {"expires_at": ago(-1200)}}
    escalation = world.agent.hand_over(handoff(severity="critical", transaction=authority))
    page = page_of(world.manager, escalation)
    assert (page.text(".row time"), page.text("#deadlines")) == (
        "5 min to claim",
        "5 min to claim · 60 min left to close",
    )
    assert page.texts(".expiry") == []
    world.wait(8 * 60)
    page = page_of(world.manager, escalation)
    assert page.text(".row .overdue") == "3 min late to claim"
    assert "permission expires at 12:20:00" in page.text(".expiry")
    world.agent.do(escalation, "withdraw")
    assert Page.open(world.manager, "/?view=closed").text(".row time") == "8 min ago"
