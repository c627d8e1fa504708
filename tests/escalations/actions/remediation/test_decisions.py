import pytest
from django.db import IntegrityError, transaction

from escalations.models import Remediation, new_id
from reviewers.models import ReviewerGrant
from tests.support.world import ago, attempt, check, example, handoff, step


def retryable(world, **fields):
    return world.agent.hand_over(handoff(step("charge", attempt(), check("absent")), **fields))


def test_one_holder_at_a_time(world):
    escalation = retryable(world)
    claimed = world.reviewer.do(escalation, "claim")
    assert (claimed["assignee"], claimed["revision"]) == ("reviewer@example.com", escalation["revision"])
    assert world.reviewer.do(escalation, "claim") == claimed
    for other in (world.colleague, world.manager):
        assert other.do(escalation, "claim", 409)["code"] == "claimed"
    assert world.colleague.do(escalation, "release", 409)["code"] == "claimed"
    assert world.manager.do(escalation, "release")["assignee"] is None
    assert world.colleague.decide(escalation, "verify")["state"] == "pending"
    assert world.viewer.read(escalation)["assignee"] == "colleague@example.com"


def test_refusals_come_in_order(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt()), remediations=["retry", "abort"]))

    def refusal(person, kind, **body):
        return person.decide(escalation, kind, 409, **body)["code"]

    assert refusal(world.reviewer, "retry") == "unsafe"
    assert refusal(world.reviewer, "confirm") == "not_offered"
    assert refusal(world.reviewer, "confirm", revision=0) == "stale_revision"
    assert world.viewer.read(escalation) == escalation
    abort = world.reviewer.decide(escalation, "abort", reason="The customer left")
    assert refusal(world.reviewer, "confirm", revision=0) == "in_flight"
    assert refusal(world.colleague, "confirm", revision=0) == "claimed"
    world.agent.carry_out(abort)
    assert refusal(world.colleague, "confirm", revision=0) == "closed"


@pytest.mark.parametrize("kind", ["skip", "reject", "abort"])
def test_stopping_needs_a_reason(world, kind):
    escalation = retryable(world, remediations=[kind])
    assert world.reviewer.decide(escalation, kind, 422, reason=" ")["errors"][0]["path"] == "reason"


def test_one_remediation_at_a_time_per_transaction(world):
    first, second = (retryable(world, transaction={"id": "order"}) for _ in range(2))
    decision = world.reviewer.decide(first, "retry")
    assert world.colleague.decide(second, "retry", 409)["code"] == "in_flight"
    twin = Remediation.objects.get(pk=decision["id"])
    twin.pk, twin.escalation_id = new_id(), second["id"]
    with pytest.raises(IntegrityError, match="one_remediation_in_flight"), transaction.atomic():
        twin.save()


def test_revision_rises_with_each_state_but_not_with_a_verify_or_a_note(world):
    escalation = retryable(world)
    world.reviewer.do(escalation, "notes", text="Looking")
    assert world.agent.carry_out(world.reviewer.decide(escalation, "verify"))["revision"] == 1
    decision = world.reviewer.decide(escalation, "retry")
    assert world.agent.read(escalation)["revision"] == 2
    world.agent.start(decision)
    assert world.agent.read(escalation)["revision"] == 3


def test_a_verify_holds_nothing_up_and_its_late_result_only_adds_evidence(world):
    escalation = retryable(world)
    verify = world.reviewer.decide(escalation, "verify")
    world.agent.start(verify)
    retry = world.reviewer.decide(escalation, "retry", revision=escalation["revision"])
    world.wait(1)
    assert world.agent.report(verify, "succeeded", step("charge", check("present")))["state"] == "cancelled"
    assert world.agent.start(retry, status=409)["code"] == "not_pending"
    assert world.agent.read(escalation)["verdict"]["reason"] == "already_applied"


def test_new_evidence_cancels_a_decision_but_not_a_verify(world):
    for kind, state in (("retry", "cancelled"), ("verify", "pending")):
        escalation = retryable(world)
        world.reviewer.decide(escalation, kind)
        after = world.agent.add_evidence(escalation, step("charge", check("absent", 1)))
        assert (after["remediation"]["state"], after["assignee"]) == (state, "reviewer@example.com")


