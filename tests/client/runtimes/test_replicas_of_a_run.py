"""With one journal in PostgreSQL, another replica resumes a run. Pruning repeats none of its calls."""

import importlib
import sys
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from loose_ends_client.journal import open_journal
from tests.client.machines import Machine
from tests.client.runtimes.desks import WITH_MODELS, ledger


@pytest.fixture(params=WITH_MODELS)
def replica(request, world, journal_url):
    """Loads the example afresh, on another machine. LangGraph's checkpoints are shared too."""
    name, boots = f"{request.param}_agent", iter(range(100))
    with ExitStack() as stack:

        def load():
            sys.modules.pop(name, None)
            example = importlib.import_module(name)
            machine = Machine(world, journal=stack.enter_context(closing(open_journal(journal_url))))
            machine.boots = next(boots)
            runner, started = example.loose_ends._runner, machine.start()._runner
            runner.backend, runner.outbox = started.backend, started.outbox
            return example

        yield load
    sys.modules.pop(name, None)


def test_another_replica_carries_out_the_decision_and_a_third_prunes_the_calls(world, replica):
    [escalation] = replica().start("run", "refund 7 7654321").escalations
    assert replica().loose_ends.prune(timedelta(0)) == 0
    world.reviewer.decide({"id": escalation.id}, "approve")
    assert [replica().loose_ends.poll() for _ in range(2)] == [1, 0]
    assert ledger() == ["refund 7 7654321"]

    world.wait(60, sweeping=False)
    client = replica().loose_ends
    assert [client.prune(timedelta(0)) for _ in range(2)] == [2, 0]
    journal = client._runner.backend.journal
    assert [key for key in journal.all_keys() if "7654321" in journal.read(key)] == []
    assert replica().start("run", "refund 8 1").status == "escalated"
    assert ledger() == ["refund 7 7654321"]
