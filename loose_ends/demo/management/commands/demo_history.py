import os
from typing import Any

from django.utils import timezone

from loose_ends.demo.history.generate import write_history
from loose_ends.demo.processes import DemoChildCommand


class Command(DemoChildCommand):
    help = "Write the demo's sample history, once. `demo` starts it."
    listens = False

    def handle(self, *args: Any, **options: Any) -> None:
        # Yield the CPU to the shop's live orders, which the visitor is waiting for.
        os.nice(5)
        write_history(timezone.now())
