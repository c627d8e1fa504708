import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

pytest_plugins = ["tests.support.installation", "tests.support.world"]
gc.set_threshold(20_000)  # As the product does.


# Workers take whole files in this order, so that no long one is left until last. The rest follow.
LONGEST_FIRST = (
    "tests/e2e/browser/test_accessibility.py",
    "tests/e2e/browser/test_storm.py",
    "tests/drill/",
    "tests/escalations/notifications/test_unclaimed_escalation.py",
    "tests/e2e/api/test_openapi.py",
    "tests/properties/",
    "tests/simulation/",
    "tests/distribution/",
    "tests/e2e/browser/",
    "tests/client/runtimes/test_examples.py",
    "tests/e2e/",
    "tests/loose_ends/",
    "tests/upgrade/",
    "tests/typescript/",
    "tests/client/",
)


def pytest_xdist_auto_num_workers():
    """Use one worker more than there are cores, because tests of real processes spend much time waiting."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_modifyitems(items):
    def rank(item):
        matches = (n for n, path in enumerate(LONGEST_FIRST) if item.nodeid.startswith(path))
        return next(matches, len(LONGEST_FIRST))

    items.sort(key=rank)
