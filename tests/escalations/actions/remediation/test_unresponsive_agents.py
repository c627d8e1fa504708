"""An agent that never answers holds few of a worker's threads, and nobody's place in the line."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import islice
from uuid import UUID

import pytest
from django.db import connection

from escalations.actions.remediation import deliveries
from escalations.models import Delivery
from loose_ends.core import outbound
from loose_ends.core.outbound.thread_limits import MAX_CALLS_PER_AGENT, CallLimits
from tests.support.installation import PATIENCE
from tests.support.world import World, handoff

DEAD, ALIVE = "http://127.0.0.1/dead", "http://127.0.0.1/alive"


@pytest.fixture
def woken(monkeypatch):
    """The ids that were sent to the broker."""
    ids = []
    monkeypatch.setattr(deliveries, "_call_limits", CallLimits())
    monkeypatch.setattr(deliveries, "wake", lambda task, delivery_id: ids.append(UUID(delivery_id)))
    return ids


def owe_callbacks(world, name, url, count):
    agent = world.add_agent(name, callback_url=url)
    for _ in range(count):
        world.reviewer.do(agent.hand_over(handoff()), "close", outcome="unknown", revision=1, reason="Gone")
    return list(Delivery.objects.filter(agent=agent.record).order_by("pk").values_list("pk", flat=True))


def enter(limits, stack, agent_id, times):
    return sum(stack.enter_context(limits.taking_slot(agent_id)) for _ in range(times))


def test_a_callback_goes_out_while_every_call_to_a_dead_agent_still_hangs(
    transactional_db, woken, monkeypatch
):
    monkeypatch.setattr("loose_ends.core.celery._enqueue", lambda *wake_up: None)
    world, threads, over = World(), MAX_CALLS_PER_AGENT + 1, threading.Event()
    backlog = owe_callbacks(world, "dead", DEAD, 2 * threads)
    [other] = owe_callbacks(world, "alive", ALIVE, 1)

    def post(url, body, headers):
        if url == ALIVE:
            return outbound.Answer(204)
        over.wait()
        return outbound.Answer(error="No answer.")

    def task(delivery_id):
        try:
            deliveries.deliver(delivery_id)
        finally:
            connection.close()

    monkeypatch.setattr(outbound, "post", post)
    with ThreadPoolExecutor(threads) as worker:
        try:
            tasks = [worker.submit(task, each) for each in [*backlog, other]]
            for ended in islice(as_completed(tasks, PATIENCE), len(tasks) - MAX_CALLS_PER_AGENT):
                ended.result()
            assert Delivery.objects.get(state="delivered").pk == other
        finally:
            over.set()
    assert Delivery.objects.filter(pk__in=backlog, tries=1).count() == MAX_CALLS_PER_AGENT
    assert not Delivery.objects.filter(pk__in=backlog, tries=0).exclude(woken_at=None).exists()


def test_the_sweep_wakes_a_few_of_each_agent_however_long_the_oldest_backlog(world, woken):
    backlog = owe_callbacks(world, "dead", DEAD, MAX_CALLS_PER_AGENT + 3)
    world.wait(1, sweeping=False)
    [other] = owe_callbacks(world, "alive", ALIVE, 1)
    world.wait(5)
    assert other in woken and len(set(woken) & set(backlog)) == MAX_CALLS_PER_AGENT


def test_the_sweep_wakes_one_callback_of_an_agent_that_does_not_answer(world, woken, monkeypatch):
    monkeypatch.setattr(outbound, "post", lambda *request: outbound.Answer(error="No answer."))
    deliveries.deliver(owe_callbacks(world, "dead", DEAD, 4)[0])
    world.wait(5)
    assert len(woken) == 1


@pytest.mark.parametrize(("status", "tried"), [(204, 3), (500, 3), (None, 1)])
def test_each_answer_wakes_the_agents_next_callback(world, woken, monkeypatch, status, tried):
    monkeypatch.setattr(outbound, "post", lambda *request: outbound.Answer(status))
    woken.append(owe_callbacks(world, "busy", ALIVE, 3)[0])
    Delivery.objects.update(woken_at=None)
    for delivery_id in woken:
        deliveries.deliver(delivery_id)
    assert Delivery.objects.filter(tries=1).count() == len(woken) == tried


def test_a_silent_agent_has_one_call_at_a_time_until_it_answers():
    limits = CallLimits()
    for answered, calls in [(False, 1), (True, MAX_CALLS_PER_AGENT)]:
        limits.record_response(1, answered=answered)
        with ExitStack() as stack:
            assert enter(limits, stack, 1, 100) == calls


def test_many_slow_and_silent_agents_leave_threads_for_the_others(settings):
    limits = CallLimits()
    with ExitStack() as stack:
        for silent in range(100, 200):
            limits.record_response(silent, answered=False)
        held = sum(enter(limits, stack, agent_id, 100) for agent_id in [1, 2, 3, *range(100, 200)])
        assert held <= settings.WORKER_THREADS - 15  # Notifications can take ten more.
        assert enter(limits, stack, 4, 1) == 1
