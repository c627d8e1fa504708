import asyncio
import os

import shop
import terminal
from temporal_workflows import Billing
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from loose_ends_client import Budget, LooseEnds
from loose_ends_client.runtimes.temporal import TemporalRuns

QUEUE = os.environ.get("TEMPORAL_TASK_QUEUE", "billing")


@activity.defn
async def charge(order: str, cents: int) -> dict:
    return shop.charge(order, cents)


@activity.defn
async def refund(order: str, cents: int) -> dict:
    return shop.refund(order, cents)


async def connect():
    return await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))


loose_ends = LooseEnds()
runs = TemporalRuns(loose_ends, "billing", connect)
runs.guard(charge, check=lambda call: shop.find_charge(call.input["order"]), budget=Budget(seconds=0))
runs.guard(refund, needs_approval=True, editable=["cents"])


async def work():
    options = {"workflows": [Billing], "activities": [charge, refund], "plugins": [runs.plugin()]}
    await Worker(await connect(), task_queue=QUEUE, **options).run()


async def start(workflow_id, prompt):
    client = await connect()
    return (await client.start_workflow(Billing.run, prompt, id=workflow_id, task_queue=QUEUE)).id


if __name__ == "__main__":
    terminal.main(loose_ends, lambda *given: asyncio.run(start(*given)), lambda: asyncio.run(work()))
