"""A case waits out `act_before` only while a runner may still be writing."""

import pytest

from tests.escalations.actions.remediation.test_callbacks import ask_retry, work
from tests.support.callback_listener import Listener, with_json
from tests.support.world import attempt, check, states, step

SETTLED = 126
FINISHED = 409, {}, rb'{"code":409,"message":"The execution \"12 has finished already."}'
NOT_ACTIVE = (
    404,
    {},
    rb'{"code":404,"message":"The requested webhook \"POST a\" is not registered.","hint":""}',
)


@pytest.fixture
def listener(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listening:
        yield listening


@pytest.fixture
def pushed(world, listener):
    return world.add_agent("pushed", callback_url=listener.url, push=True)


def verdict_after_finding_nothing(world, agent, escalation, seconds):
    world.wait(seconds)
    return agent.add_evidence(escalation, step("charge", check("absent")))["verdict"]["retry"]


@pytest.mark.parametrize("outcome", ["unknown", "failed"])
def test_after_a_bare_result_an_absence_counts_from_the_settle_time(world, outcome):
    escalation, retry = ask_retry(world, world.agent)
    world.agent.carry_out(retry, outcome)
    assert verdict_after_finding_nothing(world, world.agent, escalation, SETTLED - 2) == "check_first"
    assert verdict_after_finding_nothing(world, world.agent, escalation, 2) == "safe"


@pytest.mark.parametrize("answer", [FINISHED, NOT_ACTIVE, 410])
def test_a_push_that_reaches_nobody_fails_at_once_and_nothing_ran(world, pushed, listener, answer):
    listener.open(answer)
    escalation, _ = ask_retry(world, pushed)
    work(world, 0, 5)
    now = world.viewer.read(escalation)
    assert (now["remediation"]["state"], states(now), len(listener.calls)) == (
        "failed",
        {"charge": "absent"},
        1,
    )
    assert world.reviewer.decide(escalation, "retry")["state"] == "pending"


def test_a_second_decision_for_a_run_that_has_ended_locks_nothing(world, pushed, listener):
    listener.open(with_json({"outcome": "unknown"}), 409)
    escalation, _ = ask_retry(world, pushed, callback_url=f"{listener.origin}/waiting/12")
    work(world)
    assert verdict_after_finding_nothing(world, pushed, escalation, SETTLED) == "safe"
    world.reviewer.decide(escalation, "retry")
    work(world)
    now = world.viewer.read(escalation)
    assert (now["state"], now["remediation"]["state"], now["verdict"]["retry"]) == ("open", "failed", "safe")


@pytest.mark.parametrize("status", [402, 404, 409])
@pytest.mark.parametrize("own_address", [False, True])
def test_a_status_that_may_be_the_providers_leaves_doubt_but_no_lock(
    world, pushed, listener, status, own_address
):
    listener.open(status)
    escalation, _ = ask_retry(world, pushed, callback_url=f"{listener.origin}/12" if own_address else None)
    work(world)
    assert world.viewer.read(escalation)["remediation"]["state"] == "unknown"
    assert world.reviewer.decide(escalation, "retry", status=409)["code"] == "unsafe"
    assert verdict_after_finding_nothing(world, pushed, escalation, SETTLED) == "safe"


def test_a_result_counts_whatever_status_it_comes_with(world, pushed, listener):
    listener.open(with_json({"outcome": "failed", "steps": [step("charge", attempt("timeout", 0))]}, 410))
    escalation, _ = ask_retry(world, pushed)
    work(world)
    assert states(world.viewer.read(escalation)) == {"charge": "submitted"}


@pytest.mark.parametrize("status", [408, 504])
def test_a_refusal_advises_cancelling_only_while_that_works(world, pushed, listener, status):
    escalation, retry = ask_retry(world, pushed)

    def refusals():
        held = world.reviewer.do(escalation, "hold", 409, until="2026-03-03T12:00:00Z", reason="Later")
        return {held["detail"], world.reviewer.decide(escalation, "verify", status=409)["detail"]}

    work(world)  # It is started, but no connection is made.
    assert refusals() == {
        "The decision to retry the failed step is already under way. Wait for it, or cancel it."
    }
    page = world.reviewer.browser().get(escalation["url"]).content.decode()
    assert "Call it off" in page
    assert world.reviewer.post(f"/remediations/{retry['id']}/cancel", {})["state"] == "cancelled"
    listener.open(status)
    work(world, 5)
    assert listener.calls == []

    retry = world.reviewer.decide(escalation, "retry")
    work(world)
    [detail] = refusals()
    assert "cancel" not in detail and "12:15" in detail
    assert world.reviewer.post(f"/remediations/{retry['id']}/cancel", {}, 409)["code"] == "already_started"
