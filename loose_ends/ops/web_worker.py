"""The start of a web worker process.

A worker is forked on Linux before Python 3.14, and otherwise spawned. A spawned worker imports this module
before Django is set up, so the module must not import models at the top.
"""

import multiprocessing
from multiprocessing.util import Finalize
from wsgiref.types import WSGIApplication

from django.apps import apps
from django.core.servers.basehttp import get_internal_wsgi_application

from loose_ends.ops import parent_watch, startup
from loose_ends.ops.unread_body import closing_when_unread


def load_application() -> WSGIApplication:
    if not apps.ready:
        startup.set_up_django()
        get_internal_wsgi_application()
        startup.freeze_loaded_objects()

    from escalations.monitoring.heartbeat import HeartbeatThread  # noqa: PLC0415
    from escalations.monitoring.processes import ProcessKind  # noqa: PLC0415

    if parent := multiprocessing.parent_process():
        parent_watch.exit_when_closed(parent.sentinel)
    thread = HeartbeatThread(ProcessKind.WEB)
    thread.start()
    Finalize(None, thread.stop, exitpriority=0)  # A forked process runs no atexit handler.
    return closing_when_unread(get_internal_wsgi_application())
