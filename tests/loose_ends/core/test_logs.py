import io
import json
import logging
import uuid

import psycopg
import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from escalations import tasks
from escalations.monitoring import failing_work
from loose_ends.core.logs import RedactingHandler, TextFormatter, json_formatter
from tests.support.world import attempt, handoff, step


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "escalations")
    handler = RedactingHandler(stream := io.StringIO(), json_formatter("web"))
    logging.getLogger().addHandler(handler)
    yield lambda: [json.loads(line) for line in stream.getvalue().splitlines()]
    logging.getLogger().removeHandler(handler)


def formatted(entry, as_json):
    return RedactingHandler(io.StringIO(), json_formatter("web") if as_json else TextFormatter()).format(
        entry
    )


def record(text):
    return logging.LogRecord("x", logging.ERROR, "", 0, "%s", (text,), (ValueError, ValueError(text), None))


@given(st.text())
def test_no_text_can_start_a_line_of_its_own(text):
    (line,) = formatted(record(text), as_json=True).splitlines()
    assert json.loads(line)["level"] == "error"
    _, *rest = formatted(record(text), as_json=False).split("\n")
    assert all(line.startswith("  ") for line in rest)


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        '{"password": "hunter2"}',
        "amqp://me:hunter2@broker",
        "Authorization: Bearer hunter2hunter2hunter2",
        "/accounts/password/choose/1-hunter2/",
    ],
)
def test_secrets_leave_the_message_the_fields_and_the_exception(text, as_json):
    entry = record(text)
    entry.fields = {"path": text}
    entry.added_by_a_library = text
    assert "hunter2" not in formatted(entry, as_json)


def test_a_json_line_has_the_documented_fields():
    entry = record("no")
    entry.created, entry.process, entry.fields = 1.5, 7, {"status": 500}
    assert json.loads(formatted(entry, as_json=True)) == {
        "time": "1970-01-01T00:00:01.500Z",
        "level": "error",
        "part": "web",
        "pid": 7,
        "logger": "x",
        "message": "no",
        "status": 500,
        "exception": "ValueError: no",
    }


def test_a_line_that_cannot_be_formatted_does_not_print_its_arguments(capsys):
    handler = RedactingHandler(stream := io.StringIO(), TextFormatter())
    handler.handle(logging.LogRecord("x", logging.ERROR, "here.py", 3, "%d", ("hunter2",), None))
    assert (stream.getvalue(), capsys.readouterr().err) == (
        "Could not format the log line at here.py:3\n",
        "",
    )


def test_a_request_is_logged_under_the_id_it_is_answered_with_and_without_what_it_held(world, log):
    body = handoff(step("charge", attempt(error="hunter2")), title="hunter2")
    answer = world.agent.request("POST", "/escalations?q=hunter2", body)
    (line,) = log()
    assert (line["request_id"], line["status"]) == (answer["X-Request-ID"], 201)
    assert "hunter2" not in str(line) and world.agent.token not in str(line)


def test_a_failure_gives_the_reader_the_id_of_its_trace(world, log, monkeypatch):
    monkeypatch.setattr("escalations.pages.worker_banner.Heartbeats", None)
    browser = world.viewer.browser()
    browser.raise_request_exception = False
    page = browser.get("/outage")
    (trace,) = (line for line in log() if "exception" in line)
    assert page.status_code == 500 and trace["request_id"] in page.text


@pytest.mark.parametrize(
    ("proxies", "given", "kept"), [(1, "a1" * 16, True), (0, "a1" * 16, False), (1, "a b=c" * 4, False)]
)
def test_only_a_proxy_may_choose_the_id(client, settings, proxies, given, kept):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = proxies
    assert (client.get("/livez", headers={"X-Request-ID": given})["X-Request-ID"] == given) == kept


@pytest.mark.parametrize("name", ["send_callback_test", "deliver", "pace", "notify", "sweep"])
@pytest.mark.parametrize(
    ("error", "is_outage"),
    [
        (psycopg.OperationalError, True),
        (psycopg.InterfaceError, True),
        (psycopg.errors.AdminShutdown, True),
        (psycopg.errors.DiskFull, True),
        (psycopg.errors.DeadlockDetected, False),
        (psycopg.errors.QueryCanceled, False),
        (ValueError, False),
    ],
)
def test_a_task_logs_no_stack_for_want_of_the_database_but_fails_otherwise(db, log, name, error, is_outage):
    def refuse(*query):
        with connection.wrap_database_errors:
            raise error("the connection is closed\nIs the server running?")

    arguments = [] if name in ("notify", "sweep") else [str(uuid.uuid4())]
    with connection.execute_wrapper(refuse):
        result = tasks.app.tasks[f"escalations.{name}"].apply(arguments)
    *steps, line = log()
    failing_work._failures.clear()
    assert bool(steps) == (name == "sweep" and not is_outage)
    assert "the connection is closed" in line["message"]
    assert (result.successful(), "exception" not in line) == (is_outage, is_outage)
