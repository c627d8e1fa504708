from decimal import Decimal

import pytest

from loose_ends_client import exact_json
from tests.support.world import ago, attempt, check, example, handoff, states, step

INPUT = {"amount": 40, "note": "Desk", "urgent": False, "lines": [1], "to": {"city": "Oslo"}, "order": "1042"}
EDITABLE = ["amount", "note", "urgent", "lines", "to", "missing"]


def charge(world, *records, replays_errors=False, **fields):
    key = {"key": "k1", "expires_at": ago(-86400), "replays_errors": replays_errors}
    declared = step("charge", *records, input=INPUT, editable=EDITABLE, idempotency=key)
    return world.agent.hand_over(handoff(declared, **fields))


def refund(world, **fields):
    return world.agent.hand_over(example("refund-approval") | fields)


def run(world, escalation, kind, **edits):
    """Returns the remediation and, by step, the key and edits that its start handed over."""
    remediation = world.reviewer.decide(escalation, kind, edits=edits)
    planned = world.agent.start(remediation)["run"]
    return remediation, {each["step"]: (each["idempotency_key"], each["edits"]) for each in planned}


def stored(world, escalation):
    return world.agent.read(escalation)["transaction"]["steps"][0]


def test_an_edit_becomes_the_input_at_the_start_and_no_sooner(world):
    escalation = refund(world)
    decision = world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 31000}})
    assert decision["edits"] == {"call_1": {"amount": 31000}}
    assert stored(world, escalation)["input"]["amount"] == 62000
    planned = world.agent.start(decision)["run"]
    assert [(each["step"], each["edits"]) for each in planned] == [
        ("call_1", {"amount": 31000}),
        ("call_2", {}),
    ]
    assert world.agent.read(escalation)["paused_actions"][0]["input"] == {"order": "1042", "amount": 31000}


def test_a_cancelled_edit_leaves_nothing_behind(world):
    escalation = refund(world)
    decision = world.reviewer.decide(escalation, "approve", edits={"call_1": {"amount": 1}, "call_2": False})
    world.reviewer.post(f"/remediations/{decision['id']}/cancel")
    assert run(world, escalation, "approve")[1] == {"call_1": (None, {}), "call_2": (None, {})}


def test_start_hands_back_exactly_what_was_decided(world):
    values = {"amount": Decimal("0.10000000000000000001"), "lines": [2**53 + 1, None], "note": " <b>é\n"}
    values |= {"urgent": True, "to": {}}
    decision = world.reviewer.decide(charge(world, attempt("rejected")), "retry", edits={"charge": values})
    answer = world.agent.request("POST", f"/remediations/{decision['id']}/start", {"runner": "r"})
    assert exact_json.loads(answer.content.decode())["run"][0]["edits"] == values


def test_a_bad_edit_is_refused_by_name_and_changes_nothing(world):
    escalation = charge(world, attempt("rejected"))
    for edits, path in [
        ({"charge": {"order": "7"}}, "edits.charge.order"),
        ({"charge": {"missing": 1}}, "edits.charge.missing"),
        ({"charge": {"amount": "40"}}, "edits.charge.amount"),
        ({"charge": {"amount": True}}, "edits.charge.amount"),
        ({"charge": {"amount": None}}, "edits.charge.amount"),
        ({"charge": {"amount": float("nan")}}, "edits.charge.amount"),
        ({"charge": {"urgent": 0}}, "edits.charge.urgent"),
        ({"charge": {"note": 5}}, "edits.charge.note"),
        ({"charge": {"lines": {}}}, "edits.charge.lines"),
        ({"charge": {"to": []}}, "edits.charge.to"),
        ({"charge": {"note": "Use card 4242 4242 4242 4242"}}, "edits.charge.note"),
        *(({"charge": value}, "edits.charge") for value in (True, False, 0, None, [], "drop")),
        ({"nothing": {"amount": 1}}, "edits.nothing"),
        (["charge"], "edits"),
    ]:
        assert world.reviewer.decide(escalation, "retry", 422, edits=edits)["errors"][0]["path"] == path
    assert world.agent.read(escalation) == escalation


@pytest.mark.parametrize("kind", ["verify", "compensate", "abort", "confirm"])
def test_only_a_step_that_will_run_can_be_edited(world, kind):
    escalation = charge(world, attempt("succeeded"))
    world.reviewer.decide(escalation, kind, 422, reason="Why", edits={"charge": {"amount": 1}})


def test_a_step_that_only_its_key_protects_cannot_be_edited_until_it_is_shown_absent(world):
    escalation = charge(world, attempt())
    refusal = world.reviewer.decide(escalation, "retry", 422, edits={"charge": {"amount": 30}})
    assert "have a check show" in refusal["detail"]
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    key, edits = run(world, escalation, "retry", charge={"amount": 30})[1]["charge"]
    assert (key.startswith("k1-"), edits) == (True, {"amount": 30})


def test_an_edit_does_not_start_once_only_the_key_protects(world):
    escalation = charge(world, attempt(), check("absent", 60))
    decision = world.reviewer.decide(escalation, "retry", edits={"charge": {"amount": 30}})
    world.manager.call("PATCH", "/queues/payments", {"absent_lasts_seconds": 30})
    assert world.agent.start(decision, status=409)["code"] == "unsafe"
    assert stored(world, escalation)["input"] == INPUT


