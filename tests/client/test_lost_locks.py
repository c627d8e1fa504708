"""Replicas that share a journal in PostgreSQL, where a process can lose its lock and live on."""

import multiprocessing
import os
import signal
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import psutil
import pytest
from django.utils import timezone

from harness.waiting import wait_until
from loose_ends_client import Budget, Busy, LockLost, LooseEnds, SQLiteJournal, UsageError
from loose_ends_client.journal import open_journal
from loose_ends_client.journal_metadata import open_escalations
from loose_ends_client.testing import fake_loose_ends
from loose_ends_client.values import unpack
from tests.client.machines import Killed, Machine, die
from tests.client.sessions import end_sessions
from tests.client.shop import STEPS

TIMEOUT, SETTLE, MARGIN = 60, 1, 5
CHARGE = {"timeout": TIMEOUT, "settle_seconds": SETTLE}


@pytest.fixture
def replica(world, journal_url):
    """Returns another machine, with its own boot and connection."""
    with ExitStack() as stack:
        boots = iter(range(100))

        def machine(**options):
            made = Machine(world, journal=stack.enter_context(closing(open_journal(journal_url))), **options)
            made.boots = next(boots)
            return made

        yield machine


def on_write(shop, name, event):
    """Let `event` happen when the step's action has been called and has not yet written."""
    write = shop.write

    def once(written, call):
        if written == name:
            shop.write = write
            event()
        return write(written, call)

    shop.write = once


def test_any_replica_knows_what_ran_and_carries_out_a_decision(world, replica, shop):
    clients = [replica().start() for _ in range(3)]
    checkouts = [shop.checkout(each, charge={"needs_approval": True}) for each in clients]
    escalation = checkouts[0](1).escalation
    assert checkouts[1](1).escalation.id == escalation.id
    world.reviewer.decide({"id": escalation.id}, "approve")
    assert [each.poll() for each in reversed(clients)] == [1, 0, 0]
    assert ([each(1).status for each in checkouts], shop.effects) == (["completed"] * 3, STEPS)


def test_a_files_records_can_be_imported_and_carried_on(world, replica, shop, tmp_path):
    paused, old = (
        {"charge": {"needs_approval": True}},
        Machine(world, journal=SQLiteJournal(tmp_path / "old")),
    )
    escalation = {"id": shop.checkout(old.start(), **paused)(1).escalation.id}
    old.start(world.other_agent).escalate("theirs", "Another agent's")
    client = (machine := replica()).start()
    checkout = shop.checkout(client, **paused)
    with pytest.raises(UsageError, match="is not the file of another journal"):
        client.import_journal(tmp_path / "misspelt")
    assert [client.import_journal(tmp_path / "old") for _ in range(2)] == [[], []]
    assert (open_escalations(machine.journal), machine.journal.read("theirs")) == (
        {escalation["id"]: "order-1"},
        None,
    )
    world.reviewer.decide(escalation, "approve")
    client.poll()
    assert client.import_journal(tmp_path / "old") == ["order-1"]
    assert (checkout(1).status, shop.effects) == ("completed", STEPS)


@pytest.mark.parametrize(("wall_error", "is_cut_off"), [(0, False), (3600, False), (3600, True)])
def test_an_absence_counts_only_from_the_deadline_of_the_attempt(
    world, replica, shop, monkeypatch, wall_error, is_cut_off
):
    if is_cut_off:
        # A replica that could not renew the claim would hand over instead.
        monkeypatch.setenv("LOOSE_ENDS_CLAIMS", "off")
    first, second, times = replica(), replica(wall_error=wall_error), []
    on_write(shop, "charge", die)
    with pytest.raises(Killed):
        shop.checkout(first.start(), charge=CHARGE)(1)
    began, second.is_cut_off = timezone.now(), is_cut_off
    on_write(shop, "charge", lambda: times.append(timezone.now()))
    client = second.start()
    shop.checkout(client, charge=CHARGE)
    with suppress(Busy):
        client.recover()
    assert shop.effects == STEPS
    assert TIMEOUT + SETTLE + MARGIN <= (times[0] - began).total_seconds() < TIMEOUT + 30


