"""The ways in which Temporal runs an activity twice, or lands a decision on the wrong run."""

import asyncio
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import RetryPolicy
from temporalio.worker import Replayer, Worker

from loose_ends_client import Budget, Rejected
from loose_ends_client.runtimes.temporal import execute_activity
from loose_ends_client.runtimes.temporal_workflow import RESUME
from tests.client.runtimes.desks import ledger, paused
from tests.support.installation import wait_until


@pytest.fixture
def desk(desk_for):
    return desk_for("temporal")


@dataclass
class Payment:
    order: str
    cents: int


@workflow.defn(sandboxed=False)
class Pay:
    @workflow.run
    async def run(self, tries: int) -> str:
        receipt = await execute_activity(
            "pay",
            Payment("7", 500),
            result_type=Payment,
            start_to_close_timeout=timedelta(seconds=1),
            retry_policy=RetryPolicy(timedelta(milliseconds=50), maximum_attempts=tries),
        )
        return repr(receipt)


def start_paying(desk, pay, tries=0):
    async def work():
        options = {"workflows": [Pay], "activities": [pay], "plugins": [desk.runs.plugin()]}
        await Worker(desk.temporal, task_queue=desk.example.QUEUE, **options).run()

    desk.start_worker(work)
    desk.wait(desk.temporal.start_workflow(Pay.run, tries, id=desk.id, task_queue=desk.example.QUEUE))


def slow(desk):
    @activity.defn
    async def pay(payment: Payment) -> Payment:
        desk.shop._record("charge")
        await asyncio.sleep(2.5)
        raise TimeoutError

    return pay


def test_an_activity_that_outlasts_its_timeout_commits_once(desk):
    pay = desk.runs.guard(slow(desk), check=lambda call: ledger() and call.input, budget=Budget(seconds=0))
    start_paying(desk, pay)
    assert (desk.told(), ledger(), desk.fake.handoffs) == ("Payment(order='7', cents=500)", ["charge"], [])


def test_one_that_temporal_gives_up_on_goes_to_a_person(desk):
    start_paying(desk, desk.runs.guard(slow(desk)), tries=1)
    handoff = desk.next_handoff(1)
    desk.fake.check(handoff["failed_step"], "present")
    wait_until(lambda: desk.decide("confirm").outcome == "reported")
    assert (desk.told(), ledger()) == ("None", ["charge"])


def test_a_retry_that_this_journal_never_saw_is_taken_to_have_written(desk):
    store, calls = desk.runs._store, []
    find_call = store.find_call

    @activity.defn
    async def pay(payment: Payment) -> Payment:
        calls.append(payment)
        return payment

    def down_once(handle):
        store.find_call = find_call
        raise OSError("This worker has lost its disk")

    store.find_call = down_once
    start_paying(desk, desk.runs.guard(pay))
    assert (desk.next_handoff(1)["reason"], calls) == ("unknown_outcome", [])


def test_a_field_of_a_dataclass_is_edited(desk):
    @activity.defn
    async def pay(payment: Payment) -> Payment:
        return Payment(payment.order, payment.cents + 1)

    start_paying(desk, desk.runs.guard(pay, needs_approval=True, editable=["cents"]))
    desk.decide("approve", edits={paused(desk.next_handoff(1))["7"]: {"cents": 39}})
    assert desk.told() == "Payment(order='7', cents=40)"


def test_a_definite_failure_is_raised_in_the_workflow(desk):
    desk.fail_once("charge", Rejected("Card declined"), applied=False)
    desk.start_worker()
    desk.wait(desk.example.start(desk.id, "charge 7 500"))
    assert ("Card declined" in desk.told(), desk.fake.handoffs) == (True, [])


def test_the_update_has_the_remediations_id_and_no_power_of_its_own(desk):
    handoff = desk.start("refund 7 40; refund 8 1")
    handles = desk.client._runner.backend.read(handoff["key"]).kept["calls"]
    desk.wait(desk.workflow.execute_update(RESUME, handles, id="from-elsewhere"))
    assert ledger() == []
    remediation = desk.decide("approve").data["remediation"]["id"]
    desk.next_handoff(2)
    desk.wait(desk.workflow.execute_update(RESUME, handles, id=remediation))
    with pytest.raises(WorkflowUpdateFailedError):
        desk.wait(desk.workflow.execute_update(RESUME, handles, id="another"))
    assert (ledger(), len(desk.fake.handoffs)) == (["refund 7 40"], 2)


def test_an_old_decision_does_not_land_on_a_new_run(desk):
    old = desk.start("refund 7 40")
    desk.wait(desk.workflow.terminate())
    desk.start("refund 7 40")
    assert desk.decide("approve", key=old["key"]).state == "open"
    assert ("moved on" in desk.results[-1]["detail"], ledger()) == (True, [])
    assert desk.decide("abort", key=old["key"]).outcome == "aborted"
    assert not desk.is_stopped()


def test_an_update_that_lands_after_its_caller_gave_up_runs_nothing(desk):
    desk.start("refund 7 40")
    desk.stop_worker()
    desk.runs._update_seconds = 0.5
    failed = desk.decide("approve")
    assert (failed.state, failed.data["verdict"]["reason"]) == ("open", "never_applied")
    desk.start_worker()
    handles = desk.client._runner.backend.read(failed.key).kept["calls"]
    desk.wait(desk.workflow.execute_update(RESUME, handles, id=failed.data["remediation"]["id"]))
    assert ledger() == []
    desk.runs._update_seconds = 60
    assert desk.decide("approve").outcome == "reported"
    assert (ledger(), len(desk.fake.handoffs)) == (["refund 7 40"], 1)


@workflow.defn(sandboxed=False)
class Branches:
    is_due = False

    @workflow.signal
    def fall_due(self) -> None:
        self.is_due = True

    @workflow.run
    async def run(self) -> None:
        options = {"start_to_close_timeout": timedelta(minutes=1)}

        async def charge_when_due():
            await workflow.wait_condition(lambda: self.is_due)
            await execute_activity("charge", "8", 500, **options)

        await asyncio.gather(execute_activity("refund", "7", 40, **options), charge_when_due())


def test_another_branch_does_not_write_after_a_closing(desk):
    async def work():
        activities = [desk.example.charge, desk.example.refund]
        options = {"workflows": [Branches], "activities": activities, "plugins": [desk.runs.plugin()]}
        await Worker(desk.temporal, task_queue=desk.example.QUEUE, **options).run()

    desk.start_worker(work)
    desk.wait(desk.temporal.start_workflow(Branches.run, id=desk.id, task_queue=desk.example.QUEUE))
    desk.next_handoff(1)
    desk.fake.close()
    desk.wait(desk.workflow.signal(Branches.fall_due))
    wait_until(lambda: ledger() or desk.is_stopped())
    assert ledger() == []


def test_the_history_replays(desk):
    ids = paused(desk.start("refund 7 40, refund 8 1"))
    desk.decide("approve", edits={ids["8"]: False})
    desk.told()

    async def replay():
        workflows = [sys.modules["temporal_workflows"].Billing]
        replayer = Replayer(workflows=workflows, plugins=[desk.runs.plugin()])
        return await replayer.replay_workflow(await desk.workflow.fetch_history())

    assert desk.wait(replay()).replay_failure is None
    assert (ledger(), len(desk.fake.handoffs)) == (["refund 7 40"], 1)
