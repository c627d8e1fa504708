"""Simultaneous requests to a real web server."""

from collections import Counter

from tests.e2e.api.callers import unique
from tests.support.threads import at_once
from tests.support.world import attempt, check, handoff, step


def tally(answers):
    return Counter((answer.status_code, answer.json().get("code")) for answer in answers)


def refused_charge(agent):
    return agent.hand_over(handoff(step("charge", attempt("rejected"))))


def test_50_identical_posts_make_one_escalation(agent):
    body = handoff(step("charge", attempt()))
    answers = at_once(50, lambda _: agent.request("POST", "/escalations", body))
    assert tally(answers) == {(201, None): 1, (200, None): 49}
    assert len({answer.json()["id"] for answer in answers}) == 1
    escalation = agent.read(answers[0].json())
    assert (len(escalation["transaction"]["steps"][0]["attempts"]), len(agent.events(escalation))) == (1, 1)


def test_of_racing_posts_of_one_key_one_wins_and_no_write_is_lost(agent):
    key = unique("stop")
    bodies = [handoff(step("charge", attempt(seconds_ago=n, id="a")), key=key, title=n) for n in range(20)]
    answers = at_once(20, lambda n: agent.request("POST", "/escalations", bodies[n]))
    assert tally(answers) == {(201, None): 1, (409, "key_reused"): 19}
    winner = [answer.status_code for answer in answers].index(201)
    escalation = agent.read(answers[winner].json())
    assert {answer.json().get("escalation_id") for answer in answers} == {None, escalation["id"]}
    assert (escalation["title"], len(escalation["transaction"]["steps"][0]["attempts"])) == (str(winner), 20)


def test_racing_posts_of_one_key_that_name_different_transactions(agent):
    key = unique("stop")
    bodies = [
        handoff(step("charge", attempt()), key=key, transaction={"id": f"{key}/{n}"}) for n in range(20)
    ]
    answers = at_once(20, lambda n: agent.request("POST", "/escalations", bodies[n]))
    assert tally(answers) == {(201, None): 1, (409, "key_reused"): 19}


def test_racing_handoffs_share_one_transaction_and_one_remediation(agent, manager):
    shared, transaction = step("charge", attempt("rejected", id="a")), {"id": unique("order")}
    bodies = [handoff(shared, step(n, attempt("rejected")), transaction=transaction) for n in range(20)]
    answers = at_once(20, lambda n: agent.request("POST", "/escalations", bodies[n]))
    assert tally(answers) == {(201, None): 20}
    escalations = [agent.read(answer.json()) for answer in answers]
    assert [len(each["attempts"]) for each in escalations[0]["transaction"]["steps"]] == [1] * 21

    def decide(n):
        decision = {"kind": "retry", "revision": escalations[n]["revision"]}
        return manager.request("POST", f"/escalations/{escalations[n]['id']}/remediations", decision)

    assert tally(at_once(20, decide)) == {(201, None): 1, (409, "in_flight"): 19}


def test_of_20_decisions_one_wins_then_of_20_starts_then_of_20_results(agent, manager):
    escalation = refused_charge(agent)
    path, decision = f"/escalations/{escalation['id']}/remediations", {"kind": "retry", "revision": 1}
    decisions = at_once(20, lambda _: manager.request("POST", path, decision))
    assert tally(decisions) == {(201, None): 1, (409, "in_flight"): 19}

    path = f"/remediations/{agent.read(escalation)['remediation']['id']}"
    starts = at_once(20, lambda n: agent.request("POST", f"{path}/start", {"runner": n}))
    assert tally(starts) == {(200, None): 1, (409, "already_started"): 19}

    results = at_once(20, lambda _: agent.request("POST", f"{path}/result", {"outcome": "succeeded"}))
    assert tally(results) == {(200, None): 20}
    kinds = Counter(event["kind"] for event in agent.events(escalation))
    assert [kinds[kind] for kind in ("decided", "started", "result", "closed")] == [1, 1, 1, 1]


def test_a_start_races_a_cancellation_and_new_evidence_and_reads(agent, manager):
    for _ in range(5):
        escalation = refused_charge(agent)
        here = f"/escalations/{escalation['id']}"
        path = f"/remediations/{manager.decide(escalation, 'retry')['id']}"
        calls = [
            (agent, "POST", f"{path}/start", {"runner": "r"}),
            (manager, "POST", f"{path}/cancel", {}),
            (agent, "POST", f"{here}/evidence", {"steps": [step("charge", check("present"))]}),
            (manager, "GET", here, None),
        ]
        start, cancel, evidence, read = at_once(4, lambda n, calls=calls: calls[n][0].request(*calls[n][1:]))
        ending = (start.status_code, cancel.status_code, agent.get(path)["state"])
        assert ending in [(200, 409, "started"), (409, 200, "cancelled"), (409, 409, "cancelled")]
        assert (evidence.status_code, read.status_code) == (200, 200)