def test_nobody_waits_for_a_deadline_that_has_passed_or_is_far_off(world, replica, shop):
    slow = {"charge": {"timeout": 3600}}
    on_write(shop, "charge", die)
    with pytest.raises(Killed):
        shop.checkout(replica().start(), **slow)(1)
    shop.effects.append("charge")
    checkout = shop.checkout(replica().start(), **slow)
    with pytest.raises(Busy, match="may be writing a step of order-1"):
        checkout(1)
    world.wait(3610, sweeping=False)
    began = timezone.now()
    assert (checkout(1).status, shop.effects) == ("completed", STEPS)
    assert timezone.now() - began < timedelta(seconds=1)


def test_a_holder_whose_connection_is_ended_during_a_write_goes_no_further(replica, shop, journal_url):
    checkout = shop.checkout(replica().start(), charge=CHARGE)
    on_write(shop, "charge", lambda: end_sessions(journal_url))
    with pytest.raises(LockLost):
        checkout(1)
    assert shop.effects == ["reserve", "charge"]
    assert (checkout(1).status, shop.effects) == ("completed", STEPS)


def test_a_decision_whose_runner_lost_its_lock_is_reported_after_the_deadline(
    world, replica, shop, journal_url
):
    first, second = replica().start(), replica().start()
    checkouts = [shop.checkout(each, charge={"needs_approval": True, **CHARGE}) for each in (first, second)]
    escalation = {"id": checkouts[0](1).escalation.id}
    world.reviewer.decide(escalation, "approve")
    on_write(shop, "charge", lambda: (end_sessions(journal_url), die()))
    with pytest.raises(Killed):
        first.poll()
    began = timezone.now()
    second.poll()
    assert timezone.now() - began > timedelta(seconds=TIMEOUT - 3)
    assert world.reviewer.decide(escalation, "approve", 409)["code"] == "unsafe"
    assert shop.effects == ["reserve"]


def guard(client, ledger, timeout, before_write=lambda: None):
    def write(name):
        with ledger.open("a") as file:
            file.write(f"{name} ")

    @client.transaction("order")
    def checkout(tx):
        tx.budget = Budget(seconds=30)
        tx.step(
            "charge",
            lambda _: (before_write(), write("charge")),
            check=lambda _: "charge" in ledger.read_text(),
            timeout=timeout,
            settle_seconds=0,
        )
        tx.step("email", lambda _: write("email"))

    return checkout


@pytest.mark.parametrize("stopped", ["before its action", "inside its action"])
def test_a_stopped_process_that_wakes_without_its_lock_doubles_nothing(
    journal_url, tmp_path, client, stopped
):
    """Before its action it sleeps past the deadline. Inside, it wakes and writes just in time."""
    ledger, is_inside = tmp_path / "ledger", stopped == "inside its action"
    ledger.touch()
    timeout = 300 if is_inside else 1

    def stop():
        os.kill(os.getpid(), signal.SIGSTOP)

    def life():
        own, journal = LooseEnds(), open_journal(journal_url)
        write = journal.write

        def stopping(key, record, *, unfinished):
            write(key, record, unfinished=unfinished)
            if not is_inside and (unpack(record)["guarding"] or {}).get("writing"):
                stop()

        journal.write = stopping
        with fake_loose_ends(own, journal=journal), pytest.raises(LockLost):
            guard(own, ledger, timeout, stop if is_inside else lambda: None)()

    process = multiprocessing.get_context("fork").Process(target=life)

    def wake():
        os.kill(process.pid, signal.SIGCONT)
        process.join()

    process.start()
    try:
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, "it to stop")
        end_sessions(journal_url)
        with closing(open_journal(journal_url)) as journal, fake_loose_ends(client, journal=journal):
            clock, began = client._runner.backend.clock, timezone.now()
            sleep = clock.sleep

            def sleep_and_wake(seconds):
                sleep(seconds)
                if process.is_alive() and clock.local() - began > timedelta(seconds=timeout - 60):
                    wake()

            clock.sleep = sleep_and_wake if is_inside else sleep
            assert guard(client, ledger, timeout)().status == "completed"
        if process.is_alive():
            wait_until(lambda: timezone.now() - began > timedelta(seconds=timeout), "its deadline")
            wake()
        assert (process.exitcode, ledger.read_text().split()) == (0, ["charge", "email"])
    finally:
        process.kill()
