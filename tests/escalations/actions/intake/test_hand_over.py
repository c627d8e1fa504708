import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.models import Escalation
from tests.support.world import EXAMPLES, ago, attempt, check, example, handoff, states, step
from transactions.models import AgentToken, Transaction

READS_AS = {
    "charge-timed-out": (
        "charge",
        "key_protects",
        {"reserve": "confirmed", "charge": "unresolved", "email": "prepared"},
        [],
    ),
    "credential-expired": ("create-account", "never_applied", {"create-account": "rejected"}, []),
    "minimal": ("main", "not_established", {"main": "submitted"}, []),
    "refund-approval": ("call_1", "never_applied", {"call_1": "prepared", "call_2": "prepared"}, []),
    "split-truth": (
        "activate-billing",
        "differs",
        {"update-crm": "accepted", "welcome": "accepted", "activate-billing": "differs"},
        ["premature_commitment", "split_truth"],
    ),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.json")))
def test_every_example_is_accepted_and_reads_back_the_same(world, name):
    posted = world.agent.hand_over(example(name))
    assert (
        posted["failed_step"],
        posted["verdict"]["reason"],
        states(posted),
        posted["patterns"],
    ) == READS_AS[name]
    assert (posted["state"], posted["queue"], posted["warnings"]) == ("open", "payments", [])
    assert "resume" not in posted
    assert world.viewer.read(posted) == posted == world.agent.hand_over(example(name), status=200)


def test_the_account_says_what_changed_what_is_unknown_and_who_has_it(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    assert escalation["account"] == (
        "Done and verified: “Reserve stock”. Unknown whether it happened: “Charge the card”. "
        "Not run: “Send the order confirmation”. "
        "It is waiting in the queue payments, which manager@example.com owns."
    )
    assert world.reviewer.do(escalation, "claim")["account"].endswith("reviewer@example.com has it.")


def test_an_agent_with_no_queue_hands_over_to_triage(world):
    assert world.add_agent("loner", queue=None).hand_over(example("minimal"))["queue"] == "triage"


def test_tokens_are_stored_hashed(world):
    assert world.agent.token.removeprefix("le_agent_") not in str(list(AgentToken.objects.values()))


def test_the_same_key_from_two_agents_makes_two_escalations(world):
    first, second = (
        agent.hand_over(example("charge-timed-out")) for agent in (world.agent, world.other_agent)
    )
    world.agent.add_evidence(first, step("charge", check("present")))
    assert first["id"] != second["id"]
    assert states(world.other_agent.read(second))["charge"] == "unresolved"


def test_a_changed_payload_never_overwrites_the_first(world):
    body = handoff(step("charge", attempt(), check("absent", 5)), resume={"thread": "private"})
    first = world.agent.hand_over(body)
    decision = world.reviewer.decide(first, "retry")
    changed = body | {
        "title": "Another title",
        "transaction": {"steps": [step("charge", attempt("timeout", 0))]},
    }
    for _ in range(2):
        refusal = world.agent.hand_over(changed, status=409)
        assert (refusal["code"], refusal["escalation_id"]) == ("key_reused", first["id"])

    now = world.agent.read(first)
    assert (now["title"], states(now), now["verdict"]["retry"]) == (
        body["title"],
        {"charge": "submitted"},
        "check_first",
    )
    assert world.agent.start(decision, status=409)["code"] == "not_pending"
    [kept] = [event for event in world.agent.events(first) if event["kind"] == "evidence_refused"]
    assert kept["data"]["title"] == "Another title"
    assert "resume" not in kept["data"]


def test_a_reused_key_files_its_attempts_under_the_transaction_it_names(world):
    first = world.agent.hand_over(
        handoff(step("charge", attempt("rejected")), key="k", transaction={"id": "one"})
    )
    world.agent.hand_over(
        handoff(step("charge", attempt("succeeded")), key="k", transaction={"id": "two"}), 409
    )
    second = world.agent.hand_over(handoff(step("charge"), reason="rejected", transaction={"id": "two"}))
    assert (states(world.agent.read(first)), states(second)) == (
        {"charge": "rejected"},
        {"charge": "accepted"},
    )


@pytest.mark.parametrize(
    ("fields", "steps", "failed", "state"),
    [
        ({}, [("a", 1), ("b", 1), ("c", 0)], "b", "submitted"),
        ({}, [("a", 0), ("b", 0)], "a", "submitted"),
        ({"reason": "rejected"}, [("a", 0)], "a", "prepared"),
        ({"failed_step": "b"}, [("a", 1), ("b", 0)], "b", "submitted"),
        ({"reason": "approval_required", "paused_actions": [{"id": "p"}]}, [("a", 1)], "p", "prepared"),
        ({"paused_actions": [{"id": "p"}]}, [], "main", "submitted"),
    ],
)
def test_the_failed_step_and_the_attempt_it_gains(world, fields, steps, failed, state):
    escalation = world.agent.hand_over(
        handoff(*(step(name, *[attempt()] * count) for name, count in steps), **fields)
    )
    assert (escalation["failed_step"], states(escalation)[failed]) == (failed, state)


def test_a_gained_attempt_is_dated_on_arrival_for_absence_but_not_for_presence(world):
    absent = world.agent.hand_over(handoff(step("charge", check("absent", 1))))
    present = world.agent.hand_over(handoff(step("charge", check("present", 3600))))
    assert (absent["verdict"]["retry"], states(present)) == ("check_first", {"charge": "confirmed"})
    world.wait(124)
    assert (
        world.agent.add_evidence(absent, step("charge", check("absent")))["verdict"]["retry"] == "check_first"
    )
    world.wait(1)
    assert world.agent.add_evidence(absent, step("charge", check("absent")))["verdict"]["retry"] == "safe"


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"key": None}, "key"),
        ({"title": " "}, "title"),
        ({"severity": "urgent"}, "severity"),
        ({"failed_step": "nothing"}, "failed_step"),
        ({"remediations": ["retry", "explode"]}, "remediations[1]"),
        ({"paused_actions": [{"id": "p"}, {"id": "p"}]}, "paused_actions[1].id"),
        ({"transaction": []}, "transaction"),
        ({"transaction": {"steps": [{"name": "no id"}]}}, "transaction.steps[0].id"),
        ({"transaction": {"steps": [{"id": 1}, {"id": "1"}]}}, "transaction.steps[1].id"),
        ({"transaction": {"steps": [{"id": "a", "undoes": "b"}]}}, "transaction.steps[0].undoes"),
        (
            {"transaction": {"steps": [{"id": "a", "settle_seconds": -1}]}},
            "transaction.steps[0].settle_seconds",
        ),
        (
            {"transaction": {"steps": [{"id": "a", "attempts": [{"at": 1}]}]}},
            "transaction.steps[0].attempts[0].outcome",
        ),
        ({"transaction": {"amount": {"value": "lots", "currency": "EUR"}}}, "transaction.amount.value"),
        ({"callback_url": "https://elsewhere.example/hook"}, "callback_url"),
    ],
)
def test_malformed_input_names_the_field_and_stores_nothing(world, change, path):
    refusal = world.agent.hand_over(example("minimal") | change, status=422)
    assert [error["path"] for error in refusal["errors"]] == [path]
    assert not Escalation.objects.exists()
    assert not Transaction.objects.exists()


