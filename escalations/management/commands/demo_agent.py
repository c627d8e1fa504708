from typing import Any

from django.conf import settings

from escalations.demo.agent import process
from escalations.demo.parts import PartCommand


class Command(PartCommand):
    help = "Run the demo's agent. `demo` starts it."
    requires_system_checks = []

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        process.run(settings.DATA_DIR / "journals", port)
