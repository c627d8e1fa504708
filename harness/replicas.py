"""Gives the same orders to three replicas of an agent, kills them at random, and judges by the ledger.

Each life of a replica starts in an empty folder, which is also its home. It finds its jobs and its provider
at the address in SHOP_URL:

    POST /jobs               {"order": ...}, or 204. A job comes again until it is acknowledged.
    POST /jobs/ORDER/done    Acknowledges the job. /jobs/ORDER/failed puts it back.
    POST /orders/ORDER/STEP  Writes, whatever the idempotency key. It may lose the request or the answer.
    GET  /orders/ORDER/STEP  Lists what has been written.
"""

import json
import os
import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random
from typing import Self

from harness.installation import inherited_environment
from harness.loopback import Answer, Request, serving
from harness.processes import ROOT, Process
from harness.waiting import PATIENCE, HarnessError

STEPS = ("charge", "receipt")

_REPLICAS = 3
_ANSWERS = {"answered": 15, "answer lost": 4, "request lost": 1}
# The first two kill the replica that is writing. The last kills any of them, a moment later.
_KILLS = ("before a write", "after a write", "at any moment")


@dataclass
class _Replica:
    waiting: deque[str] = field(default_factory=deque)
    in_hand: list[str] = field(default_factory=list)
    life: str = ""
    process: Process | None = None
    kill_at: float | None = None


class Replicas(ExitStack):
    """Runs `command` three times over. One is killed in about every `writes_per_kill` writes."""

    def __init__(
        self,
        command: Sequence[object],
        folder: Path,
        environment: Mapping[str, str],
        *,
        seed: int = 1,
        writes_per_kill: int = 20,
    ) -> None:
        super().__init__()
        self._command, self._folder, self._environment = command, folder, environment
        self._random, self._writes_per_kill = Random(seed), writes_per_kill
        self._replicas, self._lives = [_Replica() for _ in range(_REPLICAS)], count(1)
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._answers: list[str] = []
        self._kills: list[str | None] = []
        self.orders: list[str] = []
        self.ledger: Counter[tuple[str, str]] = Counter()
        self.happened: Counter[str] = Counter()
        self.deaths: list[str] = []

    def __enter__(self) -> Self:
        self._url = self.enter_context(serving(self._answer))
        supervisor = threading.Thread(target=self._supervise, daemon=True)
        supervisor.start()
        self.callback(supervisor.join)
        self.callback(self._stopped.set)
        return self

    def place(self, orders: Iterable[str]) -> None:
        with self._lock:
            for order in orders:
                self.orders.append(order)
                for replica in self._replicas:
                    replica.waiting.append(order)

    def unfinished(self) -> int:
        with self._lock:
            return sum(len(each.waiting) + len(each.in_hand) for each in self._replicas)

    @property
    def acknowledged(self) -> int:
        return len(self.orders) * _REPLICAS - self.unfinished()

    def finish(self) -> None:
        """Wait until every replica has acknowledged every order."""
        left, since = self.unfinished(), time.monotonic()
        while now := self.unfinished():
            if now < left:
                left, since = now, time.monotonic()
            if self.deaths or time.monotonic() > since + PATIENCE:
                raise HarnessError(f"The replicas in {self._folder} left {now} jobs. {' '.join(self.deaths)}")
            time.sleep(0.1)

    def complete(self) -> list[str]:
        return [order for order in self.orders if all(self.ledger[order, step] for step in STEPS)]

    def doubles(self) -> list[str]:
        return [
            f"{order}: {step} is in the ledger {times} times."
            for (order, step), times in self.ledger.items()
            if times > 1
        ]

    def neglected(self, with_a_person: Collection[str]) -> list[str]:
        cared_for = {*self.complete(), *with_a_person}
        return [
            f"{order} is incomplete, and nobody has it." for order in self.orders if order not in cared_for
        ]

    def _supervise(self) -> None:
        try:
            while not self._stopped.wait(0.005):
                for replica in self._replicas:
                    if replica.process and replica.process.has_died:
                        self.deaths.append(f"A replica ended by itself: {replica.process.output[-2000:]}")
                        return
                    if not replica.process or (replica.kill_at and replica.kill_at < time.monotonic()):
                        self._replace(replica)
        finally:
            for replica in self._replicas:
                if replica.process:
                    replica.process.kill()

    def _replace(self, replica: _Replica) -> None:
        if replica.process:
            replica.process.kill()
            shutil.rmtree(self._folder / replica.life)
        with self._lock:
            self.happened["kills"] += replica.process is not None
            replica.waiting.extendleft(reversed(replica.in_hand))
            replica.in_hand, replica.life, replica.kill_at = [], f"life-{next(self._lives)}", None
        disk = self._folder / replica.life
        disk.mkdir(parents=True)
        environment = {
            **inherited_environment(),
            **dict.fromkeys(("HOME", "XDG_DATA_HOME", "TMPDIR"), str(disk)),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "client"])),
            "SHOP_URL": f"{self._url}/{replica.life}",
            **self._environment,
        }
        log = disk.with_suffix(".log")
        replica.process = Process(
            self._command, log, environment=environment, cwd=disk, detached=True
        ).start()

    def _answer(self, request: Request) -> Answer:
        life, *path = request.path.strip("/").split("/")
        with self._lock:
            replica = next((each for each in self._replicas if each.life == life), None)
            match request.command, path:
                case "GET", ["orders", order, step]:
                    return _json([{"id": f"{step}_{n}"} for n in range(self.ledger[order, step])])
                case "POST", ["orders", order, step]:
                    # A request that was sent just before a kill still writes.
                    answer, is_killed = self._write(replica, order, step)
                case "POST", ["jobs", *job] if replica:
                    return _job(replica, *job)
                case _:
                    return 404, {}, b""
        if is_killed:
            with suppress(ConnectionError):
                request.rfile.read()
        return answer

    def _write(self, replica: _Replica | None, order: str, step: str) -> tuple[Answer, bool]:
        """Return the answer, and whether the writer is to die without one."""
        random = self._random
        # Dealt in shuffled rounds, so that even a short run has some of each.
        if not self._answers:
            self._answers = random.sample(list(_ANSWERS), sum(_ANSWERS.values()), counts=_ANSWERS.values())
        if not self._kills:
            spared = len(_KILLS) * (self._writes_per_kill - 1)
            self._kills = random.sample([*_KILLS, *[None] * spared], len(_KILLS) + spared)
        how, kill = self._answers.pop(), self._kills.pop()
        self.happened[how] += 1
        self.ledger[order, step] += how != "request lost" and kill != "before a write"
        if kill == "at any moment":
            random.choice(self._replicas).kill_at = time.monotonic() + random.random() / 2
        elif kill and replica:
            replica.kill_at = time.monotonic()
            return None, True
        return _json({"id": f"{step}_{self.ledger[order, step] - 1}"}) if how == "answered" else None, False


def _job(replica: _Replica, order: str | None = None, ending: str | None = None) -> Answer:
    if order is None and replica.waiting:
        replica.in_hand.append(replica.waiting.popleft())
        return _json({"order": replica.in_hand[-1]})
    if order is not None and order in replica.in_hand:
        replica.in_hand.remove(order)
        if ending != "done":
            replica.waiting.appendleft(order)
    return 204, {}, b""


def _json(value: object) -> Answer:
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()
