"""Starting, signalling, killing and measuring child processes."""

import signal
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from harness.waiting import PATIENCE, HarnessError, wait_until

ROOT = Path(__file__).resolve().parent.parent


class Process:
    """A command that can be started many times, with one log for all its output.

    As a context manager it kills the command on leaving. A `detached` one does not get the terminal's Ctrl-C.
    """

    def __init__(
        self,
        argv: Sequence[object],
        log: Path,
        *,
        environment: Mapping[str, str] | None = None,
        cwd: Path = ROOT,
        detached: bool = False,
    ) -> None:
        self.argv, self.log, self.name = argv, log, log.stem
        self._environment, self._cwd, self._detached = environment, cwd, detached
        self.process: subprocess.Popen[bytes] | None = None
        self._was_killed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.kill()
        if error:
            print(self.output)

    @property
    def output(self) -> str:
        """Everything printed so far, over all starts."""
        return self.log.read_text() if self.log.exists() else ""

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process and self.process.poll() is None else None

    @property
    def has_died(self) -> bool:
        """Whether the command has ended other than by `kill`."""
        return bool(self.process and not self.pid and not self._was_killed)

    def start(self, until: Callable[[], object] = lambda: True) -> Self:
        """Start the command, and wait for `until()` to be true."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [str(each) for each in self.argv],
                env=self._environment,
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=self._detached,
            )
        self._was_killed = False
        try:
            self.wait_until(until, f"{self.name} to start")
        except BaseException:
            self.kill()
            raise
        return self

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Wait for the condition. If the command ends or time runs out, raise with the end of the log."""
        with suppress(HarnessError):
            if wait_until(lambda: "met" if condition() else not self.pid) == "met":
                return
        status = self.process and self.process.returncode
        raise HarnessError(f"Gave up waiting for {what}. Exit status: {status}.\n{self.output[-5000:]}")

    def processes(self) -> list[psutil.Process]:
        """Return the command's living process and its descendants, parents first."""
        return family(self.pid)

    def send(self, number: signal.Signals) -> None:
        """Signal the process and all its descendants."""
        _signal(self.processes(), number)

    def wait(self) -> int | None:
        """Wait for the command to end, and return its exit status."""
        return self.process.wait(PATIENCE) if self.process else None

    def kill(self) -> None:
        self._was_killed = True
        kill_together(self.processes)
        self.wait()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        """Ask the command to stop, and return its exit status. Kill what is left unless that is 0."""
        status = None
        try:
            if self.process:
                self.process.send_signal(how)
            status = self.wait()
        finally:
            if status != 0:
                self.kill()
        return status


def alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def family(pid: int | None) -> list[psutil.Process]:
    """Return the process and its descendants, parents first, leaving out any that have ended."""
    with suppress(psutil.NoSuchProcess):
        if pid:
            parent = psutil.Process(pid)
            return alive([parent, *parent.children(recursive=True)])
    return []


def kill_together(find: Callable[[], list[psutil.Process]]) -> None:
    """kill -9 all that `find` returns, as a power cut would. Freeze them first, so that no child escapes."""
    frozen: list[psutil.Process] = []
    while fresh := [process for process in find() if process not in frozen]:
        _signal(fresh, signal.SIGSTOP)
        frozen += fresh
    _signal(frozen, signal.SIGKILL)
    wait_until(lambda: not alive(frozen), "the killed processes to end")


def megabytes(processes: Iterable[psutil.Process]) -> float:
    """Return the total proportional set size, or the unique set size on a system that has no PSS."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e6


def _signal(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