def test_an_agent_cannot_pass_its_check_off_as_a_persons(world):
    refusal = world.agent.hand_over(handoff(step("charge", attempt(), check("absent", method="manual"))), 403)
    assert refusal["errors"][0]["path"] == "transaction.steps[0].checks[0].method"


def test_intake_uses_a_fixed_number_of_queries(world):
    def queries(count, transaction_id, **step_fields):
        steps = [
            step(
                f"s{n}",
                *(attempt(seconds_ago=i) for i in range(12)),
                *(check("absent", i) for i in range(12)),
                **step_fields,
            )
            for n in range(count)
        ]
        expectations = [{"id": n, "expected": 1, "observed": 1, "observed_at": ago()} for n in range(count)]
        paused = [{"id": f"p{n}"} for n in range(count)]
        body = handoff(
            *steps, paused_actions=paused, transaction={"id": transaction_id, "expectations": expectations}
        )
        with CaptureQueriesContext(connection) as captured:
            world.agent.hand_over(body)
        return len(captured)

    assert queries(1, "small") == queries(100, "large")
    world.wait(60)
    assert queries(1, "small", name="Named later") == queries(100, "large", name="Named later")


def test_lists_page_newest_first_and_filter(world):
    made = []
    for number in range(5):
        world.wait(1)
        made.append(world.agent.hand_over(handoff(title=f"Order order-104{number} is stuck"))["id"])
    world.agent.do({"id": made[0]}, "withdraw")

    def ids(query):
        return [item["id"] for item in world.viewer.get(f"/escalations?{query}")["items"]]

    first = world.viewer.get("/escalations?limit=3")
    second = world.viewer.get(f"/escalations?limit=3&cursor={first['next']}")
    assert ([item["id"] for item in first["items"] + second["items"]], second["next"]) == (made[::-1], None)
    assert ids("state=CLOSED") == made[:1]
    assert ids("q=1042") == ids("q=STUCK+order-1042") == [made[2]]
    assert ids("queue=payments&state=open") == made[:0:-1]
    assert ids("queue=support") == ids("queue=nothing") == ids("queue=%00") == ids("q=%00") == []
    for bad in ("state=lost", "cursor=x", "limit=0"):
        assert world.viewer.get(f"/escalations?{bad}", 422)["errors"][0]["path"] == bad.split("=")[0]


def test_a_repeat_may_spell_out_the_defaults(world):
    body = example("minimal")
    spelled = {"severity": "normal", "transaction": {"id": body["key"], "status": "running", "steps": []}}
    assert world.agent.hand_over(body)["id"] == world.agent.hand_over(body | spelled, status=200)["id"]


def test_a_call_id_reused_for_another_tool_cannot_be_approved(world):
    def ask(name):
        paused = [{"id": "call_1", "name": name, "input": {"order": "1042"}}]
        return world.agent.hand_over(
            handoff(reason="approval_required", paused_actions=paused, transaction={"id": "t"})
        )

    ask("Resend the receipt")
    assert world.reviewer.decide(ask("Refund the order"), "approve", 409)["code"] == "unsafe"
    assert world.reviewer.decide(ask("Resend the receipt"), "approve")["state"] == "pending"
