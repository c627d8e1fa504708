import pytest
from django.db import IntegrityError, connection, transaction

from tests.support.world import ago, attempt, check, example, handoff, states, step


def steps_of(escalation):
    return {each["id"]: each for each in escalation["transaction"]["steps"]}


def test_stored_fields_are_kept_missing_ones_filled_and_differences_named(world):
    shared = {"id": "order", "amount": {"value": "5.00", "currency": "EUR"}, "references": {"order": "1"}}
    first = world.agent.hand_over(
        handoff(step("charge", attempt(), input={"amount": 500}), transaction=shared)
    )
    changed = {
        "id": "order",
        "amount": {"value": 9, "currency": "EUR"},
        "references": {"order": "2", "cart": "c"},
        "status": "abandoned",
    }
    second = world.agent.hand_over(
        handoff(step("charge", input={"amount": 900}, name="Charge"), transaction=changed)
    )

    merged = world.agent.read(first)["transaction"]
    assert merged == second["transaction"]
    assert (merged["amount"]["value"], merged["references"], merged["status"]) == (
        "9",
        {"order": "1", "cart": "c"},
        "abandoned",
    )
    assert (merged["steps"][0]["input"], merged["steps"][0]["name"], len(merged["steps"][0]["attempts"])) == (
        {"amount": 500},
        "Charge",
        1,
    )
    assert [warning.split()[0] for warning in second["warnings"]] == [
        "transaction.amount",
        "transaction.references.order",
        "transaction.steps[0].input",
    ]


def test_a_precondition_that_stops_being_met_is_shown_as_unmet(world):
    def stop(met):
        preconditions = [{"description": "The card is valid", "met": met}]
        return world.agent.hand_over(handoff(transaction={"id": "order", "preconditions": preconditions}))

    assert [stop(met)["transaction"]["preconditions"][0]["met"] for met in (True, False, True)] == [
        True,
        False,
        False,
    ]


def test_escalations_of_one_transaction_share_its_queue(world):
    world.agent.hand_over(handoff(transaction={"id": "order"}))
    world.agent.record.queue = world.other_queue
    world.agent.record.save()
    assert world.agent.hand_over(handoff(transaction={"id": "order"}))["queue"] == "payments"
    assert world.agent.hand_over(handoff())["queue"] == "support"


def test_resent_evidence_changes_nothing(world):
    body = example("charge-timed-out")
    body["transaction"]["expectations"][1]["observed"] = 0
    escalation = world.agent.hand_over(body)
    world.wait(30)
    posted = body["transaction"]
    assert (
        world.agent.add_evidence(escalation, *posted["steps"], expectations=posted["expectations"])
        == escalation
    )
    assert len(world.agent.events(escalation)) == 1


def test_an_agent_may_send_back_what_it_read(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    read = world.reviewer.add_evidence(
        escalation, step("charge", check("absent", method="manual", detail="Dashboard"))
    )
    echoed = world.agent.add_evidence(escalation, *read["transaction"]["steps"][:2])
    assert [(len(s["attempts"]), len(s["checks"])) for s in echoed["transaction"]["steps"]] == [
        (1, 1),
        (1, 3),
        (0, 0),
    ]


def test_an_inconclusive_check_is_recorded_but_is_not_new_evidence(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    world.reviewer.decide(escalation, "retry")
    before = world.agent.read(escalation)
    after = world.agent.add_evidence(escalation, step("charge", check("inconclusive")))
    assert (after["revision"], after["remediation"]["state"]) == (before["revision"], "pending")
    assert len(steps_of(after)["charge"]["checks"]) == 2


def test_a_conflict_is_refused_kept_once_and_its_write_stored(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt("rejected", id="a1"))))
    decision = world.reviewer.decide(escalation, "retry")
    conflicting = step("charge", attempt("timeout", id="a1"), check("absent"))
    revisions = set()
    for _ in range(2):
        assert world.agent.add_evidence(escalation, conflicting, status=409)["code"] == "evidence_conflict"
        revisions.add(world.agent.read(escalation)["revision"])

    charge = steps_of(world.agent.read(escalation))["charge"]
    assert ([a["outcome"] for a in charge["attempts"]], charge["checks"]) == (["rejected", "timeout"], [])
    assert len(revisions) == 1
    assert [event["kind"] for event in world.agent.events(escalation)].count("evidence_refused") == 1
    assert world.agent.get(f"/remediations/{decision['id']}")["state"] == "cancelled"


