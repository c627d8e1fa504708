"""Runs Loose Ends as its users do: real processes, on a data directory and a port of their own.

with Installation(tmp_path, environment={"LOOSE_ENDS_RESULT_TIMEOUT": "2"}).start() as site:
    token = site.add("agent", "billing")["token"]
    site.kill()
    site.start()
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import requests
from playwright.sync_api import sync_playwright

from loose_ends.core.db.embedded.cluster import DATABASE, PORT, ROLE, Cluster
from scripts.prepare_programs import find_chromium

ROOT = Path(__file__).resolve().parents[2]
MANAGE = (sys.executable, ROOT / "manage.py")
PATIENCE = 240  # Seconds. Only a failing test waits this long.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what="the condition", seconds=PATIENCE):
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return value


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


class Installation:
    """`folder` holds the data directory and the output, and is the working directory of every command."""

    def __init__(self, folder, *, command="serve", arguments=(), environment=None, executable=MANAGE):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.executable = [executable] if isinstance(executable, str | Path) else list(executable)
        self.command = command
        self.arguments = arguments
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name == "LOOSE_ENDS_POSTGRES_BIN" or not name.startswith(("LOOSE_ENDS_", "DJANGO_"))
        }
        self.environment = (
            inherited | {"LOOSE_ENDS_DATA_DIR": str(self.folder / "data")} | (environment or {})
        )
        # The demo keeps its data one level down, and `run` and `add` follow it there.
        self.data_dir = Path(self.environment["LOOSE_ENDS_DATA_DIR"], "demo" if command == "demo" else "")
        self.process = None
        self._log = self.folder / f"output-{self.port}.log"

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.stop()
        if error:
            print(self.output)

    @property
    def output(self):
        """Everything printed so far, over all starts."""
        return self._log.read_text() if self._log.exists() else ""

    def start(self):
        """Start it, or start it again, and wait until /healthz answers and it has printed its address."""
        printed = len(self.output)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.executable, self.command, "--port", str(self.port), *self.arguments],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.wait_until_healthy()
            wait_until(lambda: "://" in self.output[printed:], "the address to be printed")
        except BaseException:
            self.kill()
            print(self.output)
            raise
        return self

    def health(self):
        """The status of /healthz, or None if nothing answers."""
        with suppress(requests.RequestException), requests.Session() as session:
            session.trust_env = False
            return session.get(f"{self.url}/healthz", timeout=10).status_code
        return None

    def wait_until_healthy(self):
        def healthy():
            assert self.process.poll() is None, f"It exited with {self.process.returncode}:\n{self.output}"
            return self.health() == 200

        wait_until(healthy, "/healthz")

    def run(self, *arguments, environment=None):
        """Run another command on the same data, and return its CompletedProcess."""
        return subprocess.run(
            [*self.executable, *arguments],
            env=self.environment | {"LOOSE_ENDS_DATA_DIR": str(self.data_dir)} | (environment or {}),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def add(self, kind, *arguments):
        """`add("agent", "billing", "--queue", "payments")` returns the JSON that add-agent prints."""
        done = self.run(f"add-{kind}", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def connect(self):
        """A psycopg connection to the running embedded database."""
        host = str(Cluster(self.data_dir.resolve()).socket_dir)
        return psycopg.connect(host=host, port=PORT, user=ROLE, dbname=DATABASE, autocommit=True)

    def postgres(self):
        """The embedded database's main process, or None."""
        directory = self.data_dir / "postgres"
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, _, started = (directory / "postmaster.pid").read_text().splitlines()[:3]
            process = psutil.Process(int(pid))
            # The file outlives a killed server, whose pid may have gone to a later process.
            if process.name() == "postgres" and process.create_time() < int(started) + 2 and alive([process]):
                return process
        return None

    def part(self, name):
        """The child process that runs `web`, `worker` or `scheduler`, or None."""
        for child in alive(psutil.Process(self.process.pid).children()):
            with suppress(psutil.NoSuchProcess):
                if child.cmdline()[2:3] == [name]:
                    return child
        return None

    def processes(self):
        """Every living process of this installation, parents first, PostgreSQL included."""
        roots = [psutil.Process(self.process.pid)] if self.process and self.process.poll() is None else []
        if "LOOSE_ENDS_DATABASE_URL" not in self.environment or self.command == "demo":
            roots += filter(None, [self.postgres()])
        found = []
        for root in roots:
            with suppress(psutil.NoSuchProcess):
                found += [root, *root.children(recursive=True)]
        return alive(dict.fromkeys(found))

    def kill(self):
        """kill -9 everything at one instant, as a power cut would."""
        frozen = []
        while fresh := [process for process in self.processes() if process not in frozen]:
            _signal(fresh, signal.SIGSTOP)
            frozen += fresh
        _signal(frozen, signal.SIGKILL)
        if self.process:
            self.process.wait()
        wait_until(lambda: not alive(frozen), "the killed processes to end")

    def stop(self, how=signal.SIGTERM):
        """Stop it as an administrator would, and return its exit status."""
        try:
            if self.process:
                self.process.send_signal(how)
                return self.process.wait(PATIENCE)
            return None
        finally:
            if not self.process or self.process.returncode != 0:
                self.kill()


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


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
