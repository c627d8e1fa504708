"""An agent's machine in the test's process: its own clocks and journal, and a line to the real API."""

from contextlib import contextmanager
from datetime import timedelta
from email.utils import format_datetime

from django.db import transaction
from django.utils import timezone

from escalations.actions.retention.after_restore import put_in_doubt
from loose_ends_client import LooseEnds, Refused, Unreachable, exact_json
from loose_ends_client.clock import Clock
from loose_ends_client.testing.memory import MemoryJournal


class Killed(BaseException):
    pass


class MachineClock(Clock):
    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def local(self):
        return timezone.now() + timedelta(seconds=self.machine.wall_error)

    def elapsed(self):
        return (timezone.now() - self.machine.booted_at).total_seconds()

    def boot(self):
        return str(self.machine.boots)

    def sleep(self, seconds):
        self.machine.world.wait(seconds, sweeping=False)
        self.machine.after_sleep()


class Line:
    def __init__(self, machine, clock, agent):
        self.machine, self.clock, self.agent = machine, clock, agent

    def verify_settings(self):
        pass

    def follow_clock(self):
        if not self.clock.is_confirmed:
            self.connect()

    def connect(self):
        if self.machine.is_cut_off:
            raise Unreachable("The line is down.")
        self.clock.follow(format_datetime(timezone.now(), usegmt=True), sent=self.clock.elapsed())

    def request(self, method, path, body=None):
        self.connect()
        self.machine.requests.append(f"{method} {path}")
        response = self.agent.request(method, path, body)
        if response.status_code >= 400:
            raise Refused(response.status_code, exact_json.loads(response.content))
        return exact_json.loads(response.content)


class Machine:
    def __init__(self, world, *, wall_error=0, journal=None):
        self.world, self.wall_error, self.journal = world, wall_error, journal or MemoryJournal()
        self.booted_at, self.boots = timezone.now() - timedelta(days=1), 0
        self.is_cut_off, self.url, self.requests = False, "http://loose-ends.test", []
        self.after_sleep = lambda: None

    def start(self, agent=None):
        """A new process."""
        agent = agent or self.world.agent
        client = LooseEnds(self.url, agent.token, journal=self.journal)
        client.close()
        backend = client._runner.backend
        backend.clock = MachineClock(self)
        backend.transport = Line(self, backend.clock, agent)
        return client

    def reboot(self):
        self.booted_at, self.boots = timezone.now(), self.boots + 1

    def pause(self, seconds):
        """As a virtual machine is paused: the wall clock makes up for it, and the monotonic one does not."""
        self.world.wait(seconds, sweeping=False)
        self.booted_at += timedelta(seconds=seconds)

    def once_asleep(self, event):
        def once():
            self.after_sleep = lambda: None
            event()

        self.after_sleep = once


@contextmanager
def lost_in_a_restore():
    """The backup is taken as the block begins, and restored as it ends."""
    taken_at, savepoint = timezone.now(), transaction.savepoint()
    yield
    transaction.savepoint_rollback(savepoint)
    put_in_doubt(taken_at, timezone.now())


def die():
    raise Killed
