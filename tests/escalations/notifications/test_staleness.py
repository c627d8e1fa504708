"""What reminders say, and what is left out because it stopped being true before it could be sent."""

import pytest

from escalations.models import RecurringFailure
from escalations.notifications.sending import notify
from tests.escalations.notifications.pagers import fail
from tests.escalations.notifications.test_recipients import safe_to_retry
from tests.escalations.storms.storm import charges, send, steer
from tests.support.world import ago, attempt, check, handoff, step

HOUR = 3600


def test_each_reminder_says_which_it_is_and_how_late_the_case_is(world, mail):
    escalation = fail(world, severity="critical", title="Order")
    mail.sent()
    sent = []
    for seconds in (330, 310):
        world.wait(seconds)
        sent += mail.sent()
    world.manager.do(escalation, "claim")
    world.wait(HOUR)
    sent += mail.sent()
    assert [(each.subject.split("Order ")[1], each.body.splitlines()[1]) for each in sent] == [
        ("(reminder 1, 30 s late)", "Reminder 1. Nobody claimed it in time. It is 30 s late."),
        ("(reminder 2, 5 min late)", "Reminder 2. Nobody claimed it in time. It is 5 min late."),
        ("(reminder 1, 10 min late)", "Reminder 1. It was not closed in time. It is 10 min late."),
    ]


def test_after_an_outage_a_shared_message_has_only_what_is_still_late_and_how_late_it_now_is(world, mailbox):
    claimed, *ignored = (fail(world, severity="critical") for _ in range(3))
    world.wait(300)
    notify()
    world.reviewer.do(claimed, "claim")
    world.wait(120)
    with mailbox.listening():
        notify()
    [reminder] = [each for _, each in mailbox.received if "deadline" in each["Subject"]]
    assert reminder["Subject"] == "[payments] 2 cases missed a deadline (reminder 1, up to 2 min late)"
    assert all(each["url"] in reminder.get_content() for each in ignored)
    assert not any(claimed["url"] in each.get_content() for _, each in mailbox.received)


# Each of these makes a notification, and returns what would make it untrue.


def arrival(world):
    escalation = fail(world)
    return "New", lambda: world.reviewer.do(escalation, "claim")


def assignment(world):
    escalation = fail(world)
    world.manager.do(escalation, "transfer", assignee=world.reviewer.email, reason="Yours")
    return "Assigned", lambda: world.reviewer.do(escalation, "release")


def decided_again(world):
    escalation = safe_to_retry(world)
    world.colleague.post(f"/remediations/{world.reviewer.decide(escalation, 'retry')['id']}/cancel", {})
    return "Back with you", lambda: world.reviewer.decide(escalation, "retry")


def given_to_another(world):
    escalation = safe_to_retry(world)
    world.colleague.post(f"/remediations/{world.reviewer.decide(escalation, 'retry')['id']}/cancel", {})
    to_colleague = {"assignee": world.colleague.email, "reason": "Yours"}
    return "Back with you", lambda: world.manager.do(escalation, "transfer", **to_colleague)


def proposal(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    proposed = world.reviewer.decide(safe_to_retry(world), "retry")
    return "Needs a second person", lambda: world.colleague.post(f"/remediations/{proposed['id']}/approve")


def expired_authority(world):
    fail(world, transaction={"authority": {"expires_at": ago(-600)}})
    world.wait(1)
    return "Time is running out", lambda: world.wait(600)


def key_no_longer_needed(world):
    key = {"key": "k", "expires_at": ago(-600)}
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), idempotency=key)))
    world.wait(1)
    return "Time is running out", lambda: world.agent.add_evidence(
        escalation, step("charge", check("present"))
    )


def lapsed_claim(world):
    escalation = fail(world, severity="low")
    world.reviewer.do(escalation, "claim")
    world.wait(4 * HOUR)
    return "Unclaimed again", lambda: world.colleague.do(escalation, "claim")


def ended_hold(world):
    escalation = fail(world)
    world.reviewer.do(escalation, "hold", until=ago(-60), reason="Waiting")
    world.wait(60)
    return "Off hold", lambda: world.reviewer.do(escalation, "hold", until=ago(-HOUR), reason="Still waiting")


def claimed_and_released(world):
    escalation = fail(world, severity="critical")
    world.wait(300)
    return "Deadline missed", lambda: [world.reviewer.do(escalation, each) for each in ("claim", "release")]


def more_time_to_close(world):
    world.reviewer.do(fail(world, severity="critical"), "claim")
    world.wait(HOUR)
    more = {"deadlines": {"critical": {"claim_seconds": 300, "close_seconds": 2 * HOUR}}}
    return "Deadline missed", lambda: world.manager.call("PATCH", "/queues/payments", more)


def batch_proposal(world):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    return "needs a second person", lambda: steer(world.colleague, batch, "approve")


def recurring_failure(world):
    world.manager.call("PATCH", "/queues/payments", {"recurring_threshold": 2})
    fail(world), fail(world)
    world.wait(1)
    return "keeps recurring", lambda: RecurringFailure.objects.update(owner=world.reviewer.record)


@pytest.mark.parametrize(
    "prepare",
    [
        *(arrival, assignment, decided_again, given_to_another, proposal, expired_authority),
        *(key_no_longer_needed, lapsed_claim, ended_hold, claimed_and_released, more_time_to_close),
        *(batch_proposal, recurring_failure),
    ],
)
def test_a_retry_leaves_out_what_has_stopped_being_true(world, mail, monkeypatch, prepare):
    tried = []

    def refuse(message):
        tried.append(message.subject)
        raise ConnectionRefusedError

    heading, make_untrue = prepare(world)
    with monkeypatch.context() as patched:
        patched.setattr("django.core.mail.EmailMessage.send", refuse)
        notify()
    assert any(heading in subject for subject in tried)
    make_untrue()
    world.wait(31)
    assert not any(heading in each.subject for each in mail.sent())
