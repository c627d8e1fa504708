"""The fixed quick set of histories with a connection, and proof that it is worth running."""

import warnings

import pytest

from tests.simulation.history import History
from tests.simulation.real_server import RealServer
from tests.simulation.removals import LOOKUP_REMOVALS
from tests.simulation.test_histories import play, unreached

pytestmark = pytest.mark.full

SEEDS = sorted({1, 12, 14, 3612, *(removal.seed for removal in LOOKUP_REMOVALS.values())})
SEEDS_WITH_PERMITS = (0, 1)
MET = [
    *(f"a lookup's {fault}" for fault in ("500", "429", "timeout", "cut page")),
    *(f"looked up: {result}" for result in ("present", "absent", "differs", "inconclusive")),
    *("a page from a cache", "a slow page", "a decision during a look", "a pending record"),
    *("a late landing", "a late landing before a retry", "a late landing after the end"),
]
MOST_SEEDS_TRIED = 500


def test_the_quick_set_meets_lag_errors_and_late_landings_with_no_violation(world):
    server = RealServer(world)
    histories = play(SEEDS, server, uses_lookups=True)
    histories += play(SEEDS_WITH_PERMITS, server, uses_lookups=True, uses_permits=True)
    assert unreached(histories, MET) == []


@pytest.mark.parametrize("name", LOOKUP_REMOVALS)
def test_it_notices_a_safeguard_that_is_taken_out(name, world):
    """The quick set shows that the same seed goes right with the safeguard in."""
    removal, server = LOOKUP_REMOVALS[name], RealServer(world)
    with removal.applied():
        seeds = (removal.seed, *range(MOST_SEEDS_TRIED))
        histories = (History(seed, server, uses_lookups=True).play() for seed in seeds)
        seed = next((each.seed for each in histories if removal.finds in str(each.violation)), None)
    assert seed is not None, "No history goes wrong without it."
    if seed != removal.seed:
        play([seed], server, uses_lookups=True)
        warnings.warn(f"Give {name} the seed {seed} in removals.py.", stacklevel=1)
