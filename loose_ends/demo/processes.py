"""The base class of the commands that `demo` runs as child processes."""

from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from loose_ends.ops import listen_address


class DemoChildCommand(BaseCommand):
    requires_system_checks = []
    listens = True

    def add_arguments(self, parser: CommandParser) -> None:
        if self.listens:
            parser.add_argument("port", type=listen_address.port_number)

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not settings.DEMO:
            raise CommandError("This is a part of the demo. Start that with `loose-ends demo`.")
        return super().execute(*args, **options)
