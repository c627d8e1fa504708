"""Temporal's cancellation and options hold, and an activity runs only as the reviewer saw it."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.worker import Worker

from loose_ends_client import Budget, NotSent
from loose_ends_client.runtimes import current_call
from loose_ends_client.runtimes.temporal import Declined, execute_activity
from tests.client.runtimes.desks import ledger
from tests.support.installation import wait_until

pytestmark = pytest.mark.full


@pytest.fixture
def desk(desk_for):
    return desk_for("temporal")


@workflow.defn(sandboxed=False)
class Calling:
    @workflow.run
    async def run(self, plan: dict[str, Any]) -> str:
        options = {
            "start_to_close_timeout": timedelta(seconds=plan.get("seconds", 60)),
            "heartbeat_timeout": plan.get("heartbeat") and timedelta(seconds=plan["heartbeat"]),
            "retry_policy": RetryPolicy(timedelta(milliseconds=50), **plan.get("retry", {})),
        }
        execute = workflow.execute_activity if plan.get("is_plain") else execute_activity
        told = []
        for _ in range(plan.get("times", 1)):
            try:
                told.append(str(await execute("pay", args=plan.get("args", []), **options)))
            except Declined as declined:
                told.append(declined.message)
        return " | ".join(told)


def start(desk, pay, *, has_plugin=True, flow=Calling, **plan):
    async def work():
        plugins, queue = [desk.runs.plugin()] * has_plugin, desk.example.QUEUE
        with ThreadPoolExecutor(100) as pool:
            options = {"workflows": [flow], "activities": [pay], "activity_executor": pool}
            await Worker(desk.temporal, task_queue=queue, plugins=plugins, **options).run()

    desk.start_worker(work)
    once = {"id": desk.id, "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE}
    desk.wait(desk.temporal.start_workflow(flow.run, plan, task_queue=desk.example.QUEUE, **once))


def status(desk):
    return desk.wait(desk.workflow.describe()).status.name


@pytest.mark.parametrize("is_sync", [False, True])
def test_a_cancellation_reaches_the_activity(desk, is_sync):
    seen = []

    async def in_loop():
        seen.append("began")
        for _ in range(600):
            activity.heartbeat()
            await asyncio.sleep(0.05)
        desk.shop._record("charge")

    def in_thread():
        seen.append("began")
        for _ in range(600):
            activity.heartbeat()
            time.sleep(0.05)
        desk.shop._record("charge")

    pay = activity.defn(name="pay")(in_thread if is_sync else in_loop)
    start(desk, desk.runs.guard(pay, check=lambda call: None, budget=Budget(seconds=0)), heartbeat=1)
    wait_until(lambda: seen)
    desk.wait(desk.workflow.cancel())
    handoff = desk.next_handoff(1)
    assert (handoff["reason"], status(desk), seen, ledger()) == ("unknown_outcome", "CANCELED", ["began"], [])


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
def test_no_try_begins_after_a_cancellation(desk, ending):
    tries, ended = [], []

    @activity.defn
    async def pay():
        tries.append(1)
        if len(tries) > 1:
            desk.shop._record("charge")
        await getattr(desk.workflow, ending)()
        while (await desk.workflow.describe()).status.name == "RUNNING":
            await asyncio.sleep(0.02)
        ended.append(1)
        raise NotSent("No connection")

    start(desk, desk.runs.guard(pay))
    wait_until(lambda: ended and not list(desk.client._runner.backend.journal.unfinished()))
    assert (len(tries), ledger(), desk.fake.handoffs) == (1, [], [])


@pytest.mark.parametrize(("declared", "given"), [({}, 600), ({"timeout": 90}, 90), ({"timeout": 900}, 600)])
def test_a_try_has_the_activitys_own_timeout(desk, declared, given):
    @activity.defn
    async def pay():
        return current_call().timeout

    start(desk, desk.runs.guard(pay, **declared), seconds=600)
    assert float(desk.told()) == given


def test_the_guard_makes_no_more_tries_than_the_retry_policy_allows(desk):
    tries = []

    @activity.defn
    async def pay():
        tries.append(1)
        raise NotSent("No connection")

    start(desk, desk.runs.guard(pay), retry={"maximum_attempts": 2})
    assert (desk.next_handoff(1)["reason"], len(tries)) == ("retries_exhausted", 2)


@pytest.mark.parametrize("error", [ApplicationError("No", non_retryable=True), KeyError("No")])
def test_an_error_that_is_not_retryable_is_not_retried(desk, error):
    tries = []

    @activity.defn
    async def pay():
        tries.append(1)
        raise error

    guarded = desk.runs.guard(pay, check=lambda call: None)
    start(desk, guarded, retry={"non_retryable_error_types": ["KeyError"]})
    assert ("retry policy" in desk.told(), len(tries)) == (True, 1)


def test_a_try_after_a_timeout_belongs_to_temporals_next_attempt(desk):
    attempts = []

    @activity.defn
    async def pay():
        attempts.append(activity.info().attempt)
        if len(attempts) == 1:
            await asyncio.Event().wait()
        desk.shop._record("charge")
        return "paid"

    def find(call):
        while desk.wait(desk.workflow.describe()).raw_description.pending_activities[0].attempt == 1:
            time.sleep(0.02)
        return bool(ledger())

    start(desk, desk.runs.guard(pay, check=find), seconds=2)
    assert (desk.told(), ledger(), attempts[-1] > 1) == ("paid", ["charge"], True)


def test_an_approved_activity_may_outlast_the_update(desk):
    resume, has_given_up = desk.runs._resume, threading.Event()

    @activity.defn
    async def pay():
        await asyncio.to_thread(has_given_up.wait, 60)
        desk.shop._record("charge")

    desk.runs._resume = lambda resumption: resume(resumption) or has_given_up.set()
    desk.runs._update_seconds = 4
    start(desk, desk.runs.guard(pay, needs_approval=True))
    desk.next_handoff(1)
    assert (desk.decide("approve").outcome, ledger()) == ("reported", ["charge"])


@dataclass
class Payment:
    order: str
    cents: int

    def __post_init__(self):
        self.cents *= 100


def test_a_default_is_shown_and_can_be_edited(desk):
    @activity.defn
    async def pay(order: str, cents: int = 50000):
        return desk.shop.refund(order, cents)

    start(desk, desk.runs.guard(pay, needs_approval=True, editable=["cents"]), args=["7"])
    [action] = desk.next_handoff(1)["paused_actions"]
    assert action["input"] == {"order": "7", "cents": 50000}
    desk.decide("approve", edits={action["id"]: {"cents": 40}})
    assert ledger() == ["refund 7 40"]


def test_an_edit_is_not_converted_again(desk):
    @activity.defn
    async def pay(payment: Payment):
        return desk.shop.refund(payment.order, payment.cents)

    start(
        desk,
        desk.runs.guard(pay, needs_approval=True, editable=["cents"]),
        args=[{"order": "7", "cents": 40}],
    )
    [action] = desk.next_handoff(1)["paused_actions"]
    assert action["input"] == {"order": "7", "cents": 4000}
    desk.decide("approve", edits={action["id"]: {"cents": 3100}})
    assert ledger() == ["refund 7 3100"]


@pytest.mark.parametrize("way", ["without the plugin", "inside another", "inside a guarded one"])
def test_a_guarded_activity_does_not_run_outside_its_guard(desk, way):
    @activity.defn(name="pay")
    async def delegate():
        return await desk.example.refund("7", 40)

    @activity.defn
    async def pay():
        desk.shop._record("charge")

    if way == "inside a guarded one":
        start(desk, delegate)
        assert "refund is guarded" in desk.next_handoff(1)["summary"]
    else:
        is_direct = way == "without the plugin"
        start(desk, desk.runs.guard(pay) if is_direct else delegate, has_plugin=not is_direct, is_plain=True)
        with pytest.raises(WorkflowFailureError) as failure:
            desk.told()
        assert "is guarded" in str(failure.value.cause.cause)
    assert ledger() == []


@pytest.mark.parametrize("times", [6, 1000])
def test_a_workflow_that_repeats_a_rejected_call_is_refused_and_then_stopped(desk, times):
    @activity.defn
    async def pay():
        desk.shop._record("charge")

    start(desk, desk.runs.guard(pay, needs_approval=True), times=times)
    desk.next_handoff(1)
    desk.decide("reject")
    assert "Their reason: Because" in desk.next_handoff(2)["summary"]
    desk.decide("reject")
    wait_until(lambda: status(desk) != "RUNNING")
    assert status(desk) == ("COMPLETED" if times == 6 else "TERMINATED")
    assert (len(desk.fake.handoffs), ledger()) == (2, [])


@workflow.defn(sandboxed=False)
class OneId:
    @workflow.run
    async def run(self, plan: dict[str, Any]) -> None:
        options = {"activity_id": "same", "start_to_close_timeout": timedelta(minutes=1)}
        for cents in 1, 9000:
            await workflow.execute_activity("pay", cents, **options)


def test_the_second_activity_with_one_id_is_refused(desk):
    @activity.defn
    async def pay(cents: int):
        return desk.shop.refund("7", cents)

    start(desk, desk.runs.guard(pay), flow=OneId)
    with pytest.raises(WorkflowFailureError) as failure:
        desk.told()
    assert ("id was already used" in str(failure.value.cause.cause), ledger()) == (True, ["refund 7 1"])


def test_the_workflows_id_serves_as_the_request_id(desk):
    @activity.defn
    async def pay():
        desk.shop._record("charge")

    start(desk, desk.runs.guard(pay))
    desk.told()
    with pytest.raises(WorkflowAlreadyStartedError):
        start(desk, pay)
    assert ledger() == ["charge"]
