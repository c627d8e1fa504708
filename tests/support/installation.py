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


@pytest.fixture(scope="module")
def chromium():
    """The system's Chromium, for one file of tests.

    Playwright keeps an event loop running in this thread until it stops, which breaks the ORM and asyncio.
    So the tests in a file that uses a browser reach the product over HTTP alone.
    """
    executable = find_chromium()
    assert executable, "Chromium is missing. `make test` installs it."
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable)
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium):
    """Chromium, with no pages or cookies from an earlier test."""
    yield chromium
    for context in chromium.contexts:
        context.close()
