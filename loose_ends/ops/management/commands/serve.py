from typing import Any

from django.core.management import BaseCommand, CommandParser

from loose_ends.ops import listen_address
from loose_ends.ops.serve import serve


class Command(BaseCommand):
    help = "Migrate, then run the web server, worker and scheduler until stopped."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        listen_address.add_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        serve(host=host, port=port, workers=workers)
