"""Runs Loose Ends as its users do: real processes, on a data directory and a port of their own.

with Installation(tmp_path, environment={"LOOSE_ENDS_RESULT_TIMEOUT": "2"}).start() as site:
    token = site.add("agent", "billing")["token"]
    site.kill()
    site.start()
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg

from harness.loopback import free_port, status_of
from harness.processes import ROOT, Process, alive
from harness.services import PostgreSQL
from harness.waiting import PATIENCE, HarnessError

MANAGE = (sys.executable, ROOT / "manage.py")


def inherited_environment() -> dict[str, str]:
    """Return this process's variables, without those that would configure Loose Ends or Django."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "LOOSE_ENDS_POSTGRES_BIN" or not name.startswith(("LOOSE_ENDS_", "DJANGO_"))
    }


class Installation(Process):
    """`folder` holds the data directory and the log, and is the working directory of every command."""

    def __init__(
        self,
        folder: Path,
        *,
        command: str = "serve",
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        executable: str | Path | Sequence[str | Path] = MANAGE,
    ) -> None:
        self.folder, self.port, self.command = Path(folder), free_port(), command
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.executable = [executable] if isinstance(executable, str | Path) else list(executable)
        self.environment = inherited_environment() | {"LOOSE_ENDS_DATA_DIR": str(self.folder / "data")}
        self.environment |= environment or {}
        # The demo keeps its data one level down, so `run` and `add` must use that directory too.
        self.data_dir = Path(self.environment["LOOSE_ENDS_DATA_DIR"], "demo" if command == "demo" else "")
        self.postgresql = PostgreSQL(self.data_dir)
        argv = [*self.executable, command, "--port", self.port, *arguments]
        log = self.folder / f"output-{self.port}.log"
        super().__init__(argv, log, environment=self.environment, cwd=self.folder)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.stop()
        if error:
            print(self.output)

    def start(self, until: Callable[[], object] | None = None) -> Self:
        """Start the command, and by default wait until it has printed its address and /healthz answers."""
        printed = len(self.output)
        return super().start(until or (lambda: "://" in self.output[printed:] and self.health() == 200))

    def health(self) -> int | None:
        """Return the status of /healthz, or None if nothing answers."""
        return status_of(f"{self.url}/healthz")

    def wait_until_healthy(self) -> None:
        self.wait_until(lambda: self.health() == 200, "/healthz")

    def run(
        self, *arguments: str, environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run another command on the same data, to its end."""
        return subprocess.run(
            [*self.executable, *arguments],
            env={**self.environment, "LOOSE_ENDS_DATA_DIR": str(self.data_dir), **(environment or {})},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def add(self, kind: str, *arguments: str) -> Any:
        """Run add-agent, add-queue or add-reviewer, and return the JSON that it prints."""
        done = self.run(f"add-{kind}", *arguments)
        if done.returncode:
            raise HarnessError(f"add-{kind} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def connect(self) -> psycopg.Connection[Any]:
        """Connect to the embedded database, which must be running."""
        return self.postgresql.connect()

    def postgres(self) -> psutil.Process | None:
        """Return the embedded database's main process, if it is running."""
        return self.postgresql.postmaster()

    def child(self, name: str) -> psutil.Process | None:
        """Return the child process that runs the command `name`, such as `worker`."""
        for child in alive(psutil.Process(self.pid).children()) if self.pid else []:
            with suppress(psutil.NoSuchProcess):
                if child.cmdline()[2:3] == [name]:
                    return child
        return None

    def processes(self) -> list[psutil.Process]:
        """Return every living process of this installation, parents first, PostgreSQL included."""
        is_embedded = "LOOSE_ENDS_DATABASE_URL" not in self.environment or self.command == "demo"
        return list(dict.fromkeys(super().processes() + (self.postgresql.processes() if is_embedded else [])))
