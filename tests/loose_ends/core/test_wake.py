import threading

from django.db import transaction

from loose_ends.core import celery
from tests.support.installation import wait_until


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
