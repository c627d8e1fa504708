"""Coalescing, leases, retries and what the timeline shows of them."""

import re

import pytest
from django.core import serializers
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.models import Message, Notification
from escalations.notifications import sending
from escalations.notifications.mail import queue_email
from escalations.notifications.recipients import dispatch_notices
from escalations.notifications.sending import notify
from tests.escalations.notifications.test_recipients import REVIEWERS, miss_deadline
from tests.support.threads import at_once
from tests.support.world import World, handoff


def said(world, escalation):
    events = world.reviewer.events(escalation)
    return [
        f"{e['summary']} {e['text'] or ''}".strip() for e in events if e["kind"].startswith("notification")
    ]


def test_400_handoffs_in_a_minute_make_a_few_messages_and_lose_none(world, mail):
    subjects = []

    def collect():
        subjects.extend(each.subject for each in mail.sent() if each.to == [world.reviewer.email])

    world.agent.hand_over(handoff())
    collect()
    assert subjects == ["[payments] New: A charge timed out"]
    for _ in range(19):
        for _ in range(21):
            world.agent.hand_over(handoff())
        world.wait(3, sweeping=False)
        collect()
    world.wait(60, sweeping=False)
    collect()
    counts = [int(re.fullmatch(r"\[payments] (\d+) cases arrived", each)[1]) for each in subjects[1:]]
    assert (len(subjects), 1 + sum(counts)) == (4, 400)
    assert not Notification.objects.exists()


def test_a_storm_delays_neither_a_deadline_nor_the_first_critical_one(world, mail):
    first = world.agent.hand_over(handoff())
    mail.sent()
    second = world.agent.hand_over(handoff())
    assert mail.reached() == []
    world.agent.hand_over(handoff(severity="critical"))
    assert mail.reached() == REVIEWERS
    for escalation in (first, second, first):
        miss_deadline(escalation, world.manager)
        assert mail.reached() == ["manager"]


def test_a_digest_leads_with_the_most_severe_and_leaves_out_what_has_closed(world, mail):
    escalations = [world.agent.hand_over(handoff(title=f"Order {number}")) for number in range(23)]
    world.agent.hand_over(handoff(title="Worst", severity="high"))
    dispatch_notices()
    world.agent.do(escalations[0], "withdraw")
    message = mail.sent()[0]
    assert message.subject == "[payments] 23 cases arrived"
    assert message.body.startswith("High in payments: Worst")
    assert escalations[0]["url"] not in message.body
    assert "And 3 more: http://127.0.0.1:8000/?queue=payments" in message.body


def test_the_workers_queries_do_not_grow_with_the_handoffs(world, mail):
    def queries(count):
        world.wait(400, sweeping=False)
        for _ in range(count):
            world.agent.hand_over(handoff())
        with CaptureQueriesContext(connection) as captured:
            assert mail.reached() == REVIEWERS
        return len(captured)

    assert queries(2) == queries(12)


def test_an_outage_shows_once_on_the_timeline_and_the_mail_then_arrives(world, mailbox):
    escalation = world.agent.hand_over(handoff())
    for _ in range(4):
        notify()
        world.wait(60)
    failed = (
        "A notification by email failed, and will be tried again. "
        "The mail server could not be reached: Connection refused."
    )
    assert said(world, escalation) == [failed]
    assert world.reviewer.read(escalation)["revision"] == escalation["revision"]

    world.agent.hand_over(handoff())
    with mailbox.listening():
        notify()
    assert [message["Subject"] for _, message in mailbox.received] == ["[payments] 2 cases arrived"] * 3
    assert said(world, escalation) == [failed, "A notification by email went through on a later try."]


def test_messages_that_failed_together_fall_due_apart(world, mailbox):
    world.agent.hand_over(handoff())
    notify()
    assert Message.objects.values("due_at").distinct().count() == len(REVIEWERS)


def test_one_refused_mailbox_is_named_and_stops_no_other(world, mailbox):
    mailbox.refusals = {world.reviewer.email: "550 No such user", world.colleague.email: "451 Later"}
    escalation = world.agent.hand_over(handoff())
    with mailbox.listening():
        notify()
        mailbox.refusals = {}
        world.wait(60)
        notify()
    assert [to for to, _ in mailbox.received] == [[world.manager.email], [world.colleague.email]]
    assert (
        "A notification by email failed, and will not be tried again. "
        "The mail server refused reviewer@example.com with code 550."
    ) in said(world, escalation)


def test_a_message_whose_worker_died_goes_when_its_lease_expires(world, mail, monkeypatch):
    def die(*arguments, **options):
        raise SystemExit

    queue_email(to="new@example.com", subject="Welcome", body="Hello")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(sending, "send_email", die)
        notify()
    assert mail.reached() == []
    world.wait(sending.LEASE.total_seconds())
    assert mail.reached() == ["new"]


def test_workers_racing_send_each_message_once(transactional_db, mail):
    world = World()
    for _ in range(5):
        world.agent.hand_over(handoff())
    at_once(5, lambda _: notify())
    assert mail.reached() == REVIEWERS


@pytest.mark.parametrize("is_up", [True, False])
def test_a_plain_emails_secret_is_never_stored_in_the_clear_and_is_erased(world, mailbox, is_up):
    queue_email(to="new@example.com", subject="Welcome\r\nBcc: x@example.com", body="Open /join/SECRET")
    assert "SECRET" not in serializers.serialize("json", Message.objects.all())
    if is_up:
        with mailbox.listening():
            notify()
        [(to, message)] = mailbox.received
        assert (to, message.get_content().strip()) == (["new@example.com"], "Open /join/SECRET")
    else:
        notify()
        world.wait(sending.TRY_FOR.total_seconds())
        notify()
    assert Message.objects.values_list("state", "sealed_body").get() == (
        "delivered" if is_up else "abandoned",
        "",
    )
    world.wait(31 * 86400)
    assert not Message.objects.exists()


def test_a_plain_email_is_not_kept_when_no_mail_is_configured(db):
    queue_email(to="new@example.com", subject="Welcome", body="Open /join/SECRET")
    assert not Message.objects.exists()
