from typing import Any

from celery import beat
from django.core.management import BaseCommand

from escalations.monitoring.heartbeat import HeartbeatThread
from escalations.monitoring.processes import ProcessKind
from loose_ends.core.celery import SWEEP_SECONDS, app
from loose_ends.ops import serve


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    def tick(self) -> Any:
        """Go on after the clock is set back. Celery would wait until it had caught up with the last run."""
        for entry in self.schedule.values():
            if entry.last_run_at > (now := self.app.now()):
                entry.last_run_at = now
                self.populate_heap()
        return super().tick()


class Command(BaseCommand):
    help = "Run the scheduler alone. It asks a worker to sweep every two seconds."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        serve.migrate_unless_supervised()
        serve.disconnect()
        # beat.Scheduler keeps no state file, so a kill corrupts nothing and two can run at once.
        service = beat.Service(app, max_interval=SWEEP_SECONDS, scheduler_cls=Scheduler)
        with HeartbeatThread(ProcessKind.SCHEDULER):
            service.start()
