"""Transactions recorded before anything goes wrong, and what their silence opens."""

from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.actions.intake.overdue_agents import escalate_if_overdue
from escalations.models import Notice
from tests.support.world import ago, attempt, check, handoff, states, step
from transactions.models import Transaction

CHARGED = {"id": "charge", "commit_point": True, "system": "payments"}


def put(world, *steps, expect=200, id="order-1", **fields):
    return world.agent.call(
        "PUT", f"/transactions/{quote(id, safe='')}", {"steps": list(steps), **fields}, expect
    )


def charged():
    return step("charge", attempt("succeeded", 1), commit_point=True)


def listed(world):
    return world.agent.get("/escalations")["items"]


@pytest.fixture
def quiet(world):
    """The escalation of an agent that charged, and went quiet before the email."""
    put(world, charged(), step("email"), due_at=ago(-60), intent="Ada pays once", expect=201)
    world.wait(61)
    (escalation,) = listed(world)
    return escalation


def test_a_record_is_created_then_merged_and_reads_whether_it_committed(world):
    first = put(world, CHARGED, step("email"), due_at=ago(-60), workflow="checkout", expect=201)
    assert (first["committed"], first["status"], first["escalations"], first["warnings"]) == (
        "no",
        "running",
        [],
        [],
    )
    assert put(world, step("charge", attempt(seconds_ago=1)))["committed"] == "unknown"
    last = put(world, step("charge", check("present")), workflow="other", colour="red")
    assert (last["committed"], last["workflow"], len(last["warnings"])) == ("yes", "checkout", 2)
    assert world.agent.get("/transactions/order-1") == last | {"warnings": []}
    world.other_agent.get("/transactions/order-1", 404)


@pytest.mark.parametrize("id", ["shop/eu/1042", "/a//b/", "50% off?#", "注文 7", "x" * 255])
def test_any_id_names_one_record_and_its_escalation(world, id):
    assert put(world, id=id, due_at=ago(1), expect=201)["id"] == id
    assert world.agent.get(f"/transactions/{quote(id)}")["id"] == id
    world.wait(1)
    (escalation,) = listed(world)
    assert (escalation["transaction"]["id"], states(escalation)) == (id, {"main": "submitted"})
    assert len(escalation["key"]) <= 255


def test_a_bad_record_is_refused_by_name_and_leaves_nothing(world):
    assert "255" in put(world, id="x" * 256, expect=422)["errors"][0]["detail"]
    assert world.agent.call("PUT", "/transactions/a", {"id": "b"}, 422)["errors"][0]["path"] == "id"
    assert put(world, step("undo", undoes="nothing"), expect=422)["errors"][0]["path"] == "steps[0].undoes"
    assert not Transaction.objects.exists()
    assert "due_at is missing" in put(world, CHARGED, expect=201)["warnings"][0]


def test_silence_puts_unfinished_steps_in_doubt_and_is_resolved_like_any_other(world, quiet):
    assert states(quiet) == {"charge": "accepted", "email": "submitted"}
    assert (quiet["origin"], quiet["failed_step"], quiet["queue"]) == ("silence", "email", "payments")
    assert (quiet["title"], quiet["checklist"]) == ("The agent went quiet: Ada pays once", {})
    assert world.reviewer.decide(quiet, "retry", 409)["code"] == "unsafe"
    world.wait(125)
    world.agent.add_evidence(quiet, step("email", check("absent")))
    closed = world.agent.carry_out(world.reviewer.decide(quiet, "retry"))
    assert (closed["outcome"], closed["patterns"]) == ("reported", ["silent_incompletion"])
    assert "“email”" in closed["pattern_facts"]["silent_incompletion"][0]
    world.wait(86400)
    assert len(listed(world)) == 1


def test_it_is_routed_timed_and_notified(world):
    rule = {"name": "mail", "queue": "support", "match": {"system": "email", "severity": "high"}}
    world.person("administrator", admin=True).call("PUT", "/routing", {"rules": [rule]})
    put(world, charged(), step("email", system="email"), due_at=ago(1), severity="High", expect=201)
    escalate_if_overdue(Transaction.objects.get().pk)
    assert [(each.queue, each.topic) for each in Notice.objects.all()] == [(world.other_queue, "arrival")]
    assert Transaction.objects.get().escalations.get().claim_due_at


def test_a_second_scheduler_with_the_same_list_opens_nothing(world, quiet):
    escalate_if_overdue(Transaction.objects.get().pk)
    assert listed(world) == [quiet]


@pytest.mark.parametrize(
    "later", [{"due_at": "9999-01-01T00:00:00Z"}, {"status": "abandoned"}, {"status": "completed"}]
)
def test_an_agent_that_ends_it_or_moves_the_date_is_left_alone(world, later):
    put(world, charged(), due_at=ago(-60), expect=201)
    world.wait(59)
    put(world, **later)
    world.wait(86400)
    escalate_if_overdue(Transaction.objects.get().pk)
    assert listed(world) == []


