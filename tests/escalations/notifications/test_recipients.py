"""Who hears of what."""

import re
from collections import deque
from datetime import timedelta
from uuid import UUID

import pytest
from django.db import connection, transaction

from escalations.actions.unit_of_work import working_on
from escalations.domain.timing.deadlines import Deadlines
from escalations.models import Message, Notice
from escalations.models.choices import EventKind
from escalations.notifications import wake_worker
from escalations.notifications.recipients import dispatch_notices, notify_person
from reviewers.models import Reviewer, ReviewerGrant
from tests.escalations.pages.reading import Page, page_of
from tests.reviewers.visiting import press, settings_page
from tests.support.world import attempt, check, example, handoff, step

REVIEWERS = ["colleague", "manager", "reviewer"]


def safe_to_retry(world, **fields):
    return world.agent.hand_over(handoff(step("charge", attempt(), check("absent")), **fields))


def miss_deadline(escalation, *people):
    data = {"deadline": "claim", "step": 1, "to": [person.email for person in people]}
    with working_on(UUID(escalation["id"]), actor=None) as (work, row):
        row.unclaimed_since = work.now - timedelta(
            seconds=Deadlines.of(row.queue, row.severity).claim_seconds
        )
        row.chain_step, row.chased_at = 1, work.now
        work.record(row, EventKind.DEADLINE_MISSED, "The time has run out.", actor=None, data=data)


def choose(person, topics, **fields):
    posted = {"topics": topics, "least_severity": "low", "queues": [], "shown": []} | fields
    press(settings_page(person, "notifications"), "Save", **posted)


def test_an_arrival_reaches_the_reviewers_with_title_verdict_and_link_and_no_evidence(world, mail):
    world.person("administrator", admin=True)
    body = handoff(
        step("charge", attempt(error="EVIDENCE"), input={"card": "EVIDENCE"}, name="EVIDENCE"),
        summary="EVIDENCE",
        state_snapshot={"memory": "EVIDENCE"},
    )
    escalation = world.agent.hand_over(body)
    messages = mail.sent()
    assert sorted(message.to for message in messages) == [[f"{name}@example.com"] for name in REVIEWERS]
    assert messages[0].subject == "[payments] New: A charge timed out"
    assert messages[0].body.splitlines()[:3] == [
        "Normal in payments: A charge timed out",
        "Check first: a retry could do it twice.",
        escalation["url"],
    ]
    assert "EVIDENCE" not in messages[0].message().as_string()
    world.agent.hand_over(body, status=200)
    world.wait(120)
    assert mail.sent() == []


def test_intake_pays_one_insert(world):
    queries = []
    with connection.execute_wrapper(lambda run, sql, *rest: queries.append(sql) or run(sql, *rest)):
        world.agent.hand_over(example("charge-timed-out"))
    ours = ("notice", "notification", "message", "address", "preference", "grant")
    [query] = [sql for sql in queries if any(re.search(rf"{table}\b", sql) for table in ours)]
    assert "INSERT INTO escalations_notice" in query


def test_the_first_handoffs_wake_the_worker_and_the_rest_of_a_storm_does_not(world, monkeypatch):
    woken = []
    monkeypatch.setattr(wake_worker, "wake", woken.append)
    monkeypatch.setattr(wake_worker, "_latest", deque(maxlen=4))
    monkeypatch.setattr(wake_worker, "_WITHIN_SECONDS", 3600)
    for _ in range(6):
        safe_to_retry(world)
    assert woken == ["escalations.notify"] * 4


def test_what_is_rolled_back_tells_nobody(world, mail):
    with transaction.atomic():
        safe_to_retry(world)
        notify_person(world.viewer.record, world.queue, title="A fix is due", link="/fixes/1")
        transaction.set_rollback(True)
    assert mail.sent() == []


def test_a_notice_that_cannot_be_handled_holds_up_no_other(world, mail, caplog):
    Notice.objects.create(event_id=0, queue=world.queue, topic="arrival")
    safe_to_retry(world)
    assert mail.reached() == REVIEWERS
    assert "Nobody could be told of event 0" in caplog.text and not Notice.objects.exists()


def test_with_no_mail_and_no_address_nothing_piles_up(world):
    safe_to_retry(world)
    dispatch_notices()
    assert not Notice.objects.exists() and not Message.objects.exists()


@pytest.mark.parametrize(
    ("end", "says"),
    [
        (
            lambda world, it: world.agent.carry_out(it, "failed", step("charge", attempt("not_sent", 0))),
            "failed",
        ),
        (lambda world, it: world.agent.carry_out(it, "unknown"), "has no clear result"),
        (lambda world, it: (world.agent.start(it), world.wait(1000)), "has no clear result"),
        (lambda world, it: world.wait(3700), "expired"),
        (lambda world, it: world.colleague.post(f"/remediations/{it['id']}/cancel", {}), "was cancelled"),
        (
            lambda world, it: world.agent.add_evidence(
                {"id": it["escalation_id"]}, step("charge", check("present"))
            ),
            "was cancelled",
        ),
        (
            lambda world, it: world.agent.carry_out(
                it, expectations=[{"id": "paid", "expected": 1, "observed": 2}]
            ),
            "was carried out, but the checks do not show",
        ),
    ],
)
def test_every_return_reaches_its_reviewer_once(world, mail, end, says):
    escalation = safe_to_retry(world)
    mail.sent()
    end(world, world.reviewer.decide(escalation, "retry"))
    [message] = mail.sent()
    assert message.to == [world.reviewer.email]
    assert message.subject == "[payments] Back with you: A charge timed out"
    assert f"The decision to retry the failed step {says}" in message.body


