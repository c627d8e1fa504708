"""Grants and second approvals go by what a decision would run, whatever its kind."""

import pytest

from escalations.actions.ownership.lost_grants import orphans
from escalations.http.permissions import AGENT, MANAGER, REVIEWER, VIEWER
from escalations.models import Remediation
from loose_ends.core.refusals import Forbidden
from reviewers.grants import Role, grant
from reviewers.models import ReviewerGrant
from tests.escalations.actions.remediation.test_second_approval import FROM_500, approve, require
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.storms import storm
from tests.reviewers.visiting import give
from tests.support.world import ago, attempt, check, handoff, step

OFFERED = ["verify", "retry", "confirm", "approve", "skip", "reject"]
GOING_ON = [("confirm", "present"), ("retry", "absent"), ("skip", "absent")]
RAISED = {"payout": {"amount": 900000}}


def payout(**fields):
    return {
        "id": "payout",
        "input": {"amount": 100, "currency": "EUR"},
        "editable": ["amount", "currency"],
    } | fields


def stuck(world, found="present", transaction=None, **fields):
    charge = step("charge", attempt(), check(found))
    return world.agent.hand_over(
        handoff(charge, paused_actions=[payout(**fields)], remediations=OFFERED, transaction=transaction)
    )


def asks(value, currency="EUR"):
    return {"id": "order", "amount": {"value": value, "currency": currency}}


def asking(value, currency="EUR", **fields):
    action = {"id": f"pay {value} {currency}"}
    return handoff(
        transaction=asks(value, currency), reason="approval_required", paused_actions=[action], **fields
    )


@pytest.mark.parametrize("edits", [{}, RAISED])
@pytest.mark.parametrize(("kind", "found"), GOING_ON)
def test_running_a_paused_action_needs_the_second_person_of_an_approve(world, kind, found, edits):
    require(world, {"kinds": ["approve"]})
    proposal = world.reviewer.decide(stuck(world, found), kind, reason="Why", edits=edits)
    assert proposal["state"] == "proposed"
    world.agent.start(proposal, status=409)
    approve(world.colleague, proposal)
    assert world.agent.start(proposal)["run"][-1]["step"] == "payout"


@pytest.mark.parametrize(("kind", "found"), GOING_ON)
def test_running_a_paused_action_needs_the_grant_of_an_approve(world, kind, found):
    give(world, world.reviewer, kinds=["verify", kind])
    escalation = stuck(world, found)
    refused = world.reviewer.decide(escalation, kind, 403, reason="Why")
    assert (refused["code"], "counts as Approve" in refused["detail"]) == ("kind_not_granted", True)
    assert world.reviewer.read(escalation)["assignee"] is None
    assert (
        world.reviewer.decide(escalation, kind, reason="Why", edits={"payout": False})["state"] == "pending"
    )


def test_an_action_that_waits_its_turn_counts_only_when_edited(world):
    require(world, {"kinds": ["approve"]})
    first, second = (stuck(world, needs_approval=False) for _ in range(2))
    assert first["paused_actions"][0]["needs_approval"] is False
    assert world.reviewer.decide(first, "confirm")["state"] == "pending"
    assert world.reviewer.decide(second, "confirm", edits={"payout": {"amount": 1}})["state"] == "proposed"


@pytest.mark.parametrize("said", [(True, False), (False, True), (None, False), (False, None)])
def test_once_it_needs_approval_it_always_does(world, said):
    require(world, {"kinds": ["approve"]})
    both = [stuck(world, transaction={"id": "order"}, needs_approval=each) for each in said]
    assert [world.agent.read(each)["paused_actions"][0]["needs_approval"] for each in both] == [True, True]
    assert world.reviewer.decide(both[said.index(False)], "confirm")["state"] == "proposed"


@pytest.mark.parametrize("action", ["payout", "bonus"])
def test_a_progress_record_can_ask_for_approval_after_the_handoff(world, action):
    require(world, {"kinds": ["approve"]})
    escalation = stuck(world, transaction={"id": "order"}, needs_approval=False)
    pending = world.reviewer.decide(escalation, "confirm")
    world.agent.call(
        "PUT", "/transactions/order", {"steps": [step(action)], "paused_actions": [{"id": action}]}
    )
    world.agent.start(pending, status=409)
    assert world.reviewer.decide(escalation, "confirm")["state"] == "proposed"


def test_a_silence_keeps_what_each_action_needs(world):
    actions = [payout(), {"id": "email", "needs_approval": False}]
    world.agent.call("PUT", "/transactions/order", {"due_at": ago(-5), "paused_actions": actions}, 201)
    world.wait(10)
    [opened] = world.agent.get("/transactions/order")["escalations"]
    assert [each["needs_approval"] for each in world.agent.read(opened)["paused_actions"]] == [True, False]


