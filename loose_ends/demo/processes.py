"""What the commands behind the demo's two extra processes share."""

from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from loose_ends.ops import listen_address


class PartCommand(BaseCommand):
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("port", type=listen_address.port_number)

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not settings.DEMO:
            raise CommandError("This is a part of the demo. Start that with `loose-ends demo`.")
        return super().execute(*args, **options)
