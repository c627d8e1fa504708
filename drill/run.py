"""Runs the drill: starts the installation, places orders, injects faults and audits the result."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from drill import memory
from drill.audit import audit
from drill.dead_agent import DeadAgent
from drill.empty_disks import EmptyDisks
from drill.faults import Faults
from drill.notifications import Notifications
from drill.orders import Agent, Order, plan_orders
from drill.records import Records, collect, unfinished_in_journals
from drill.report import Check, Report
from drill.scripted_reviewers import Reviewers
from drill.site import Site
from harness.waiting import PATIENCE, HarnessError

_MOST_UNFINISHED = 100
_ORDERS_AT_A_TIME = 30
_SPARE = ("worker-1", "scheduler-1")


@dataclass(frozen=True)
class Options:
    transactions: int
    rounds: int
    longest_outage: float
    seed: int
    sabotage: bool


class Drill:
    def __init__(self, options: Options, folder: Path) -> None:
        self._options, self._began = options, time.monotonic()
        # The sabotage shows only where two runners ask to start.
        orders = plan_orders(
            options.transactions, options.seed, only=Agent.TWINS if options.sabotage else None
        )
        self._orders = {order.key: order for order in orders}
        self._site = Site(folder, options.seed, sabotaged=options.sabotage)
        self._notifications = Notifications(self._site)
        self._faults = Faults(self._site, self._notifications, options.seed, options.longest_outage)
        self._reviewers = Reviewers(self._site, self._orders, options.seed)
        self._empty_disks = EmptyDisks(self._site, options.seed)
        self._memory: list[memory.Sample] = []
        self._placed, self._is_cut_short = 0, False

    def cut_short(self) -> None:
        """Place no more orders, and audit those already placed."""
        self._is_cut_short = True

    def run(self) -> Report:
        site, reviewers, faults, notifications = (
            self._site,
            self._reviewers,
            self._faults,
            self._notifications,
        )
        with ExitStack() as stack:
            self._say("starting")
            notifications.listen(stack)
            # A single round begins with the restore, which starts the spare ones.
            site.start(stack, without=_SPARE if self._options.rounds < 2 else ())
            dead_agent, fairness = DeadAgent(site, stack), []
            if self._options.rounds:
                self._say("an agent dies with a backlog")
                fairness.append(dead_agent.check())
            reviewers.start()
            if self._options.rounds:
                notifications.add_addresses()
                self._empty_disks.start(stack)
            self._work_through_faults()
            self._wait_for(site.unfinished, _MOST_UNFINISHED)
            self._memory.append(memory.measure(site, self._placed))
            # Kill the first of each pair, to show that the second still works after the faults.
            self._say("worker-2 and scheduler-2 finish alone")
            killed_at = time.monotonic()
            for name in _SPARE:
                site.processes[name].kill()
            notifications.allow_repeats(since=killed_at)
            has_settled = self._wait_for(lambda: unfinished_in_journals(site) + site.unfinished(), 0)
            has_settled &= self._wait_for(self._empty_disks.unfinished, 0)
            has_settled &= self._wait_for(notifications.unsent, 0)
            reviewers.finish()
            notifications.close_cases()
            has_settled &= self._wait_for(notifications.unresolved, 0)
            self._say("comparing the records")
            placed = dict(islice(self._orders.items(), self._placed))
            handoffs = [*dead_agent.handoffs, *notifications.handoffs, *faults.refusals.handoffs]
            records = collect(site, placed, handoffs, reviewers.decisions, faults.restore.forgotten)
            checks = [
                *audit(records),
                *self._empty_disks.checks(records.forgotten),
                *notifications.checks(faults.restore.span),
            ]
        checks += [*faults.checks(), self._no_crash(has_settled), *fairness, *memory.checks(self._memory)]
        seconds = time.monotonic() - self._began
        title = f"{self._placed:,} transactions in {seconds:,.0f} s, with seed {self._options.seed}"
        title += f", cut short of {len(self._orders):,}" if self._placed < len(self._orders) else ""
        return Report(title, self._tallies(records), memory.table(self._memory), checks)

    def _work_through_faults(self) -> None:
        """Inject each fault after its share of the orders."""
        orders = list(self._orders.values())
        plan: list[str | None] = [*self._faults.plan(self._options.rounds)] or [None]
        for number, fault in enumerate(plan, start=1):
            if not self._place(orders[self._placed : len(orders) * number // len(plan)]):
                break
            if fault:
                self._say(fault)
                self._faults.inject(fault)

    def _place(self, orders: list[Order]) -> bool:
        for start in range(0, len(orders), _ORDERS_AT_A_TIME):
            if self._is_cut_short or not self._wait_for(self._site.unfinished, _MOST_UNFINISHED):
                return False
            if self._placed > len(self._orders) * len(self._memory) / memory.SAMPLES:
                self._memory.append(memory.measure(self._site, self._placed))
            self._site.shop.place(batch := orders[start : start + _ORDERS_AT_A_TIME])
            self._placed += len(batch)
            self._empty_disks.keep_up_with(self._placed)
        return True

    def _wait_for(self, count: Callable[[], int], most: int) -> bool:
        """Wait until the count is down to `most`. Return False if it stops falling."""
        lowest, since = sys.maxsize, time.monotonic()
        while (now := count()) > most:
            if self._reviewers.error:
                raise HarnessError(f"The reviewers gave up: {self._reviewers.error!r}")
            if now < lowest:
                lowest, since = now, time.monotonic()
            elif time.monotonic() > since + PATIENCE:
                return False
            self._site.restart_dead()
            time.sleep(1 if most else 0.3)  # Each count opens a connection, which slows a long run.
        return True

    def _no_crash(self, has_settled: bool) -> Check:
        site, faults = self._site, self._faults
        errors = [
            f"{process.name}: {line[:200]}"
            for process in site.processes.values()
            for line in process.output.splitlines()
            if "Internal Server Error" in line or "could not handle" in line
        ]
        stalled = [] if has_settled else [f"Work was left, and none of it ended for {PATIENCE} s."]
        return Check(
            "No process answers 500, dies by itself or stalls",
            f"{faults.injected.total():,} faults",
            [*site.deaths, *stalled, *errors],
        )

    def _tallies(self, records: Records) -> dict[str, Counter[str]]:
        escalations = [
            each for each in records.escalations.values() if each["transaction"]["id"] in self._orders
        ]
        return {
            "Faults": self._faults.injected,
            "In partitions": sum((link.happened for link in self._site.links), Counter()),
            "Agents answered": Counter(self._site.shop.happenings("answered: ")),
            "Opened by": Counter(each["origin"] for each in escalations),
            "Decisions": Counter(each["kind"] for each in records.remediations.values()),
            "Decisions ended": Counter(each["state"] for each in records.remediations.values()),
            "Refused as": Counter(self._reviewers.refusals),
            "Closed as": Counter(each["outcome"] or "still open" for each in escalations),
        }

    def _say(self, what: str) -> None:
        progress = f"{self._placed:,} of {len(self._orders):,}"
        print(f"{time.monotonic() - self._began:5.0f} s  {progress:>14}  {what}", file=sys.stderr, flush=True)
