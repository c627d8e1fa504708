"""A conflict that lasts reaches people, and no two transactions wait for each other for ever."""

from collections import Counter

import pytest
from django.core import mail

from escalations.notifications.sending import notify
from tests.escalations.actions.held_names.asking import (
    ORDER,
    ask,
    cases_of,
    close,
    end,
    found,
    hand_over,
    held,
    in_doubt,
    is_turned_away,
)
from tests.support.threads import at_once
from tests.support.world import World, attempt, step


@pytest.fixture
def refunds(world):
    return world.add_agent("refunds")


def retry(world, agent, case, step_id, touches):
    """Decide on a retry and carry it out with a permit. Return whether the step ran."""
    decision = world.reviewer.decide(case, "retry")
    agent.start(decision, "runner")
    body = {"transaction": {"id": case["transaction"]["id"]}, "step": {"id": step_id}, "touches": touches}
    answer = agent.request("POST", "/permits", body | {"runner": "runner", "remediation": decision["id"]})
    if answer.status_code == 201:
        end(agent, answer.json())
        agent.report(decision)
    else:
        assert answer.json()["code"] == "conflict"
        agent.report(decision, "failed", step(step_id, attempt("not_sent", 0)))
    world.wait(1)
    return answer.status_code == 201


def test_a_wait_is_not_mailed_once_the_name_is_free(world, refunds, settings):
    settings.EMAIL_ENABLED = True
    holder = in_doubt(world.agent)
    assert is_turned_away(refunds, "refund-1")
    world.wait(299)
    assert is_turned_away(refunds, "refund-1")
    world.wait(1)
    assert "name_awaited" in [e["kind"] for e in world.reviewer.events(holder)]
    found(world.reviewer, holder, "present")
    close(world.reviewer, holder, "happened")
    notify()
    assert not any("waiting for the case" in each.subject for each in mail.outbox)


def test_a_lasting_conflict_opens_one_case_whose_retry_runs_once_the_name_is_free(world, refunds, settings):
    settings.EMAIL_ENABLED = True
    holder = in_doubt(world.agent)
    assert is_turned_away(refunds, "refund-1")
    world.wait(299)
    assert is_turned_away(refunds, "refund-1")
    assert is_turned_away(refunds, "refund-2")
    assert cases_of(refunds, "refund-1") == []
    world.wait(1)
    world.wait(600)
    [case] = cases_of(refunds, "refund-1")
    assert (case["origin"], case["verdict"]["reason"], case["patterns"]) == ("conflict", "never_applied", [])
    assert ORDER in case["summary"]
    assert held(world.manager) == [(ORDER, "charge-1", "doubt")]
    assert [e["kind"] for e in world.reviewer.events(holder)].count("name_awaited") == 1
    notify()
    told = [each.to for each in mail.outbox if "waiting for the case of charge-1" in each.subject]
    assert told == [[world.manager.email]]

    assert ask(refunds, "refund-1", "refund", status=409)["code"] == "escalated"
    assert not retry(world, refunds, case, "refund", None)
    found(world.reviewer, holder, "present")
    close(world.reviewer, holder, "happened")
    assert retry(world, refunds, case, "refund", None)
    assert refunds.read(case)["state"] == "closed"
    assert held(world.manager) == []


def test_a_conflict_that_ends_or_is_given_up_opens_nothing(world, refunds):
    permit = ask(world.agent, "charge-1")
    in_doubt(world.agent, "charge-2", ["order:2"])
    for transaction, name in (("ran", ORDER), ("never-came-back", ORDER), ("gave-up", "order:2")):
        assert is_turned_away(refunds, transaction, touches=[name])
    refunds.call("PUT", "/transactions/gave-up", {"status": "abandoned"})
    end(world.agent, permit)
    end(refunds, ask(refunds, "ran", "refund"))
    world.wait(301)
    assert refunds.get("/escalations")["items"] == []


def test_an_agent_that_has_handed_over_gets_no_second_case(world, refunds):
    in_doubt(world.agent)
    assert is_turned_away(refunds, "refund-1")
    hand_over(refunds, "refund-1", failed_step="refund", reason="rejected")
    world.wait(301)
    assert len(cases_of(refunds, "refund-1")) == 1


@pytest.mark.parametrize("size", [2, 3])
def test_cases_that_each_hold_what_the_next_needs_can_all_be_finished(world, size):
    agent, names = world.agent, "abc"[:size]
    for name in names:
        end(agent, ask(agent, name, "first", [name]))
    refused = step("second", attempt("rejected", 0))
    cases = {name: hand_over(agent, name, refused, failed_step="second", reason="rejected") for name in names}
    needs = dict(zip(names, names[1:] + names[0], strict=True))
    ran = []
    for name in names + names[::-1]:
        if name not in ran and retry(world, agent, cases[name], "second", [needs[name]]):
            ran.append(name)
    # Only the one that closes the circle goes first. The others then find their names free.
    assert ran == list(names[::-1])
    shared = [name for name in names for e in agent.events(cases[name]) if e["kind"] == "name_shared"]
    assert shared == [names[-1]]
    assert held(world.manager) == []


@pytest.mark.parametrize(("kind", "is_given"), [("confirm", True), ("verify", False), ("abort", False)])
def test_the_runner_of_a_decision_that_goes_on_may_use_its_cases_names(world, refunds, kind, is_given):
    end(world.agent, ask(world.agent, "charge-1"))
    case = hand_over(world.agent, "charge-1", failed_step="charge")
    found(world.reviewer, case, "present")
    remediation = world.reviewer.decide(case, kind, reason="Seen.")
    world.agent.post(f"/remediations/{remediation['id']}/start", {"runner": "it"})
    assert is_turned_away(world.agent, "next") and is_turned_away(refunds, "next", runner="it")
    ask(world.agent, "next", "refund", runner="it", status=201 if is_given else 409)


def test_waiting_for_each_other_never_gets_past_a_doubt(world, refunds):
    end(refunds, ask(refunds, "refund-1", "look-up"))
    key = {"idempotency": {"key": "k", "expires_at": "2030-01-01T00:00:00Z"}}
    end(world.agent, ask(world.agent, "charge-1", declared=key), "timeout")
    charge = hand_over(world.agent, "charge-1", failed_step="charge")
    refused = step("refund", attempt("rejected", 0))
    refund = hand_over(refunds, "refund-1", refused, failed_step="refund", reason="rejected")
    assert not retry(world, world.agent, charge, "charge", [ORDER])
    assert not retry(world, refunds, refund, "refund", [ORDER])
    assert retry(world, world.agent, charge, "charge", [ORDER])
    assert retry(world, refunds, refund, "refund", [ORDER])


def test_racing_requests_for_the_same_names_in_any_order_give_one_permit_and_no_deadlock(transactional_db):
    world = World()
    agents, names = [world.agent, world.add_agent("refunds")], [f"order:{n}" for n in range(6)]

    def race(number, turn):
        body = {"transaction": {"id": f"t-{number}"}, "step": {"id": f"step-{turn}"}, "runner": "r"}
        touches = names[::-1] if number % 2 else names
        return agents[number % 2].request("POST", "/permits", body | {"touches": touches})

    waiting = list(range(8))
    while waiting:
        answers = at_once(len(waiting), lambda index: race(waiting[index], 0))
        assert Counter(each.json().get("code", each.status_code) for each in answers) == Counter(
            {201: 1, "conflict": len(waiting) - 1}
        )
        index = [each.status_code for each in answers].index(201)
        end(agents[waiting.pop(index) % 2], answers[index].json())
    assert held(world.manager) == []
