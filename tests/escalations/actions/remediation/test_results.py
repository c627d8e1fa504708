import pytest

from tests.support.world import ago, attempt, check, example, handoff, states, step

DONE = {"compensation": "Undo it", "system": "shop", "settle_seconds": 2}


def run_of(instruction):
    return [each["step"] for each in instruction["run"]]


def started_retry(world, **step_fields):
    body = handoff(
        step("charge", attempt(), check("absent"), **step_fields), paused_actions=[{"id": "email"}]
    )
    escalation = world.agent.hand_over(body)
    decision = world.reviewer.decide(escalation, "retry")
    world.wait(60)
    return escalation, decision, world.agent.start(decision)


def test_start_succeeds_for_one_runner_and_hands_back_the_instruction(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    decision = world.reviewer.decide(escalation, "retry", reason="The key protects it")
    assert world.agent.report(decision, status=409)["code"] == "not_started"
    instruction = world.agent.start(decision)
    assert instruction == {
        "id": decision["id"],
        "kind": "retry",
        "escalation_id": escalation["id"],
        "key": "order-1042/charge",
        "transaction_id": "order-1042",
        "reason": "The key protects it",
        "decided_by": "reviewer@example.com",
        "resume": {"thread": "t-8841"},
        "run": [
            {"step": "charge", "undoes": None, "idempotency_key": "order-1042-charge", "edits": {}},
            {"step": "email", "undoes": None, "idempotency_key": None, "edits": {}},
        ],
        "steps": [
            {"id": "reserve", "state": "confirmed", "live": True, "reference": "res_551"},
            {"id": "charge", "state": "unresolved", "live": True, "reference": None},
            {"id": "email", "state": "prepared", "live": True, "reference": None},
        ],
        "act_before": "2026-03-02T12:15:00Z",
    }
    assert world.agent.start(decision) == instruction
    assert world.agent.start(decision, "runner-2", 409)["code"] == "already_started"
    world.agent.report(decision)
    assert world.agent.start(decision, status=409)["code"] == "not_pending"


def test_success_closes_only_when_the_expectations_are_observed(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    returned = world.agent.carry_out(world.reviewer.decide(escalation, "retry"))
    assert (returned["state"], returned["reason"], returned["assignee"]) == (
        "open",
        "reconciliation_failed",
        "reviewer@example.com",
    )
    assert world.agent.events(escalation)[-1]["text"] == "“Charges for this order” has not been checked."
    for observed, outcome in ((2, None), (True, None), ("1", None), (1.0, "verified")):
        world.wait(1)
        assert (
            world.agent.add_evidence(escalation, expectations=[{"id": "paid", "observed": observed}])[
                "outcome"
            ]
            == outcome
        )


def test_an_observation_from_before_the_start_does_not_verify_it(world):
    expectation = {"id": "paid", "step": "charge", "expected": 1, "observed": 1, "observed_at": ago(-200)}
    body = handoff(step("charge", attempt("rejected")), transaction={"expectations": [expectation]})
    decision = world.reviewer.decide(world.agent.hand_over(body), "retry")
    assert (
        world.agent.carry_out(
            decision, "succeeded", step("charge", attempt("succeeded", 0)), expectations=[expectation]
        )["state"]
        == "open"
    )


def test_a_redacted_value_never_matches(world):
    expectation = {"id": "login", "expected": {"password": "one"}}
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt("succeeded")), transaction={"expectations": [expectation]})
    )
    observed = [{"id": "login", "observed": {"password": "two"}}]
    assert (
        world.agent.carry_out(world.reviewer.decide(escalation, "confirm"), expectations=observed)["state"]
        == "open"
    )


@pytest.mark.parametrize(
    ("outcome", "reported", "charge", "email", "closes"),
    [
        ("succeeded", None, "accepted", "accepted", "reported"),
        ("succeeded", "timeout", "submitted", "accepted", None),
        ("failed", "rejected", "absent", "prepared", None),
        ("failed", "not_sent", "absent", "prepared", None),
        ("failed", None, "submitted", "submitted", None),
        ("unknown", "succeeded", "accepted", "submitted", None),
        ("unknown", "rejected", "submitted", "submitted", None),
    ],
)
def test_what_the_steps_of_a_run_gain(world, outcome, reported, charge, email, closes):
    escalation, decision, _ = started_retry(world)
    world.agent.report(decision, outcome, *([step("charge", attempt(reported, 0))] if reported else []))
    after = world.agent.read(escalation)
    assert (states(after), after["outcome"], after["remediation"]["state"]) == (
        {"charge": charge, "email": email},
        closes,
        outcome,
    )


