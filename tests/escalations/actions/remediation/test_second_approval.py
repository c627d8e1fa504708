import pytest

from reviewers.models import ReviewerGrant
from tests.support.world import attempt, check, example, handoff, step

FROM_500 = {"from_amount": {"EUR": "500.00"}}


def require(world, setting, status=200):
    return world.manager.call("PATCH", "/queues/payments", {"second_approval": setting}, status)


def approve(person, remediation, status=200):
    return person.post(f"/remediations/{remediation['id']}/approve", status=status)


def order(world, value="40", currency="EUR", outcome="rejected"):
    charge = step(
        "charge",
        attempt(outcome),
        input={"amount": 40, "note": "Desk"},
        editable=["amount", "note"],
        compensation="Refund",
    )
    amount = value and {"value": value, "currency": currency}
    return world.agent.hand_over(handoff(charge, transaction={"amount": amount}))


@pytest.fixture
def escalation(world):
    require(world, FROM_500)
    return world.agent.hand_over(example("refund-approval"))


@pytest.fixture
def proposal(world, escalation):
    return world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 100}, "call_2": False})


def test_a_manager_sets_it_and_turns_it_off(world):
    require(world, {"kinds": ["Abort", "retry"]})
    assert require(world, {"from_amount": {"eur": 500}})["second_approval"] == {
        "kinds": ["retry", "abort"],
        "from_amount": {"EUR": "500"},
    }
    for bad in ({"kinds": ["refund"]}, {"from_amount": {"EUR": -1}}, {"from_amount": {"EUR": "lots"}}):
        require(world, bad, 422)
    world.reviewer.call("PATCH", "/queues/payments", {"second_approval": {"kinds": []}}, 403)
    require(world, {"kinds": [], "from_amount": {}})
    assert world.reviewer.decide(order(world, "9000"), "retry")["state"] == "pending"


def test_a_listed_kind_needs_a_second_person_even_if_it_writes_nothing(world):
    require(world, {"kinds": ["abort"]})
    assert world.reviewer.decide(order(world), "abort", reason="Stop")["state"] == "proposed"
    assert world.reviewer.decide(order(world, None), "retry")["state"] == "pending"


@pytest.mark.parametrize(
    ("value", "currency", "edit", "state"),
    [
        ("499.999", "EUR", {}, "pending"),
        ("500", "EUR", {}, "proposed"),
        ("-500", "EUR", {}, "proposed"),
        (None, None, {}, "proposed"),
        ("1", "JPY", {}, "proposed"),
        ("40", "EUR", {"amount": 41}, "proposed"),
        ("40", "EUR", {"amount": 39, "note": "Chair"}, "pending"),
        ("500", "EUR", {"amount": 1}, "proposed"),
    ],
)
def test_from_an_amount(world, value, currency, edit, state):
    require(world, FROM_500)
    assert (
        world.reviewer.decide(order(world, value, currency), "retry", edits={"charge": edit})["state"]
        == state
    )


@pytest.mark.parametrize(
    ("kind", "state"),
    [("compensate", "proposed"), ("confirm", "pending"), ("abort", "pending"), ("verify", "pending")],
)
def test_an_amount_matters_only_to_what_would_write(world, kind, state):
    require(world, FROM_500)
    assert (
        world.reviewer.decide(order(world, "900", outcome="succeeded"), kind, reason="Why")["state"] == state
    )


def test_nothing_reaches_the_agent_until_a_second_person_approves(world, escalation, proposal):
    assert (proposal["state"], proposal["escalation_state"]) == ("proposed", "awaiting_approval")
    assert world.agent.get("/remediations")["items"] == []
    assert world.agent.start(proposal, status=409)["code"] == "not_pending"
    assert world.reviewer.decide(escalation, "approve", 409)["code"] == "in_flight"

    approved = approve(world.colleague, proposal)
    assert (approved["state"], approved["approved_by"]) == ("pending", "colleague@example.com")
    assert approve(world.manager, proposal, 409)["code"] == "not_proposed"
    assert world.agent.read(escalation)["assignee"] == "reviewer@example.com"
    assert [(each["step"], each["edits"]) for each in world.agent.start(proposal)["run"]] == [
        ("call_1", {"amount": 100})
    ]
    actors = {event["kind"]: event["actor"] for event in world.viewer.events(escalation)}
    assert (actors["proposed"], actors["approved"]) == ("reviewer@example.com", "colleague@example.com")


