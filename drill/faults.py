"""The faults that the drill injects. Each lasts some seconds and is then repaired."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import cycle
from random import Random

from drill import clocks
from drill.notifications import Notifications
from drill.orders import Agent
from drill.refusals import Refusals
from drill.report import Check
from drill.restore import Restore
from drill.site import HEALTHY, Site
from harness.partition import Link
from harness.processes import Process
from harness.waiting import wait_until
from loose_ends.core.celery import SWEEP_SECONDS

Fault = Callable[[], AbstractContextManager[None]]

_EVERY_PROCESS = "kill -9 of all six processes"
_WORKER = "kill -9 of a worker"
_PARTITION = "network partition"
_BACKUP, _RESTORE = "backup", "restore"
# Longer than the result timeout, and than a claim's lease.
_SHORTEST_PARTITION = 20


class Faults:
    def __init__(self, site: Site, notifications: Notifications, seed: int, longest_outage: float) -> None:
        self._site, self._notifications = site, notifications
        self._random, self._longest_outage = Random(seed), longest_outage
        self.injected: Counter[str] = Counter()
        self.refusals, self.restore = Refusals(site), Restore(site)
        self._directions = cycle([1, -1])
        self._events_by_wrong_clocks: list[tuple[str, float]] = []
        processes, postgresql = site.processes, site.postgresql
        # These can keep a worker from recording that it has sent a message.
        self._interrupting: dict[str, Fault] = {
            _EVERY_PROCESS: partial(_killed, *processes.values()),
            _RESTORE: self.restore.losing_the_database,
            _WORKER: partial(_killed, processes["worker-1"]),
            "kill -9 of PostgreSQL": partial(self._without_database, postgresql.kill),
            "restart of PostgreSQL": partial(self._without_database, postgresql.stop),
            "full disk": self._full_disk,
            "wrong clocks": self._wrong_clocks,
            "mail, chat and pager down": notifications.down,
        }
        self._faults: dict[str, Fault] = self._interrupting | {
            "kill -9 of a web server": partial(_killed, processes["web-1"]),
            "kill -9 of a scheduler": partial(_killed, processes["scheduler-1"]),
            "kill -9 of the agents": partial(_killed, *site.agents.values(), *site.links_to_agents.values()),
            "kill -9 of Redis": partial(_killed, site.redis),
            "Redis frozen": self._frozen_broker,
            "Redis emptied": self._emptied_broker,
        }

    def plan(self, rounds: int) -> list[str]:
        """Return the faults in order. The second of each process is killed only early, so a leak can show."""
        others = [name for name in self._faults if name not in (_EVERY_PROCESS, _RESTORE)]
        names = [
            name for _ in range(rounds) for name in (_PARTITION, *self._random.sample(others, len(others)))
        ]
        # The restore comes before a round, when no partition holds an instruction of the old installation.
        at = rounds // 5 * (len(others) + 1)
        # The restore kills all six processes too, which is enough for a run of one round.
        first = [_EVERY_PROCESS] if rounds > 1 else []
        return [*first, *names[:at], _BACKUP, _RESTORE, *names[at:]] if rounds else []

    def inject(self, name: str) -> None:
        # Most outages are short, and a few outlast timeouts and leases.
        pause = self._random.random() * min(1, self._longest_outage)
        seconds = 0.3 + self._longest_outage * self._random.random() ** 4
        if name == _BACKUP:
            self._wait_for_the_network()
            self.restore.back_up()
            return
        if name != _RESTORE:  # The drill's own handoffs have no journal to come back from.
            self._notifications.hand_over()
        if name == _WORKER:
            self._site.wait_until_ready()  # A worker that is still starting has no task to lose.
        time.sleep(pause)
        began = self.restore.span[0] if name == _RESTORE else time.monotonic()
        if name == _PARTITION:
            # It ends by itself, so the next faults strike while it lasts.
            for link in self._site.links:
                link.cut(_SHORTEST_PARTITION + seconds)
        else:
            with self._faults[name]():
                time.sleep(seconds)
        self.injected[name] += 1
        self._site.wait_for_webs()
        if name in self._interrupting:
            self._notifications.allow_repeats(since=began)

    def checks(self) -> list[Check]:
        return [self.refusals.check(), clocks.judge(self._events_by_wrong_clocks)]

    def _wait_for_the_network(self) -> None:
        wait_until(lambda: not any(link.is_cut for link in self._site.links), "the partition to end")

    @contextmanager
    def _without_database(self, end: Callable[[], None]) -> Iterator[None]:
        end()
        for url in self._site.urls:
            self.refusals.expect_of_everything(url, "no database")
        yield
        self._site.postgresql.start()

    @contextmanager
    def _full_disk(self) -> Iterator[None]:
        site, earlier = self._site, len(self.refusals.handoffs)
        with site.postgresql.disk_full():
            for url in site.urls:
                self.refusals.expect_of_handoffs(url, "full disk")
            yield
        for each in self.refusals.handoffs[earlier:]:
            site.callers[HEALTHY].do("POST", f"/escalations/{each['id']}/withdraw", {})

    @contextmanager
    def _wrong_clocks(self) -> Iterator[None]:
        """Set the first of each server process, and the guarded agents, 3 minutes to 3 hours wrong."""
        site, direction = self._site, next(self._directions)
        site.wait_until_ready()
        last_event, began = site.count("SELECT coalesce(max(id), 0) FROM escalations_event"), time.time()
        for name, sign in [
            (clocks.SERVER, direction),
            (Agent.CALLED, -direction),
            (Agent.POLLING, direction),
        ]:
            site.clocks.set(name, sign * 180 * 60 ** self._random.random())
        self.refusals.expect_of_everything(site.urls[0], "wrong clock")
        time.sleep(SWEEP_SECONDS)
        yield
        site.clocks.reset()
        query = f"SELECT kind, extract(epoch FROM at)::float FROM escalations_event WHERE id > {last_event}"
        events, ended = site.execute(query), time.time()
        self._events_by_wrong_clocks += [(kind, at - min(max(at, began), ended)) for kind, at in events]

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
def _killed(*victims: Process | Link) -> Iterator[None]:
    for victim in victims:
        victim.kill()
    yield
    for victim in victims:
        victim.start()
