"""The machine that the client runs on: its clocks, its disk and its network, each of which can go wrong.

The client's own code runs unchanged. Only its sources of time, and `requests.request`, are replaced.
"""

from contextlib import ExitStack, contextmanager
from datetime import timedelta
from email.utils import format_datetime
from types import SimpleNamespace
from unittest import mock

import requests

from loose_ends_client import LooseEnds, client, outbox
from loose_ends_client.clock import Clock
from loose_ends_client.testing.memory import MemoryJournal

URL = "http://testserver"


class Crash(BaseException):
    """Like a kill, nothing in the client handles it."""


class Machine:
    def __init__(self, history):
        self.history, self._dice = history, history.dice_for("machine")
        self.journal = _Disk(self)
        self.skew, self.booted_at = 0, -1000
        self.is_cut_off = False
        self.is_running = False
        # Writes of which the process has had a sign that is not in its journal yet.
        self.unsaved = []
        self._crash_in = None
        if history.has("wrong clocks"):
            self.skew = self._dice.choice([-600, -240, -240, -30, 30, 240, 600])
            history.reach("a slow clock" if self.skew < 0 else "a fast clock")
            history.tell("machine", f"its clock is {self.skew:+} s off")

    @contextmanager
    def installed(self):
        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(client, "Clock", lambda: _Clock(self)))
            stack.enter_context(mock.patch.object(requests, "request", self._request))
            # A thread would make the order of events depend on more than the seed. A poll resends too.
            stack.enter_context(mock.patch.object(outbox.Outbox, "_send_later", lambda _: None))
            yield

    def new_client(self, token):
        # Claims guard against a second journal, and a history has only one.
        return LooseEnds(URL, token, journal=self.journal, claims="off")

    def wall_time(self):
        return self.history.time() + timedelta(seconds=self.skew)

    @contextmanager
    def running(self):
        """One call into the client, which may be the process's last."""
        crashes = self.history.has("crashes") and self._dice.random() < 0.4
        self._crash_in = self._dice.randint(1, 14) if crashes else None
        self.is_running = True
        try:
            yield
        finally:
            self.is_running, self._crash_in = False, None
            self.unsaved.clear()

    def survive(self):
        """Nothing kills the process during the rest of this call."""
        self._crash_in = None

    def may_crash(self, where):
        if self._crash_in is None:
            return
        self._crash_in -= 1
        if self._crash_in == 0:
            self.history.reach(f"a crash {where}")
            self.history.tell("machine", f"the process dies {where}")
        if self._crash_in <= 0:
            raise Crash

    def may_step_clock(self, chance):
        if self.history.has("stepping clocks") and self._dice.random() < chance:
            self.skew += (step := self._dice.choice([-180, 180, 180]))
            self.history.reach("a stepping clock")
            self.history.tell("machine", f"its clock steps by {step:+} s")

    def reboot(self):
        self.booted_at = self.history.now
        self.history.reach("a reboot")
        self.history.tell("machine", "reboots")

    def sleep(self, seconds):
        self.history.advance(max(seconds, 0))
        self.may_step_clock(0.2)
        self.may_crash("in a wait")

    def _request(self, method, url, *, data=None, auth=None, headers=None, **_):
        history, path = self.history, url.removeprefix(URL)
        self.may_crash("before a call to Loose Ends")
        is_unlucky = history.has("outages") and self._dice.random() < 0.1
        if self.is_cut_off:
            history.reach("Loose Ends out of reach")
            raise requests.ConnectionError
        if method == "PUT" and history.has("progress records") and self._dice.random() < 0.15:
            history.reach("a refused progress record")
            history.tell("machine", "its progress record is refused")
            return SimpleNamespace(status_code=422, content=b'{"code": "invalid"}', headers={})
        signed = auth(SimpleNamespace(headers=dict(headers or {})))
        token = signed.headers["Authorization"].removeprefix("Bearer ")
        response = history.request(token, method, path, data)
        history.judge.overhear(token, method, path, data, response)
        self.may_crash("before an answer from Loose Ends")
        if is_unlucky:
            history.reach("a lost answer from Loose Ends")
            history.tell("machine", f"the answer to {method} {history.shorten(path)} is lost")
            raise requests.ReadTimeout
        response.headers["Date"] = format_datetime(history.time(), usegmt=True)
        return response


class _Clock(Clock):
    def __init__(self, machine):
        super().__init__()
        self._machine = machine

    def local(self):
        return self._machine.wall_time()

    def elapsed(self):
        return self._machine.history.now - self._machine.booted_at

    def boot(self):
        return str(self._machine.booted_at)

    def sleep(self, seconds):
        self._machine.sleep(seconds)


class _Disk(MemoryJournal):
    def __init__(self, machine):
        super().__init__()
        self._machine = machine

    def write(self, key, record, *, unfinished):
        machine = self._machine
        machine.may_crash("before a journal entry")
        super().write(key, record, unfinished=unfinished)
        while machine.unsaved and "/notes/" not in key:
            machine.unsaved.pop().is_known = True
        machine.may_crash("after a journal entry")
