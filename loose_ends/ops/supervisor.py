"""The supervisor, which starts child processes, restarts those that die, and stops them together."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from loose_ends.core.db.embedded.cluster import Cluster
from loose_ends.core.errors import SetupError
from loose_ends.ops import parent_watch

logger = logging.getLogger(__name__)

# A dead process that nobody reaps stays in its group, so the wait for a group to end needs a limit.
_DYING_SECONDS = 2


@dataclass(frozen=True)
class Child:
    """A `loose-ends` command to run as a child process. If it `finishes`, only a failure restarts it."""

    command: str
    arguments: Sequence[str] = ()
    finishes: bool = False


class Backoff:
    """When to restart a process: at once the first time, then later each time it dies soon after starting."""

    LONGEST_SECONDS = 15.0
    HEALTHY_SECONDS = 30.0

    def __init__(self, now: float) -> None:
        self._started = now
        self._delay = 0.0
        self.due: float | None = None

    def died(self, now: float) -> None:
        if now - self._started >= self.HEALTHY_SECONDS:
            self._delay = 0.0
        self.due = now + self._delay
        self._delay = min(max(self._delay * 2, 0.5), self.LONGEST_SECONDS)

    def start_if_due(self, now: float) -> bool:
        """Return whether a restart is due, and if so record that it happens now."""
        if self.due is None or now < self.due:
            return False
        self._started, self.due = now, None
        return True


class Supervisor:
    def __init__(
        self,
        children: Sequence[Child],
        environment: Mapping[str, str],
        cluster: Cluster | None,
        lock: BinaryIO,
    ) -> None:
        """Pass `lock` to every child, so that it stays held until the last child exits."""
        self._children = children
        self._cluster = cluster
        self._lock = lock
        self._read_end, self._write_end = os.pipe()
        self._environment = {**os.environ, **environment, parent_watch.VARIABLE: str(self._read_end)}
        self._program = Path(sys.argv[0]).absolute()
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._backoffs = [Backoff(time.monotonic()) for _ in children]
        self._database = Backoff(time.monotonic())

    def __enter__(self) -> Self:
        for index in range(len(self._children)):
            self._start(index)
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for process in self._processes.values():
                process.terminate()
            deadline = time.monotonic() + parent_watch.GRACE_SECONDS
            # A second Ctrl-C ends the wait, and the children are killed.
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                for process in self._processes.values():
                    process.wait(max(deadline - time.monotonic(), 0))
        finally:
            for process in self._processes.values():
                _kill_group(process)
            os.close(self._read_end)
            os.close(self._write_end)

    def restart_stopped(self) -> None:
        """Restart the database and any child that has died, once its backoff delay has passed."""
        if self._cluster:
            self._restart_database_if_stopped(self._cluster)
        now = time.monotonic()
        for index, (child, backoff) in enumerate(zip(self._children, self._backoffs, strict=True)):
            process = self._processes.get(index)
            if process and process.poll() is not None:
                _kill_group(self._processes.pop(index))
                status = process.returncode
                if child.finishes and status == 0:
                    continue
                how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                logger.warning("%s %s. Restarting it.", child.command, how)
                backoff.died(now)
            if backoff.start_if_due(now):
                self._start(index)

    def _restart_database_if_stopped(self, cluster: Cluster) -> None:
        if self._database.due is None and not cluster.is_running():
            logger.warning("PostgreSQL has stopped. Restarting it.")
            self._database.died(time.monotonic())
        if self._database.start_if_due(time.monotonic()):
            try:
                cluster.restart()
            except (SetupError, OSError) as error:
                logger.error("%s", error)

    def _start(self, index: int) -> None:
        child = self._children[index]
        self._processes[index] = subprocess.Popen(
            [sys.executable, self._program, child.command, *child.arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            pass_fds=(self._read_end, self._lock.fileno()),
            # A separate group shields the child from Ctrl-C, and lets us kill its children after it dies.
            process_group=0,
        )


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a child and its own children, and wait. While one lives, its lock keeps the database running."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + _DYING_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < deadline:
            os.killpg(process.pid, 0)
            time.sleep(0.02)
