import multiprocessing
from multiprocessing.util import Finalize
from typing import Any
from wsgiref.types import WSGIApplication

from django.core.management import BaseCommand, CommandParser
from django.core.servers.basehttp import get_internal_wsgi_application
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from escalations.monitoring.heartbeat import Heart
from escalations.monitoring.processes import Part
from loose_ends.ops import listen_address, parent_watch, serve
from loose_ends.ops.unread_body import closing_when_unread

THREADS = 8


class Command(BaseCommand):
    help = "Run the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        listen_address.add_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        claimed = listen_address.claim(host, port)
        serve.migrate_unless_supervised()
        if not parent_watch.is_supervised():
            serve.greet(claimed)
        # Loaded and frozen before the fork, the application's memory is shared by all the workers.
        get_internal_wsgi_application()
        serve.disconnect()
        serve.settle_memory()
        Granian(
            "loose-ends",
            address=claimed.ip,
            port=port,
            interface=Interfaces.WSGI,
            http=HTTPModes.http1,
            websockets=False,
            workers=workers,
            blocking_threads=THREADS,
            # This counts connections, idle ones too, and agents that poll keep theirs open.
            backpressure=4096,
            respawn_failed_workers=True,
            respawn_interval=0,
            workers_kill_timeout=parent_watch.GRACE_SECONDS - 5,
            log_level=LogLevels.error,
            log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
        ).serve(target_loader=_load_in_worker, wrap_loader=False)


def _load_in_worker() -> WSGIApplication:
    if parent := multiprocessing.parent_process():
        parent_watch.follow(parent.sentinel)
    heart = Heart(Part.WEB)
    heart.start()
    Finalize(None, heart.stop, exitpriority=0)  # A forked process runs no atexit handler.
    return closing_when_unread(get_internal_wsgi_application())
