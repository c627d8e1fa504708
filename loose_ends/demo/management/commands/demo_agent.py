from typing import Any

from django.conf import settings

from loose_ends.demo.agent import process
from loose_ends.demo.processes import PartCommand


class Command(PartCommand):
    help = "Run the demo's agent. `demo` starts it."
    requires_system_checks = []

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        process.run(settings.DATA_DIR / "journals", port)
