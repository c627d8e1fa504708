import threading
import uuid

import pytest
from django.db import OperationalError, connection, transaction

from escalations import tasks
from escalations.project import celery
from tests.installation import wait_until


def test_a_task_is_sent_only_if_its_transaction_commits(db, django_capture_on_commit_callbacks, monkeypatch):
    sent = []
    monkeypatch.setattr(celery.app, "send_task", lambda name, args, **options: sent.append((name, args)))
    with django_capture_on_commit_callbacks(execute=True):
        with transaction.atomic():
            celery.wake("undone", 1)
            transaction.set_rollback(True)
        celery.wake("kept", 2)
    wait_until(lambda: ("kept", (2,)) in sent)
    assert ("undone", (1,)) not in sent


def test_a_broker_that_hangs_holds_nobody_up(db, django_capture_on_commit_callbacks, monkeypatch):
    recovered = threading.Event()
    monkeypatch.setattr(celery.app, "send_task", lambda *args, **options: recovered.wait())
    try:
        with django_capture_on_commit_callbacks(execute=True):
            for number in range(2000):
                celery.wake("many", number)
        assert 999 <= celery._wake_ups.qsize() <= 1000
    finally:
        recovered.set()
        wait_until(celery._wake_ups.empty)


@pytest.mark.parametrize("name", ["send_callback_test", "deliver", "pace", "notify", "sweep"])
@pytest.mark.parametrize("error", [OperationalError, ZeroDivisionError])
def test_a_task_ends_with_one_line_in_an_outage_and_fails_on_anything_else(db, caplog, name, error):
    def refuse(*query):
        raise error("It is down.\nIs the server running?")

    arguments = [] if name in ("notify", "sweep") else [str(uuid.uuid4())]
    with connection.execute_wrapper(refuse):
        result = tasks.app.tasks[f"escalations.{name}"].apply(arguments)
    (line,) = caplog.records
    is_outage = error is OperationalError
    assert (result.successful(), line.exc_info is None) == (is_outage, is_outage)
    assert line.getMessage().endswith("will find this work again: It is down.") == is_outage
