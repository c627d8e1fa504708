"""The faults that the drill injects. Each lasts some seconds and is then repaired."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from random import Random
from uuid import uuid4

import requests

from drill.site import HEALTHY, Site
from harness.loopback import send
from harness.processes import Process

Fault = Callable[[], AbstractContextManager[None]]

_EVERY_PROCESS = "kill -9 of all six processes"
_WORKER = "kill -9 of a worker"


class Faults:
    def __init__(self, site: Site, random: Random, longest_outage: float) -> None:
        self._site, self._random, self._longest_outage = site, random, longest_outage
        self.injected: Counter[str] = Counter()
        self.calls_without_database = 0
        self.wrong_answers: list[str] = []
        processes, postgresql = site.processes, site.postgresql
        self._faults: dict[str, Fault] = {
            _EVERY_PROCESS: partial(_killed, *processes.values()),
            "kill -9 of a web server": partial(_killed, processes["web-1"]),
            _WORKER: partial(_killed, processes["worker-1"]),
            "kill -9 of a scheduler": partial(_killed, processes["scheduler-1"]),
            "kill -9 of the agents": partial(_killed, *site.agents.values()),
            "kill -9 of PostgreSQL": partial(self._without_database, postgresql.kill),
            "restart of PostgreSQL": partial(self._without_database, postgresql.stop),
            "kill -9 of Redis": partial(_killed, site.redis),
            "Redis frozen": self._frozen_broker,
            "Redis emptied": self._emptied_broker,
        }

    def plan(self, rounds: int) -> list[str]:
        """Return the faults in order. The second of each process is killed only first, so a leak can show."""
        each_round = [name for name in self._faults if name != _EVERY_PROCESS]
        names = [name for _ in range(rounds) for name in self._random.sample(each_round, len(each_round))]
        return [_EVERY_PROCESS, *names] if rounds else []

    def inject(self, name: str) -> None:
        # Most outages are short, and a few outlast timeouts and leases.
        pause, seconds = self._random.random(), 0.3 + self._longest_outage * self._random.random() ** 4
        if name == _WORKER:
            self._site.wait_until_ready()  # A worker that is still starting has no task to lose.
        time.sleep(pause)
        with self._faults[name]():
            time.sleep(seconds)
        self.injected[name] += 1
        self._site.wait_for_webs()

    @contextmanager
    def _without_database(self, end: Callable[[], None]) -> Iterator[None]:
        end()
        for url in self._site.urls:
            self._call_without_database(url)
        yield
        self._site.postgresql.start()

    def _call_without_database(self, url: str) -> None:
        agent, person = self._site.callers[HEALTHY].headers, self._site.administrator.headers
        for method, path, headers, body in [
            ("POST", "/api/v1/escalations", agent, {"key": "refused", "title": "The database is down"}),
            ("POST", f"/api/v1/remediations/{uuid4()}/start", agent, {"runner": uuid4().hex}),
            ("GET", "/api/v1/remediations", agent, None),
            ("GET", "/api/v1/escalations", person, None),
            ("GET", "/", {"Cookie": f"sessionid={uuid4().hex}"}, None),
        ]:
            self.calls_without_database += 1
            try:
                answer = send(method, url + path, headers=headers, json=body)
            except requests.RequestException as error:
                self.wrong_answers.append(f"{method} {path} got no answer: {type(error).__name__}")
                continue
            retry_after = answer.headers.get("Retry-After", "")
            if answer.status_code != 503 or not retry_after.isdecimal():
                self.wrong_answers.append(
                    f"{method} {path}: {answer.status_code}, Retry-After {retry_after!r}"
                )

    @contextmanager
    def _frozen_broker(self) -> Iterator[None]:
        self._site.redis.send(signal.SIGSTOP)
        yield
        self._site.redis.send(signal.SIGCONT)

    @contextmanager
    def _emptied_broker(self) -> Iterator[None]:
        """Suspend the workers while tasks queue up in Redis, then empty Redis and resume them."""
        workers = [each for name, each in self._site.processes.items() if name.startswith("worker")]
        for worker in workers:
            worker.send(signal.SIGSTOP)
        yield
        self._site.redis.empty()
        for worker in workers:
            worker.send(signal.SIGCONT)


@contextmanager
def _killed(*processes: Process) -> Iterator[None]:
    for process in processes:
        process.kill()
    yield
    for process in processes:
        process.start()
