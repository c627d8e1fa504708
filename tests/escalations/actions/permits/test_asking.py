"""Each answer to a request for a permit, before any person is involved."""

import pytest

from tests.support.permits import ask, cases, refused, report, stored_step, write
from tests.support.world import ago, attempt, check, step
from transactions.models import Permit

CARD, OTHER_CARD = "4242424242424242", "4000056655665556"


def charge(*records, amount=900, **fields):
    return step("charge", *records, **{"input": {"amount": amount}} | fields)


def keyed(*records, **fields):
    return charge(*records, idempotency={"expires_at": ago(-86400), **fields})


def test_one_runner_writes_and_everyone_else_gets_its_result(world):
    agent = world.agent
    permit = ask(agent, charge(), seconds=30)
    assert (permit["act_before"], permit["seconds"]) == ("2026-03-02T12:00:30Z", 30)
    assert stored_step(agent)["state"] == "submitted"
    world.wait(10)
    assert ask(agent, charge(), status=200) == permit | {"seconds": 20}

    body = {"transaction": {"id": "order-1"}, "step": charge(), "runner": "b"}
    busy = agent.request("POST", "/permits", body)
    assert (busy.json()["code"], busy["Retry-After"]) == ("in_progress", "5")
    assert refused(agent, "ship", runner="b") == "in_progress"
    assert refused(agent, "ship") == "unsafe"

    answer = report(agent, permit, response={"id": "ch_1", "api_key": "secret"})
    assert (answer["state"], answer["verdict"]["reason"]) == ("accepted", "already_applied")
    for runner in "ab":
        done = ask(agent, charge(), runner=runner, status=409)
        assert (done["code"], done["reference"]) == ("already_applied", "ch_1")
        assert done["response"] == {"id": "ch_1", "api_key": "[redacted]"}
    assert [each["id"] for each in agent.get("/transactions/order-1")["steps"]] == ["charge"]
    world.wait(7200)
    assert cases(agent) == []


def test_permits_belong_to_their_agent(world):
    mine, theirs = ask(world.agent), ask(world.other_agent)
    assert mine["idempotency_key"] != theirs["idempotency_key"]
    report(world.other_agent, mine, status=404)
    assert stored_step(world.agent)["attempts"] == []


@pytest.mark.parametrize("outcome", [None, "succeeded", "timeout"])
def test_other_input_is_told_apart_before_redaction(world, outcome):
    permit = ask(world.agent, charge(input={"card": CARD, "amount": 9}))
    if outcome:
        report(world.agent, permit, outcome)
    assert refused(world.agent, charge(input={"card": OTHER_CARD, "amount": 9})) == "input_differs"
    reordered = charge(input={"amount": 9.0, "card": CARD})
    same = {None: "in_progress", "succeeded": "already_applied", "timeout": "in_doubt"}[outcome]
    assert refused(world.agent, reordered, runner="b") == refused(world.agent, runner="b") == same


def test_the_digest_of_a_secret_depends_on_the_secret_key_and_outlives_a_change_of_it(world, settings):
    paid = charge(input={"card": CARD})
    write(world.agent, paid)
    write(world.agent, paid, transaction="order-2")
    settings.SECRET_KEY = "another-" + settings.SECRET_KEY
    write(world.agent, paid, transaction="order-3")
    keys, digests = zip(*(each.input_hmac.split(":") for each in Permit.objects.all()), strict=True)
    assert (len(set(keys)), len(set(digests))) == (2, 3)
    assert refused(world.agent, paid) == "already_applied"
    assert refused(world.agent, charge(input={"card": CARD, "tip": 1})) == "input_differs"


def test_a_refused_write_may_be_tried_again_and_other_input_gets_a_new_key(world):
    agent = world.agent
    first = ask(agent, charge(input={"card": CARD}))
    report(agent, first, "rejected")
    again = ask(agent, charge(input={"card": CARD}))
    report(agent, again, "rejected")
    other_card = ask(agent, charge(input={"card": OTHER_CARD}))
    report(agent, other_card, "rejected")
    smaller = ask(agent, charge(amount=5))
    report(agent, smaller)
    assert (first["idempotency_key"], smaller["warnings"]) == (again["idempotency_key"], [])
    assert len({each["idempotency_key"] for each in (first, other_card, smaller)}) == 3
    stored = stored_step(agent)
    assert stored["input"] == {"amount": 5}
    assert [each["input"] for each in stored["attempts"]] == [{"card": "[redacted]"}] * 3 + [{"amount": 5}]
    assert refused(agent, charge(amount=5)) == "already_applied"


def test_a_step_in_doubt_runs_again_only_after_an_absence_that_counts(world):
    agent = world.agent
    assert write(agent, charge(), "timeout")["settled_at"] == "2026-03-02T12:02:05Z"
    early = ask(agent, charge(check("absent")), status=409)
    assert (early["code"], early["settled_at"]) == ("in_doubt", "2026-03-02T12:02:05Z")
    assert refused(agent, "ship") == "unsafe"
    world.wait(125)
    looked = charge(check("absent"))
    write(agent, looked, "timeout", runner="b")
    # The same check cannot clear the second attempt too.
    assert refused(agent, looked, runner="c") == "in_doubt"
    found = ask(agent, charge(check("present", reference="ch_9")), status=409)
    assert (found["code"], found["reference"], found["response"]) == ("already_applied", "ch_9", None)
    write(agent, "ship")
    world.wait(7200)
    assert cases(agent) == []