def test_a_transaction_that_has_had_an_escalation_is_never_escalated_for_silence(world):
    put(world, CHARGED, due_at=ago(-60), expect=201)
    own = world.agent.hand_over(handoff(key="order-1"))
    world.wait(61)
    assert world.agent.do(own, "withdraw")["patterns"] == []
    put(world, status="completed")
    world.wait(61)
    assert [each["id"] for each in listed(world)] == [own["id"]]


@pytest.mark.parametrize(
    ("steps", "expectation", "failed", "patterns"),
    [
        ([step("email")], {"observed": 1}, "email", ["silent_incompletion"]),
        ([], {"step": "charge"}, "charge", ["silent_incompletion"]),
        ([], {"observed": 2}, "charge", ["split_truth", "silent_incompletion"]),
    ],
)
def test_completed_with_something_missing_is_escalated_at_once(world, steps, expectation, failed, patterns):
    expectations = [{"id": "paid", "expected": 1, **expectation}]
    body = {"status": "completed", "expectations": expectations}
    answer = put(world, charged(), *steps, expect=201, **body)
    put(world, charged(), *steps, **body)
    (escalation,) = listed(world)
    assert [each["id"] for each in answer["escalations"]] == [escalation["id"]]
    assert (escalation["failed_step"], escalation["patterns"]) == (failed, patterns)
    assert escalation["reason"] == "reconciliation_failed"


def test_an_absence_from_before_the_silence_proves_nothing(world):
    put(world, step("charge", attempt(), check("absent", 1)), due_at=ago(), expect=201)
    world.wait(1)
    assert listed(world)[0]["verdict"]["retry"] == "check_first"


def test_an_undo_under_way_is_the_failed_step(world):
    undo = step("refund", attempt(seconds_ago=1), undoes="charge")
    put(world, charged(), step("ship", attempt("rejected", 1)), undo, due_at=ago(), expect=201)
    world.wait(1)
    assert listed(world)[0]["failed_step"] == "refund"


def test_a_step_that_awaits_approval_is_not_in_doubt_and_still_needs_approving(world):
    paused = [{"id": "refund", "destination": "Visa 4242"}]
    put(world, charged(), paused_actions=paused, due_at=ago(), expect=201)
    world.wait(1)
    (escalation,) = listed(world)
    assert (states(escalation)["refund"], escalation["reason"]) == ("prepared", "approval_required")
    assert escalation["paused_actions"][0]["destination"] == "Visa 4242"
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "not_offered"
    assert [
        each["step"] for each in world.agent.start(world.reviewer.decide(escalation, "approve"))["run"]
    ] == ["refund"]


def test_the_agent_can_still_hand_over_under_the_transactions_id(world, quiet):
    own = world.agent.hand_over(handoff(step("email", attempt(seconds_ago=0)), key="order-1"))
    assert (own["queue"], own["origin"]) == ("payments", "handoff")
    assert world.agent.read(quiet)["revision"] == quiet["revision"] + 1


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ({"due_at": "2027-01-01T00:00:00Z"}, "cancelled"),
        (
            {
                "steps": [
                    {"id": "email", "attempts": [{"at": "2026-03-02T12:01:00Z", "outcome": "succeeded"}]}
                ]
            },
            "cancelled",
        ),
        ({"intent": "Ada pays once"}, "pending"),
    ],
)
def test_an_agent_that_comes_back_cancels_a_decision_made_in_its_absence(world, quiet, body, state):
    remediation = world.reviewer.decide(quiet, "abort", reason="Gone")
    assert world.agent.call("PUT", "/transactions/order-1", body)["escalations"][0]["state"]
    assert world.agent.get(f"/remediations/{remediation['id']}")["state"] == state


def test_moving_the_date_while_waiting_on_its_own_handoff_cancels_nothing(world):
    own = world.agent.hand_over(handoff(step("charge", attempt("not_sent")), key="order-1"))
    remediation = world.reviewer.decide(own, "retry")
    assert put(world, due_at=ago(-600))["due_at"] == "2026-03-02T12:10:00Z"
    assert world.agent.start(remediation)["run"][0]["step"] == "charge"


def test_a_conflicting_record_is_refused_and_its_write_is_kept(world):
    put(world, step("charge", attempt("rejected", id="a")), due_at=ago(-60), expect=201)
    assert put(world, step("charge", attempt(id="a")), expect=409)["code"] == "evidence_conflict"
    assert world.agent.get("/transactions/order-1")["steps"][0]["state"] == "submitted"


def test_recording_takes_the_same_queries_however_much_arrives(world):
    def queries(count):
        steps = [step(f"s{index}", attempt(), check("present")) for index in range(count)]
        with CaptureQueriesContext(connection) as captured:
            put(world, *steps, id=f"order-{count}", due_at=ago(-60), expect=201)
        return len(captured)

    assert queries(1) == queries(50)


def test_a_recorded_resume_comes_back_only_in_the_instruction(world):
    resume = {"order": 7, "password": "kept as it is"}
    recorded = put(world, charged(), due_at=ago(-60), resume=resume, expect=201)
    world.wait(61)
    (escalation,) = listed(world)
    put(world, step("charge", check("present")), resume=resume)
    shown = [recorded, world.agent.read(escalation), world.agent.events(escalation)]
    assert "password" not in str(shown)
    assert world.agent.start(world.reviewer.decide(escalation, "verify"))["resume"] == resume
