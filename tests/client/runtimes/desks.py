"""An example's agent in this process, with the test as its reviewer."""

import asyncio
import importlib
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

from loose_ends_client.testing import fake_loose_ends
from tests.support.installation import ROOT, wait_until

EXAMPLES = ROOT / "examples" / "runtimes"
WITH_MODELS = ["langgraph", "openai", "pydantic"]
RUNTIMES = [*WITH_MODELS, "temporal"]


def ledger(folder=Path()):
    file = folder / "ledger.txt"
    return file.read_text().splitlines() if file.exists() else []


def paused(handoff):
    """The id of each paused action, by its order number."""
    return {action["input"]["order"]: action["id"] for action in handoff["paused_actions"]}


class Desk(ExitStack):
    def __init__(self, example, monkeypatch):
        super().__init__()
        self.name, self.monkeypatch, self.id, self.resumed = example, monkeypatch, uuid4().hex[:8], []
        self.example = importlib.import_module(f"{example}_agent")
        self.shop, self.runs, self.client = self.example.shop, self.example.runs, self.example.loose_ends
        self.fake = self.enter_context(fake_loose_ends(self.client))
        self.runs._on_resumed = self.resumed.append
        self.results = []
        server = self.client._runner.backend.transport
        request = server.request

        def recording(method, path, body=None):
            if path.endswith("/result"):
                self.results.append(body)
            return request(method, path, body)

        server.request = recording

    def start(self, prompt):
        """Returns the handoff."""
        self.run = self.example.start(self.id, prompt)
        assert self.run.status == "escalated"
        return self.fake.handoffs[-1]

    def decide(self, kind, **more):
        return self.fake.decide(kind, reason="Because", **more)

    def change(self, name, function):
        self.monkeypatch.setattr(self.shop, name, function)

    def fail_once(self, name, error, *, applied):
        def failing(order, cents):
            self.change(
                name, lambda *given: {"id": self.shop._record(f"{name} {given[0]} {given[1]}") or "ok"}
            )
            if applied:
                self.shop._record(f"{name} {order} {cents}")
            raise error

        self.change(name, failing)

    def told(self):
        """What the model had been told when its run finished."""
        assert self.resumed[-1].status == "finished"
        return self.output_of(self.resumed[-1])

    def output_of(self, run):
        if self.name == "langgraph":
            return run.result["messages"][-1].content
        return run.result.final_output if self.name == "openai" else run.result.output

    def next_handoff(self, number):
        return self.fake.handoffs[number - 1]

    def is_stopped(self):
        return self.example.start(self.id, "charge again 1").status == "stopped"


class TemporalDesk(Desk):
    def __init__(self, example, monkeypatch):
        super().__init__(example, monkeypatch)
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        self.callback(self.loop.close)
        self.callback(thread.join)
        self.callback(self.loop.call_soon_threadsafe, self.loop.stop)
        self.temporal = self.wait(self.example.connect())
        self.worker = None
        self.callback(self.stop_worker)

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(timeout=90)

    def start_worker(self, work=None):
        async def begin():
            return asyncio.create_task((work or self.example.work)())

        self.worker = self.worker or self.wait(begin())

    def stop_worker(self):
        async def end(worker):
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker

        if self.worker:
            self.wait(end(self.worker))
        self.worker = None

    def start(self, prompt):
        self.start_worker()
        before = len(self.fake.handoffs)
        self.wait(self.example.start(self.id, prompt))
        return self.next_handoff(before + 1)

    @property
    def workflow(self):
        return self.temporal.get_workflow_handle(self.id)

    def told(self):
        return self.wait(self.workflow.result())

    def next_handoff(self, number):
        wait_until(lambda: len(self.fake.handoffs) >= number, "the handoff", seconds=60)
        handoff = self.fake.handoffs[number - 1]
        # The worker holds the escalation's record until it has noted the answer.
        with self.client._runner.backend.locked(handoff["key"], wait=60):
            return handoff

    def is_stopped(self):
        return self.wait(self.workflow.describe()).status.name == "TERMINATED"