def test_a_request_for_approval_counts_without_a_list_of_paused_actions(world):
    require(world, {"kinds": ["approve"]})
    escalation = world.agent.hand_over(handoff(step("pay"), reason="approval_required", remediations=OFFERED))
    assert world.reviewer.decide(escalation, "retry")["state"] == "proposed"


@pytest.mark.parametrize(
    ("listed", "found", "edits"),
    [("retry", "absent", {}), ("confirm", "present", {}), ("reject", "absent", {"payout": False})],
)
def test_an_approve_does_not_stand_in_for_a_listed_kind(world, listed, found, edits):
    require(world, {"kinds": [listed]})
    assert world.reviewer.decide(stuck(world, found), "approve", edits=edits)["state"] == "proposed"


def test_a_grant_to_approve_does_not_repeat_a_failed_step(world):
    give(world, world.reviewer, kinds=["approve"])
    assert "counts as Retry" in world.reviewer.decide(stuck(world, "absent"), "approve", 403)["detail"]
    assert world.reviewer.decide(stuck(world, "present"), "approve")["state"] == "pending"


def test_the_second_person_needs_the_grant_to_approve_too(world):
    require(world, {"kinds": ["approve"]})
    give(world, world.colleague, kinds=["confirm"])
    escalation = stuck(world)
    proposal = world.reviewer.decide(escalation, "confirm")
    assert approve(world.colleague, proposal, 403)["code"] == "kind_not_granted"
    assert page_of(world.colleague, escalation).html.select_one("#action-second").has_attr("disabled")
    waiting = [
        len(Page.open(each, "/?view=approval").texts(".row")) for each in (world.colleague, world.manager)
    ]
    assert waiting == [0, 1]
    assert approve(world.manager, proposal)["state"] == "pending"


def test_losing_the_grant_to_approve_voids_a_confirm_that_would_pay(world):
    pending = world.reviewer.decide(stuck(world), "confirm")
    ReviewerGrant.objects.filter(user=world.reviewer.record).update(kinds=["confirm"])
    assert {str(each) for each in orphans()} == {pending["escalation_id"]}
    # As a decision that was stored by an earlier release.
    Remediation.objects.update(also_counts_as=[])
    assert world.agent.start(pending, status=409)["code"] == "unsafe"


def test_the_start_asks_again_whether_one_person_is_enough(world):
    pending = world.reviewer.decide(stuck(world), "confirm")
    require(world, {"kinds": ["approve"]})
    assert "now needs two" in world.agent.start(pending, status=409)["detail"]


def test_a_batch_counts_as_what_its_items_would_run(world):
    require(world, {"kinds": ["approve"]})
    give(world, world.colleague, kinds=["confirm"])
    escalations = [stuck(world), stuck(world, needs_approval=False)]
    batch = storm.send(world.reviewer, "confirm", escalations)
    assert batch["state"] == "proposed"
    assert storm.steer(world.colleague, batch, "approve", 403)["code"] == "kind_not_granted"
    assert [
        "Bulk decision:" in Page.open(each, "/?view=approval").text("body")
        for each in (world.colleague, world.manager)
    ] == [False, True]
    storm.steer(world.manager, batch, "stop")

    limited = storm.send(world.colleague, "confirm", escalations)
    storm.run(world, limited, 2)
    assert [each["escalation_id"] for each in storm.pending(world.agent)] == [escalations[1]["id"]]


def test_an_item_is_left_out_once_the_batchs_approver_may_not_approve(world):
    require(world, {"kinds": ["approve"]})
    batch = storm.send(world.reviewer, "confirm", [stuck(world)])
    storm.steer(world.colleague, batch, "approve")
    give(world, world.colleague, kinds=["confirm"])
    storm.run(world, batch, 1)
    assert (storm.counts(world.manager, batch), storm.pending(world.agent)) == ({"left_out": 1}, [])


@pytest.mark.parametrize(
    ("amounts", "shown"),
    [
        ([("10", "EUR"), ("9000", "EUR")], "EUR 9,000.00"),
        ([("10", "EUR"), ("-9000", "EUR")], "EUR -9,000.00"),
        ([("9000", "EUR"), ("10", "EUR")], "EUR 9,000.00"),
        ([("10", "EUR"), ("5", "GBP")], "GBP 5.00 and EUR 10.00"),
        ([("9000", "EUR"), ("5", "USD"), ("10", "EUR")], "USD 5.00 and EUR 9,000.00"),
    ],
)
def test_the_largest_amount_in_each_currency_counts_and_is_shown(world, amounts, shown):
    require(world, {"from_amount": {"EUR": "500", "USD": "500"}})
    *_, last = (world.agent.hand_over(asking(*each)) for each in amounts)
    assert page_of(world.reviewer, last).text("#escalation .money") == shown
    assert set(Page.open(world.reviewer, "/").texts(".row .money")) == {shown}
    assert storm.send(world.colleague, "approve", [last])["state"] == "proposed"
    assert world.reviewer.decide(last, "approve")["state"] == "proposed"