def test_a_conflict_in_a_new_handoff_lands_on_the_transactions_open_escalation(world):
    first = world.agent.hand_over(
        handoff(step("charge", attempt("not_sent", id="a1")), transaction={"id": "t"})
    )
    again = handoff(step("charge", attempt("unknown", id="a1")), transaction={"id": "t"})
    assert world.agent.hand_over(again, status=409)["code"] == "evidence_conflict"
    assert world.agent.read(first)["verdict"]["retry"] == "check_first"
    assert len(world.agent.get("/escalations")["items"]) == 1


@pytest.mark.parametrize(
    ("beside", "own", "reason"),
    [
        ({}, {}, "key_protects"),
        ({"idempotency": {"key": "other"}}, {}, "not_established"),
        ({"input": {"amount": 900}}, {}, "not_established"),
        ({"idempotency": {"key": "other"}}, {"idempotency_key": "k"}, "key_protects"),
        ({"input": {"amount": 900}}, {"input": {"amount": 500.0}}, "key_protects"),
    ],
)
def test_an_attempt_keeps_the_key_and_input_it_was_made_with(world, beside, own, reason):
    key = {"key": "k", "expires_at": ago(-86400)}
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), input={"amount": 500}, idempotency=key))
    )
    after = world.agent.add_evidence(escalation, step("charge", attempt(seconds_ago=5, **own), **beside))
    assert after["verdict"]["reason"] == reason


def test_a_key_named_later_does_not_protect_an_attempt_made_without_it(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt())))
    after = world.agent.add_evidence(
        escalation, step("charge", idempotency={"key": "k", "expires_at": ago(-86400)})
    )
    assert after["verdict"]["retry"] == "check_first"


def test_another_keys_lifetime_is_not_lent_to_the_stored_key(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), idempotency={"key": "k"})))
    after = world.agent.add_evidence(
        escalation, step("charge", idempotency={"key": "new", "expires_at": ago(-86400)})
    )
    assert after["verdict"]["retry"] == "check_first"


def test_a_step_declared_later_still_comes_before_waiting_paused_actions(world):
    escalation = world.agent.hand_over(handoff(step("charge", attempt()), paused_actions=[{"id": "email"}]))
    world.agent.add_evidence(escalation, step("ship"))
    assert list(states(world.agent.read(escalation))) == ["charge", "ship", "email"]


def test_a_reviewer_adds_only_manual_checks_and_observed_values(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    for posted, status in [
        (step("charge", attempt("rejected")), 403),
        (step("charge", check("absent")), 403),
        (step("charge", settle_seconds=0), 403),
        (step("charge", check("absent", method="manual")), 422),
        (step("invented", check("absent", method="manual", detail="Dashboard")), 422),
    ]:
        world.reviewer.add_evidence(escalation, posted, status=status)
    assert world.reviewer.read(escalation) == escalation

    by_hand = step("charge", check("present", method="manual", detail="The provider's dashboard"))
    after = world.reviewer.add_evidence(
        escalation, by_hand, expectations=[{"id": "paid", "observed": 1, "expected": 7}]
    )
    assert (states(after)["charge"], steps_of(after)["charge"]["checks"][-1]["by"]) == (
        "confirmed",
        "reviewer@example.com",
    )
    assert [(e["expected"], e["met"]) for e in after["transaction"]["expectations"]] == [(2, True), (1, True)]


@pytest.mark.parametrize(
    "table",
    [
        "escalations_event",
        "transactions_attempt",
        "transactions_check",
        "transactions_observation",
        "transactions_start",
    ],
)
@pytest.mark.parametrize("statement", ["UPDATE {} SET at = now()", "DELETE FROM {}"])
def test_the_database_refuses_to_change_history(world, table, statement):
    world.agent.start(world.reviewer.decide(world.agent.hand_over(example("charge-timed-out")), "retry"))
    with (
        pytest.raises(IntegrityError, match="History is only added to"),
        transaction.atomic(),
        connection.cursor() as cursor,
    ):
        cursor.execute(statement.format(table))
