"""What a batch takes on, and who may see and approve it."""

import pytest

from reviewers.grants import Role, grant
from reviewers.models import Reviewer, ReviewerGrant
from tests.escalations.storms.storm import (
    charge,
    charges,
    counts,
    pending,
    reporting,
    reread,
    run,
    send,
    steer,
)
from tests.support.world import check, step

NOTHING = "01900000-0000-7000-8000-000000000000"


def codes(batch):
    return {each["id"]: each["code"] for each in batch["left_out"]}


def second_approval(world, **rule):
    world.manager.call("PATCH", "/queues/payments", {"second_approval": rule})


def test_each_refusal_of_a_single_decision_leaves_its_item_out(world):
    safe, closed, claimed, busy, changed = charges(world, 5, "absent")
    unsafe, unoffered = charge(world, 7, "present"), charge(world, 8, "absent", remediations=["abort"])
    hidden, late = charge(world, 9, "absent", agent=world.other_agent), charge(world, 10, "absent")
    world.agent.do(closed, "withdraw")
    world.colleague.do(claimed, "claim")
    world.agent.start(world.reviewer.decide(busy, "retry"))
    world.agent.add_evidence(changed, step("charge", check("absent", detail="Again")))
    strangers = [{"id": NOTHING, "revision": 1}, {"id": "order-1", "revision": 1}]

    batch = send(
        world.reviewer,
        "retry",
        [safe, safe, closed, claimed, busy, changed, unsafe, unoffered, hidden, *strangers],
    )

    assert list(codes(batch).values()) == [
        *("closed", "claimed", "in_flight", "stale_revision", "unsafe", "not_offered"),
        *["not_found"] * 3,
    ]
    assert batch["left_out"][-3]["detail"] == batch["left_out"][-2]["detail"]
    run(world, batch, 1, reporting(world))
    assert (reread(world.reviewer, batch)["state"], counts(world.reviewer, batch)) == (
        "done",
        {"succeeded": 1, "left_out": 9},
    )
    assert world.viewer.read(safe)["outcome"] == "reported"
    assert world.viewer.read(late)["remediation"] is None


def test_an_item_is_tested_again_at_its_turn(world):
    first, landed, taken = found = charges(world, 3, "absent")
    batch = send(world.reviewer, "retry", found)
    world.agent.add_evidence(landed, step("charge", check("present")))
    world.colleague.do(taken, "claim")
    run(world, batch, 1)
    assert [each["escalation_id"] for each in pending(world.agent)] == [first["id"]]
    assert codes(reread(world.reviewer, batch)) == {landed["id"]: "stale_revision", taken["id"]: "claimed"}


def test_proof_that_lapses_in_a_paused_batch_is_not_acted_on(world):
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    steer(world.reviewer, batch, "pause")
    world.wait(3601, sweeping=False)
    run(world, steer(world.reviewer, batch, "resume"), 1)
    assert list(codes(reread(world.reviewer, batch)).values()) == ["unsafe"]


def test_a_batch_sent_twice_takes_nothing_on_twice(world):
    found = charges(world, 2, "absent")
    send(world.reviewer, "retry", found)
    again = send(world.reviewer, "retry", found)
    assert (again["state"], set(codes(again).values())) == ("done", {"in_flight"})


def test_only_a_verify_claims_nothing(world):
    looked_at, retried = charges(world, 2, "absent")
    run(world, send(world.reviewer, "verify", [looked_at]), 0.25)
    run(world, send(world.reviewer, "retry", [retried]), 0.25)
    assert len(pending(world.agent)) == 2
    assert [world.viewer.read(each)["assignee"] for each in (looked_at, retried)] == [
        None,
        world.reviewer.email,
    ]


def test_grants_hold_for_each_item_and_to_the_end(world):
    found = charges(world, 2, "absent")
    assert set(codes(send(world.viewer, "retry", found)).values()) == {"forbidden"}
    batch = send(world.reviewer, "retry", found)
    ReviewerGrant.objects.filter(user=world.reviewer.record).update(kinds=["verify"])
    run(world, batch, 1)
    assert set(codes(reread(world.manager, batch)).values()) == {"kind_not_granted"}
    assert set(codes(send(world.reviewer, "retry", found)).values()) == {"kind_not_granted"}
    assert pending(world.agent) == []


def test_a_kind_is_granted_queue_by_queue(world):
    grant(world.reviewer.record, world.other_queue, Role.REVIEWER)
    ReviewerGrant.objects.filter(user=world.reviewer.record, content_object=world.other_queue).update(
        kinds=["verify"]
    )
    ours, theirs = charge(world, 1, "absent"), charge(world, 2, "absent", agent=world.other_agent)
    batch = send(world.reviewer, "retry", [theirs, ours])
    run(world, batch, 1)
    assert codes(batch) == {theirs["id"]: "kind_not_granted"}
    assert (len(pending(world.agent)), pending(world.other_agent)) == (1, [])


def test_approving_or_resuming_takes_the_kind_and_stopping_does_not(world):
    second_approval(world, kinds=["retry"])
    ReviewerGrant.objects.filter(user=world.colleague.record).update(kinds=["verify"])
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    assert steer(world.colleague, batch, "approve", 403)["code"] == "kind_not_granted"
    steer(world.manager, batch, "approve")
    steer(world.colleague, batch, "pause")
    assert steer(world.colleague, batch, "resume", 403)["code"] == "kind_not_granted"
    assert steer(world.colleague, batch, "stop")["state"] == "stopped"


