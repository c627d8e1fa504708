from typing import Any

from django.conf import settings

from loose_ends.demo.agent import process
from loose_ends.demo.processes import DemoChildCommand


class Command(DemoChildCommand):
    help = "Run the demo's agent. `demo` starts it."

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        process.run(settings.DATA_DIR / "journals", port)
