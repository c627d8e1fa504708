"""The fixed quick set, and proof that it is worth running."""

import subprocess
import sys
import warnings
from collections import Counter

import pytest

from loose_ends_client.rules import Kind
from tests.simulation import fates
from tests.simulation.history import History
from tests.simulation.memory_server import MemoryServer
from tests.simulation.real_server import RealServer
from tests.simulation.removals import PERMIT_REMOVALS, REMOVALS
from tests.support.installation import ROOT
from tests.support.sizes import size

pytestmark = pytest.mark.full

# Seed 426 and the safeguards' seeds hold the rarest faults.
IN_MEMORY = sorted({*range(size(small=300, full=700)), 426, *(removal.seed for removal in REMOVALS.values())})
ON_THE_SERVER = range(30)
# A restore loses an approved write in seed 78, and seed 659 skips a step that is in doubt.
# In seed 8692 the order comes again while its undo is in doubt.
WITH_PERMITS = sorted({*range(10), 78, 659, 671, 8692, *(each.seed for each in PERMIT_REMOVALS.values())})
# A search that stops reaching any of these proves nothing about it, however green it is.
FAULTS = [
    *(fate.name for fate in (*fates.FATES, *fates.MISLEADING, *fates.WRONGLY_SAVED, fates.HELD)),
    *("a late landing", "a key replays ok", "a key replays error", "an error that urllib3 returns"),
    *("a blind check", "a lagging check", "a check that fails", "a blind check that a search contradicts"),
    *("a slow clock", "a fast clock", "a stepping clock", "an agent's evidence dated ahead"),
    *("a reviewer's clock ahead", "a reviewer's clock behind"),
    *(f"a crash {when} {what}" for when in ("before", "after") for what in ("a write", "a journal entry")),
    *("a crash in a wait", "a crash before an answer from Loose Ends", "a reboot", "a stalled process"),
    *("Loose Ends out of reach", "a lost answer from Loose Ends", "a refused progress record"),
    *("a restore", "a restore that loses a handoff", "a shared journal", "a rotated token"),
    *("an input too large to send", "a secret in an error", "an outside change"),
    *("an edit", "a drop", "a cancelled decision", "a step on a decision", "an undo on a decision"),
    *("a mistaken present", "a mistaken absent", "a withdrawn check"),
    *("a correction towards caution", "a correction away from caution", "a result without evidence"),
    *("other input than was approved", "an edit that is silently ignored", "a blind retry by the agent"),
    *("a dropped action run anyway", "a finished step run again"),
]
ENDINGS = [
    *(f"decided: {kind}" for kind in Kind),
    *(f"returned: {status}" for status in ("completed", "compensated", "escalated", "closed")),
    *(
        f"closed: {outcome}"
        for outcome in ("verified", "reported", "skipped", "rejected", "aborted", "unknown")
    ),
    *(f"closed: {outcome}" for outcome in ("compensated", "partly_compensated", "compensation_reported")),
]
MET_WITH_PERMITS = [
    *(f"a crash {when} a write" for when in ("before", "after")),
    *("a crash before an answer from Loose Ends", "a stalled process", "a permit that ran out unused"),
    *(
        "a lost answer",
        "a late landing",
        "a lost answer from Loose Ends",
        "a restore",
        "a retention that ends",
    ),
    *(
        f"asked: {code}"
        for code in ("input_differs", "already_applied", "escalated", "in_progress", "in_doubt")
    ),
    *("other work: conflict", "other work: 201", "a step on a decision", "closed: resumed"),
]
MOST_SEEDS_TRIED = 30_000
MOST_SEEDS_TRIED_WITH_PERMITS = 1000


@pytest.fixture
def server(world):
    return RealServer(world)


def play(seeds, server, **options):
    histories = [History(seed, server, **options).play() for seed in seeds]
    for history in histories:
        assert not history.violation, history.story()
    return histories


def unreached(histories, wanted):
    reached = sum((history.reached for history in histories), Counter())
    return [each for each in wanted if not reached[each]]


def test_the_quick_set_in_memory_meets_every_fault_and_ending_with_no_violation():
    assert unreached(play(IN_MEMORY, MemoryServer()), [*FAULTS, *ENDINGS]) == []


def test_the_quick_set_on_the_server_has_no_violation_and_the_same_ledgers_as_in_memory(server):
    histories = play(ON_THE_SERVER, server)
    wanted = ["a restore", "a restore that loses a handoff", "an edit", "a withdrawn check", "a reboot"]
    assert unreached(histories, [*wanted, "closed: verified", "closed: compensated"]) == []
    # Only the server escalates an agent's silence.
    for real in (each for each in histories if "progress records" not in each.order.troubles):
        fake = History(real.seed, MemoryServer()).play()
        assert real.lines("ledger") == fake.lines("ledger"), f"{real.story()}\n\n{fake.story()}"


@pytest.mark.parametrize("name", REMOVALS)
def test_it_notices_a_safeguard_that_is_taken_out(name, server):
    """A change to the product can change a history. Other seeds are then tried, and that is slow."""
    removal = REMOVALS[name]

    def goes_wrong(seed, server):
        return removal.finds in str(History(seed, server).play().violation)

    with removal.applied():
        seeds = (removal.seed, *range(MOST_SEEDS_TRIED))
        seed = next((s for s in seeds if goes_wrong(s, MemoryServer()) and goes_wrong(s, server)), None)
    assert seed is not None, "No history goes wrong without it."
    play([seed], MemoryServer())
    if seed != removal.seed:
        warnings.warn(f"Give {name} the seed {seed} in removals.py.", stacklevel=1)


def test_the_quick_set_with_permits_meets_their_faults_and_refusals_with_no_violation(server):
    assert unreached(play(WITH_PERMITS, server, uses_permits=True), MET_WITH_PERMITS) == []


@pytest.mark.parametrize("name", PERMIT_REMOVALS)
def test_it_notices_a_safeguard_of_permits_that_is_taken_out(name, server):
    """The quick set shows that the same seed goes right with the safeguard in."""
    removal = PERMIT_REMOVALS[name]
    with removal.applied():
        seeds = (removal.seed, *range(MOST_SEEDS_TRIED_WITH_PERMITS))
        histories = (History(seed, server, uses_permits=True).play() for seed in seeds)
        seed = next((each.seed for each in histories if removal.finds in str(each.violation)), None)
    assert seed is not None, "No history goes wrong without it."
    if seed != removal.seed:
        play([seed], server, uses_permits=True)
        warnings.warn(f"Give {name} the seed {seed} in removals.py.", stacklevel=1)


def simulate(*options):
    command = [sys.executable, "-m", "tests.simulation", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_seed_replays_exactly_in_another_process(server):
    seed = REMOVALS["repeat-nothing-in-the-journal"].seed
    replayed = simulate("--back-end", "server", "--replay", str(seed))
    assert (replayed.returncode, replayed.stdout) == (0, History(seed, server).play().story() + "\n")
    assert "restores the backup" in replayed.stdout


def test_the_command_shares_out_the_seeds_and_prints_the_history_that_went_wrong():
    seed = REMOVALS["give-records-an-owner"].seed
    ran = simulate(f"--first-seed={seed}", "--count=41", "--processes=2", "--without=give-records-an-owner")
    assert ran.returncode == 1, ran.stderr
    assert "neighbour recovers" in ran.stdout and "VIOLATION: the ledger contradicts an ending" in ran.stdout
    assert "Histories: 41 in" in ran.stdout
