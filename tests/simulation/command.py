"""The command line, and the processes among which it shares the seeds."""

import argparse
import gc
import io
import multiprocessing
import secrets
import signal
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from itertools import count, takewhile

import django
from django.conf import settings
from django.db import connection

from tests.simulation.history import History
from tests.simulation.memory_server import MemoryServer
from tests.simulation.real_server import RealServer
from tests.simulation.removals import LOOKUP_REMOVALS, PERMIT_REMOVALS, REMOVALS
from tests.support.migrated import use_migrated_template
from tests.support.world import World

_MOST_SEEDS_SHOWN = 20
_SAFEGUARDS = REMOVALS | PERMIT_REMOVALS | LOOKUP_REMOVALS


@dataclass
class Tally:
    played: int = 0
    reached: Counter = field(default_factory=Counter)
    violations: dict[int, str] = field(default_factory=dict)
    first_story: str = ""


def main(arguments=None):
    options = _parser().parse_args(arguments)
    if options.permits or options.without in PERMIT_REMOVALS:
        options.permits, options.back_end = True, "server"
    if options.lookups or options.without in LOOKUP_REMOVALS:
        options.lookups, options.back_end = True, "server"
    if options.replay is not None:
        with _server(options) as server:
            history = History(
                options.replay, server, uses_permits=options.permits, uses_lookups=options.lookups
            ).play()
        print(history.story())
        return int(bool(history.violation))

    if options.first_seed is None:
        options.first_seed = secrets.randbelow(10**9)
    if options.count is None and options.seconds is None:
        options.seconds = 60
    print(f"Playing seeds from {options.first_seed} on the back end {options.back_end}.", flush=True)
    began = time.monotonic()
    tallies = _in_processes(options) if options.processes > 1 else [_play(options, 0)]
    return _report(options, tallies, time.monotonic() - began)


def _parser():
    parser = argparse.ArgumentParser("python -m tests.simulation", description="See docs/simulation.md.")
    add = parser.add_argument
    add("--back-end", choices=["memory", "server"], default="memory", help="default: memory")
    add("--permits", action="store_true", help="play replicas that ask for permits, on the server")
    add("--lookups", action="store_true", help="give the server a connection to the provider")
    add("--seconds", type=_positive, help="stop after this long (default: 60, unless --count is given)")
    add("--count", type=_positive, help="stop after this many histories")
    add("--first-seed", type=int, help="default: a random one")
    add("--processes", type=_positive, default=1, help="default: 1")
    add("--replay", type=int, metavar="SEED", help="print this one history")
    add("--without", choices=list(_SAFEGUARDS), metavar="SAFEGUARD", help="take one out: see removals.py")
    add("--coverage", action="store_true", help="count the histories that reached each fault and ending")
    return parser


def _positive(text):
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


@contextmanager
def _server(options):
    with _SAFEGUARDS[options.without].applied() if options.without else nullcontext():
        if options.back_end == "memory":
            yield MemoryServer()
            return
        name = connection.settings_dict["NAME"]
        use_migrated_template()
        with redirect_stdout(io.StringIO()):
            connection.creation.create_test_db(verbosity=0, serialize=False)
        try:
            yield RealServer(World())
        finally:
            connection.creation.destroy_test_db(name, verbosity=0)
            if settings.EMBEDDED_DATABASE:
                settings.EMBEDDED_DATABASE.release()


def _in_processes(options):
    """Each process has a database of its own."""
    pool = multiprocessing.get_context("spawn").Pool(options.processes, django.setup)
    playing = pool.starmap_async(_play, [(options, number) for number in range(options.processes)], 1)
    # Ctrl-C reaches the other processes too, and they still report.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return playing.get()
    finally:
        pool.close()
        pool.join()


def _play(options, number):
    tally, interrupts = Tally(), []
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    with _server(options) as server:
        gc.freeze()
        gc.set_threshold(20_000)  # As the product does.
        ends_at = time.monotonic() + (options.seconds or float("inf"))
        end = options.first_seed + (options.count or float("inf"))
        seeds = count(options.first_seed + number, options.processes)
        for seed in takewhile(
            lambda seed: seed < end and time.monotonic() < ends_at and not interrupts, seeds
        ):
            history = History(seed, server, uses_permits=options.permits, uses_lookups=options.lookups).play()
            tally.played += 1
            tally.reached.update(history.reached.keys())
            if history.violation:
                tally.violations[seed] = str(history.violation).strip().splitlines()[-1]
                tally.first_story = tally.first_story or history.story()
    return tally


def _report(options, tallies, seconds):
    played = sum(tally.played for tally in tallies)
    violations = dict(sorted(item for tally in tallies for item in tally.violations.items()))
    if options.coverage:
        for what, times in sorted(sum((tally.reached for tally in tallies), Counter()).items()):
            print(f"{times:>9,}  {what}")
    if violations:
        print(next(tally.first_story for tally in tallies if min(violations) in tally.violations), "\n")
        for seed in list(violations)[:_MOST_SEEDS_SHOWN]:
            print(f"Seed {seed}: {violations[seed]}")
    print(f"Histories: {played:,} in {seconds:,.0f} s. Violations: {len(violations):,}.")
    return int(bool(violations))
