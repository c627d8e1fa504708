"""What erasing removes, what it leaves, and that nothing can run twice because of it."""

import pytest
from django.apps import apps
from django.db import IntegrityError, connection, transaction

from escalations.models import Escalation, Event, RecurringFailure
from tests.escalations.actions.retention.planting import (
    MARKER,
    Planted,
    columns_holding,
    mark,
    sealed_columns_holding,
)
from tests.escalations.pages.reading import page_of
from tests.support.crawling import crawl
from tests.support.installation import free_port
from tests.support.world import ago, attempt, check, example, handoff, states, step
from transactions.models import Attempt, Check, Observation, Start, Transaction

# Text that stays: ids and keys, digests, names of systems, and Loose Ends' own words.
STAYS = {
    "transactions_transaction": "external_id workflow status amount_currency other_amounts carried_approvals",
    "transactions_step": "external_id system undoes idempotency_key set_aside",
    "transactions_start": "idempotency_key",
    "transactions_permit": "runner idempotency_key input_digest input_hmac",
    "transactions_attempt": "external_id outcome unapproved idempotency_key input_digest digest",
    "transactions_check": "external_id method result digest connection",
    "transactions_expectation": "external_id system step",
    "escalations_escalation": "key digest routed_by rule reason severity failed_step cause offered "
    "state outcome retest verdict_retry verdict_reason warned origin patterns pattern_corrections "
    "checklist stopped workflow system endings step_standing follow_up amount_currency",
    "escalations_batchitem": "given_id state code",
    "escalations_remediation": "kind also_counts_as state run runner",
    "escalations_delivery": "type state last_error",
    "escalations_event": "kind summary asides digest connection",
    "escalations_steplookup": "planned_for",
    "escalations_recordmatch": "record",
    "escalations_touchedname": "digest asked_by touched_by held_for waiting_step",
    "escalations_notice": "topic",
    "escalations_notification": "topic link only_while",
}


@pytest.fixture
def agent(world, settings):
    """Nothing listens at its address."""
    settings.CALLBACK_ALLOW, settings.EMAIL_ENABLED = ["127.0.0.1"], True
    return world.add_agent("shop", callback_url=f"http://127.0.0.1:{free_port()}/callback")


def erase(world, escalation, status=200, **body):
    return world.manager.do(escalation, "erase", status, reason="The customer asked.", **body)


def text_columns_under_a_transaction():
    models = [Transaction]
    for model in models:
        models += [
            other
            for other in apps.get_models()
            if other not in models and any(field.related_model is model for field in other._meta.fields)
        ]
    return {
        f"{model._meta.db_table}.{field.column}"
        for model in models
        for field in model._meta.concrete_fields
        if any(kind in field.db_type(connection) for kind in ("text", "char", "json", "bytea"))
    }


@pytest.mark.parametrize("how", ["by a manager", "in time"])
def test_no_table_keeps_a_word_of_it(world, agent, settings, how):
    world.manager.call("PATCH", "/queues/payments", {"recurring_threshold": 2})
    planted = [Planted(world, agent, key) for key in ("order-1", "order-2")]
    world.wait(1)
    stays = {f"{table}.{column}" for table, columns in STAYS.items() for column in columns.split()}
    held = columns_holding() | sealed_columns_holding()
    assert text_columns_under_a_transaction() - stays - held == set(), (
        "Plant and erase it, or add it to STAYS."
    )
    assert held & stays == set()
    assert {"escalations_recurringfailure.cause_text", "escalations_batch.reason"} <= held

    if how == "in time":
        settings.RETENTION_DAYS = 1
        world.wait(86_400)
    else:
        for each in planted:
            erase(world, each.second)
    assert columns_holding() == set()
    world.wait(60)
    assert columns_holding() | sealed_columns_holding() == set()


