"""A guarded tool names what it touches, and takes a permit before each try."""

import importlib
import sys

import pytest
from django.db import connections

from loose_ends_client import Budget, UsageError
from tests.client.machines import Killed, Machine
from tests.client.runtimes.desks import WITH_MODELS, ledger
from tests.client.runtimes.setups import Agents, charge_of
from tests.escalations.actions.held_names.asking import ask, end, held, is_turned_away

ORDER = "order:7"


def touching(example, **options):
    """Give the example's charge a name to hold."""
    example.runs._store.tools["charge"] |= {"touches": ["order:{order}"], **options}


@pytest.mark.parametrize("runtime", [*WITH_MODELS, pytest.param("temporal", marks=pytest.mark.full)])
def test_a_call_waits_for_a_name_and_holds_it_while_in_doubt(desk_for, runtime):
    desk = desk_for(runtime)
    touching(desk.example)
    with desk.fake.holding(ORDER):
        assert "Other work held “order:7”" in desk.start("charge 7 500")["summary"]
    assert ledger() == []
    assert desk.decide("retry").state == "open"
    assert list(desk.fake.held_names) == [ORDER]
    desk.decide("verify")
    assert desk.decide("confirm").state == "closed"
    assert desk.told() and (desk.fake.held_names, ledger()) == ({}, ["charge 7 500"])


@pytest.fixture
def process(world, monkeypatch):
    """Starts the example on one machine, against the real API."""
    machine, connection = Machine(world), connections["default"]
    request = world.agent.request

    def in_the_tests_transaction(*given):
        """Tools run in threads of their own."""
        connections["default"] = connection
        return request(*given)

    monkeypatch.setattr(world.agent, "request", in_the_tests_transaction)
    connection.inc_thread_sharing()

    def start(**options):
        sys.modules.pop("langgraph_agent", None)
        example = importlib.import_module("langgraph_agent")
        runner, started = example.loose_ends._runner, machine.start()._runner
        runner.backend, runner.outbox = started.backend, started.outbox
        touching(example, **options)
        return example

    start.machine = machine
    yield start
    connection.dec_thread_sharing()
    sys.modules.pop("langgraph_agent", None)


def cases(world):
    return world.agent.get("/escalations")["items"]


def decide(world, example, *kinds, **more):
    for kind in kinds:
        world.reviewer.decide(cases(world)[0], kind, **more)
        example.loose_ends.poll()


def test_a_doubt_that_the_check_settles_frees_the_name_and_opens_no_case(world, process):
    example = process(budget=Budget(seconds=20))
    assert example.start("run", "charge 7 500").status == "finished"
    world.wait(3600)
    assert (held(world.manager), cases(world), ledger()) == ([], [], ["charge 7 500"])


def test_a_call_in_doubt_keeps_another_agent_away_until_its_case_closes(world, process):
    example, other = process(), world.add_agent("other")
    assert example.start("run", "charge 7 500").status == "escalated"
    world.wait(600)
    assert is_turned_away(other, "refund", touches=[ORDER])
    decide(world, example, "verify", "confirm")
    assert [each["outcome"] for each in cases(world)] == ["reported"]
    ask(other, "refund", "refund", touches=[ORDER])
    assert ledger() == ["charge 7 500"]


def test_an_approved_call_holds_the_names_of_its_edited_arguments_and_so_does_its_undo(world, process):
    undone = []
    example = process(needs_approval=True, editable=["order"], undo=undone.append)
    other = world.add_agent("other")
    example.start("run", "charge 7 500")
    [action] = world.agent.read(cases(world)[0])["paused_actions"]
    permit = ask(other, "first", touches=["order:8"], seconds=900)
    decide(world, example, "approve", edits={action["id"]: {"order": "8"}})
    assert ledger() == []
    end(other, permit)
    decide(world, example, "approve", "verify")
    assert (ledger(), [each[0] for each in held(world.manager)]) == (["charge 8 500"], ["order:8"])
    process.machine.requests.clear()
    decide(world, example, "compensate")
    assert (len(undone), process.machine.requests.count("POST /permits")) == (1, 1)


def test_a_resumed_run_may_use_the_names_of_the_case_that_resumed_it(world, process):
    example = process()
    example.start("run", "charge 7 500; charge 7 20")
    decide(world, example, "verify", "confirm")
    assert [each["outcome"] for each in cases(world)] == ["reported"]
    assert (held(world.manager), ledger()) == ([], ["charge 7 500", "charge 7 20"])


@pytest.mark.parametrize(("seconds_down", "is_retried"), [(1, False), (600, False), (600, True)])
def test_a_killed_call_has_one_case_whoever_opens_it(world, process, monkeypatch, seconds_down, is_retried):
    example, journal = process(), process.machine.journal
    write = journal.write

    def die_after_the_charge(*given, **more):
        if ledger():
            raise Killed
        write(*given, **more)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(journal, "write", die_after_the_charge)
        example.start("run", "charge 7 500")
    world.wait(seconds_down)
    example = process(budget=Budget(seconds=20))
    if is_retried:
        assert example.runs.resume("run").status == "escalated"
    example.loose_ends.poll()
    assert [each["origin"] for each in cases(world)] == ["handoff" if seconds_down == 1 else "silence"]
    assert [each[0] for each in held(world.manager)] == [ORDER]
    decide(world, example, "verify", "confirm")
    world.wait(3600)
    assert [each["outcome"] for each in cases(world)] == ["reported"]
    assert (held(world.manager), ledger()) == ([], ["charge 7 500"])


def charge(order: str, cents: int):
    importlib.import_module("shop")._record(f"charge {order} {cents}")
    return "Charged"


@pytest.mark.parametrize("setup", ["middleware", "openai", "pydantic"])
def test_calls_that_pause_together_are_decided_one_by_one(desk_for, setup):
    agents = Agents(setup, desk_for)
    agents.attach(
        agents.guarded(charge, needs_approval=True, touches=lambda given: f"order:{given['order']}")
    )
    agents.plan("go", [charge_of("7", 1), charge_of("8", 2)])
    assert len(agents.run().escalations) == 2
    for handoff in agents.fake.handoffs:
        assert agents.decide("approve", key=handoff["key"]).state == "closed"
    assert agents.told() and sorted(ledger()) == ["charge 7 1", "charge 8 2"]


def test_names_that_cannot_be_worked_out_stop_the_call(desk_for):
    agents = Agents("middleware", desk_for)
    with pytest.raises(UsageError, match="touches"):
        agents.guarded(charge, touches=[7])
    agents.attach(agents.guarded(charge, touches="order:{order_id}"))
    agents.plan("go", [charge_of("7", 1)])
    assert (agents.run().status, ledger()) == ("escalated", [])
    assert "order_id" in agents.fake.handoffs[0]["summary"]


@pytest.mark.parametrize("outer_names", [["order:{order}"], ["customer:1"]])
def test_a_call_inside_a_guarded_tool_needs_that_tool_to_hold_its_names(desk_for, outer_names):
    agents = Agents("middleware", desk_for)
    inner = agents.guarded(charge, touches="order:{order}")

    def checkout(order: str):
        return inner.invoke({"order": order, "cents": 1})

    agents.attach(agents.guarded(checkout, touches=outer_names))
    agents.plan("go", [("checkout", {"order": "7"})])
    agents.run()
    assert ledger() == (["charge 7 1"] if "order" in outer_names[0] else [])
