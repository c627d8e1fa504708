"""One order, from its first step to its end. The seed decides everything that happens to it."""

import json
import logging
import random
import re
import traceback
from collections import Counter
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from loose_ends_client import exact_json
from tests.properties.order import weighted
from tests.simulation.connection import SYSTEM, Connection
from tests.simulation.guarded_agent import GuardedAgent
from tests.simulation.judge import Judge
from tests.simulation.machine import Machine
from tests.simulation.order import draw_order
from tests.simulation.plain_agent import PlainAgent
from tests.simulation.provider import Provider
from tests.simulation.replicas import Replicas
from tests.simulation.reviewer import Reviewer
from tests.simulation.violations import BROKEN, Violation
from tests.support.world import NOON

MOST_MOVES = 12
_WAITS = {2: 2, 20: 3, 45: 3, 140: 4, 400: 1, 1100: 3, 3700: 0.5}


class History:
    def __init__(self, seed, server, *, uses_permits=False, uses_lookups=False):
        self.seed, self.server, self.dice = seed, server, random.Random(seed)
        self.now, self.reached, self.violation = 0.0, Counter(), None
        self.is_calm = self.has_backup = False
        self._lines, self._keys, self._escalations = [], {}, []
        self.restores = 0
        self.order = draw_order(self.dice, uses_permits=uses_permits)
        self.provider = Provider(self)
        self.system = SYSTEM if uses_lookups else ""
        self.connection = Connection(self) if uses_lookups else None
        self.judge = Judge(self)
        self.machine = Machine(self)
        self.agent = (Replicas if uses_permits else GuardedAgent if self.order.is_guarded else PlainAgent)(
            self
        )
        self.reviewer = Reviewer(self)

    def play(self):
        with (
            self._seeded_and_watched(),
            self.server.empty(self),
            self.machine.installed(),
            self.connection.installed() if self.connection else nullcontext(),
        ):
            try:
                self._play()
            except Violation as violation:
                self.violation = violation
            except Exception:
                self.violation = Violation(BROKEN, traceback.format_exc())
        return self

    def story(self):
        order = self.order
        agent = "The guard" if order.is_guarded else "An agent without the guard"
        return "\n".join(
            [
                f"Seed {self.seed} on the back end {self.server.name}",
                f"{'Replicas that ask for permits' if order.uses_permits else agent}, with: "
                + ", ".join(sorted(order.troubles)),
                *(", ".join(f"{k}={v}" for k, v in vars(step).items() if v) for step in order.steps.values()),
                *(
                    f"{at:9.2f} s  {who:<9} {what}"
                    for at, who, what in sorted(self._lines, key=lambda line: line[0])
                ),
                f"VIOLATION: {self.violation}" if self.violation else "No violation.",
            ]
        )

    def lines(self, who):
        return [what for _, teller, what in self._lines if teller == who]

    # The course of a history

    def _play(self):
        if self.has("restores") and self.dice.random() < 0.25:
            self._back_up()
        self._move(self._cut_off if self.has("outages") and self.dice.random() < 0.3 else self._stay)
        self._move(self.agent.call)
        # A shorter history is more often still open when a write lands late.
        for _ in range(self.dice.choice([1, 4, MOST_MOVES]) if self.connection else MOST_MOVES):
            if self._is_over():
                break
            self._move(self._next_move())
        self.is_calm, self.machine.is_cut_off = True, False
        self.tell("world", "nothing goes wrong from here on")
        if self.order.uses_permits:
            self._move(lambda: self.wait(400))
            self.judge.permits.when_all_is_quiet()
        for move in (self.agent.poll, self.agent.call, self._let_everything_land):
            self._move(move)
        self.judge.at_the_end()
        if self.connection:
            self.connection.land_late()

    def _is_over(self):
        if self.order.uses_permits and self.dice.random() < 0.7:
            return False  # The job can be delivered again after any ending.
        if self.has_backup or (self.has("a shared journal") and not self.reached["a shared journal"]):
            return False
        if escalations := self.escalations():
            return all(each["state"] == "closed" for each in escalations) and self.dice.random() < 0.7
        return self.reached["returned: completed"] or self.reached["returned: compensated"]

    def _move(self, move):
        move()
        self.judge.after_move()
        if self.connection and self.dice.random() < 0.6:
            self.connection.look()
            self.judge.after_move()

    def _next_move(self):
        still_open = [each for each in self.escalations() if each["state"] != "closed"]
        moves = self.agent.moves() | {
            self.agent.poll: 3,
            self.agent.restart: 1,
            self._wait: 8,
            self._cut_off: self.has("outages") * (12 if self.machine.is_cut_off else 2),
            **self._operator_moves(is_idle=not still_open),
        }
        if not still_open:
            return weighted(self.dice, moves)
        theirs = self.reviewer.moves()
        move = weighted(self.dice, moves | theirs)
        return (lambda: move(self.dice.choice(still_open))) if move in theirs else move

    def _operator_moves(self, *, is_idle):
        if not self.has("restores") or self.restores == 2:
            return {}
        if self.has_backup:
            return {self._restore: 60 if is_idle else 12 if self.judge.has_started else 1}
        return {self._back_up: 3 if self.restores else 80}

    def meanwhile(self):
        """The agent is inside an action or a check, and the world does not wait for it."""
        if not self.has("stalls") or self.dice.random() > 0.15:
            return
        self.reach("a stalled process")
        self.tell("machine", "the process stalls")
        for _ in range(self.dice.randint(1, 3)):
            still_open = [each for each in self.escalations() if each["state"] != "closed"]
            moves = {self._wait: 20, **self._operator_moves(is_idle=False)}
            theirs = {self.reviewer.check: 10, self.reviewer.decide: 10} if still_open else {}
            move = weighted(self.dice, moves | theirs)
            move(still_open[-1]) if move in theirs else move()

    def let_agent_poll(self):
        if not self.machine.is_running:
            self.agent.poll()

    def _stay(self):
        pass

    def _wait(self):
        self.wait(weighted(self.dice, _WAITS))

    def _let_everything_land(self):
        self.advance(4000)

    def _cut_off(self):
        self.machine.is_cut_off ^= True
        self.tell("machine", "cannot reach Loose Ends" if self.machine.is_cut_off else "can reach it again")

    def _back_up(self):
        self.tell("operator", "takes a backup")
        self.has_backup = True
        self.server.back_up()

    def _restore(self):
        self.advance(5)
        self.tell("operator", "restores the backup")
        before = len(self.escalations())
        self.server.restore()
        self.has_backup, self._escalations = False, None
        self.restores += 1
        self.reach("a restore that loses a handoff" if len(self.escalations()) < before else "a restore")

    # What the actors use

    def dice_for(self, actor):
        """Each has its own, so that a small change to the product changes few histories."""
        return random.Random(f"{self.seed} {actor}")

    def has(self, trouble):
        return trouble in self.order.troubles and not self.is_calm

    def time(self):
        return NOON + timedelta(seconds=self.now)

    def advance(self, seconds):
        self.now += seconds

    def wait(self, seconds):
        self.advance(seconds)
        self.tell("world", f"{seconds} s have passed")
        self.machine.may_step_clock(0.3)
        if seconds > 100 and self.server.sweep():
            self._escalations = None

    def look(self, who, step_id, *, lag_seconds=0, is_blind=False):
        self.advance(0.02)
        result, seen = self.provider.look(
            step_id, lag_seconds=lag_seconds, is_blind=is_blind, by_hand=who == "reviewer"
        )
        is_missed = result == "absent" and self.provider.landed(step_id)
        if is_missed:
            self.reach("a blind check" if is_blind else "a lagging check")
        self.tell(who, f"checks {step_id}: {result}{', which misses the write' if is_missed else ''}")
        return result, seen

    def request(self, token, method, path, data):
        self.advance(0.01)
        response = self.server.request(token, method, path, data)
        if response.status_code >= 500:
            raise Violation(BROKEN, f"{method} {path} answered {response.status_code}")
        if method != "GET":
            self._escalations = None
        self.advance(0.01)
        return response

    def call(self, token, method, path, body):
        before = self._escalations
        response = self.request(token, method, f"/api/v1{path}", exact_json.dumps(body).encode())
        answer = json.loads(response.content)
        # Listing the escalations again would be a third of the server's work.
        if response.status_code >= 400 and path.endswith("/remediations"):
            self._escalations = before
        elif before and len(before) == 1 and before[0]["state"] != "closed" and "account" in answer:
            self._escalations = [answer]
        return response.status_code, answer

    def escalations(self):
        """As a reviewer reads them, oldest first."""
        if self._escalations is None:
            self._escalations = self.server.escalations()
        return self._escalations

    def forget_escalations(self):
        self._escalations = None

    def newest_escalation(self):
        return next(reversed(self.escalations()), None)

    # Its record

    def reach(self, what):
        self.reached[what] += 1

    def tell(self, who, what, at=None):
        self._lines.append((self.now if at is None else at, who, what))

    def name_key(self, key):
        """Keys and ids are random, so the story numbers the one and leaves the other out."""
        return f" under key {self._keys.setdefault(key, len(self._keys) + 1)}" if key else ""

    def shorten(self, path):
        return re.sub(r"(escalations|remediations|permits)/[^/]+", r"\1/…", path.removeprefix("/api/v1"))

    @contextmanager
    def _seeded_and_watched(self):
        """The product draws its jitter from `random`, and logs the exceptions that it survives."""
        state, watcher = random.getstate(), _Watcher()
        loggers = [logging.getLogger(name) for name in ("loose_ends_client", "escalations", "django")]
        settings = [(logger.handlers, logger.propagate) for logger in loggers]
        random.seed(self.seed)
        for logger in loggers:
            logger.handlers, logger.propagate = [watcher], False
        try:
            yield
        finally:
            random.setstate(state)
            for logger, (handlers, propagate) in zip(loggers, settings, strict=True):
                logger.handlers, logger.propagate = handlers, propagate


class _Watcher(logging.Handler):
    def emit(self, record):
        if record.exc_info:
            raise Violation(BROKEN, "".join(traceback.format_exception(record.exc_info[1])))
