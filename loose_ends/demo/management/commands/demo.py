from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from loose_ends.demo.run import Demo
from loose_ends.ops import listen_address


class Command(BaseCommand):
    help = "Run Loose Ends with a sample shop and a live agent, on a data directory of its own."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=listen_address.port_number, default=8000, help="The port (default: 8000)."
        )
        parser.add_argument("--no-history", action="store_true", help="Write no weeks of sample history.")

    def handle(self, *args: Any, port: int, no_history: bool, **options: Any) -> None:
        # Only `loose-ends demo` sets DEMO. Without it, the sample people would join a real installation.
        if not settings.DEMO:
            raise CommandError("Start the demo with `loose-ends demo`.")
        Demo(port).run(history=not no_history)
