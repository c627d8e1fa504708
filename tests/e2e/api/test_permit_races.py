"""Simultaneous requests for permits, and simultaneous results, to a real web server."""

from collections import Counter

from tests.e2e.api.callers import unique
from tests.support.permits import ask, report, stored_step
from tests.support.threads import at_once


def ask_at_once(agent, order, runner):
    def one(n):
        body = {"transaction": {"id": order}, "step": {"id": "charge", "input": 9}, "runner": runner(n)}
        return agent.request("POST", "/permits", body)

    answers = at_once(50, one)
    tally = Counter((answer.status_code, answer.json().get("code")) for answer in answers)
    return tally, [answer.json() for answer in answers if answer.status_code < 300]


def test_50_requests_for_one_permit_give_one_201(agent):
    order = unique("order")
    # The first time the transaction is new, and the second time it is stored.
    for outcome in ("not_sent", "succeeded"):
        tally, (permit,) = ask_at_once(agent, order, lambda n: f"runner-{n}")
        assert tally == {(201, None): 1, (409, "in_progress"): 49}
        at_once(10, lambda _, permit=permit, outcome=outcome: report(agent, permit, outcome))
    attempts = stored_step(agent, transaction=order)["attempts"]
    assert [each["outcome"] for each in attempts] == ["not_sent", "succeeded"]
    assert ask(agent, transaction=order, status=409)["code"] == "already_applied"


def test_a_runner_that_repeats_its_request_gets_one_permit(agent):
    tally, permits = ask_at_once(agent, unique("order"), lambda _: "runner")
    assert tally == {(201, None): 1, (200, None): 49}
    assert len({each["id"] for each in permits}) == 1
    report(agent, permits[0])