def test_keys_states_labels_and_decisions_stay_and_others_are_untouched(world, agent):
    planted, other = Planted(world, agent), Planted(world, agent, "order-2")
    before, untouched = agent.read(planted.first), agent.read(other.first)
    events = agent.events(planted.first)
    after = erase(world, planted.first)

    for name in ("key", "state", "outcome", "patterns", "stopped", "closed_at", "revision"):
        assert after[name] == before[name], name
    assert "duplicate_commitment" in after["patterns"]
    assert states(after) == states(before) == {"charge": "confirmed", "refund": "prepared"}
    assert [each["met"] for each in after["transaction"]["expectations"]] == [True, False]
    assert after["transaction"]["amount"] == before["transaction"]["amount"]
    erased = {"reason": "[erased]", "edits": {"charge": "[erased]", "refund": False}}
    assert after["remediation"] == before["remediation"] | erased
    assert after["erased_at"] == after["transaction"]["erased_at"] == agent.read(planted.second)["erased_at"]
    *earlier, record = agent.events(planted.first)
    assert [(e["id"], e["actor"], e["summary"]) for e in earlier] == [
        (e["id"], e["actor"], e["summary"]) for e in events
    ]
    assert (record["kind"], record["actor"], record["text"]) == (
        "erased",
        world.manager.email,
        "The customer asked.",
    )
    assert agent.read(other.first) == untouched
    assert planted.first["id"] in [each["id"] for each in agent.get("/escalations?q=order-1")["items"]]

    # A later action works the labels out again.
    world.reviewer.do(planted.first, "stopped", stopped="too_late")
    world.reviewer.add_evidence(
        planted.first, step("charge", check("present", method="manual", detail="Seen"))
    )
    assert agent.read(planted.first)["patterns"] == before["patterns"]


def test_repeating_everything_the_agent_sent_opens_nothing_and_brings_nothing_back(world, agent):
    planted = Planted(world, agent)
    erase(world, planted.first)
    attempts = Attempt.objects.count()
    for method, path, body, status in planted.sent:
        agent.call(method, path, body, 200 if status == 201 else status)
    refused = agent.hand_over(planted.handoff | {"summary": mark("new")}, 409)

    assert refused["escalation_id"] == agent.hand_over(planted.handoff, 200)["id"] == planted.first["id"]
    assert agent.start(planted.retry, "runner-2", 409)["code"] == "not_pending"
    world.wait(20_000)
    assert list(Escalation.objects.values_list("state", flat=True)) == ["closed", "closed"]
    assert Attempt.objects.count() == attempts
    assert columns_holding() == set()


def test_a_new_stop_on_an_erased_transaction_cannot_charge_again(world):
    body = handoff(
        step("charge", attempt(), check("present"), compensation="Refund"), transaction={"id": "o"}
    )
    first = world.agent.hand_over(body)
    world.agent.carry_out(world.reviewer.decide(first, "confirm"))
    erase(world, first)

    again = world.agent.hand_over(handoff(step("charge", attempt("not_sent")), transaction={"id": "o"}))
    assert again["verdict"]["reason"] == "already_applied"
    assert world.reviewer.decide(again, "retry", 409)["code"] == "unsafe"
    assert "was erased" in world.reviewer.decide(again, "compensate", 409)["detail"]

    new = {"reason": "approval_required", "paused_actions": [{"id": "gift", "input": {"cents": 5}}]}
    asked = world.agent.hand_over(handoff(transaction={"id": "o"}, **new))
    assert [each["step"] for each in world.agent.start(world.reviewer.decide(asked, "approve"))["run"]] == [
        "gift"
    ]


def test_a_step_whose_edit_was_erased_never_runs_with_its_first_input(world):
    refund = step("refund", attempt("rejected"), input={"cents": 9000}, editable=["cents"])
    first = world.agent.hand_over(handoff(refund, reason="rejected", transaction={"id": "o"}))
    retry = world.reviewer.decide(first, "retry", edits={"refund": {"cents": 50}})
    world.agent.carry_out(retry, "failed", step("refund", attempt("rejected", 0)))
    world.agent.do(first, "withdraw")
    erase(world, first)
    again = world.agent.hand_over(handoff(refund, reason="rejected", transaction={"id": "o"}))
    assert "was erased" in world.reviewer.decide(again, "retry", 409)["detail"]


def test_late_evidence_against_an_erased_closing_still_opens_a_case(world):
    first = world.agent.hand_over(handoff(step("charge", attempt(), check("present", 60))))
    world.agent.carry_out(world.reviewer.decide(first, "confirm"))
    erase(world, first)
    world.agent.add_evidence(first, step("charge", check("undone")))
    [follower] = world.agent.get("/escalations?state=open")["items"]
    assert follower["follows"] == first["id"]


