"""When a name is held and let go, among which agents, and what a refusal says."""

import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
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
    release,
)
from tests.escalations.actions.retention.planting import columns_holding
from tests.support.world import ago, attempt, check, step
from transactions.models import Agent


@pytest.fixture
def refunds(world):
    return world.add_agent("refunds")


@pytest.mark.parametrize("outcome", ["succeeded", "rejected", "not_sent"])
def test_a_permit_holds_its_names_until_a_clear_result(world, refunds, outcome):
    permit = ask(world.agent, "charge-1", touches=[ORDER, "customer:7"], runner="mine")
    assert ask(world.agent, "charge-1", touches=[ORDER], runner="mine", status=200)["id"] == permit["id"]
    assert is_turned_away(refunds, "refund-1")
    assert is_turned_away(world.agent, "charge-2", touches=["customer:7", "order:1043"])
    assert held(world.manager) == [("customer:7", "charge-1", "permit"), (ORDER, "charge-1", "permit")]
    # The refused request took none of its names.
    end(refunds, ask(refunds, "refund-2", touches=["order:1043"]))
    end(world.agent, permit, outcome)
    assert held(world.manager) == []
    ask(refunds, "refund-1", "refund")


def test_doubt_holds_a_name_until_a_check_that_counts(world, refunds):
    end(world.agent, ask(world.agent, "charge-1"), "timeout")
    world.agent.call("PUT", "/transactions/charge-1", {"steps": [step("charge", check("absent"))]})
    assert is_turned_away(refunds, "refund-1")
    assert held(world.manager) == [(ORDER, "charge-1", "doubt")]
    world.wait(126)
    world.agent.call("PUT", "/transactions/charge-1", {"steps": [step("charge", check("absent"))]})
    ask(refunds, "refund-1", "refund")


def test_a_permit_with_no_result_goes_on_holding(world, refunds):
    ask(world.agent, "charge-1", seconds=5)
    world.wait(20, sweeping=False)
    assert is_turned_away(refunds, "refund-1")
    world.wait(1)
    assert held(world.manager) == [(ORDER, "charge-1", "doubt")]


def test_an_open_case_holds_every_name_that_its_transaction_touched(world, refunds):
    end(world.agent, ask(world.agent, "charge-1"))
    case = hand_over(world.agent, "charge-1", step("email", attempt("rejected")), reason="rejected")
    assert is_turned_away(refunds, "refund-1")
    assert held(world.manager) == [(ORDER, "charge-1", "escalation")]
    close(world.reviewer, case, "attested")
    end(refunds, ask(refunds, "refund-1", "refund"))
    world.agent.add_evidence(case, step("charge", check("differs")))
    assert held(world.manager) == [(ORDER, "charge-1", "escalation")]


@pytest.mark.parametrize("outcome", ["unknown", "attested"])
def test_a_closing_lets_nothing_go_that_is_still_in_doubt(world, refunds, outcome):
    case = in_doubt(world.agent)
    close(world.reviewer, case, outcome)
    assert is_turned_away(refunds, "refund-1")
    [listed] = world.manager.get("/held-names")["items"]
    assert (listed["holder"]["escalation_id"], listed["holder"]["outcome"]) == (case["id"], outcome)
    assert listed["waiting"] == 1
    found(world.reviewer, case, "present")
    ask(refunds, "refund-1", "refund")


def test_a_retry_and_an_undo_keep_their_steps_names_without_repeating_them(world, refunds):
    end(world.agent, ask(world.agent, "charge-1"), "not_sent")
    other = ask(refunds, "refund-1", "refund")
    assert is_turned_away(world.agent, "charge-1", "charge", touches=())
    end(refunds, other, "rejected")
    end(world.agent, ask(world.agent, "charge-1", touches=()))
    undo = ask(world.agent, "charge-1", "charge:undo", touches=(), declared={"undoes": "charge"})
    end(world.agent, undo, "timeout")
    assert is_turned_away(refunds, "refund-2")


def test_names_belong_to_the_agents_queue_when_it_asked_wherever_the_case_goes(world, refunds):
    administrator = world.person("administrator", admin=True)
    rule = {"name": "All", "queue": "support", "match": {"agent": "checkout"}}
    administrator.call("PUT", "/routing", {"rules": [rule]})
    assert in_doubt(world.agent)["queue"] == "support"
    Agent.objects.filter(pk=world.agent.record.pk).update(queue=world.other_queue)
    assert is_turned_away(refunds, "refund-1")
    end(world.other_agent, ask(world.other_agent, "ticket-1"))
    end(world.agent, ask(world.agent, "charge-2"))

    homeless = [world.add_agent(name, queue=None) for name in ("first", "second")]
    ask(homeless[0], "one")
    assert is_turned_away(homeless[1], "two")


def test_every_refusal_is_the_same_whatever_holds_the_name(world, refunds):
    def refusal():
        body = {"transaction": {"id": "r"}, "step": {"id": "refund"}, "runner": "r", "touches": [ORDER]}
        response = refunds.request("POST", "/permits", body)
        return response.status_code, response["Retry-After"], response.content

    permit = ask(world.agent, "charge-1", seconds=600)
    first = refusal()
    end(world.agent, permit, "timeout")
    assert refusal() == first
    case = hand_over(world.agent, "charge-1", failed_step="charge")
    found(world.reviewer, case, "present")
    assert refusal() == first
    world.wait(300)
    [own] = cases_of(refunds, "r")
    for agent, theirs, others in ((refunds, own, "charge-1|checkout"), (world.agent, case, "refund")):
        told = str([agent.read(theirs), agent.events(theirs)])
        assert not any(word in told for word in others.split("|"))
    assert case["id"] not in str([own, refunds.events(own)])


