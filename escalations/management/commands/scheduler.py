from typing import Any

from celery import beat
from django.core.management import BaseCommand

from escalations.monitoring.heartbeat import Heart
from escalations.monitoring.parts import Part
from escalations.project import serving
from escalations.project.celery import app


class Command(BaseCommand):
    help = "Run the scheduler alone. It asks a worker to sweep every two seconds."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        serving.migrate_unless_supervised()
        serving.disconnect()
        # This scheduler keeps no file, so there is nothing for a kill to corrupt or for two to fight over.
        service = beat.Service(app, scheduler_cls=beat.Scheduler)
        with Heart(Part.SCHEDULER):
            service.start()