def test_cancelling_works_only_before_the_start(world):
    escalation = retryable(world)
    first = world.reviewer.decide(escalation, "retry")
    assert world.colleague.post(f"/remediations/{first['id']}/cancel")["escalation_state"] == "open"
    assert world.reviewer.post(f"/remediations/{first['id']}/cancel", status=409)["code"] == "not_pending"
    second = world.reviewer.decide(escalation, "retry")
    world.agent.start(second)
    assert (
        world.reviewer.post(f"/remediations/{second['id']}/cancel", status=409)["code"] == "already_started"
    )


@pytest.mark.parametrize("sweeping", [True, False])
@pytest.mark.parametrize(
    ("steps", "seconds"),
    [
        (lambda: [attempt("rejected")], 3600),
        (lambda: [attempt(seconds_ago=4000), check("absent", 3000)], 600),
    ],
)
def test_a_decision_expires_after_an_hour_or_with_its_verdict(world, steps, seconds, sweeping):
    decision = world.reviewer.decide(world.agent.hand_over(handoff(step("charge", *steps()))), "retry")
    world.wait(seconds - 1)
    assert [item["id"] for item in world.agent.get("/remediations")["items"]] == [decision["id"]]
    world.wait(1, sweeping)
    assert world.agent.get("/remediations")["items"] == []
    assert world.agent.start(decision, status=409)["code"] == "not_pending"
    ended = world.agent.get(f"/remediations/{decision['id']}")
    assert (ended["state"], ended["escalation_state"]) == ("expired", "open")


def test_safety_is_tested_again_at_the_start(world):
    decision = world.reviewer.decide(retryable(world), "retry")
    world.manager.call("PATCH", "/queues/payments", {"absent_lasts_seconds": 5})
    world.wait(6)
    assert world.agent.start(decision, status=409)["code"] == "unsafe"
    assert world.agent.get(f"/remediations/{decision['id']}")["state"] == "cancelled"


def test_a_decision_does_not_outlive_its_reviewers_grant(world):
    decision = world.reviewer.decide(retryable(world), "retry")
    ReviewerGrant.objects.filter(user=world.reviewer.record).delete()
    assert world.agent.start(decision, status=409)["code"] == "unsafe"


def test_a_manager_renews_an_expired_authority(world):
    escalation = retryable(world, transaction={"authority": {"expires_at": ago(1)}})
    assert "A manager can renew it" in world.reviewer.decide(escalation, "retry", 409)["detail"]
    world.manager.do(escalation, "renew", 422, expires_at=ago(1), reason="Too late")
    renewed = world.manager.do(escalation, "renew", expires_at=ago(-300), reason="The customer agreed")
    assert (renewed["verdict"]["retry"], renewed["verdict"]["until"]) == ("safe", "2026-03-02T12:05:00Z")
    assert (
        world.agent.start(world.reviewer.decide(escalation, "retry"))["act_before"] == "2026-03-02T12:05:00Z"
    )


@pytest.mark.parametrize(
    ("asked", "in_doubt", "outcome"), [("attested", True, "attested"), ("unknown", False, "unknown")]
)
def test_closing_by_hand(world, asked, in_doubt, outcome):
    escalation = world.agent.hand_over(example("minimal")) if in_doubt else retryable(world)
    world.reviewer.decide(escalation, "abort", reason="Stop")
    closing = {"outcome": asked, "reason": "Charged by phone"}
    assert world.reviewer.do(escalation, "close", 409, revision=1, **closing)["code"] == "stale_revision"
    assert world.colleague.do(escalation, "close", 409, revision=2, **closing)["code"] == "claimed"
    world.reviewer.do(escalation, "close", 422, revision=2, **closing | {"outcome": "verified"})
    closed = world.reviewer.do(escalation, "close", revision=2, **closing)
    assert (closed["state"], closed["outcome"], closed["remediation"]["state"]) == (
        "closed",
        outcome,
        "cancelled",
    )


def test_a_withdrawal_that_leaves_doubt_is_unknown(world):
    assert world.agent.do(retryable(world), "withdraw")["outcome"] == "withdrawn"
    doubtful = world.agent.hand_over(example("minimal"))
    assert world.agent.do(doubtful, "withdraw")["outcome"] == "unknown"
    assert world.agent.do(doubtful, "withdraw", 409)["code"] == "closed"


def test_nothing_closes_while_a_write_is_running(world):
    escalation = retryable(world)
    world.agent.start(world.reviewer.decide(escalation, "retry"))
    assert world.agent.do(escalation, "withdraw", 409)["code"] == "in_flight"
    assert (
        world.reviewer.do(escalation, "close", 409, outcome="unknown", revision=3, reason="x")["code"]
        == "in_flight"
    )
