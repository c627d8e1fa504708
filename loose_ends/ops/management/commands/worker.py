import os
import signal
import sys
from types import FrameType
from typing import Any

from celery.worker import state
from django.conf import settings
from django.core.management import BaseCommand

from escalations.monitoring.heartbeat import HeartbeatThread
from escalations.monitoring.processes import ProcessKind
from loose_ends.core.celery import app
from loose_ends.ops import serve, startup


class Command(BaseCommand):
    help = "Run the worker alone. It sends callbacks and notifications, and runs the sweep."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        serve.migrate_unless_supervised()
        serve.disconnect()
        # Django's checks would load every page and route into a process that serves none.
        os.environ["CELERY_SKIP_CHECKS"] = "1"
        worker = app.WorkController(
            pool_cls="threads",
            concurrency=settings.WORKER_THREADS,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop_after_current_tasks)
        startup.freeze_loaded_objects()
        with HeartbeatThread(ProcessKind.WORKER):
            worker.start()
        sys.exit(worker.exitcode)


def _stop_after_current_tasks(number: int, frame: FrameType | None) -> None:
    state.should_stop = 0  # The exit status.