@pytest.mark.parametrize("how", ["progress", "refused handoff"])
def test_a_larger_amount_voids_one_persons_decision_however_it_arrives(world, how):
    require(world, FROM_500)
    escalation = world.agent.hand_over(asking("10", key="stop"))
    pending = world.reviewer.decide(escalation, "approve")
    assert pending["state"] == "pending"
    if how == "progress":
        world.agent.call("PUT", "/transactions/order", asks("9000"))
    else:
        world.agent.hand_over(asking("9000", key="stop"), 409)
    world.agent.start(pending, status=409)
    assert world.reviewer.decide(escalation, "approve")["state"] == "proposed"


def test_an_edit_of_the_currency_needs_a_second_person(world):
    require(world, FROM_500)
    escalation = stuck(world, transaction=asks("100"))
    assert (
        world.reviewer.decide(escalation, "confirm", edits={"payout": {"currency": "KWD"}})["state"]
        == "proposed"
    )


def test_a_raised_amount_that_is_in_force_needs_two_again(world):
    require(world, FROM_500)
    escalation = stuck(world, transaction=asks("100"))
    approve(world.colleague, proposal := world.reviewer.decide(escalation, "confirm", edits=RAISED))
    world.agent.carry_out(proposal, "failed", step("payout", attempt("rejected", 0)))
    assert world.reviewer.decide(escalation, "confirm")["state"] == "proposed"


@pytest.mark.parametrize("how", ["handoff", "progress"])
def test_a_small_first_request_does_not_keep_a_large_one_from_a_stricter_queues_rule(world, how):
    rule = {"name": "large", "queue": "support", "match": FROM_500}
    world.person("admin", admin=True).call("PUT", "/routing", {"rules": [rule]})
    world.outsider.call("PATCH", "/queues/support", {"second_approval": {"kinds": ["approve"]}})
    escalation = world.agent.hand_over(asking("10"))
    if how == "handoff":
        escalation = world.agent.hand_over(asking("9000"))
    else:
        world.agent.call("PUT", "/transactions/order", asks("9000"))
    assert escalation["queue"] == "payments"
    assert world.reviewer.decide(escalation, "approve")["state"] == "proposed"
    assert "support" not in str(world.reviewer.events(escalation))


@pytest.mark.parametrize("before", ["nothing", "proposed", "pending"])
def test_the_old_queues_rule_follows_a_managers_transfer(world, before):
    require(world, {"kinds": ["approve"]})
    grant(world.manager.record, world.other_queue, Role.MANAGER)
    escalation = stuck(world)
    if before != "nothing":
        proposal = world.manager.decide(escalation, "confirm")
    if before == "pending":
        approve(world.colleague, proposal)
    world.manager.do(escalation, "transfer", queue="support", reason="Quicker there")
    assert storm.pending(world.agent) == []
    again = world.manager.decide(escalation, "confirm")
    assert approve(world.manager, again, 403)["code"] == "own_proposal"
    assert approve(world.outsider, again)["state"] == "pending"


def test_a_transfer_does_not_lend_the_grant_to_approve(world):
    give(world, world.reviewer, kinds=["confirm"])
    grant(world.reviewer.record, world.other_queue, Role.REVIEWER)
    escalation = stuck(world)
    world.reviewer.do(escalation, "transfer", queue="support", reason="Quicker there")
    assert world.reviewer.decide(escalation, "confirm")["state"] == "proposed"


def test_a_transfer_does_not_split_a_batchs_total(world):
    require(world, FROM_500)
    grant(world.reviewer.record, world.other_queue, Role.REVIEWER)
    here, there = storm.charges(world, 2, "absent", amount="300")
    there = world.reviewer.do(there, "transfer", queue="support", reason="Quicker there")
    assert [storm.send(world.reviewer, "retry", [each])["state"] for each in (here, there)] == [
        "running",
        "proposed",
    ]


@pytest.mark.parametrize("permission", [VIEWER, REVIEWER, MANAGER, AGENT])
def test_a_route_with_an_unknown_argument_is_closed_to_everyone(world, permission):
    known = {"escalation_id": stuck(world)["id"]}
    actor = (world.agent if permission is AGENT else world.manager).record
    permission.enforce(actor, known)
    for arguments in ({"refund_id": 1}, known | {"refund_id": 1}, {"step_id": 1}):
        with pytest.raises(Forbidden):
            permission.enforce(actor, arguments)
