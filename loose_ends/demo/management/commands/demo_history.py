import os
from typing import Any

from django.core.management import CommandParser
from django.utils import timezone

from loose_ends.demo.history.generate import write_history
from loose_ends.demo.processes import PartCommand


class Command(PartCommand):
    help = "Write the demo's sample history, once. `demo` starts it."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        """It serves nothing, so it takes no port."""

    def handle(self, *args: Any, **options: Any) -> None:
        # The shop's live orders come first: the visitor is waiting for those.
        os.nice(5)
        write_history(timezone.now())
