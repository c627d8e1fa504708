"""A step or a record that fails holds up nothing else in the sweep, and is reported."""

from collections import Counter

import psycopg
import pytest
from django.db import OperationalError
from hypothesis import given
from hypothesis import settings as search
from hypothesis import strategies as st

from escalations.actions import reindex, sweep
from escalations.actions.retention import erase
from escalations.models import Escalation, SearchReindex
from escalations.models.ids import new_id
from escalations.monitoring import failing_work
from escalations.monitoring.failing_work import failing_steps, run_each, run_together
from escalations.monitoring.heartbeat import HeartbeatThread
from escalations.monitoring.processes import Heartbeats, ProcessKind
from escalations.notifications import sending
from escalations.notifications.pagers import states
from loose_ends.ops.doctor import processes
from tests.support.world import handoff


@pytest.fixture
def world(world):
    """Here the sweep is meant to fail."""
    yield world
    failing_work._failures.clear()


def from_postgresql(error):
    translated = OperationalError(str(error))
    translated.__cause__ = error
    return translated


def raising(error):
    def action(*arguments):
        raise error

    return action


def failing_for(action, is_broken):
    def wrapped(records, *more, **options):
        if is_broken(records):
            raise ValueError("A broken record")
        return action(records, *more, **options)

    return wrapped


def missed_claim(world, escalation):
    return any("deadline" in event["kind"] for event in world.viewer.events(escalation))


def test_a_missed_deadline_wakes_the_worker_while_incidents_cannot_be_read(world, monkeypatch):
    woken = []
    world.agent.hand_over(handoff())
    monkeypatch.setattr(states, "_is_over", raising(ValueError()))
    monkeypatch.setattr(sending, "wake_worker", lambda: woken.append(True))
    world.wait(86400)
    assert woken


@pytest.mark.parametrize("name", ["wake_due_deliveries", "orphans"])
@pytest.mark.parametrize("error", [ValueError(), from_postgresql(psycopg.errors.DeadlockDetected())])
def test_later_steps_run_and_people_are_told_until_it_works(world, monkeypatch, caplog, name, error):
    escalation = world.agent.hand_over(handoff())
    with monkeypatch.context() as broken:
        broken.setattr(sweep, name, raising(error))
        world.wait(86400)
        assert missed_claim(world, escalation)
        assert failing_steps() == []
        for _ in range(6):
            world.wait(2)
    assert caplog.text.count("The sweep could not handle") == 3
    HeartbeatThread(ProcessKind.WORKER).beat()
    (step,) = Heartbeats().failing_steps()
    assert any(step in problem.what for problem in processes.processes())
    world.wait(2)
    assert failing_steps() == []


@pytest.mark.parametrize("error", [OperationalError(), from_postgresql(psycopg.errors.DiskFull())])
def test_a_database_outage_ends_the_sweep_and_blames_no_step(db, monkeypatch, error):
    monkeypatch.setattr(sweep, "wake_due_deliveries", raising(error))
    for _ in range(2):
        with pytest.raises(OperationalError):
            sweep.sweep()
    assert failing_steps() == []


def test_deadlines_are_handled_behind_a_full_page_of_cases_that_always_fail(world, monkeypatch):
    monkeypatch.setattr(failing_work, "AT_A_TIME", 2)
    cases = []
    for _ in range(3):
        cases.append(world.agent.hand_over(handoff()))
        world.wait(1, sweeping=False)
    broken = failing_for(sweep.handle_deadlines, lambda pk: str(pk) != cases[2]["id"])
    monkeypatch.setattr(sweep, "handle_deadlines", broken)
    world.wait(86400)
    world.wait(2)
    assert [missed_claim(world, each) for each in cases] == [False, False, True]
    assert failing_steps() == ["deadlines"]


def test_one_transaction_that_cannot_be_erased_does_not_keep_the_others(world, monkeypatch, settings):
    settings.RETENTION_DAYS = 1
    cases = [world.agent.hand_over(handoff()) for _ in range(3)]
    for each in cases:
        world.reviewer.do(each, "close", outcome="unknown", reason="A test", revision=each["revision"])
    first = Escalation.objects.get(pk=cases[0]["id"]).transaction_id
    monkeypatch.setattr(erase, "erase_evidence", failing_for(erase.erase_evidence, lambda ids: first in ids))
    world.wait(2 * 86400)
    assert [world.viewer.events(each)[-1]["kind"] == "erased" for each in cases] == [False, True, True]


def test_one_case_that_cannot_be_reindexed_does_not_stop_the_others(world, monkeypatch):
    cases = [world.agent.hand_over(handoff()) for _ in range(3)]
    Escalation.objects.update(terms=[])
    SearchReindex.objects.create(before=new_id())
    broken = failing_for(reindex.terms_of, lambda escalation: str(escalation.pk) == cases[1]["id"])
    monkeypatch.setattr(reindex, "terms_of", broken)
    world.wait(2)
    world.wait(2)
    assert [bool(each.terms) for each in Escalation.objects.order_by("pk")] == [True, False, True]
    assert not SearchReindex.objects.exists()


@search(max_examples=25)
@given(st.integers(0, 700), st.integers(1, 300), st.booleans())
def test_any_number_of_failing_records_starves_none_and_all_are_done_once_mended(bad, good, together):
    failing_work._failures.clear()
    due, broken, tries = list(range(bad + good)), set(range(bad)), Counter()

    def act(records):
        tries.update(records)
        if broken.intersection(records):
            raise ValueError
        for each in records:
            due.remove(each)

    def sweep_times(count):
        for _ in range(count):
            if together:
                run_together("step", act, list(due), 200)
            else:
                run_each("step", lambda record: act([record]), list(due))

    with pytest.MonkeyPatch.context() as quiet:
        quiet.setattr(failing_work.logger, "disabled", True)
        sweep_times(5)
        assert set(due) == broken
        tries.clear()
        sweep_times(3)
        # A few in each sweep, and they take turns.
        assert tries.total() == 3 * min(bad, 10) and len(tries) == min(bad, 30)
        broken.clear()
        sweep_times(4)
    assert due == failing_steps() == []
