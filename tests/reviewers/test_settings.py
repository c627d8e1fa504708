"""Queues, teams and the audit, and what the settings pages let on to whom."""

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from escalations.models import RoutingRule
from loose_ends.core.refusals import NotFound
from reviewers.grants import Role
from reviewers.models import Change, Queue
from reviewers.people import add_reviewer
from reviewers.queues import change_queue
from reviewers.teams import set_member
from tests.escalations.pages.reading import Page, page_of
from tests.reviewers.visiting import act, audit, give, of, refusal, safe_to_retry
from tests.support.world import handoff


def close(person, escalation):
    person.do(
        escalation,
        "close",
        outcome="attested",
        reason="By hand.",
        revision=person.read(escalation)["revision"],
    )


def move_agent_away(world, admin):
    act(admin, f"agents/{world.agent.record.pk}", "save", name="checkout", queue=world.other_queue.pk)


def test_only_an_administrator_adds_a_queue_and_a_refusal_keeps_the_name(world, admin):
    act(world.manager, "queues", "add", 403, slug="refunds", owner=world.manager.record.pk)
    page = act(admin, "queues", "add", 422, slug="no spaces", owner=world.viewer.record.pk)
    assert page.control("Name")["value"] == "no spaces"
    act(admin, "queues", "add", slug=" Refunds ", owner=world.viewer.record.pk)
    assert world.viewer.get("/queues/refunds")["owner"] == world.viewer.email


def test_a_queue_goes_only_when_nothing_needs_it_and_its_history_stays(world, admin):
    escalation, payments = safe_to_retry(world), {"queue": world.queue.pk}
    assert "stays" in refusal(admin, "queues", "delete", queue=Queue.objects.get(slug="triage").pk)
    assert "open cases" in refusal(admin, "queues", "delete", **payments)
    close(world.reviewer, escalation)
    assert "checkout" in refusal(admin, "queues", "delete", **payments)
    move_agent_away(world, admin)
    rule = RoutingRule.objects.create(position=1, name="Large sums", queue=world.queue)
    assert "Large sums" in refusal(admin, "queues", "delete", **payments)
    rule.delete()
    events = world.viewer.events(escalation)
    act(admin, "queues", "delete", **payments)

    admin.get("/queues/payments", 404)
    for reader in (world.viewer, admin):
        assert reader.events(escalation) == events
        assert "payments" not in page_of(reader, escalation).text("#menu")
        assert len(Page.open(reader, "/?view=closed&queue=payments").texts(".row")) == 1
    world.outsider.get(f"/escalations/{escalation['id']}", 404)
    act(admin, of(world.viewer), "remove_grant", **payments)
    world.viewer.get(f"/escalations/{escalation['id']}", 404)

    assert "Restore it" in refusal(admin, "queues", "add", slug="payments", owner=admin.record.pk)
    act(admin, "queues", "restore", **payments)
    assert world.manager.get("/queues/payments")["owner"] == world.manager.email


def test_work_that_reaches_a_deleted_queue_brings_it_back_with_an_owner(world, admin):
    close(world.reviewer, world.agent.hand_over(handoff(transaction={"id": "order-1"})))
    move_agent_away(world, admin)
    act(admin, "queues", "delete", queue=world.queue.pk)
    act(admin, of(world.manager), "deactivate")
    assert world.agent.hand_over(handoff(transaction={"id": "order-1"}))["queue"] == "payments"
    world.wait(1)
    assert admin.get("/queues/payments")["owner"] == "admin@loose-ends.localhost"
    assert "by Loose Ends" in audit(admin)[0]


def test_restoring_a_queue_does_not_give_back_a_grant_that_was_removed(world, admin):
    move_agent_away(world, admin)
    act(admin, "queues", "delete", queue=world.queue.pk)
    act(admin, of(world.manager), "remove_grant", queue=world.queue.pk)
    act(admin, "queues", "restore", queue=world.queue.pk)
    world.manager.get("/queues/payments", 404)
    assert admin.get("/queues/payments")["owner"] == admin.email


def test_a_change_of_a_queue_takes_the_actor_as_they_are_now(world, admin):
    act(world.person("second", admin=True), of(admin), "demote")
    assert admin.record.is_superuser
    with pytest.raises(NotFound):
        change_queue("payments", {"owner": admin.email}, actor=admin.record)


@pytest.mark.parametrize("body", [{"chain": []}, {"notify": []}])
def test_every_change_of_a_queue_takes_its_locks_in_one_order(world, body):
    statements = []

    def note(execute, sql, *arguments):
        statements.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(note):
        world.manager.call("PATCH", "/queues/payments", body)
    first, *later = (sql for sql in statements if "advisory" in sql or "FOR NO KEY UPDATE" in sql)
    assert "advisory" in first and "FOR NO KEY UPDATE" in later[-1]


