"""Celery's entry points. A task carries only an id, and running it twice does no harm."""

from uuid import UUID

from escalations.actions import agents, deliveries, pacing
from escalations.actions.sweep import sweep as run_sweep
from escalations.monitoring.heartbeat import timed_sweep
from escalations.notifications.sending import notify
from escalations.project.celery import app
from escalations.project.database.young_tables import analyse_outgrown_tables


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


app.task(name="escalations.send_callback_test")(send_callback_test)
app.task(name="escalations.deliver")(deliver)
app.task(name="escalations.pace")(pace)
app.task(name="escalations.notify")(notify)
app.task(name="escalations.sweep")(sweep)
