"""Keeps the parts of an installation running, and stops them together."""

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


@dataclass(frozen=True)
class Part:
    """One `loose-ends` command, run as a child process. One that `finishes` is restarted only if it fails."""

    command: str
    arguments: Sequence[str] = ()
    finishes: bool = False


class Backoff:
    """Restarts at once the first time, then ever more slowly while the part keeps dying young."""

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

    def take_turn(self, now: float) -> bool:
        if self.due is None or now < self.due:
            return False
        self._started, self.due = now, None
        return True


class Supervisor:
    def __init__(
        self, parts: Sequence[Part], environment: Mapping[str, str], cluster: Cluster | None, held: BinaryIO
    ) -> None:
        """Every part inherits the lock `held`, so it stays taken until the last of them is gone."""
        self._parts = parts
        self._cluster = cluster
        self._held = held
        self._lifeline, self._our_end = os.pipe()
        self._environment = {**os.environ, **environment, parent_watch.VARIABLE: str(self._lifeline)}
        self._program = Path(sys.argv[0]).absolute()
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._backoffs = [Backoff(time.monotonic()) for _ in parts]
        self._database = Backoff(time.monotonic())

    def __enter__(self) -> Self:
        for index in range(len(self._parts)):
            self._start(index)
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for process in self._processes.values():
                process.terminate()
            deadline = time.monotonic() + parent_watch.GRACE_SECONDS
            # A second Ctrl-C means now.
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                for process in self._processes.values():
                    process.wait(max(deadline - time.monotonic(), 0))
        finally:
            for process in self._processes.values():
                _kill_group(process)
            os.close(self._lifeline)
            os.close(self._our_end)

    def tend(self) -> None:
        """Restart whatever has died and is due."""
        if self._cluster:
            self._tend_database(self._cluster)
        now = time.monotonic()
        for index, (part, backoff) in enumerate(zip(self._parts, self._backoffs, strict=True)):
            process = self._processes.get(index)
            if process and process.poll() is not None:
                _kill_group(self._processes.pop(index))
                status = process.returncode
                if part.finishes and status == 0:
                    continue
                how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                logger.warning("%s %s. Restarting it.", part.command, how)
                backoff.died(now)
            if backoff.take_turn(now):
                self._start(index)

    def _tend_database(self, cluster: Cluster) -> None:
        if self._database.due is None and not cluster.is_running():
            logger.warning("PostgreSQL has stopped. Restarting it.")
            self._database.died(time.monotonic())
        if self._database.take_turn(time.monotonic()):
            try:
                cluster.restart()
            except (SetupError, OSError) as error:
                logger.error("%s", error)

    def _start(self, index: int) -> None:
        part = self._parts[index]
        self._processes[index] = subprocess.Popen(
            [sys.executable, self._program, part.command, *part.arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            pass_fds=(self._lifeline, self._held.fileno()),
            # Its own group keeps Ctrl-C from it, and lets its children be found after it has died.
            process_group=0,
        )


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