@pytest.mark.parametrize("had", ["some kinds", "a team's grant", "every queue"])
def test_a_grant_from_the_command_line_is_audited_whatever_the_person_had(world, admin, team, had):
    person = world.person("new", admin=had == "every queue")
    if had == "some kinds":
        give(world, person, kinds=["verify"])
    elif had == "a team's grant":
        give(world, team)
        set_member(team, person.record, True, actor=admin.record)
    for _ in range(2):
        add_reviewer(person.email, grants=[(world.queue, Role.REVIEWER)])
    entry = Change.objects.get(subject="grant to new@example.com in payments", actor=None, queue=world.queue)
    assert (entry.before, entry.after) == (
        ({"kinds": ["verify"]}, {"kinds": "all"})
        if had == "some kinds"
        else ({}, {"role": "reviewer", "kinds": "all"})
    )


def test_the_audit_says_who_changed_what_and_cannot_be_rewritten(world, admin):
    give(world, world.reviewer, kinds=["verify", "confirm"])
    give(world, world.reviewer, kinds=["verify", "confirm"])
    world.manager.call(
        "PATCH", "/queues/payments", {"absent_lasts_seconds": 60, "owner": world.manager.email}
    )
    entries = audit(world.manager)
    assert entries[0].endswith("Trust a “Not found” check for: changed from 1 h to 1 min")
    assert entries[1].endswith("May decide: changed from everything to Check again, Continue")
    assert "by the command line" in entries[2]
    assert len(audit(admin, "?q=MANAGER@example.com")) < len(audit(admin))
    for rewrite in (Change.objects.all().delete, lambda: Change.objects.update(subject="")):
        with pytest.raises(IntegrityError), transaction.atomic():
            rewrite()


def test_the_audit_pages_through_every_entry_once(world, admin):
    Change.objects.bulk_create(Change(subject=f"thing {n}", before={}, after={"n": n}) for n in range(70))
    first = Page.open(admin, "/settings/audit?q=thing")
    second = Page.open(admin, "/settings/audit" + first.html.select_one(".more a")["href"])
    assert first.texts(".records b") + second.texts(".records b") == [f"Thing {n}" for n in range(69, -1, -1)]


def test_a_manager_of_another_queue_finds_no_trace_of_this_one(world, admin, team):
    give(world, team)
    safe_to_retry(world)
    act(world.outsider, "queues/support/grants", "save", holder=f"team-{team.pk}", role="viewer")
    act(admin, of(world.manager), "deactivate", successor=admin.email)
    paths = [
        "queues",
        "queues/support/grants",
        f"queues/support/grants?holder=team-{team.pk}",
        "audit",
        "account",
    ]
    for path in [*paths, "queues/support", "notifications"]:
        assert "payments" not in str(Page.open(world.outsider, f"/settings/{path}").html), path
    assert audit(world.outsider, "?q=payments") == ["Nothing matches."]
    for do in ("add", "delete", "restore"):
        real, missing = (
            act(world.outsider, "queues", do, 403, queue=pk, slug=slug).text("#failure")
            for pk, slug in ((world.queue.pk, "payments"), (0, "nothing"))
        )
        assert real == missing


def test_no_form_breaks_on_odd_input(world, admin, team):
    forms = {
        "queues": "add delete restore",
        "queues/payments/grants": "save remove make_owner",
        "queues/payments": "save",
        "queues/payments/notifications": "add",
        "notifications": "save",
        "routing/rule": "preview save",
        "people": "invite",
        of(world.manager): "deactivate give_grant remove_grant revoke_token",
        "teams": "save",
        f"teams/{team.pk}": "save add_member remove_member give_grant remove_grant",
        "agents": "add",
        f"agents/{world.agent.record.pk}": "save rotate_secret rotate_token revoke_token",
        "guide": "add issue send nonsense",
    }
    names = "slug owner queue holder role person email successor token name overlap version agent seen url"
    browser, before = admin.browser(), Change.objects.count()
    for odd in ("\x00" * 300, "9" * 5000):
        for path, actions in forms.items():
            for do in actions.split():
                response = browser.post(f"/settings/{path}", dict.fromkeys(names.split(), odd) | {"do": do})
                assert response.status_code in (409, 422), (path, do)
    assert Change.objects.count() == before


def test_a_teams_name_stays_text_and_is_unique(world, admin, team):
    assert "already" in refusal(admin, "teams", "save", name="  on   CALL ")
    act(admin, f"teams/{team.pk}", "save", name="<b>R&D</b>")
    give(world, team)
    for path in ("teams", f"teams/{team.pk}", "queues/payments/grants", "audit"):
        assert "<b>R&D</b>" in Page.open(admin, f"/settings/{path}").text()


def test_queries_do_not_grow_with_rows(world, admin, team):
    paths = ["queues", "queues/payments/grants", "people", "teams", f"teams/{team.pk}", "agents", "audit"]
    browser = admin.browser()

    def counts():
        found = []
        for path in paths:
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(f"/settings/{path}").status_code == 200
            found.append(len(queries))
        return found

    before = counts()
    for n in range(3):
        person = world.person(f"more-{n}")
        give(world, person)
        world.add_agent(f"more-{n}")
        act(admin, "queues", "add", slug=f"more-{n}", owner=person.record.pk)
        act(admin, "teams", "save", name=f"more-{n}")
        act(admin, f"teams/{team.pk}", "add_member", person=person.record.pk)
    assert counts() == before
