"""After a restore, nothing runs on evidence from before it. The state that a test builds is the backup."""

import pytest
from django.utils import timezone

from escalations.actions.batches.pacing import advance
from escalations.actions.remediation.deliveries import deliver
from escalations.actions.retention.after_restore import put_in_doubt
from escalations.models import Delivery, Event
from tests.escalations.storms.storm import charges, reread, send
from tests.support.callback_listener import Listener
from tests.support.world import NOON, ago, attempt, check, example, handoff, states, step

SETTLED = 900 + 120 + 5


def restore(world):
    world.wait(60, sweeping=False)
    put_in_doubt(NOON, timezone.now())
    world.wait(1, sweeping=False)


def by_hand(result):
    return check(result, method="manual", detail="In the provider's dashboard")


SAFE_IN_THE_BACKUP = {
    "proven_absent": lambda: step("charge", attempt(), check("absent")),
    "never_applied": lambda: step("charge", attempt("not_sent")),
    "key_protects": lambda: step("charge", attempt(), idempotency={"key": "k", "expires_at": ago(-86_400)}),
}


@pytest.mark.parametrize("why", SAFE_IN_THE_BACKUP)
@pytest.mark.parametrize("stage", ["undecided", "proposed", "pending", "started"])
def test_a_retry_needs_a_check_made_after_any_lost_runner_has_ended(world, why, stage):
    if stage == "proposed":
        world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
    escalation = world.agent.hand_over(handoff(SAFE_IN_THE_BACKUP[why]()))
    assert escalation["verdict"]["reason"] == why
    retry = None if stage == "undecided" else world.reviewer.decide(escalation, "retry")
    if stage == "started":
        world.agent.start(retry)
    restore(world)

    if retry:
        assert world.agent.start(retry, status=409)["state"] == (
            "unknown" if stage == "started" else "cancelled"
        )
    assert world.agent.get("/remediations")["items"] == []
    assert world.agent.read(escalation)["verdict"]["retry"] == "check_first"
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "unsafe"
    world.wait(SETTLED)
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    world.reviewer.decide(escalation, "retry")


@pytest.mark.parametrize("backed_up", [lambda: [attempt("succeeded")], lambda: [attempt(), check("differs")]])
def test_a_step_that_was_not_confirmed_may_have_been_retried_since(world, backed_up):
    escalation = world.agent.hand_over(handoff(step("charge", *backed_up())))
    restore(world)
    world.reviewer.add_evidence(escalation, step("charge", by_hand("absent")))
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "unsafe"
    world.wait(SETTLED)
    world.reviewer.add_evidence(escalation, step("charge", by_hand("absent")))
    world.reviewer.decide(escalation, "retry")


def test_an_undo_that_may_have_run_since_is_not_said_not_to_have_happened(world):
    steps = step("charge", attempt(), check("present")), step("refund", check("absent"), undoes="charge")
    escalation = world.agent.hand_over(handoff(*steps))
    restore(world)
    assert "Did not happen" not in world.agent.read(escalation)["account"]
    assert world.reviewer.decide(escalation, "compensate", 409)["code"] == "unsafe"


def test_what_did_happen_is_confirmed_and_closes_without_running(world):
    escalation = world.agent.hand_over(handoff(SAFE_IN_THE_BACKUP["proven_absent"]()))
    world.reviewer.decide(escalation, "retry")
    restore(world)
    world.agent.add_evidence(escalation, step("charge", check("present")))
    confirmation = world.reviewer.decide(escalation, "confirm")
    assert world.agent.start(confirmation)["run"] == []
    assert world.agent.report(confirmation)["outcome"] == "reported"


def test_the_result_of_a_runner_that_outlived_the_old_installation_counts(world):
    escalation = world.agent.hand_over(handoff(SAFE_IN_THE_BACKUP["proven_absent"]()))
    retry = world.reviewer.decide(escalation, "retry")
    world.agent.start(retry)
    restore(world)
    world.agent.report(retry, "succeeded", step("charge", attempt("succeeded", 30)))
    assert world.agent.read(escalation)["verdict"]["reason"] == "already_applied"


def test_an_approval_that_nobody_had_decided_may_have_run_too(world):
    escalation = world.agent.hand_over(example("refund-approval"))
    restore(world)
    assert world.reviewer.decide(escalation, "approve", 409)["code"] == "unsafe"
    world.wait(SETTLED)
    looked = [step(action["id"], by_hand("absent")) for action in escalation["paused_actions"]]
    world.reviewer.add_evidence(escalation, *looked)
    world.reviewer.decide(escalation, "approve")


def test_a_pending_refund_is_in_doubt_although_it_was_no_step_yet(world):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), check("present"), compensation="Refund"))
    )
    world.reviewer.decide(escalation, "compensate")
    restore(world)
    seen = world.reviewer.add_evidence(escalation, step("charge", by_hand("present")))
    assert states(seen) == {"charge": "confirmed", "charge:undo": "submitted"}
    assert world.reviewer.decide(escalation, "compensate", 409)["code"] == "unsafe"


def test_an_undo_that_nobody_had_decided_needs_a_new_look_at_its_step(world):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), check("present"), compensation="Refund"))
    )
    restore(world)
    world.agent.add_evidence(escalation, step("charge", check("present", 30), check("inconclusive")))
    assert "restored from a backup" in world.reviewer.decide(escalation, "compensate", 409)["detail"]
    world.reviewer.add_evidence(escalation, step("charge", by_hand("present")))
    world.reviewer.decide(escalation, "compensate")


def test_a_recorded_transaction_that_seems_to_go_quiet_may_have_finished(world):
    recording = {"due_at": ago(-600), "paused_actions": [{"id": "refund", "input": {"cents": 5}}]}
    world.agent.call("PUT", "/transactions/o", recording, 201)
    restore(world)
    world.wait(600)
    [escalation] = world.agent.get("/escalations")["items"]
    assert "restored from a backup" in world.reviewer.decide(escalation, "approve", 409)["detail"]


def test_a_push_agent_is_sent_nothing(world, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listener:
        agent = world.add_agent("tool", callback_url=listener.url, push=True)
        unsent, unreached = (
            agent.hand_over(handoff(SAFE_IN_THE_BACKUP["never_applied"]())) for _ in range(2)
        )
        world.reviewer.decide(unreached, "retry")
        deliver(Delivery.objects.get().pk)
        world.reviewer.decide(unsent, "retry")
        restore(world)
        listener.open()
        for delivery in Delivery.objects.all():
            deliver(delivery.pk)
        assert listener.calls == []
    assert agent.read(unreached)["remediation"]["state"] == "unknown"


def test_a_batch_is_stopped(world):
    batch = send(world.reviewer, "retry", charges(world, 3, "absent"))
    advance(batch["id"])
    restore(world)
    advance(batch["id"])
    assert reread(world.reviewer, batch)["state"] == "stopped"
    assert world.agent.get("/remediations")["items"] == []


def test_closed_ones_are_left_alone_and_a_resumed_restore_repeats_nothing(world):
    closed = world.agent.do(world.agent.hand_over(example("minimal")), "withdraw")
    world.agent.hand_over(example("charge-timed-out"))
    for _ in range(2):
        put_in_doubt(NOON, NOON)
    assert world.agent.read(closed) == closed
    assert "backup of 2026-03-02 12:00 UTC" in Event.objects.get(kind="restored").summary