def test_names_are_read_as_people_send_them_within_limits(world, refunds):
    def send(agent, touches, status):
        body = {"transaction": {"id": "t"}, "step": {"id": "s"}, "runner": "r", "touches": touches}
        return agent.post("/permits", body, status)

    for bad, path in (
        ([f"order:{n}" for n in range(101)], "touches"),
        (["x" * 256], "touches[0]"),
        (["order:1", " "], "touches[1]"),
        ([None], "touches[0]"),
        ([{"order": 1}], "touches[0]"),
        ({"order": 1}, "touches"),
    ):
        assert send(world.agent, bad, 422)["errors"][0]["path"] == path
    send(world.agent, [1042, " order:1 ", "order:1", "nul\0"], 201)
    for same in ("order:1", ["1042"], ["nul\0"]):
        assert send(refunds, same, 409)["code"] == "conflict"


def test_a_transaction_has_a_limit_of_names(world, monkeypatch):
    monkeypatch.setattr("escalations.actions.held_names.asking.MOST_IN_A_TRANSACTION", 3)
    end(world.agent, ask(world.agent, "t", "one", touches="ab"))
    assert ask(world.agent, "t", "two", touches="bcd", status=422)["errors"][0]["path"] == "touches"
    ask(world.agent, "t", "two", touches="bc")


def test_a_permit_without_touches_reads_no_names_and_more_names_cost_no_more_queries(world):
    def queries(transaction, touches):
        with CaptureQueriesContext(connection) as captured:
            end(world.agent, ask(world.agent, transaction, touches=touches))
        return [str(each["sql"]) for each in captured]

    assert not [sql for sql in queries("plain", ()) if "touchedname" in sql or "AS key" in sql]
    assert len(queries("one", "a")) == len(queries("many", "bcdefghijk"))


@pytest.mark.parametrize("how", ["by a manager", "in time"])
def test_an_erased_name_stays_held_and_can_be_found_and_released(world, refunds, settings, how):
    name = "customer:zqmarker@example.com"
    case = in_doubt(world.agent, touches=[name, "zqmarker"])
    close(world.reviewer, case)
    [listed] = [each for each in world.manager.get("/held-names")["items"] if each["name"] == "zqmarker"]
    world.manager.post(f"/held-names/{listed['id']}/release", {"reason": "zqmarker"})
    if how == "in time":
        settings.RETENTION_DAYS = 1
        world.wait(200)
        world.wait(86_400)
    else:
        world.manager.do(case, "erase", reason="The customer asked.")
    assert columns_holding() == set()
    assert held(world.manager) == [("[erased]", "charge-1", "doubt")]
    assert is_turned_away(refunds, "refund-1", touches=[name])
    release(world.manager, name)
    ask(refunds, "refund-1", "refund", touches=[name])


def test_after_a_restore_a_step_that_was_waiting_may_have_had_its_turn(world, refunds):
    case = in_doubt(world.agent)
    assert is_turned_away(refunds, "refund-1", touches=[ORDER, "customer:7"])
    put_in_doubt(timezone.now(), timezone.now())
    world.wait(1)
    assert set(held(world.manager)) == {
        (ORDER, "charge-1", "doubt"),
        (ORDER, "refund-1", "doubt"),
        ("customer:7", "refund-1", "doubt"),
    }
    found(world.reviewer, case, "present")
    close(world.reviewer, case, "happened")
    assert ask(refunds, "refund-1", "refund", status=409)["code"] in ("escalated", "in_doubt")
    world.wait(3600)
    assert len(cases_of(refunds, "refund-1")) == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_permit_is_given_on_a_name_that_another_transaction_has_left_unsettled(world, refunds, seed):
    chance, agents = random.Random(seed), [world.agent, refunds]
    out, unsettled = {}, {}
    for number in range(40):
        if out and chance.random() < 0.4:
            agent, permit = out.pop(transaction := chance.choice(sorted(out)))
            end(agent, permit, outcome := chance.choice(["succeeded", "rejected", "timeout"]))
            if outcome == "timeout" and chance.random() < 0.3:
                continue
            if outcome == "timeout":
                seen = step("charge", check("present") | {"at": ago(0)})
                agent.call("PUT", f"/transactions/{transaction}", {"steps": [seen]})
            del unsettled[transaction]
            continue
        agent, names = chance.choice(agents), chance.sample("abcdefgh", chance.randint(1, 2))
        if any(set(names) & others for others in unsettled.values()):
            assert is_turned_away(agent, f"t-{number}", "charge", names)
        else:
            out[f"t-{number}"] = agent, ask(agent, f"t-{number}", touches=names)
            unsettled[f"t-{number}"] = set(names)
    assert {(name, holder) for name, holder, _ in held(world.manager)} == {
        (name, holder) for holder, names in unsettled.items() for name in names
    }
