"""What transfers, holds, claims and the passing of time tell people."""

from escalations.models import Address
from escalations.notifications.recipients import dispatch_notices
from escalations.notifications.sending import notify
from reviewers.grants import Role, grant
from tests.escalations.notifications.listening import Webhook
from tests.escalations.notifications.test_addresses import set_addresses
from tests.escalations.notifications.test_recipients import REVIEWERS, safe_to_retry
from tests.escalations.pages.reading import page_of
from tests.support.world import ago, attempt, check, handoff, step


def told(mail):
    """Who, and the heading."""
    return sorted(
        (each.to[0].split("@")[0], each.subject.split("] ")[1].split(":")[0]) for each in mail.sent()
    )


def test_an_assignment_reaches_only_the_person_who_still_has_it(world, mail):
    escalation = safe_to_retry(world, severity="low")
    mail.sent()
    world.manager.do(escalation, "transfer", assignee=world.colleague.email, reason="Yours")
    world.manager.do(escalation, "transfer", assignee=world.reviewer.email, reason="No, yours")
    assert told(mail) == [("reviewer", "Assigned")]


def test_a_woken_hold_reaches_its_holder_and_a_lapsed_claim_everyone(world, mail):
    escalation = safe_to_retry(world, severity="low")
    mail.sent()
    world.reviewer.do(escalation, "hold", until=ago(-600), reason="Waiting for the bank")
    world.wait(600)
    assert told(mail) == [("reviewer", "Off hold")]
    world.wait(4 * 3600)
    assert told(mail) == [(name, "Unclaimed again") for name in REVIEWERS]


def test_a_lapse_warning_says_what_lapses_and_when(world, mail):
    world.agent.hand_over(handoff(severity="low", transaction={"authority": {"expires_at": ago(-6 * 3600)}}))
    mail.sent()
    world.wait(6 * 3600 - 120)
    messages = mail.sent()
    assert len(messages) == len(REVIEWERS)
    assert "The agent's permission expires at 18:00 UTC on 2 March." in messages[0].body


def test_a_scheduled_look_tells_people_only_when_it_changes_the_verdict(world, mail):
    world.manager.call("PATCH", "/queues/payments", {"looks": {"per_escalation": 5, "every_seconds": 60}})
    world.agent.hand_over(handoff(step("charge", attempt()), severity="low"))
    mail.sent()

    def look(result):
        world.wait(60)
        [remediation] = world.agent.get("/remediations")["items"]
        world.agent.carry_out(remediation, "succeeded", step("charge", check(result)))
        return told(mail)

    assert look("inconclusive") == []
    assert look("present") == [(name, "Back with you") for name in REVIEWERS]


def test_after_a_transfer_neither_queue_hears_anything_of_the_other(world, mail, webhook):
    grant(world.manager.record, world.other_queue, Role.VIEWER)
    set_addresses(world, webhook.url)
    Address.objects.update(name="payments room")
    escalation = safe_to_retry(world, title="Private")
    webhook.status = 500
    mail.sent()
    # Each of these is waiting to go when the transfer comes: a retry, a mention, a return and a bare notice.
    world.manager.do(escalation, "notes", text="@viewer look")
    world.colleague.post(f"/remediations/{world.reviewer.decide(escalation, 'retry')['id']}/cancel", {})
    dispatch_notices()
    world.reviewer.decide(escalation, "retry")
    world.manager.do(escalation, "notes", text="@colleague look")

    with Webhook().listening() as theirs:
        world.outsider.call("PATCH", "/queues/support", {"notify": [theirs.url]})
        world.manager.do(escalation, "transfer", queue="support", reason="Not ours")
        world.outsider.do(escalation, "notes", text="@reviewer @viewer@example.com do you know this?")
        world.wait(120)
        [message] = mail.sent()
        world.wait(120)
        notify()
    assert (message.to, message.subject) == ([world.outsider.email], "[support] New: Private")
    assert "It was transferred here." in message.body
    assert (len(webhook.posts), len(theirs.posts), mail.sent()) == (1, 1, [])
    timeline = str(world.outsider.events(escalation)) + str(page_of(world.outsider, escalation).html)
    assert "A notification to a chat or pager failed" in timeline
    assert "payments" not in f"{message.message()}{theirs.bodies}{timeline}"
    assert page_of(world.outsider, escalation, "/mentions?q=example.com").texts("button") == [
        "@manager@example.com"
    ]
    page_of(world.reviewer, escalation, "/mentions", status=404)
