"""Celery's entry points. A task carries only an id, and running it twice does no harm."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import InterfaceError, OperationalError

from escalations.actions.batches import pacing
from escalations.actions.remediation import deliveries
from escalations.actions.settings import agents
from escalations.actions.sweep import sweep as run_sweep
from escalations.monitoring.heartbeat import timed_sweep
from escalations.notifications.sending import notify
from loose_ends.core.celery import app
from loose_ends.core.db.analyze import analyse_outgrown_tables

logger = logging.getLogger(__name__)

# SQLSTATE prefixes; an error that the server did not send has none. A deadlock or a full disk is no outage.
_CONNECTION_LOST = ("08", "57P")


def deliver(delivery_id: str) -> None:
    deliveries.deliver(UUID(delivery_id))


def pace(batch_id: str) -> None:
    pacing.pace(UUID(batch_id))


def sweep() -> None:
    with timed_sweep():
        run_sweep()
    analyse_outgrown_tables()


def send_callback_test(test_id: str) -> None:
    agents.send_test(UUID(test_id))


@contextmanager
def _logging_database_outage() -> Iterator[None]:
    """Every task fails while the database is down, and none of their stacks says more than this line.

    Celery would copy each stack with the positions of all its code, and the worker would grow by that.
    """
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        if not (getattr(error.__cause__, "sqlstate", None) or "08").startswith(_CONNECTION_LOST):
            raise
        cause = str(error).partition("\n")[0]
        logger.error("The database did not answer, so the sweep will find this work again: %s", cause)


for _task in (send_callback_test, deliver, pace, notify, sweep):
    app.task(name=f"escalations.{_task.__name__}")(_logging_database_outage()(_task))
