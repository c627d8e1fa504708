"""When evidence is erased by itself."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.actions.retention import erase
from escalations.models import Escalation
from loose_ends.core import environment
from loose_ends.core.errors import SetupError
from tests.support.world import ago, attempt, example, handoff, step

DAY = 86_400


def closed(agent, **fields):
    return agent.do(agent.hand_over(handoff(step("charge", attempt()), **fields)), "withdraw")


def is_erased(agent, escalation):
    return agent.read(escalation)["erased_at"] is not None


def test_nothing_is_erased_until_a_time_is_set_and_then_what_is_older(world):
    escalation = closed(world.agent)
    world.wait(4000 * DAY)
    assert not is_erased(world.agent, escalation)
    assert world.manager.call("PATCH", "/queues/payments", {"retention_days": 30})["retention_days"] == 30
    world.wait(1)
    world.wait(100 * DAY)
    [record] = [each for each in world.agent.events(escalation) if each["kind"] == "erased"]
    assert (record["actor"], record["summary"]) == ("Loose Ends", "Erased the evidence, after 30 days.")


def test_a_queues_time_replaces_the_installations(world, settings):
    settings.RETENTION_DAYS = 10
    world.manager.call("PATCH", "/queues/payments", {"retention_days": 20})
    own, usual = closed(world.agent), closed(world.other_agent)
    seen = []
    for seconds in (10 * DAY - 1, 1, 10 * DAY - 1, 1):
        world.wait(seconds)
        seen.append((is_erased(world.other_agent, usual), is_erased(world.agent, own)))
    assert seen == [(False, False), (True, False), (True, False), (True, True)]


def test_the_time_counts_from_the_last_closing_of_the_transaction(world, settings):
    settings.RETENTION_DAYS = 10
    first = closed(world.agent, transaction={"id": "o"})
    second = world.agent.hand_over(handoff(transaction={"id": "o"}))
    world.wait(50 * DAY)
    world.agent.do(second, "withdraw")
    world.wait(9 * DAY)
    assert not is_erased(world.agent, first)
    world.wait(DAY)
    assert is_erased(world.agent, first)
    assert is_erased(world.agent, second)


def test_what_is_written_after_an_erasure_is_erased_in_its_turn(world, settings):
    settings.RETENTION_DAYS = 10
    escalation = closed(world.agent)
    world.wait(10 * DAY)
    world.reviewer.do(escalation, "notes", text="Ada rang about this.")
    world.wait(9 * DAY)
    assert "Ada" in str(world.agent.events(escalation))
    world.wait(DAY)
    assert "Ada" not in str(world.agent.events(escalation))


def test_a_transaction_that_never_went_wrong_is_erased_too_unless_it_is_still_due(world, settings):
    settings.RETENTION_DAYS = 10
    done = {
        "status": "completed",
        "intent": "Ada pays",
        "steps": [step("charge", attempt("succeeded"), input="Ada")],
        "expectations": [{"id": "paid", "expected": "Ada", "observed": "Ada"}],
    }
    world.agent.call("PUT", "/transactions/done", {"due_at": ago(-60)}, 201)
    world.agent.call("PUT", "/transactions/done", done)
    world.agent.call("PUT", "/transactions/due", {"intent": "Ada pays", "due_at": ago(-20 * DAY)}, 201)
    world.wait(10 * DAY)
    assert world.agent.get("/transactions/due")["intent"] == "Ada pays"
    repeated = world.agent.call("PUT", "/transactions/done", done)
    assert "Ada" not in str(repeated)
    assert (repeated["committed"], repeated["escalations"]) == ("yes", [])
    assert repeated["erased_at"]


def test_a_sweep_erases_one_batch_in_a_fixed_number_of_queries(world, settings, monkeypatch):
    monkeypatch.setattr(erase, "AT_A_TIME", 6)
    for number in range(7):
        body = example("charge-timed-out") | {"key": f"stop-{number}"}
        body["transaction"]["id"] = f"order-{number}"
        world.agent.do(world.agent.hand_over(body), "withdraw")
    world.manager.call("PATCH", "/queues/payments", {"retention_days": 1})
    world.wait(DAY, sweeping=False)
    sweeps = []
    for _ in range(3):
        with CaptureQueriesContext(connection) as queries:
            erase.erase_what_is_due()
        sweeps.append((Escalation.objects.filter(erased_at=None).count(), len(queries)))
    assert sweeps == [(1, sweeps[0][1]), (0, sweeps[0][1]), (0, 1)]


@pytest.mark.parametrize("value", ["-1", "30 days", "1.5", "99999"])
def test_a_time_that_is_not_whole_days_is_refused(monkeypatch, value):
    monkeypatch.setenv("LOOSE_ENDS_RETENTION_DAYS", value)
    with pytest.raises(SetupError, match="LOOSE_ENDS_RETENTION_DAYS"):
        environment.retention_days()