def test_a_deactivated_persons_batch_sends_no_more(world):
    batch = send(world.reviewer, "retry", charges(world, 2, "absent"))
    Reviewer.objects.filter(pk=world.reviewer.record.pk).update(is_active=False)
    run(world, batch, 1)
    assert (counts(world.manager, batch), pending(world.agent)) == ({"left_out": 2}, [])


def test_left_out_tells_nobody_of_a_queue_they_cannot_see(world):
    grant(world.reviewer.record, world.other_queue, Role.REVIEWER)
    ours, theirs = charge(world, 1, "absent"), charge(world, 2, "present", agent=world.other_agent)
    batch = send(world.reviewer, "retry", [ours, theirs])
    assert codes(batch) == {theirs["id"]: "unsafe"}
    seen = reread(world.colleague, batch)
    assert (seen["left_out"], seen["counts"]["total"]) == ([], 1)
    assert theirs["key"] not in world.colleague.browser().get(f"/batches/{batch['id']}").content.decode()
    world.outsider.get(f"/batches/{batch['id']}", 404)

    both = send(world.reviewer, "verify", [charge(world, 3), theirs])
    world.colleague.get(f"/batches/{both['id']}", 404)


def test_the_total_needs_a_second_person_and_one_approval_covers_it(world):
    second_approval(world, from_amount={"EUR": 500, "USD": 500})
    found = [*charges(world, 4, "absent"), charge(world, 5, "absent", amount="-100")]
    batch = send(world.reviewer, "retry", found)
    assert (batch["state"], batch["amounts"]) == ("proposed", {"EUR": "500.00"})
    run(world, batch, 1)
    assert pending(world.agent) == []
    assert steer(world.reviewer, batch, "approve", 403)["code"] == "own_proposal"
    assert steer(world.reviewer, batch, "resume", 409)["code"] == "not_paused"
    assert steer(world.reviewer, batch, "pause", 409)["code"] == "not_running"

    run(world, steer(world.colleague, batch, "approve"), 2, reporting(world))

    assert counts(world.viewer, batch) == {"succeeded": 5}
    assert world.viewer.read(found[0])["remediation"]["approved_by"] == world.colleague.email


def test_currencies_are_totalled_apart_and_looks_are_not_totalled(world):
    second_approval(world, from_amount={"EUR": 500, "USD": 500})
    found = charges(world, 3, "absent") + charges(world, 3, "absent", first=10, currency="USD")
    assert send(world.reviewer, "verify", charges(world, 5, first=20))["state"] == "running"
    assert send(world.reviewer, "retry", found)["state"] == "running"


@pytest.mark.parametrize("rule", [{"kinds": ["retry"]}, {"from_amount": {"USD": 9000}}])
def test_what_needs_a_second_person_alone_needs_one_in_a_batch(world, rule):
    second_approval(world, **rule)
    assert send(world.reviewer, "retry", charges(world, 1, "absent"))["state"] == "proposed"


def test_splitting_a_batch_does_not_get_round_the_second_person(world):
    second_approval(world, from_amount={"EUR": 500})
    found = charges(world, 7, "absent")
    run(world, send(world.reviewer, "retry", found[:3]), 2, reporting(world))
    rest = send(world.reviewer, "retry", found[3:5])
    assert rest["state"] == "proposed"
    assert "other recent bulk decisions" in rest["note"]
    assert send(world.colleague, "retry", found[5:])["state"] == "running"


def test_a_rule_set_after_the_batch_began_still_holds(world):
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    second_approval(world, kinds=["retry"])
    run(world, batch, 1)
    assert list(codes(reread(world.viewer, batch)).values()) == ["needs_approval"]


def test_an_approval_lapses_with_its_approvers_grant(world):
    second_approval(world, kinds=["retry"])
    batch = steer(world.colleague, send(world.reviewer, "retry", charges(world, 1, "absent")), "approve")
    ReviewerGrant.objects.filter(user=world.colleague.record).delete()
    run(world, batch, 1)
    assert list(codes(reread(world.viewer, batch)).values()) == ["needs_approval"]


def test_a_proposal_that_nobody_approves_in_time_stops(world):
    second_approval(world, kinds=["retry"])
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    world.wait(3600, sweeping=False)
    assert steer(world.colleague, batch, "approve", 409)["code"] == "not_proposed"
    assert (reread(world.viewer, batch)["state"], counts(world.viewer, batch)) == (
        "stopped",
        {"cancelled": 1},
    )


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"kind": "abort"}, "reason"),
        ({"per_second": 0}, "per_second"),
        ({"per_second": True}, "per_second"),
        ({"items": []}, "items"),
        ({"items": [{"id": NOTHING}]}, "items[0].revision"),
        ({"items": [{"id": NOTHING, "revision": 1}, {"id": NOTHING, "revision": 2}]}, "items[1].revision"),
        ({"items": [{"id": NOTHING, "revision": 1}] * 2001}, "items"),
    ],
)
def test_a_bad_request_names_its_field(world, body, path):
    body = {"kind": "retry", "items": [{"id": NOTHING, "revision": 1}]} | body
    assert world.reviewer.post("/batches", body, 422)["errors"][0]["path"] == path
