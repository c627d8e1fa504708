"""A job, or a saved call, reaches a replica whose journal has never seen it."""

import importlib
import sys
from contextlib import contextmanager

import pytest

from loose_ends_client import NotSent, Unreachable, UsageError
from tests.client.machines import Machine, lost_in_a_restore
from tests.client.runtimes.desks import WITH_MODELS, ledger


class Replica:
    """The example on a machine of its own. LangGraph's checkpoints are shared."""

    def __init__(self, world, runtime):
        sys.modules.pop(f"{runtime}_agent", None)
        self.runtime, self.machine = runtime, Machine(world)
        self.example = importlib.import_module(f"{runtime}_agent")
        runner, started = self.example.loose_ends._runner, self.machine.start()._runner
        runner.backend, runner.outbox = started.backend, started.outbox
        self.runs, self.poll = self.example.runs, self.example.loose_ends.poll
        sys.modules.pop(f"{runtime}_agent")

    def run(self, prompt, job="job-1"):
        given = {"messages": [("user", prompt)]} if self.runtime == "langgraph" else prompt
        return self.runs.run("run", given, request_id=job)


@pytest.fixture
def charging(monkeypatch):
    """The example's shop answers."""
    shop = importlib.import_module("shop")

    def charge(order, cents):
        shop._record(f"charge {order} {cents}")
        return {"id": f"ch_{order}"}

    monkeypatch.setattr(shop, "charge", charge)
    monkeypatch.setattr(shop, "find_charge", lambda order: {"id": "ch"} if ledger() else None)


@pytest.fixture(params=WITH_MODELS)
def replica(request, world, charging):
    return lambda: Replica(world, request.param)


def only_case(world):
    [case] = world.agent.get("/escalations")["items"]
    return case


def test_a_job_delivered_again_follows_the_first_replicas_run(world, replica):
    a, b, prompt = replica(), replica(), "refund 7 90"
    first, again = a.run(prompt), b.run(prompt)
    assert (again.status, again.is_repeat) == ("escalated", True)
    assert again.escalations[0].id == first.escalations[0].id
    world.reviewer.decide(only_case(world), "approve")
    assert (b.poll(), a.poll()) == (0, 1)
    assert b.run(prompt).status == "finished"

    assert [each.run("charge 8 5", "job-2").status for each in (a, b)] == ["finished"] * 2
    with pytest.raises(UsageError, match="another value of input"):
        b.run("charge 8 6", "job-2")
    assert ledger() == ["refund 7 90", "charge 8 5"]


def test_a_job_that_a_restore_has_forgotten_is_found_by_its_check(world, replica):
    with lost_in_a_restore():
        assert replica().run("charge 8 5").status == "finished"
    assert (replica().run("charge 8 5").status, ledger()) == ("escalated", ["charge 8 5"])


@contextmanager
def disk_lost_after_a_charge(desk):
    """The process can save nothing once the money is taken, so its run ends there."""
    journal = desk.client._runner.backend.journal

    def write(*given, write=journal.write, **more):
        if ledger():
            raise OSError("The disk is gone.")
        write(*given, **more)

    journal.write = write
    with pytest.raises(Exception, match="The disk is gone"):
        yield


def run(desk, prompt, **more):
    given = {"messages": [("user", prompt)]} if desk.name == "langgraph" else prompt
    return desk.runs.run(desk.id, given, **more)


@pytest.mark.parametrize("runtime", WITH_MODELS)
def test_after_a_crash_the_next_replica_doubts_each_call_and_carries_out_the_decision(
    desk_for, charging, runtime
):
    desk = desk_for(runtime)
    with disk_lost_after_a_charge(desk):
        run(desk, "charge 7 500", request_id="job-1")
    desk.fake.advance(300)
    with desk.fake.another_replica():
        assert run(desk, "charge 7 500", request_id="job-1").status == "escalated"
        with desk.fake.another_replica():
            assert run(desk, "charge 7 500", request_id="job-1").is_repeat
        assert desk.decide("confirm").state == "closed"
    with desk.fake.another_replica():
        assert run(desk, "charge 7 500", request_id="job-1").status == "finished"
    assert (len(desk.fake.handoffs), ledger()) == (1, ["charge 7 500"])


@pytest.mark.parametrize("is_found", [True, False])
def test_a_call_saved_by_langgraph_is_not_made_again_by_another_journal(desk_for, charging, is_found):
    desk = desk_for("langgraph")
    with disk_lost_after_a_charge(desk):
        run(desk, "charge 7 500")
    if not is_found:
        desk.change("find_charge", lambda order: None)
    with desk.fake.another_replica():
        assert desk.runs.resume(desk.id).status == ("finished" if is_found else "escalated")
    assert ledger() == ["charge 7 500"]


def test_a_call_that_is_with_a_person_is_left_to_its_own_journal(desk_for):
    desk = desk_for("langgraph")
    desk.start("charge 7 500")
    with desk.fake.another_replica():
        assert [each.id for each in desk.runs.resume(desk.id).escalations] == [desk.fake.escalation().id]
    desk.decide("verify")
    desk.decide("confirm")
    assert desk.told() and (len(desk.fake.handoffs), ledger()) == (1, ["charge 7 500"])


@pytest.fixture
def after_a_skip(desk_for, charging):
    """A reviewer has decided against a charge, so this journal holds the same charge for approval."""

    def offline(order, cents):
        raise NotSent

    desk = desk_for("langgraph")
    charge = desk.shop.charge
    desk.change("charge", offline)
    desk.start("charge 7 500")
    desk.decide("skip")
    desk.change("charge", charge)
    return desk


def test_a_call_held_after_a_skip_is_not_run_by_another_journal(after_a_skip):
    desk = after_a_skip
    assert desk.start("charge 7 500")["reason"] == "approval_required"
    with desk.fake.another_replica():
        assert (desk.runs.resume(desk.id).status, ledger()) == ("escalated", [])
    desk.decide("approve")
    assert ledger() == ["charge 7 500"]


def test_a_call_held_after_a_skip_is_in_doubt_if_another_journal_had_it_first(after_a_skip):
    desk = after_a_skip
    with desk.fake.another_replica(), disk_lost_after_a_charge(desk):
        run(desk, "charge 7 500")
    desk.fake.advance(300)
    desk.change("find_charge", lambda order: None)
    assert desk.runs.resume(desk.id).status == "escalated"
    assert (desk.fake.handoffs[-1]["reason"], ledger()) == ("unknown_outcome", ["charge 7 500"])


@pytest.mark.parametrize("job", ["job-1", None])
def test_with_claims_required_an_outage_ends_the_run(desk_for, charging, monkeypatch, job):
    monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "required")
    desk = desk_for("langgraph")
    with desk.fake.outage(), pytest.raises(Unreachable):
        run(desk, "charge 7 500; charge 7 500", request_id=job)
    assert ledger() == []
