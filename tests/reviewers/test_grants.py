"""Grants per kind of remediation, and what becomes of work when one is lost."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from escalations.models import Escalation
from loose_ends.core.refusals import Conflict, Refusal
from loose_ends_client.rules import Kind
from reviewers import accounts
from reviewers.decision_rights import EVERY_KIND, decidable_kinds, lacks_grant, people_deciding
from reviewers.grant_changes import set_grant
from reviewers.grants import Role
from reviewers.models import Reviewer, ReviewerGrant
from reviewers.people import add_reviewer
from reviewers.teams import set_member
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.storms import storm
from tests.reviewers.visiting import act, give, is_signed_in, of, refusal, safe_to_retry
from tests.support.world import World


def test_a_limited_reviewer_decides_only_their_kinds_and_is_told_why(world):
    give(world, world.reviewer, kinds=["verify", "confirm"])
    escalation = safe_to_retry(world)
    assert world.reviewer.decide(escalation, "retry", 403)["code"] == "kind_not_granted"
    assert world.reviewer.read(escalation)["assignee"] is None

    page = page_of(world.reviewer, escalation)
    assert page.html.select_one("#action-retry").has_attr("disabled")
    assert "does not include that decision. Ask manager@example.com" in page.text("#why-retry")
    page_of(world.reviewer, escalation, "/decide/retry", 403)
    assert world.reviewer.decide(escalation, "verify")["state"] == "pending"


def test_the_second_person_needs_the_kind_too(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    give(world, world.colleague, kinds=["verify"])
    escalation = safe_to_retry(world)
    proposal = world.reviewer.decide(escalation, "retry")
    assert (
        world.colleague.post(f"/remediations/{proposal['id']}/approve", status=403)["code"]
        == "kind_not_granted"
    )
    assert "does not include that decision" in page_of(world.colleague, escalation).text("#why-second")
    assert Page.open(world.colleague, "/?view=approval").texts(".row") == []

    give(world, world.colleague, kinds=["retry"])
    assert len(Page.open(world.colleague, "/?view=approval").texts(".row")) == 1
    world.colleague.post(f"/remediations/{proposal['id']}/approve")
    give(world, world.colleague, kinds=["verify"])
    after = world.manager.read(escalation)
    assert (after["remediation"]["state"], after["assignee"]) == ("cancelled", world.reviewer.email)


def test_a_transfer_does_not_let_someone_decide_alone_what_they_could_not_before(world):
    give(world, world.reviewer, kinds=["verify"])
    set_grant(
        world.reviewer.record, world.other_queue, Role.REVIEWER, EVERY_KIND, actor=world.outsider.record
    )
    moved, other = safe_to_retry(world), safe_to_retry(world)
    for escalation in (moved, other):
        world.reviewer.do(escalation, "transfer", queue="support", reason="Theirs.")
    assert world.reviewer.decide(moved, "retry")["state"] == "proposed"
    assert world.reviewer.decide(other, "verify")["state"] == "pending"


def test_the_start_tests_the_kind_again(world):
    remediation = world.reviewer.decide(safe_to_retry(world), "retry")
    set_grant(world.reviewer.record, world.queue, Role.REVIEWER, [Kind.VERIFY], actor=world.manager.record)
    assert world.agent.start(remediation, status=409)["code"] == "unsafe"


def test_the_command_line_grants_every_kind(world):
    give(world, world.reviewer, kinds=["verify"])
    add_reviewer(world.reviewer.email, grants=[(world.queue, Role.VIEWER)])
    assert decidable_kinds(world.reviewer.record, world.queue) == {Kind.VERIFY}
    add_reviewer(world.reviewer.email, grants=[(world.queue, Role.REVIEWER)])
    assert decidable_kinds(world.reviewer.record, world.queue) == EVERY_KIND


def test_own_and_team_grants_add_up_the_same_way_however_it_is_asked(world, admin, team):
    person, escalation = world.reviewer.record, safe_to_retry(world)
    world.reviewer.decide(escalation, "retry")
    set_member(team, person, True, actor=admin.record)
    means = {
        (None, EVERY_KIND): set(),
        (Role.VIEWER, EVERY_KIND): set(),
        (Role.REVIEWER, (Kind.VERIFY,)): {Kind.VERIFY},
        (Role.REVIEWER, (Kind.RETRY,)): {Kind.RETRY},
        (Role.MANAGER, (Kind.VERIFY,)): EVERY_KIND,
    }
    rows = Escalation.objects.get()
    for own, teams in itertools.product(means, repeat=2):
        set_grant(person, world.queue, *own, actor=admin.record)
        set_grant(team, world.queue, *teams, actor=admin.record)
        expected = means[own] | means[teams]
        assert decidable_kinds(person, world.queue) == expected
        assert (person in people_deciding(world.queue, Kind.RETRY)) == (Kind.RETRY in expected)
        void = rows.remediations.filter(lacks_grant("decided_by", "escalation__queue", "kind"))
        assert void.exists() == (Kind.RETRY not in expected)
        assert Escalation.objects.filter(lacks_grant("assignee", "queue")).exists() == (not expected)


@pytest.mark.parametrize(
    "way",
    ["removed", "demoted", "leaves team", "team's grant", "team deleted", "administrator", "deactivated"],
)
def test_losing_access_releases_claims_and_voids_what_has_not_started(world, admin, team, way):
    person = world.person("leaver", admin=way == "administrator")
    if "team" in way:
        act(admin, f"teams/{team.pk}", "add_member", person=person.record.pk)
    if way != "administrator":
        give(world, team if "team" in way else person)
    waiting, running, theirs = (safe_to_retry(world) for _ in range(3))
    person.decide(waiting, "retry")
    world.agent.start(person.decide(running, "retry"))
    world.colleague.decide(theirs, "retry")

    {
        "removed": lambda: act(admin, of(person), "remove_grant", queue=world.queue.pk),
        "demoted": lambda: give(world, person, "viewer"),
        "leaves team": lambda: act(admin, f"teams/{team.pk}", "remove_member", person=person.record.pk),
        "team's grant": lambda: act(
            world.manager, "queues/payments/grants", "remove", holder=f"team-{team.pk}"
        ),
        "team deleted": lambda: act(admin, f"teams/{team.pk}", "delete"),
        "administrator": lambda: act(admin, of(person), "demote"),
        "deactivated": lambda: act(admin, of(person), "deactivate"),
    }[way]()

    now = [world.manager.read(each) for each in (waiting, running, theirs)]
    assert [(each["assignee"], each["remediation"]["state"]) for each in now] == [
        (None, "cancelled"),
        (None, "started"),
        (world.colleague.email, "pending"),
    ]
    last = world.manager.events(waiting)[-2:]
    assert [event["kind"] for event in last] == ["cancelled", "released"]
    assert all(person.email in event["summary"] for event in last)


def test_the_sweep_finds_a_claim_that_slipped_past(world):
    escalation = safe_to_retry(world)
    world.reviewer.do(escalation, "claim")
    ReviewerGrant.objects.filter(user=world.reviewer.record).delete()
    world.wait(1)
    assert world.manager.read(escalation)["assignee"] is None


@pytest.mark.parametrize(
    ("state", "leaver"), [("proposed", "reviewer"), ("paused", "reviewer"), ("paused", "colleague")]
)
@pytest.mark.parametrize("found_by", ["the page", "the sweep"])
def test_a_batch_that_stands_still_stops_when_a_grant_behind_it_is_lost(world, state, leaver, found_by):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    charges, person = storm.charges(world, 2, "absent"), getattr(world, leaver)
    batch = storm.send(world.reviewer, "retry", charges)
    if state == "paused":
        for action in ("approve", "pause"):
            storm.steer(world.colleague, batch, action)
    give(world, person, kinds=["retry"])
    assert storm.reread(world.manager, batch)["state"] == state

    if found_by == "the page":
        give(world, person, kinds=["verify"])
    else:
        ReviewerGrant.objects.filter(user=person.record).delete()
        world.wait(1)
    assert storm.reread(world.manager, batch)["state"] == "stopped"
    assert storm.counts(world.manager, batch) == {"cancelled": 2}
    assert storm.send(world.manager, "retry", charges)["left_out"] == []


def test_the_command_line_gives_a_deactivated_person_nothing(world, admin):
    act(admin, of(world.viewer), "deactivate")
    with pytest.raises(Conflict, match="Reactivate them"):
        add_reviewer(world.viewer.email, admin=True)
    assert world.viewer.record.tokens.count() == 1


def test_an_owner_goes_only_with_a_successor(world, admin):
    owner, grants = world.manager, "queues/payments/grants"
    assert "owns payments" in give(world, owner, "reviewer", status=409).text("[role=alert]")
    assert "owns payments" in refusal(admin, grants, "remove", holder=f"person-{owner.record.pk}")
    act(admin, of(world.viewer), "deactivate")
    for successor in ("", owner.email, world.viewer.email):
        refusal(admin, of(owner), "deactivate", 422, successor=successor)
    assert owner.get("/queues/payments")["owner"] == owner.email

    act(
        admin,
        of(owner),
        "deactivate",
        successor=world.colleague.email,
        confirmed=f"owner {world.colleague.email}",
    )
    assert world.colleague.get("/queues/payments")["owner"] == world.colleague.email


def test_reactivating_brings_back_grants_but_no_session_or_token(world, admin):
    browser = world.reviewer.browser()
    act(admin, of(world.reviewer), "deactivate")
    act(admin, of(world.reviewer), "reactivate")
    assert not is_signed_in(browser)
    world.reviewer.get("/escalations", 401)
    assert decidable_kinds(Reviewer.objects.get(email=world.reviewer.email), world.queue) == EVERY_KIND


def test_the_last_administrator_who_can_sign_in_stays(world, admin):
    first = Reviewer.objects.get(email="admin@loose-ends.localhost")
    act(
        admin,
        f"people/{first.pk}",
        "deactivate",
        successor=world.manager.email,
        confirmed=f"owner {world.manager.email}",
    )
    act(admin, "people", "invite", 200, email="invited@example.com", administrator="on")
    for action in ("demote", "deactivate"):
        assert "last administrator" in refusal(admin, of(admin), action)


def test_two_administrators_cannot_remove_each_other_at_once(transactional_db):
    World().person("second", admin=True)
    pair, together = list(Reviewer.objects.filter(is_superuser=True)), Barrier(2)

    def demote(actor_id, other_id):
        try:
            actor, other = (Reviewer.objects.get(pk=pk) for pk in (actor_id, other_id))
            together.wait()
            accounts.set_administrator(other, False, actor=actor)
        except Refusal as refused:
            return refused.status
        finally:
            connection.close()

    ids = [each.pk for each in pair]
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(demote, ids, ids[::-1])) == {None, 403}
    assert Reviewer.objects.filter(is_superuser=True).count() == 1