def test_an_open_one_is_erased_only_on_purpose_and_then_nothing_runs(world):
    escalation = world.agent.hand_over(example("refund-approval"))
    approval = world.reviewer.decide(escalation, "approve")
    assert erase(world, escalation, 409)["code"] == "not_closed"
    assert world.manager.do(escalation, "erase", 422, even_if_open=True)["errors"][0]["path"] == "reason"
    assert world.agent.read(escalation)["title"] == escalation["title"]

    erased = erase(world, escalation, even_if_open=True)
    assert (erased["state"], erased["remediation"]["state"]) == ("open", "cancelled")
    assert world.agent.start(approval, status=409)["code"] == "not_pending"
    assert "was erased" in world.reviewer.decide(escalation, "approve", 409)["detail"]
    rejection = world.reviewer.decide(escalation, "reject", reason="Refunded by hand.")
    assert world.agent.carry_out(rejection)["outcome"] == "rejected"


def test_an_erased_expectation_that_was_unmet_never_closes_it_as_verified(world):
    expectations = [{"id": "paid", "expected": "paid", "observed": "unpaid"}]
    body = handoff(
        step("charge", attempt(), check("present", 60)), transaction={"expectations": expectations}
    )
    escalation = world.agent.hand_over(body)
    assert world.agent.carry_out(world.reviewer.decide(escalation, "confirm"))["state"] == "open"
    erase(world, escalation, even_if_open=True)
    seen = [{"id": "paid", "observed": "[erased]", "observed_at": ago()}]
    assert (
        world.agent.add_evidence(escalation, step("charge", check("present")), expectations=seen)["state"]
        == "open"
    )


def test_it_waits_for_a_started_decision(world):
    escalation = world.agent.hand_over(example("refund-approval"))
    world.agent.start(world.reviewer.decide(escalation, "approve"))
    assert erase(world, escalation, 409, even_if_open=True)["code"] == "in_flight"


def test_a_recurring_failure_keeps_its_name_while_any_escalation_has_it(world):
    def fail():
        escalation = world.agent.hand_over(handoff(step("charge", attempt(error="Gateway down"))))
        world.agent.do(escalation, "withdraw")
        world.wait(1)
        return escalation

    *older, newest = fail(), fail(), fail()
    for each in older:
        erase(world, each)
    assert RecurringFailure.objects.get().cause_text == "charge: Gateway down"
    erase(world, newest)
    assert RecurringFailure.objects.get().cause_text == "charge: [erased]"
    fail()
    assert RecurringFailure.objects.get().cause_text == "charge: Gateway down"


def test_history_can_be_erased_but_not_rewritten(world, agent):
    Planted(world, agent)
    changes = [
        (Event, {"text": "Something else"}),
        (Event, {"text": "[erased]", "summary": "[erased]"}),
        (Attempt, {"error": "[erased]", "outcome": "not_sent"}),
        (Event, {"seen": {"unmet": [], "verdict": {"explanation": "[erased]"}}}),
        (Attempt, {"response": {"ok": True}}),
        (Check, {"reference": "ch_2"}),
        (Observation, {"value": "paid"}),
        (Start, {"edits": {"cents": 1}}),
    ]
    for model, change in changes:
        with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
            model.objects.update(**change)
        with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
            connection.cursor().execute(f"DELETE FROM {model._meta.db_table}")


def test_a_manager_erases_from_the_page_and_every_page_still_opens(world, agent):
    planted = Planted(world, agent)
    assert not page_of(world.reviewer, planted.first).texts("#erase")
    assert page_of(world.manager, planted.first).texts("#erase")
    dialog = page_of(world.manager, planted.first, "/erase")
    assert "the other case" in dialog.text()
    assert "Nothing was done" in dialog.submit(status=422).text()
    dialog.submit({"Reason": "A key leaked."})
    assert "The evidence was erased" in page_of(world.viewer, planted.second).text("#erased")

    browser = world.manager.browser()

    def fetch(path):
        response = browser.get(path)
        text = response.getvalue().decode()
        assert response.status_code < 500, path
        assert MARKER not in text, path
        return text if "/settings" not in path else None

    assert len(list(crawl(fetch, f"/escalations/{planted.first['id']}"))) > 5


def test_the_page_asks_before_erasing_an_open_one(world):
    escalation = world.agent.hand_over(example("refund-approval"))
    refused = page_of(world.manager, escalation, "/erase").submit({"Reason": "A key leaked."}, 409)
    refused.submit({"Erase it although": "on"})
    assert world.agent.read(escalation)["erased_at"]
