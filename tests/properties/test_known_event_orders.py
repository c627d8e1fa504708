"""Sequences in which everyone tells the truth, and which would pay twice but for one small rule."""

import pytest

from tests.support.world import ago, attempt, check, handoff, states, step


def started_retry(world, key_lasts):
    key = {"key": "k", "expires_at": ago(-key_lasts)}
    escalation = world.agent.hand_over(handoff(step("charge", attempt(), check("absent"), idempotency=key)))
    retry = world.reviewer.decide(escalation, "retry")
    world.agent.start(retry)
    return escalation, retry


@pytest.mark.parametrize(("key_lasts", "status"), [(400, 409), (86400, 201)])
def test_a_key_must_outlast_a_runner_that_may_still_act(world, key_lasts, status):
    """A second retry would land under the key. The first runner would wake once the key was forgotten."""
    escalation, retry = started_retry(world, key_lasts)
    world.agent.report(retry, "unknown", still_running=True)
    world.reviewer.decide(escalation, "retry", status)


def test_a_refusal_followed_by_a_bare_success_is_not_safe_to_retry(world):
    """The runner posts a 429 as it happens, tries again, charges, and reports only that it succeeded."""
    escalation = world.agent.hand_over(handoff(step("charge", attempt("rejected"))))
    retry = world.reviewer.decide(escalation, "retry")
    world.agent.start(retry)
    world.agent.add_evidence(escalation, step("charge", attempt("rejected", 0, status_code=429)))
    world.wait(30)
    world.agent.report(retry, "succeeded")
    assert world.reviewer.decide(escalation, "retry", 409)["code"] == "unsafe"
    assert world.agent.add_evidence(escalation, step("charge", check("present")))["outcome"] == "reported"


def test_an_earlier_runners_late_attempt_is_not_taken_for_the_next_run(world):
    """Or the absence would stand although the second runner charged after it, and outlive the key."""
    escalation, first = started_retry(world, key_lasts=2000)
    world.wait(898)
    lost = attempt("timeout", 0)
    world.wait(2)
    second = world.reviewer.decide(escalation, "retry")
    world.agent.start(second)
    world.agent.report(first, "failed", step("charge", lost))
    world.wait(200)
    world.agent.add_evidence(escalation, step("charge", check("absent")))
    world.wait(100)
    world.agent.report(second, "succeeded")
    assert states(world.agent.read(escalation)) == {"charge": "accepted"}