def test_an_old_absence_does_not_free_a_step_for_other_input(world):
    permit = ask(world.agent, keyed())
    report(world.agent, permit, "timeout")
    world.wait(125)
    report(world.agent, permit, "timeout", checks=[check("absent")])
    world.wait(3600)
    assert refused(world.agent, charge(amount=5)) == "input_differs"
    assert ask(world.agent, charge())["idempotency_key"] == permit["idempotency_key"]


def test_only_a_declared_key_makes_a_retry_safe(world):
    agent = world.agent
    first = ask(agent, keyed())
    assert refused(agent, keyed(), runner="b") == "in_progress"
    assert report(agent, first, "timeout")["verdict"]["reason"] == "key_protects"
    assert refused(agent, "ship") == "unsafe"
    assert ask(agent, keyed(), runner="b")["idempotency_key"] == first["idempotency_key"]

    # Saying afterwards that the provider honours keys does not cover an attempt made without that promise.
    write(agent, charge(), "timeout", transaction="order-2")
    assert refused(agent, keyed(), transaction="order-2") == "in_doubt"


def test_what_only_a_person_may_do_is_refused(world):
    agent = world.agent
    write(agent, keyed(replays_errors=True), "error")
    world.wait(130)
    assert refused(agent, charge(check("absent"))) == "unsafe"

    write(agent, charge(), "rejected", transaction="order-2")
    assert refused(agent, charge(check("present")), transaction="order-2") == "unsafe"
    assert refused(agent, "ship", transaction="order-2") == "unsafe"

    agent.call("PUT", "/transactions/order-3", {"paused_actions": [{"id": "refund"}]}, 201)
    assert refused(agent, "refund", transaction="order-3") == "unsafe"


def test_a_permit_ends_with_the_authority(world):
    order = {"id": "order-1", "authority": {"expires_at": ago(-20)}}
    permit = ask(world.agent, transaction=order)
    assert permit["seconds"] == 20
    report(world.agent, permit)
    world.wait(20)
    late = ask(world.agent, "ship", status=409)
    assert (late["code"], late["verdict"]["reason"]) == ("unsafe", "authority_expired")


@pytest.mark.parametrize("outcome", ["timeout", "succeeded"])
def test_a_step_whose_undo_was_sent_is_not_called_done(world, outcome):
    write(world.agent, response={"id": "ch_1"})
    write(world.agent, {"id": "refund", "undoes": "charge"}, outcome)
    refusal = ask(world.agent, runner="b", status=409)
    assert (refusal["code"], refusal["reference"]) == ("unsafe", "ch_1")


def test_an_undo_needs_something_to_undo_and_ends_going_on(world):
    agent, refund = world.agent, {"id": "refund", "undoes": "charge"}
    assert ask(agent, refund, status=422)["errors"][0]["path"] == "step.undoes"
    write(agent, "charge", "not_sent")
    assert refused(agent, refund) == "unsafe"
    write(agent, "charge")
    write(agent, refund, "timeout")
    assert refused(agent, refund) == "in_doubt"
    assert refused(agent, refund | {"checks": [check("present")]}) == "already_applied"
    assert refused(agent, refund | {"id": "refund-again"}) == "unsafe"
    assert refused(agent, "charge") == refused(agent, "ship") == "unsafe"


def test_a_transaction_that_was_reported_complete_takes_no_new_step(world):
    write(world.agent)
    assert world.agent.call("PUT", "/transactions/order-1", {"status": "completed"})["escalations"] == []
    assert refused(world.agent) == "already_applied"
    assert refused(world.agent, "ship", transaction={"id": "order-1", "status": "running"}) == "unsafe"


def test_signs_of_a_write_in_a_request_count_even_for_a_new_step(world):
    agent = world.agent
    assert refused(agent, charge(check("present", reference="ch_1"))) == "already_applied"
    assert refused(agent) == "already_applied"
    order = {"id": "order-2", "amount": {"value": 9, "currency": "EUR"}}
    assert refused(agent, charge(attempt(seconds_ago=0)), transaction=order) == "in_doubt"
    world.wait(180)
    assert cases(agent)[0]["transaction"]["amount"]["value"] == "9"


def test_a_check_under_a_used_id_is_refused_and_still_counts(world):
    write(world.agent, charge(), "timeout")
    assert refused(world.agent, charge(check("inconclusive", id="look"))) == "in_doubt"
    assert refused(world.agent, charge(check("present", id="look"))) == "evidence_conflict"
    assert refused(world.agent) == "already_applied"


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"transaction": {}}, "transaction.id"),
        ({"transaction": "order-1"}, "transaction"),
        ({"step": {"name": "Charge"}}, "step.id"),
        ({"step": None}, "step"),
        ({"step": charge({"result": "absent", "method": "search"})}, "step.checks[0].at"),
        ({"runner": " "}, "runner"),
        ({"seconds": 0}, "seconds"),
        ({"seconds": 60_000}, "seconds"),
        ({"seconds": True}, "seconds"),
        ({"touches": {"order": 1}}, "touches"),
        ({"touch": ["order:1"]}, "touch"),
        ({"step": {"id": "charge", "touches": ["order:1"]}}, "step.touches"),
        ({"transaction": {"id": "order-1", "touches": ["order:1"]}}, "transaction.touches"),
        ({"remediation": "soon"}, "remediation"),
        ({"remediation": "01900000-0000-7000-8000-000000000000"}, "remediation"),
    ],
)
def test_a_bad_request_names_its_field_and_stores_nothing(world, change, path):
    body = {"transaction": {"id": "order-1"}, "step": {"id": "charge"}, "runner": "a"} | change
    assert world.agent.post("/permits", body, 422)["errors"][0]["path"] == path
    world.agent.get("/transactions/order-1", 404)