@pytest.mark.parametrize(
    ("outcome", "replays_errors", "amount", "kept"),
    [
        ("rejected", False, 40, True),
        ("rejected", False, 30, False),
        ("not_sent", True, 30, True),
        ("error", False, 40, True),
        ("error", True, 40, False),
    ],
)
def test_a_step_keeps_its_key_unless_the_provider_would_balk(world, outcome, replays_errors, amount, kept):
    escalation = charge(world, attempt(outcome), check("absent"), replays_errors=replays_errors)
    key, _ = run(world, escalation, "retry", charge={"amount": amount})[1]["charge"]
    assert (key == "k1") == kept
    assert stored(world, escalation)["idempotency"]["key"] == key


def test_edits_add_up_and_each_attempt_keeps_the_key_and_input_it_used(world):
    escalation = charge(world, attempt("rejected"))
    first, planned = run(world, escalation, "retry", charge={"amount": 30})
    world.agent.report(first, "failed", step("charge", attempt("rejected", 0)))
    world.wait(60)
    second, again = run(world, escalation, "retry", charge={"note": "Chair"})
    assert again["charge"][1] == {"amount": 30, "note": "Chair"}
    # The agent repeats the step as it first declared it.
    world.agent.report(
        second, "failed", step("charge", attempt("timeout", 0), input=INPUT, idempotency={"key": "k1"})
    )
    attempts = stored(world, escalation)["attempts"]
    assert [(a["idempotency_key"], a["input"]["amount"], a["input"]["note"]) for a in attempts] == [
        ("k1", 40, "Desk"),
        (planned["charge"][0], 30, "Desk"),
        (again["charge"][0], 30, "Chair"),
    ]
    assert len({a["idempotency_key"] for a in attempts}) == 3
    assert world.agent.read(escalation)["verdict"]["reason"] == "key_protects"
    assert run(world, escalation, "retry")[1] == again


def test_a_new_key_does_not_cover_a_write_under_the_old_one(world):
    escalation = charge(world, attempt(), check("absent"))
    retry, _ = run(world, escalation, "retry", charge={"amount": 30})
    world.wait(1)
    world.agent.report(retry, "failed", step("charge", attempt("timeout", 0)))
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "unsafe"


def test_a_dropped_action_never_runs_and_holds_nothing_up(world):
    escalation = refund(world)
    first, planned = run(world, escalation, "approve", call_2=False)
    assert list(planned) == ["call_1"]
    world.agent.report(first, "failed", step("call_1", attempt("not_sent", 0)))
    world.wait(60)
    second, planned = run(world, escalation, "approve")
    assert list(planned) == ["call_1"]
    assert world.agent.report(second)["outcome"] == "reported"
    assert states(world.agent.read(escalation)) == {"call_1": "accepted", "call_2": "prepared"}


def test_what_happened_cannot_be_dropped_and_dropping_does_not_settle_a_doubt(world):
    escalation = refund(world)
    first, _ = run(world, escalation, "approve")
    world.agent.report(first, "unknown", step("call_1", attempt("succeeded", 0)))
    world.reviewer.decide(escalation, "approve", 422, edits={"call_1": False, "call_2": False})
    second, planned = run(world, escalation, "approve", call_2=False)
    assert (planned, world.agent.report(second)["outcome"]) == ({}, "unknown")


def ask(world, action_id, amount):
    action = {"id": action_id, "input": {"amount": amount}, "editable": ["amount"]}
    return world.agent.hand_over(
        handoff(transaction={"id": "ticket"}, reason="approval_required", paused_actions=[action])
    )


def test_an_approval_reaches_only_the_actions_that_were_shown(world):
    small, large = ask(world, "small", 5), ask(world, "large", 5000)
    for edit in (False, {"amount": 1}):
        world.reviewer.decide(small, "approve", 422, edits={"large": edit})
    approval, planned = run(world, small, "approve")
    assert list(planned) == ["small"]
    world.agent.report(approval)
    assert (world.agent.read(large)["state"], states(world.agent.read(large))["large"]) == (
        "open",
        "prepared",
    )


def test_another_action_under_the_same_id_cannot_be_approved(world):
    shown = ask(world, "call_1", 5)
    swapped = ask(world, "call_1", 5000)
    assert "two different actions" in world.reviewer.decide(swapped, "approve", 409)["detail"]
    assert world.agent.read(shown)["paused_actions"][0]["input"] == {"amount": 5}
    assert world.reviewer.decide(swapped, "reject", reason="Ask again")["state"] == "pending"


def test_a_step_added_after_the_reviewer_read_is_not_approved_with_it(world):
    shown = ask(world, "call_1", 5)
    world.agent.add_evidence(shown, step("wire", input={"amount": 5000}))
    assert (
        world.reviewer.decide(shown, "approve", 409, revision=shown["revision"])["code"] == "stale_revision"
    )
    decision = world.reviewer.decide(shown, "approve")
    world.agent.add_evidence(shown, step("another"))
    assert world.agent.start(decision, status=409)["code"] == "not_pending"


def test_an_edit_started_through_another_escalation_outdates_what_was_shown(world):
    first, second = ask(world, "call_1", 5), ask(world, "call_1", 5)
    decision, _ = run(world, first, "approve", call_1={"amount": 5000})
    assert world.agent.read(second)["revision"] > second["revision"]
    world.agent.report(decision, "failed", step("call_1", attempt("not_sent", 0)))
    assert world.agent.read(second)["paused_actions"][0]["input"] == {"amount": 5000}
