"""A process whose clock disagrees with the database's does no work, and misleads no client."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.db import OperationalError, close_old_connections, connection
from django.utils.http import http_date, parse_http_date

from escalations.models import Heartbeat
from escalations.monitoring.heartbeat import HeartbeatThread
from escalations.monitoring.processes import Heartbeats, ProcessKind
from harness.loopback import serving
from loose_ends.config.settings import LARGEST_CLOCK_OFFSET
from loose_ends.core.celery import SWEEP_SECONDS, app
from loose_ends.core.db.clock import require_agreement
from loose_ends.ops.management.commands.scheduler import Scheduler
from loose_ends_client import LooseEnds


@pytest.fixture(autouse=True)
def real_limit(settings, monkeypatch):
    monkeypatch.setattr("loose_ends.core.db.clock._right_origin", None)
    settings.LARGEST_CLOCK_OFFSET = LARGEST_CLOCK_OFFSET


def on_a_new_connection(call):
    def run():
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


@pytest.mark.parametrize("seconds", [-7200, -600, 600, 7200])
def test_a_web_server_refuses_and_tells_the_right_time(db, client, seconds):
    began = time.time()
    with time_machine.travel(began + seconds):
        refused = on_a_new_connection(lambda: client.get("/readyz"))
    assert (refused.status_code, refused["Retry-After"]) == (503, "5")
    assert "clock disagrees" in refused.text
    assert began - 2 < parse_http_date(refused["Date"]) < time.time() + 2
    assert on_a_new_connection(lambda: client.get("/readyz")).status_code == 200


@pytest.mark.parametrize("query", [Heartbeat.objects.count, Heartbeats], ids=["plain", "prepared"])
def test_work_stops_when_the_clock_is_set_in_the_middle_of_it(db, query):
    def request():
        query()
        with time_machine.travel(time.time() + 600):
            with pytest.raises(OperationalError, match="seconds ahead"):
                query()
            close_old_connections()  # As Django does after a request.
        query()

    on_a_new_connection(request)


def test_a_few_seconds_or_a_slow_answer_are_no_wrong_clock():
    require_agreement(time.time() + 9, asked=time.monotonic())
    require_agreement(time.time() - 100, asked=time.monotonic() - 200)


def test_an_answer_has_the_right_date_although_the_clock_was_set_after_the_last_query(client):
    require_agreement(began := time.time(), asked=time.monotonic() - 600)
    with time_machine.travel(began + 3600):
        answer = client.get("/livez")
    assert began - 2 < parse_http_date(answer["Date"]) < time.time() + 2


def test_the_heartbeat_still_reports_it(transactional_db):
    with time_machine.travel(time.time() + 3600):
        thread = HeartbeatThread(ProcessKind.WORKER)
        with thread:
            pass
        thread._thread.join()
    assert Heartbeat.objects.get().clock_ahead > timedelta(minutes=59)


def test_a_client_takes_no_time_from_a_server_that_is_failing(tmp_path):
    with serving(lambda _: (503, {"Date": http_date(time.time() + 3600)}, b"")) as url:
        now = LooseEnds(url, "token", journal=tmp_path / "journal.db").now()
    assert now <= datetime.now(UTC) + timedelta(seconds=1)


def test_the_scheduler_goes_on_after_its_clock_is_set_back(monkeypatch):
    sent = []
    monkeypatch.setattr(Scheduler, "producer", None)
    monkeypatch.setattr(Scheduler, "apply_entry", lambda _, entry, producer: sent.append(entry.task))
    with time_machine.travel(time.time(), tick=False) as clock:
        scheduler = Scheduler(app)
        for seconds in (0, SWEEP_SECONDS + 1, -3600, SWEEP_SECONDS + 1):
            clock.shift(seconds)
            scheduler.tick()
    assert sent == ["escalations.sweep"] * 2
