from typing import Any

from celery import beat
from django.core.management import BaseCommand

from escalations.monitoring.heartbeat import HeartbeatThread
from escalations.monitoring.processes import ProcessKind
from loose_ends.core.celery import app
from loose_ends.ops import serve


class Command(BaseCommand):
    help = "Run the scheduler alone. It asks a worker to sweep every two seconds."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        serve.migrate_unless_supervised()
        serve.disconnect()
        # beat.Scheduler keeps no state file, so a kill corrupts nothing and two can run at once.
        service = beat.Service(app, scheduler_cls=beat.Scheduler)
        with HeartbeatThread(ProcessKind.SCHEDULER):
            service.start()