def test_only_another_reviewer_of_the_queue_may_approve(world, proposal):
    assert approve(world.reviewer, proposal, 403)["code"] == "own_proposal"
    approve(world.person("reviewer"), proposal, 403)
    approve(world.viewer, proposal, 403)
    approve(world.agent, proposal, 403)
    approve(world.outsider, proposal, 404)
    assert world.agent.get(f"/remediations/{proposal['id']}")["state"] == "proposed"


def test_an_administrator_needs_a_second_person_too(world, escalation):
    admin = world.person("root", admin=True)
    assert approve(admin, admin.decide(escalation, "approve"), 403)["code"] == "own_proposal"


@pytest.mark.parametrize("approved", [False, True])
def test_new_evidence_voids_it(world, escalation, proposal, approved):
    if approved:
        approve(world.colleague, proposal)
    after = world.agent.add_evidence(escalation, step("call_1", check("absent")))
    assert (after["state"], after["remediation"]["state"]) == ("open", "cancelled")
    approve(world.colleague, proposal, 409)
    world.agent.start(proposal, status=409)
    assert world.reviewer.decide(escalation, "approve")["state"] == "proposed"


def test_what_is_not_new_evidence_leaves_it_standing(world, escalation, proposal):
    world.agent.hand_over(example("refund-approval"), 200)
    world.agent.add_evidence(escalation, step("call_1", check("inconclusive")))
    world.colleague.do(escalation, "notes", text="Looking")
    assert approve(world.colleague, proposal)["state"] == "pending"


def test_an_approval_never_lands_on_a_proposal_that_replaced_the_one_shown(world, escalation, proposal):
    world.reviewer.post(f"/remediations/{proposal['id']}/cancel")
    larger = world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 999999}})
    assert approve(world.colleague, proposal, 409)["code"] == "not_proposed"
    assert world.agent.get(f"/remediations/{larger['id']}")["state"] == "proposed"


def test_a_changed_handoff_under_the_same_key_voids_it(world, proposal):
    changed = example("refund-approval")
    changed["paused_actions"][0]["destination"] = "Another card"
    assert world.agent.hand_over(changed, 409)["code"] == "key_reused"
    approve(world.colleague, proposal, 409)


@pytest.mark.parametrize("sweeping", [True, False])
def test_it_expires_if_nobody_approves(world, escalation, proposal, sweeping):
    world.wait(3600, sweeping)
    approve(world.colleague, proposal, 409)
    after = world.agent.read(escalation)
    assert (after["state"], after["remediation"]["state"]) == ("open", "expired")


def test_it_does_not_outlive_the_proposers_grant(world, proposal):
    ReviewerGrant.objects.filter(user=world.reviewer.record).delete()
    assert approve(world.colleague, proposal, 409)["code"] == "unsafe"


def test_it_does_not_outlive_the_approvers_grant(world, proposal):
    approve(world.colleague, proposal)
    ReviewerGrant.objects.filter(user=world.colleague.record).delete()
    assert world.agent.start(proposal, status=409)["code"] == "unsafe"


def test_turning_it_off_releases_no_proposal(world, proposal):
    require(world, {"from_amount": {}})
    world.agent.start(proposal, status=409)
    approve(world.reviewer, proposal, 403)


def test_closing_cancels_it(world, escalation, proposal):
    assert world.agent.do(escalation, "withdraw")["remediation"]["state"] == "cancelled"
    approve(world.colleague, proposal, 409)
