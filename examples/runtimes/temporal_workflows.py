import asyncio
from datetime import timedelta

import script
from temporalio import workflow

from loose_ends_client.runtimes.temporal import Declined, execute_activity


@workflow.defn
class Billing:
    @workflow.run
    async def run(self, prompt: str) -> str:
        told = []
        for turn in script.turns(prompt):
            told += await asyncio.gather(*(self.call(tool, **arguments) for tool, arguments in turn))
        return " | ".join(told)

    async def call(self, tool, order, cents):
        try:
            return str(
                await execute_activity(tool, order, cents, start_to_close_timeout=timedelta(minutes=1))
            )
        except Declined as declined:
            return declined.message
