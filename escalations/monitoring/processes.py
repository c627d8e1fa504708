"""Which web, worker and scheduler processes are running, according to their heartbeats."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from escalations.models import Heartbeat
from loose_ends.core.db.fast.compiled import compiled

STALLED_AFTER = timedelta(seconds=30)


class ProcessKind(StrEnum):
    WEB = auto()
    WORKER = auto()
    SCHEDULER = auto()


class Stalled(StrEnum):
    BOTH = auto()
    WORKER = auto()
    SCHEDULER = auto()
    # Both are running, and no sweep reaches a worker.
    BROKER = auto()
    # Sweeps begin, and none finishes.
    SWEEP = auto()
    # Sweeps finish, but some of their steps keep failing.
    STEPS = auto()


@dataclass(frozen=True)
class Outage:
    stalled: Stalled
    # The last sign of life. None if there has never been one.
    since: datetime | None
    failing_steps: Sequence[str] = ()


@compiled
def _heartbeats() -> QuerySet[Any]:
    return Heartbeat.objects.annotate(now=Now()).order_by("host", "pid")


class Heartbeats:
    """A snapshot of every process's latest heartbeat."""

    def __init__(self) -> None:
        rows = _heartbeats()
        self.now: datetime = rows[0].now if rows else timezone.now()
        self._rows: list[Heartbeat] = list(rows)

    def running(self, part: ProcessKind | None = None) -> list[Heartbeat]:
        alive = [row for row in self._rows if not row.stopped and self._is_recent(row.at)]
        return [row for row in alive if part in (None, row.part)]

    def last_heartbeat(self, part: ProcessKind) -> datetime | None:
        return _latest(row.at for row in self._rows if row.part == part)

    @property
    def last_sweep(self) -> Heartbeat | None:
        """The heartbeat of the worker that most recently finished a sweep."""
        swept = [row for row in self._rows if row.swept_at]
        return max(swept, key=lambda row: row.swept_at or self.now, default=None)

    def outage(self) -> Outage | None:
        """Return the outage to show in the banner, if any. A restart or a first start is not an outage."""
        if not self._has_run_a_while(ProcessKind.WEB):
            return None
        worker = self.last_heartbeat(ProcessKind.WORKER)
        scheduler = self.last_heartbeat(ProcessKind.SCHEDULER)
        match self._is_recent(worker), self._is_recent(scheduler):
            case False, False:
                return Outage(Stalled.BOTH, _latest([worker, scheduler]))
            case False, True:
                return Outage(Stalled.WORKER, worker)
            case True, False:
                return Outage(Stalled.SCHEDULER, scheduler)
        steps = self.failing_steps()
        return self.stalled_sweep() or (Outage(Stalled.STEPS, None, steps) if steps else None)

    def failing_steps(self) -> list[str]:
        return sorted({step for row in self.running(ProcessKind.WORKER) for step in row.failing_steps})

    def stalled_sweep(self) -> Outage | None:
        """Return an outage if a worker and a scheduler are both running but no sweep has finished lately."""
        swept = _latest(row.swept_at for row in self._rows)
        if self._is_recent(swept) or not (
            self._has_run_a_while(ProcessKind.WORKER) and self._has_run_a_while(ProcessKind.SCHEDULER)
        ):
            return None
        begun = _latest(row.sweep_begun_at for row in self.running(ProcessKind.WORKER))
        return Outage(Stalled.SWEEP if self._is_recent(begun) else Stalled.BROKER, swept)

    def _has_run_a_while(self, part: ProcessKind) -> bool:
        return any(not self._is_recent(row.started_at) for row in self.running(part))

    def _is_recent(self, at: datetime | None) -> bool:
        return at is not None and self.now - at < STALLED_AFTER


def _latest(times: Iterable[datetime | None]) -> datetime | None:
    return max(filter(None, times), default=None)