def test_old_evidence_in_a_failed_result_does_not_say_what_the_run_did(world):
    escalation, decision, _ = started_retry(world)
    world.agent.report(decision, "failed", step("charge", attempt("rejected", 11)))
    assert states(world.agent.read(escalation)) == {"charge": "submitted", "email": "submitted"}


def test_a_check_stored_before_the_start_says_nothing_of_the_run(world):
    escalation = world.agent.hand_over(
        handoff(step("charge", attempt(), check("absent", -290), settle_seconds=0))
    )
    after = world.agent.carry_out(
        world.reviewer.decide(escalation, "retry"), "failed", step("charge", attempt("timeout", 0))
    )
    assert after["verdict"]["retry"] == "check_first"


def test_no_result_in_time_is_unknown_and_a_late_one_only_adds_evidence(world):
    escalation, decision, _ = started_retry(world)
    world.wait(899)
    assert world.agent.read(escalation)["state"] == "remediating"
    world.wait(1)
    returned = world.agent.read(escalation)
    assert (returned["state"], returned["remediation"]["state"], returned["verdict"]["retry"]) == (
        "open",
        "unknown",
        "check_first",
    )
    for _ in range(2):
        assert (
            world.agent.report(decision, "succeeded", step("charge", attempt("succeeded", 800)))["state"]
            == "unknown"
        )
    assert states(world.agent.read(escalation)) == {"charge": "accepted", "email": "submitted"}
    assert [event["kind"] for event in world.agent.events(escalation)].count("late_result") == 1


def test_while_a_run_may_still_be_writing_absence_counts_only_once_it_must_have_stopped(world):
    escalation, decision, _ = started_retry(world, settle_seconds=0)
    world.agent.report(decision, "unknown", still_running=True)
    for seconds, state in ((904, "unresolved"), (1, "absent")):
        world.wait(seconds)
        assert (
            states(world.agent.add_evidence(escalation, step("charge", check("absent"))))["charge"] == state
        )


@pytest.mark.parametrize(
    ("records", "replays_errors", "kept"),
    [
        (lambda: [attempt("timeout")], True, True),
        (lambda: [attempt("timeout"), attempt("rejected", 500)], True, True),
        (lambda: [attempt("timeout"), check("absent")], True, True),
        (lambda: [attempt("error"), check("absent")], False, True),
        (lambda: [attempt("error"), check("absent")], True, False),
        (lambda: [attempt("rejected")], True, False),
        (lambda: [attempt("not_sent")], True, True),
    ],
)
def test_a_step_keeps_its_key_unless_it_would_replay_an_error(world, records, replays_errors, kept):
    key = {"key": "k", "expires_at": ago(-86400), "replays_errors": replays_errors}
    escalation = world.agent.hand_over(handoff(step("charge", *records(), idempotency=key)))
    decision = world.reviewer.decide(escalation, "retry")
    issued = world.agent.start(decision)["run"][0]["idempotency_key"]
    assert (issued == "k") is kept
    world.agent.report(decision, "failed", step("charge", attempt("timeout", 0), idempotency=key))
    [charge] = world.agent.read(escalation)["transaction"]["steps"]
    assert charge["idempotency"]["key"] == charge["attempts"][-1]["idempotency_key"] == issued


def test_going_on_waits_for_every_live_step(world):
    body = handoff(step("reserve", attempt(), name="Reserve"), step("charge", attempt("succeeded")))
    assert world.reviewer.decide(world.agent.hand_over(body), "confirm", 409)["detail"].startswith(
        "“Reserve” stands in the way"
    )


@pytest.mark.parametrize(("outcome_of_step", "closes"), [("rejected", "skipped"), ("timeout", "unknown")])
def test_skip_goes_on_without_the_step_and_its_expectations(world, outcome_of_step, closes):
    expectations = [{"id": "paid", "step": "charge", "expected": 1}]
    body = handoff(
        step("charge", attempt(outcome_of_step)),
        step("ship"),
        remediations=["skip"],
        transaction={"expectations": expectations},
    )
    decision = world.reviewer.decide(world.agent.hand_over(body), "skip", reason="On the house")
    assert run_of(world.agent.start(decision)) == ["ship"]
    assert world.agent.report(decision)["outcome"] == closes


