"""The `installation` and `browser` fixtures, and the parts of `harness` that tests use most."""

import pytest
from playwright.sync_api import sync_playwright

from harness.installation import MANAGE, Installation
from harness.loopback import free_port
from harness.processes import ROOT, alive
from harness.waiting import PATIENCE, wait_until
from scripts.prepare_programs import find_chromium

__all__ = ["MANAGE", "PATIENCE", "ROOT", "Installation", "alive", "free_port", "wait_until"]


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """One running `serve`, shared: use names of your own in it, and neither stop nor kill it."""
    environment = {"LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1"}
    with Installation(tmp_path_factory.mktemp("installation"), environment=environment).start() as running:
        yield running


@pytest.fixture
def browser():
    """The system's Chromium, for one test.

    Playwright keeps an event loop running in this thread until it stops, which would break the ORM and
    asyncio in every later test. For the same reason a browser test reaches the product over HTTP alone.
    """
    executable = find_chromium()
    assert executable, "Chromium is missing. `make test` installs it."
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable)
        yield chromium
        chromium.close()
