"""What the client makes of a message that is too large, as the server then reads it."""

import pytest

from loose_ends_client import UsageError
from loose_ends_client.evidence import outgoing
from loose_ends_client.shortened import digest, is_shortened, is_whole, shorten
from tests.escalations.pages.reading import page_of
from tests.support.world import ago, attempt, check, handoff, states, step

pytestmark = pytest.mark.full

HUGE = "long text " * 220_000
HALF = "long text " * 110_000
KEY = {"key": "k1", "expires_at": "2026-03-03T12:00:00Z"}
OFFERED = ["verify", "retry", "confirm", "approve", "skip", "reject"]


def sent(body):
    return outgoing(body, ())


def nested(leaf, depth=2000):
    for _ in range(depth):
        leaf = {"in": leaf}
    return leaf


def pausing(*actions, **fields):
    return sent(handoff(reason="approval_required", paused_actions=list(actions), **fields))


LARGE = {
    "input": lambda: handoff(step("charge", attempt(input=[HUGE]), input={"scan": HUGE})),
    "not ASCII": lambda: handoff(step("charge", attempt(error="😀" * 190_000), input="ü" * 400_000)),
    "texts": lambda: handoff(step("charge", name=HALF, system=HALF), title=HUGE, summary={"a": HALF}),
    "expectation": lambda: handoff(
        transaction={"expectations": [{"id": "e", "expected": HALF, "observed": HALF}]}
    ),
    "references": lambda: handoff(
        step("charge", check("present", reference=HALF)), transaction={"references": {"a": HUGE, HALF: "b"}}
    ),
    "many references": lambda: handoff(
        transaction={"references": {f"{n:040}": "line" * 10 for n in range(30_000)}}
    ),
    "many fields": lambda: handoff(step("charge", input={f"{n:040}": n for n in range(50_000)})),
    "many inputs": lambda: handoff(*(step(n, input="word " * 3000) for n in range(200))),
    "many attempts": lambda: handoff(step("charge", *(attempt(id=n) for n in range(5001)))),
    "many steps": lambda: handoff(*(step(n) for n in range(300)), failed_step="299"),
    "many preconditions": lambda: handoff(transaction={"preconditions": [{"met": True}] * 50_001}),
    "unknown field": lambda: handoff(notes=HUGE, transaction={"authority": {"scope": HUGE}}),
    "deep": lambda: handoff(step("charge", attempt(response=nested(1)), input=nested(2))),
}


@pytest.mark.parametrize("what", LARGE)
def test_it_reaches_a_person_and_says_that_it_was_shortened(world, what):
    body = sent(LARGE[what]())
    escalation = world.agent.hand_over(body)
    assert "shortened" in str(escalation)
    assert sent(body) == body


def test_steps_and_their_undos_fit_in_one_handoff(world):
    steps = [*(step(f"s{n}") for n in range(150)), *(step(f"u{n}", undoes=f"s{n}") for n in range(150))]
    assert len(states(world.agent.hand_over(sent(handoff(*steps))))) == 300


def test_nothing_goes_on_when_steps_were_left_out(world):
    steps = [*(step(n, attempt("succeeded")) for n in range(250)), step("last", attempt())]
    escalation = world.agent.hand_over(sent(handoff(*steps)))
    assert (escalation["remediations"], states(escalation)["last"]) == (["verify", "abort"], "submitted")


def test_only_what_must_go_is_shortened_and_secrets_stay_out(world):
    large = {"scan": HUGE, "password": "hunter2", "amount": 9000}
    body = handoff(step("charge", attempt(error="e" * 30_000), input=large), step("email", input=HALF))
    charge, email = world.agent.hand_over(sent(body))["transaction"]["steps"]
    assert (charge["input"]["amount"], charge["input"]["password"]) == (9000, "[redacted]")
    assert (is_shortened(charge["input"]), email["input"], len(charge["attempts"][0]["error"])) == (
        True,
        HALF,
        30_000,
    )


@pytest.mark.parametrize(
    "value", [HALF, {"a": HALF, "b": 1.5}, [HALF, "\x00"], {"ü" * 300: "😀" * 9000}], ids=type
)
def test_a_value_has_one_digest_however_far_it_is_shortened(value):
    forms = [shorten(value, 20_000), shorten(value, 200), shorten(shorten(value, 2000), 200)]
    assert len({digest(form) for form in forms}) == 1
    assert not any(map(is_whole, forms))
    assert digest(shorten([value, 1], 200)) != digest(shorten([value, 2], 200))


@pytest.mark.parametrize(
    "build", [lambda end: {"scan": HALF + end}, lambda end: {"scan": HUGE + end}, nested]
)
@pytest.mark.parametrize(("end", "reason"), [("a", "key_protects"), ("b", "not_established")])
def test_a_key_protects_only_if_the_whole_inputs_are_the_same(world, build, end, reason):
    charge = step("charge", attempt(input=build(end)), input=build("a"), idempotency=KEY)
    assert world.agent.hand_over(sent(handoff(charge)))["verdict"]["reason"] == reason


@pytest.mark.parametrize("is_whole_first", [True, False])
def test_a_record_that_is_repeated_with_other_shortening_is_no_conflict(world, is_whole_first):
    text = "long text " * 40_000
    records = (
        attempt(id="a1", response={"text": text}, error={"text": text}),
        check("present", id="c1", detail=text),
    )
    charge = step("charge", *records, input=text)
    bodies = [
        handoff(charge, transaction={"id": "order"}),
        handoff(charge, transaction={"id": "order"}, resume="r" * 1_890_000),
    ]
    *_, escalation = (world.agent.hand_over(sent(body)) for body in bodies[:: 1 if is_whole_first else -1])
    [stored] = escalation["transaction"]["steps"]
    assert (len(stored["attempts"]), len(stored["checks"]), escalation["warnings"]) == (1, 1, [])
    assert stored["input"] == text