def test_approve_runs_only_this_escalations_paused_actions_and_never_a_rejected_one(world):
    def ask(*ids):
        paused = [{"id": name} for name in ids]
        return world.agent.hand_over(
            handoff(reason="approval_required", paused_actions=paused, transaction={"id": "t"})
        )

    rejected, _, approved = ask("a"), ask("b"), ask("c", "a")
    assert (
        world.agent.carry_out(world.reviewer.decide(rejected, "reject", reason="No"))["outcome"] == "rejected"
    )
    decision = world.reviewer.decide(approved, "approve")
    assert run_of(world.agent.start(decision)) == ["c"]
    assert world.agent.report(decision)["outcome"] == "reported"


def test_nothing_goes_on_after_an_abort(world):
    first, second = (
        world.agent.hand_over(handoff(step("charge", attempt("rejected")), transaction={"id": "t"}))
        for _ in range(2)
    )
    assert world.agent.carry_out(world.reviewer.decide(first, "abort", reason="Stop"))["outcome"] == "aborted"
    assert world.reviewer.decide(second, "retry", 409)["code"] == "unsafe"


def test_a_newer_escalation_supersedes_one_that_does_not_reconcile(world):
    shared = {"id": "t", "expectations": [{"id": "shipped", "expected": True}]}
    first = world.agent.hand_over(handoff(step("charge", attempt("succeeded")), transaction=shared))
    decision = world.reviewer.decide(first, "confirm")
    world.agent.start(decision)
    world.wait(1)
    second = world.agent.hand_over(
        handoff(step("ship", attempt("rejected", 0)), reason="rejected", transaction=shared)
    )
    assert world.agent.report(decision)["outcome"] == "superseded"
    assert world.agent.read(second)["state"] == "open"


def applied_twice(world, *more):
    steps = (step(name, attempt("succeeded"), **DONE) for name in ("reserve", "charge"))
    return world.agent.hand_over(handoff(*steps, *more, transaction={"authority": {"expires_at": ago(1)}}))


@pytest.mark.parametrize(
    ("checked", "more", "outcome"),
    [
        (True, False, "compensated"),
        (True, True, "partly_compensated"),
        (False, True, "compensation_reported"),
    ],
)
def test_compensation_undoes_last_step_first(world, checked, more, outcome):
    escalation = applied_twice(world, *([step("email", attempt("succeeded"))] if more else []))
    decision = world.reviewer.decide(escalation, "compensate")
    run = world.agent.start(decision)["run"]
    assert [(each["step"], each["undoes"]) for each in run] == [
        ("charge:undo", "charge"),
        ("reserve:undo", "reserve"),
    ]
    world.agent.report(
        decision, "succeeded", *(step(each["step"], check("present")) for each in run if checked)
    )
    closed = world.agent.read(escalation)
    assert (closed["outcome"], states(closed)["charge"]) == (
        outcome,
        "compensated" if checked else "accepted",
    )
    assert {name: closed["transaction"]["steps"][-1][name] for name in ("system", "settle_seconds")} == {
        "system": "shop",
        "settle_seconds": 2,
    }


def test_a_refund_in_doubt_is_guarded_like_a_charge(world):
    escalation = applied_twice(world)
    returned = world.agent.carry_out(
        world.reviewer.decide(escalation, "compensate"), "failed", step("charge:undo", attempt("timeout", 0))
    )
    assert (returned["state"], returned["reason"]) == ("open", "compensation_failed")
    assert world.reviewer.decide(escalation, "compensate", 409)["code"] == "unsafe"
    world.manager.do(escalation, "renew", expires_at=ago(-3600), reason="More time")
    assert "Undoing has begun" in world.reviewer.decide(escalation, "confirm", 409)["detail"]

    world.agent.add_evidence(escalation, step("charge:undo", check("present")))
    decision = world.reviewer.decide(escalation, "compensate")
    assert run_of(world.agent.start(decision)) == ["reserve:undo"]
    world.agent.report(decision, "unknown")
    assert (
        world.agent.add_evidence(escalation, step("reserve:undo", check("present")))["outcome"]
        == "compensated"
    )


def test_compensating_needs_a_plan_and_no_doubt(world):
    assert (
        "able to undo"
        in world.reviewer.decide(
            world.agent.hand_over(example("credential-expired") | {"remediations": None}), "compensate", 409
        )["detail"]
    )
    assert (
        "Nobody knows yet"
        in world.reviewer.decide(world.agent.hand_over(example("charge-timed-out")), "compensate", 409)[
            "detail"
        ]
    )
