"""The database, `installation` and `browser` fixtures, and the parts of `harness` that tests use most."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

from harness import installation as harness
from harness.installation import MANAGE
from harness.loopback import free_port
from harness.processes import ROOT, alive
from harness.waiting import PATIENCE, HarnessError, wait_until
from scripts.prepare_programs import find_chromium
from tests.support.migrated import copy_migrated_cluster, use_migrated_template

__all__ = ["MANAGE", "PATIENCE", "ROOT", "Installation", "alive", "free_port", "wait_until"]


class Installation(harness.Installation):
    """Starts from a migrated database. An installed `loose-ends` migrates its own, as a user's would."""

    def start(self, until=None):
        self._copy_database()
        return super().start(until)

    def add(self, kind, *arguments):
        self._copy_database()
        return super().add(kind, *arguments)

    def _copy_database(self):
        if self.executable[0] == sys.executable and "LOOSE_ENDS_DATABASE_URL" not in self.environment:
            copy_migrated_cluster(self.data_dir)


class SharedInstallation(Installation):
    """Runs every add-* command in one process, because starting Django for each takes two seconds."""

    def start(self, until=None):
        super().start(until)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command = [sys.executable, "-m", "tests.support.run_commands"]
        self._commands = subprocess.Popen(command, env=self.environment, cwd=ROOT, **pipes)
        return self

    def __exit__(self, *raised):
        self._commands.communicate(timeout=PATIENCE)
        super().__exit__(*raised)

    def add(self, kind, *arguments):
        print(json.dumps([f"add_{kind}", *map(str, arguments)]), file=self._commands.stdin)
        printed = json.loads(self._commands.stdout.readline())
        if "error" in printed:
            raise HarnessError(f"add-{kind} failed:\n{printed['error']}")
        return printed


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    use_migrated_template()


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """One running `serve`, shared: use names of your own in it, and neither stop nor kill it."""
    environment = {"LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1"}
    folder = tmp_path_factory.mktemp("installation")
    with SharedInstallation(folder, environment=environment).start() as running:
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
        launched = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium):
    """Chromium, with no pages or cookies from an earlier test."""
    yield chromium
    for context in chromium.contexts:
        context.close()
