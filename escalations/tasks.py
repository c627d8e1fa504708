"""The Celery tasks. A task carries at most an id, and running it twice does no harm."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import Error

from escalations.actions.batches import pacing
from escalations.actions.lookups import rounds
from escalations.actions.remediation import deliveries
from escalations.actions.rotas.refresh import refresh_rotas
from escalations.actions.settings import agents
from escalations.actions.sweep import sweep as run_sweep
from escalations.monitoring.heartbeat import note_skipped_sweep, timed_sweep
from escalations.notifications.sending import notify
from loose_ends.core.celery import app
from loose_ends.core.db.analyze import analyse_outgrown_tables
from loose_ends.core.db.outages import is_outage

logger = logging.getLogger(__name__)

# While much is due, a sweep outlasts the scheduler's interval. More of them would only repeat its work, and
# take the threads from callbacks and lookups.
_sweeps = threading.BoundedSemaphore(2)


def deliver(delivery_id: str) -> None:
    deliveries.deliver(UUID(delivery_id))


def look_up(connection_id: int) -> None:
    rounds.run_round(connection_id)


def pace(batch_id: str) -> None:
    pacing.pace(UUID(batch_id))


def sweep() -> None:
    if not _sweeps.acquire(blocking=False):
        note_skipped_sweep()
        return
    try:
        with timed_sweep():
            run_sweep()
        analyse_outgrown_tables()
    finally:
        _sweeps.release()


def send_callback_test(test_id: str) -> None:
    agents.send_test(UUID(test_id))


@contextmanager
def _logging_database_outage() -> Iterator[None]:
    """Log a lost database connection or a full disk as one line, instead of raising.

    Every task fails while the database is down, and the tracebacks add nothing. Celery would copy each one
    with the positions of all its code, which makes the worker's memory grow.
    """
    try:
        yield
    except Error as error:
        if not is_outage(error):
            raise
        cause = str(error).partition("\n")[0]
        logger.error("The database is unavailable, so the sweep will find this work again: %s", cause)


for _task in (send_callback_test, deliver, look_up, pace, notify, refresh_rotas, sweep):
    app.task(name=f"escalations.{_task.__name__}")(_logging_database_outage()(_task))
