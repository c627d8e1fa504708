"""Rules, transfers, assignments and holds."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewers.grants import Role, grant
from reviewers.models import Change
from tests.support.world import ago, attempt, check, handoff, step

EUR_500 = {"amount": {"value": "500.00", "currency": "EUR"}}


@pytest.fixture
def admin(world):
    return world.person("admin", admin=True)


def put(admin, *matches, queue="support", status=200):
    rules = [{"name": f"rule {n}", "queue": queue, "match": match} for n, match in enumerate(matches)]
    return admin.call("PUT", "/routing", {"rules": rules}, status)


def retryable(world, **transaction):
    return world.agent.hand_over(handoff(step("charge", attempt(), check("absent")), transaction=transaction))


def kinds(person, escalation):
    return [event["kind"] for event in person.events(escalation)]


def test_each_condition_decides_alone(world, admin):
    steps = step("reserve", attempt("succeeded"), system="stock"), step("charge", attempt(), system="Stripe")
    for match, taken in [
        ({}, True),
        ({"agent": "checkout"}, True),
        ({"agent": "helpdesk"}, False),
        ({"workflow": ["refund", " ORDER "]}, True),
        ({"workflow": "ord"}, False),
        ({"system": "stripe"}, True),
        ({"system": "stock"}, False),
        ({"reason": "Unknown outcome"}, True),
        ({"reason": "rejected"}, False),
        ({"severity": ["HIGH", "critical"]}, True),
        ({"severity": "high", "agent": "helpdesk"}, False),
        ({"from_amount": {"eur": 500}}, True),
        ({"from_amount": {"EUR": "500.01"}}, False),
        ({"from_amount": {"USD": 1}}, False),
    ]:
        put(admin, match)
        found = world.agent.hand_over(
            handoff(*steps, severity="high", transaction={"workflow": "order", **EUR_500})
        )
        expected = ("support", "rule", "rule 0") if taken else ("payments", "agent", None)
        assert (found["queue"], found["routed_by"], found["rule"]) == expected, match


def test_the_first_match_wins_then_the_agents_queue_then_triage(world, admin):
    put(admin, {"severity": "low"}, {"severity": ["high", "low"]})
    homeless = world.add_agent("homeless", queue=None)
    assert homeless.hand_over(handoff(severity="low"))["rule"] == "rule 0"
    routed = homeless.hand_over(handoff(severity="high"))
    assert homeless.hand_over(handoff())["queue"] == "triage"
    put(admin)
    assert admin.read(routed)["rule"] == "rule 1"
    assert "support by the rule “rule 1”" in admin.events(routed)[0]["summary"]


def test_more_rules_take_no_more_queries(world, admin):
    counts = []
    for size in (1, 1, 50):
        put(admin, *[{"severity": "low"}] * size)
        with CaptureQueriesContext(connection) as queries:
            world.agent.hand_over(handoff())
        counts.append(len(queries))
    assert counts[1] == counts[2]


def test_bad_rules_are_refused_and_good_ones_audited(world, admin):
    stored = put(admin, {"agent": "checkout", "from_amount": {"EUR": "500.00"}})
    for match, path in [
        ({"severty": "high"}, "rules[0].match.severty"),
        ({"severity": "urgent"}, "rules[0].match.severity[0]"),
        ({"agent": []}, "rules[0].match.agent"),
        ({"agent": " "}, "rules[0].match.agent[0]"),
        ({"from_amount": {}}, "rules[0].match.from_amount"),
        ({"from_amount": {"EUR": -1}}, "rules[0].match.from_amount.EUR"),
    ]:
        assert put(admin, match, status=422)["errors"][0]["path"] == path
    assert put(admin, {}, queue="nowhere", status=422)["errors"][0]["path"] == "rules[0].queue"
    admin.call("PUT", "/routing", {"rules": stored["rules"] * 2}, 422)
    admin.call("PUT", "/routing", {}, 422)
    assert admin.call("PUT", "/routing", admin.get("/routing")) == stored
    change = Change.objects.get(subject="routing")
    assert (change.actor, change.before["order"], change.after["order"]) == (admin.record, [], ["rule 0"])


def test_a_transactions_escalations_stay_together(world, admin):
    closed, second = retryable(world, id="order"), world.agent.hand_over(handoff(transaction={"id": "order"}))
    world.agent.do(closed, "withdraw")
    admin.do(second, "transfer", queue="Support ", reason="Theirs")
    put(admin, {}, queue="payments")
    third = world.agent.hand_over(handoff(transaction={"id": "order"}))
    assert third["routed_by"] == "transaction"
    assert [admin.read(each)["queue"] for each in (closed, second, third)] == ["support"] * 3
    assert world.reviewer.get("/escalations")["items"] == []


def test_a_queue_without_a_grant_is_one_that_does_not_exist_until_it_is_opened(world):
    escalation = retryable(world)
    hidden, missing = (
        world.reviewer.do(escalation, "transfer", 422, queue=slug, reason="Theirs")
        for slug in ("support", "nowhere")
    )
    assert hidden == missing
    world.outsider.call("PATCH", "/queues/support", {"open_to_transfers": True})
    member, stranger = (
        world.reviewer.do(escalation, "transfer", 422, queue="support", assignee=email, reason="Theirs")
        for email in (world.outsider.email, "nobody@example.com")
    )
    assert member == stranger
    answer = world.reviewer.do(escalation, "transfer", queue="support", reason="Theirs")
    assert answer == {"id": escalation["id"], "queue": "support"}
    world.reviewer.get(f"/escalations/{escalation['id']}", 404)


def test_after_a_transfer_nothing_names_the_queue_that_it_left(world, admin):
    admin.call("PUT", "/routing", {"rules": [{"name": "Big payments", "queue": "payments"}]})
    settings = {"second_approval": {"from_amount": {"EUR": 123}}, "chain": [world.colleague.email]}
    world.manager.call("PATCH", "/queues/payments", settings)
    escalation = retryable(world, **EUR_500)
    world.wait(4 * 3600)
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    world.reviewer.decide(escalation, "retry")
    admin.do(escalation, "transfer", queue="support", reason="Theirs")

    def everything(person):
        path, browser = f"/escalations/{escalation['id']}", person.browser()
        parts = ["", "/timeline", "/transfer?revision=1", "/assign", "/hold", "/changes"]
        parts += [f"/whole/event/{event['id']}" for event in person.events(escalation)]
        pages = [browser.get(path + part).content.decode() for part in parts]
        return "".join([*pages, str(person.read(escalation)), str(person.events(escalation))])

    theirs, whole = everything(world.outsider), everything(admin)
    for secret in ("payments", "EUR 123", world.colleague.email, "From "):
        assert secret in whole
        assert secret not in theirs
    assert "Transferred it. To support." in theirs


def test_a_transfer_ends_the_claim_and_cancels_what_has_not_started(world):
    grant(world.reviewer.record, world.other_queue, Role.VIEWER)
    grant(world.colleague.record, world.other_queue, Role.VIEWER)
    escalation = retryable(world)
    retry = world.reviewer.decide(escalation, "retry")
    assert world.colleague.do(escalation, "transfer", 409, queue="support", reason="x")["code"] == "claimed"
    moved = world.reviewer.do(escalation, "transfer", queue="support", reason="Theirs")
    assert (moved["state"], moved["assignee"], moved["remediation"]["state"]) == ("open", None, "cancelled")
    assert world.agent.start(retry, status=409)["code"] == "not_pending"


def test_a_started_decision_and_anothers_claim_on_the_transaction_stop_a_transfer(world, admin):
    grant(world.colleague.record, world.other_queue, Role.VIEWER)
    first, second = retryable(world, id="order"), world.agent.hand_over(handoff(transaction={"id": "order"}))
    world.agent.start(world.reviewer.decide(first, "retry"))
    assert world.colleague.do(second, "transfer", 409, queue="support", reason="x")["code"] == "claimed"
    assert admin.do(second, "transfer", 409, queue="support", reason="x")["code"] == "in_flight"


@pytest.mark.parametrize("mover", ["reviewer", "manager"])
def test_nobody_can_move_work_out_of_a_second_approval(world, mover):
    person = getattr(world, mover)
    grant(person.record, world.other_queue, Role.REVIEWER)
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"from_amount": {"EUR": 100}}})
    escalation = retryable(world, **EUR_500)
    person.do(escalation, "transfer", queue="support", reason="Quicker there")
    assert person.decide(escalation, "retry")["state"] == "proposed"
    assert "payments" not in str(world.outsider.events(escalation))


def test_an_assignment_needs_the_grant_and_is_chased_until_the_person_acts(world):
    escalation = retryable(world)
    for email in (world.viewer.email, world.outsider.email, "nobody@example.com"):
        assert (
            "not a reviewer"
            in world.reviewer.do(escalation, "transfer", 422, assignee=email, reason="x")["detail"]
        )
    world.wait(3 * 3600)
    assigned = world.reviewer.do(escalation, "transfer", assignee=" Colleague@example.com", reason="Yours")
    assert (assigned["assignee"], assigned["claim_due_at"]) == (
        world.colleague.email,
        escalation["claim_due_at"],
    )
    world.reviewer.do(escalation, "claim", 409)
    world.wait(3600)
    assert world.manager.events(escalation)[-1]["data"]["to"] == [world.manager.email, world.colleague.email]
    assert world.colleague.do(escalation, "claim")["claim_due_at"] is None


def test_a_hold_ends_at_its_time_on_evidence_by_hand_or_by_a_decision(world):
    escalation = retryable(world)

    def hold():
        held = world.reviewer.do(escalation, "hold", until=ago(-600), reason="The bank opens at nine")
        assert (held["state"], held["assignee"]) == ("on_hold", world.reviewer.email)

    def state():
        return world.reviewer.read(escalation)["state"]

    hold()
    world.agent.add_evidence(escalation, step("charge", check("inconclusive")))
    world.wait(599)
    assert state() == "on_hold"
    world.wait(1)
    assert state() == "open"
    hold()
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    assert state() == "open"
    hold()
    assert world.reviewer.do(escalation, "wake")["state"] == "open"
    hold()
    world.reviewer.decide(escalation, "retry")
    world.wait(600)
    assert state() == "remediating"
    assert kinds(world.reviewer, escalation).count("woken") == 3
    assert world.reviewer.do(escalation, "hold", 409, until=ago(-600), reason="x")["code"] == "in_flight"


def test_a_hold_needs_a_reason_and_a_time_not_too_far_ahead(world):
    escalation = retryable(world)
    for body in (
        {"until": ago(-60)},
        {"until": ago(1), "reason": "x"},
        {"until": ago(-31 * 86400), "reason": "x"},
    ):
        world.reviewer.do(escalation, "hold", 422, **body)
    assert world.reviewer.read(escalation)["assignee"] is None
