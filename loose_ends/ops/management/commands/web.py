from typing import Any

from django.core.management import BaseCommand, CommandParser
from django.core.servers.basehttp import get_internal_wsgi_application
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from loose_ends.ops import listen_address, parent_watch, serve, startup, web_worker

THREADS = 8


class Command(BaseCommand):
    help = "Run the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        listen_address.add_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        address = listen_address.prepare(host, port)
        serve.migrate_unless_supervised()
        if not parent_watch.is_supervised():
            serve.print_banner(address)
        # Where workers are forked, loading and freezing the application here lets them share its memory.
        get_internal_wsgi_application()
        serve.disconnect()
        startup.freeze_loaded_objects()
        Granian(
            "loose-ends",
            address=address.ip,
            port=port,
            interface=Interfaces.WSGI,
            http=HTTPModes.http1,
            websockets=False,
            workers=workers,
            blocking_threads=THREADS,
            # The limit on connections. Idle ones count, and agents that poll keep theirs open.
            backpressure=4096,
            respawn_failed_workers=True,
            respawn_interval=0,
            workers_kill_timeout=parent_watch.GRACE_SECONDS - 5,
            log_level=LogLevels.error,
            log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
        ).serve(target_loader=web_worker.load_application, wrap_loader=False)