@pytest.mark.parametrize(
    ("buried", "reason"),
    [
        (lambda: attempt("rejected", 900), "key_protects"),
        (lambda: attempt("timeout", 900, idempotency_key="k2"), "not_established"),
        (lambda: attempt("timeout", 900, input={"amount": 2}), "not_established"),
        (lambda: attempt("succeeded", 900), "already_applied"),
        (lambda: check("present", 0), "already_applied"),
    ],
)
def test_leaving_records_out_changes_no_verdict(world, buried, reason):
    many = [attempt("timeout", 1000 - n / 10) for n in range(2600)] + [
        check("inconclusive") for _ in range(2600)
    ]
    charge = step("charge", *many[:5], buried(), *many[5:], input={"amount": 1}, idempotency=KEY)
    escalation = world.agent.hand_over(sent(handoff(charge)))
    assert escalation["verdict"]["reason"] == reason
    assert "attempts and checks were too many to send" in page_of(world.reviewer, escalation).text(
        "#warnings"
    )


@pytest.mark.parametrize("build", [lambda: HUGE, lambda: nested(1)])
def test_a_shortened_value_proves_no_expectation(world, build):
    expectations = [{"id": "e", "expected": build()}]
    escalation = world.agent.hand_over(
        sent(handoff(step("charge", attempt(), check("present")), transaction={"expectations": expectations}))
    )
    confirm = world.reviewer.decide(escalation, "confirm")
    result = sent({"expectations": [{"id": "e", "observed": build()}], "detail": HALF})
    after = world.agent.carry_out(confirm, **result)
    assert (after["state"], after["transaction"]["expectations"][0]["met"]) == ("open", False)
    assert "split_truth" not in after["patterns"]
    assert "Too large to compare" in page_of(world.reviewer, after).text("#escalation")


def test_expectations_that_were_left_out_keep_it_open(world):
    expectations = [{"id": f"{n:0200}", "expected": 1, "observed": 1} for n in range(9000)]
    body = sent(
        handoff(step("charge", attempt(), check("present")), transaction={"expectations": expectations})
    )
    confirm = world.reviewer.decide(world.agent.hand_over(body), "confirm")
    assert world.agent.carry_out(confirm)["state"] == "open"


@pytest.mark.parametrize(
    "fields", [lambda: {"input": {"scan": HUGE}}, lambda: {"destination": HUGE}, lambda: {"input": nested(1)}]
)
def test_a_paused_action_that_is_not_whole_runs_under_no_decision(world, fields):
    action = {"id": "pay", "needs_approval": False, **fields()}
    body = handoff(step("charge", attempt(), check("present")), paused_actions=[action], remediations=OFFERED)
    escalation = world.agent.hand_over(sent(body))
    for kind in ("approve", "confirm", "skip"):
        assert (
            "too large to send whole" in world.reviewer.decide(escalation, kind, 409, reason="Why")["detail"]
        )
    assert world.agent.start(world.reviewer.decide(escalation, "confirm", edits={"pay": False}))["run"] == []


def test_it_can_be_rejected(world):
    reject = world.reviewer.decide(
        world.agent.hand_over(pausing({"id": "pay", "input": HUGE})), "reject", reason="No"
    )
    assert world.agent.carry_out(reject)["outcome"] == "rejected"


def test_a_paused_action_stays_whole_if_anything_else_can_give_way(world):
    action = {"id": "pay", "input": {"scan": HALF}}
    escalation = world.agent.hand_over(
        pausing(action, transaction={"steps": [action]}, state_snapshot=HALF + "!")
    )
    assert escalation["paused_actions"][0]["input"] == action["input"]
    assert world.reviewer.decide(escalation, "approve")["state"] == "pending"


def test_nothing_shortened_reaches_a_runner(world):
    first = step("reserve", attempt("succeeded"), check("present", reference="r" * 3000))
    charge = step("charge", attempt("rejected"), input={"scan": HUGE}, editable=["scan"])
    escalation = world.agent.hand_over(sent(handoff(first, charge)))
    world.reviewer.decide(escalation, "retry", 422, edits={"charge": {"scan": "long text…"}})
    instruction = world.agent.start(world.reviewer.decide(escalation, "retry"))
    assert [each["step"] for each in instruction["run"]] == ["charge"]
    assert "shortened" not in str(instruction)


def test_a_progress_record_and_evidence_are_shortened_too(world):
    steps = [step("charge", attempt(), input=HUGE)]
    world.agent.call("PUT", "/transactions/order", sent({"due_at": ago(-60), "steps": steps}), 201)
    escalation = world.agent.hand_over(sent(handoff(*steps, transaction={"id": "order"})))
    after = world.agent.do(escalation, "evidence", **sent({"steps": steps}))
    assert (after["warnings"], len(after["transaction"]["steps"][0]["attempts"])) == ([], 1)


@pytest.mark.parametrize("build", [lambda: HUGE, lambda: "ü" * 400_000, lambda: nested(1, 40)])
def test_a_resume_that_cannot_go_whole_is_refused(build):
    with pytest.raises(UsageError, match="Store it yourself"):
        sent(handoff(resume=build()))


def test_so_is_a_resume_that_leaves_no_room_for_the_steps():
    steps = [step(f"{n:0250}", *[attempt(id="a" * 250)] * 2) for n in range(200)]
    with pytest.raises(UsageError, match="leaves no room"):
        sent(handoff(*steps, resume="r" * 1_890_000))
