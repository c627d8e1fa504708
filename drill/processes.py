"""Starting, killing and weighing the drill's own processes."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 240  # Seconds. Only a drill that fails waits this long.

# Below the range from which the system hands ports out, so nobody gets one while its process is down.
_PORTS = iter(random.sample(range(20_000, 32_000), 1000))


class DrillError(Exception):
    """The drill could not go on."""


def free_port() -> int:
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise DrillError("No port is free.")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise DrillError(f"Gave up waiting for {what}.")
        time.sleep(0.1)


def family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def megabytes(pid: int) -> float:
    """With its children's."""
    return weight_of(family(pid))


def weight_of(processes: Iterable[psutil.Process]) -> float:
    """PSS, in MB. Where the system has no such figure, the memory that is each one's alone."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e6


class Process:
    """A command in a process group of its own, with one log over all its starts."""

    def __init__(
        self, name: str, command: Sequence[str], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self._command, self._environment = command, environment
        self._running: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._running.pid if self._running else None

    @property
    def has_died(self) -> bool:
        """By itself, and not by `kill`."""
        return self._running is not None and self._running.poll() is not None

    def is_connected_to(self, port: int) -> bool:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            connections = psutil.Process(self.pid).net_connections("tcp") if self.pid else []
            return any(each.raddr and each.raddr.port == port for each in connections)
        return False

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._running = subprocess.Popen(
                self._command,
                env=self._environment,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def send(self, number: signal.Signals) -> None:
        if self._running and self._running.poll() is None:
            os.killpg(self._running.pid, number)

    def kill(self) -> None:
        if self._running:
            self.send(signal.SIGKILL)
            self._running.wait()
            self._running = None
