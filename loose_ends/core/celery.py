"""The Celery app. A task only wakes a worker: the work is a row, which the sweep finds if a task is lost."""

import logging
import os
import queue
import ssl
import threading
import time
from urllib.parse import urlsplit

from celery import Celery
from django.conf import settings
from django.db import transaction

from loose_ends.core.logs import current_request_id

SWEEP_SECONDS = 2

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "loose_ends.config.settings")

app = Celery("loose_ends", include=["escalations.tasks"])
app.set_default()
app.conf.update(
    task_default_queue="loose_ends",
    task_ignore_result=True,
    task_publish_retry_policy={"max_retries": 1},
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    worker_enable_remote_control=False,
    # On a polling transport a full prefetch window stalls the worker for two seconds, so keep it wide.
    worker_prefetch_multiplier=16,
    worker_enable_prefetch_count_reduction=False,
    beat_schedule={
        "sweep": {
            "task": "escalations.sweep",
            "schedule": SWEEP_SECONDS,
            # Longer than the interval, so clocks a little apart do not discard every sweep.
            "options": {"expires": 3 * SWEEP_SECONDS},
        }
    },
)
if settings.BROKER_URL:
    app.conf.broker_url = settings.BROKER_URL
    app.conf.broker_transport_options = {"socket_connect_timeout": 3, "socket_timeout": 10}
    # Left to itself, kombu accepts any certificate from Redis, and one for any name from RabbitMQ.
    app.conf.broker_use_ssl = {
        "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
        "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": urlsplit(settings.BROKER_URL).hostname},
    }.get(urlsplit(settings.BROKER_URL).scheme, False)
else:
    app.conf.broker_url = "pgmq://database"  # A label for logs: the transport connects as Django does.
    app.conf.broker_transport = "loose_ends.core.broker:Transport"
    app.conf.broker_transport_options = {
        "poll_interval_ms": 50,
        "polling_interval": 0.05,
        "wait_time_seconds": 1,
        "visibility_timeout": 60,
    }

_wake_ups: queue.Queue[tuple[str, tuple[object, ...], str | None]] = queue.Queue(maxsize=1000)
_sender: threading.Thread | None = None
_starting = threading.Lock()


def wake(task_name: str, *args: object) -> None:
    """Send a task once the current transaction commits. Never raises, and never waits for the broker."""
    transaction.on_commit(lambda: _enqueue(task_name, args), robust=True)


def _enqueue(task_name: str, args: tuple[object, ...]) -> None:
    global _sender
    with _starting:
        if not (_sender and _sender.is_alive()):
            _sender = threading.Thread(target=_send_forever, name="wake", daemon=True)
            _sender.start()
    try:
        _wake_ups.put_nowait((task_name, args, current_request_id()))
    except queue.Full:
        logger.debug("Left %s to the sweep", task_name)


def _send_forever() -> None:
    quiet_until = 0.0
    while True:
        task_name, args, request_id = _wake_ups.get()
        if time.monotonic() < quiet_until:
            continue
        try:
            app.send_task(task_name, args, ignore_result=True, headers={"request_id": request_id})
        except Exception as error:
            logger.warning("Could not wake a worker, so the sweep will find the work: %s", error)
            # Trying each waiting wake-up against a dead broker would leave a backlog of stale ones.
            quiet_until = time.monotonic() + SWEEP_SECONDS