def test_an_ending_that_does_not_return_it_to_anyone_else_is_quiet(world, mail):
    escalation = safe_to_retry(world)
    mail.sent()
    world.reviewer.decide(escalation, "verify")
    replacing = world.reviewer.decide(escalation, "retry")
    world.reviewer.post(f"/remediations/{replacing['id']}/cancel", {})
    assert mail.sent() == []
    assert world.agent.carry_out(world.reviewer.decide(escalation, "retry"))["state"] == "closed"
    assert mail.sent() == []


def test_a_proposal_reaches_those_who_could_approve_while_it_waits(world, mail):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    first, second = safe_to_retry(world), safe_to_retry(world)
    mail.sent()
    world.reviewer.decide(first, "retry")
    assert mail.reached() == ["colleague", "manager"]
    world.colleague.post(f"/remediations/{world.reviewer.decide(second, 'retry')['id']}/approve")
    world.wait(60)
    assert mail.reached() == []


def test_a_proposal_passes_over_those_who_may_not_decide_its_kind(world, mail):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    ReviewerGrant.objects.filter(user=world.colleague.record).update(kinds=["verify"])
    escalation = safe_to_retry(world)
    mail.sent()
    world.reviewer.decide(escalation, "retry")
    assert mail.reached() == ["manager"]


@pytest.mark.parametrize(
    "lose",
    [
        lambda person: ReviewerGrant.objects.filter(user=person.record).delete(),
        lambda person: Reviewer.objects.filter(pk=person.record.pk).update(is_active=False),
    ],
)
def test_the_grant_is_tested_again_at_sending(world, mail, lose):
    escalation = safe_to_retry(world)
    world.colleague.do(escalation, "notes", text="@reviewer look")
    notify_person(world.reviewer.record, world.queue, title="A fix is due", link="/fixes/1")
    dispatch_notices()
    lose(world.reviewer)
    assert mail.reached() == ["colleague", "manager"]


def test_a_deadline_reaches_only_those_named_who_have_a_grant(world, mail):
    escalation = safe_to_retry(world)
    mail.sent()
    miss_deadline(escalation, world.colleague, world.outsider)
    assert mail.reached() == ["colleague"]


def test_people_choose_what_reaches_them_but_an_owner_hears_of_deadlines(world, mail):
    choose(world.manager, [])
    choose(world.reviewer, ["arrival"], least_severity="high")
    choose(world.colleague, ["arrival", "deadline"], shown="payments")
    escalation = safe_to_retry(world)
    assert mail.reached() == []
    safe_to_retry(world, severity="high")
    assert mail.reached() == ["reviewer"]
    miss_deadline(escalation, world.manager, world.reviewer, world.colleague)
    assert mail.reached() == ["colleague", "manager"]

    page = Page.open(world.reviewer, "/settings/notifications")
    assert [box["value"] for box in page.html.select("[checked], [selected]")] == [
        "arrival",
        "high",
        "payments",
    ]


def test_one_person_can_be_told_of_something_else_in_a_queue(world, mail, settings):
    for person in (world.viewer, world.outsider):
        notify_person(person.record, world.queue, title="A fix is\noverdue", link="/fixes/1")
    [message] = mail.sent()
    assert (message.to, message.subject) == ([world.viewer.email], "[payments] A fix is overdue")
    assert f"{settings.BASE_URL}/fixes/1" in message.body


@pytest.mark.parametrize(
    ("text", "reached"),
    [
        ("@viewer@example.com, please look", ["viewer"]),
        ("Ask @Colleague. (And @VIEWER@example.com.)", ["colleague", "viewer"]),
        ("It is @manager's call, @manager", ["manager"]),
        ("Note to @reviewer, who is me", []),
        ("The customer is jo@viewer or viewer@example.com, see https://social.example/@viewer", []),
        ("@viewer@elsewhere.example @view @outsider @outsider@example.com", []),
    ],
)
def test_mentions(world, mail, text, reached):
    escalation = safe_to_retry(world)
    mail.sent()
    world.reviewer.do(escalation, "notes", text=text)
    assert mail.reached() == reached


def test_an_outsider_cannot_be_mentioned_or_told_from_someone_who_does_not_exist(world, mail):
    escalation = safe_to_retry(world)
    for name in ("outsider", "nobody", "viewer"):
        world.reviewer.do(escalation, "notes", text=f"@{name}@example.com PRIVATE")
    assert [event["summary"] for event in world.reviewer.events(escalation)[-3:]] == [
        "Wrote a note.",
        "Wrote a note.",
        "Wrote a note, and mentioned viewer@example.com.",
    ]
    assert not any("PRIVATE" in each.body or each.to == [world.outsider.email] for each in mail.sent())

    def offered(typed):
        return page_of(world.reviewer, escalation, f"/mentions?q={typed}").texts("button, .hint")

    assert offered("example.com") == [f"@{name}@example.com" for name in ("colleague", "manager", "viewer")]
    assert offered("outsider") == offered("nobody")
    assert "payments" not in str(Page.open(world.outsider, "/settings/notifications").html)
