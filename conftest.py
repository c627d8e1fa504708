import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

pytest_plugins = ["tests.support.installation", "tests.support.world"]
gc.set_threshold(20_000)  # As the product does.


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("LOOSE_ENDS_TEST_ALL"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
