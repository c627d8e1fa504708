import logging
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from loose_ends.core import environment
from loose_ends.core.errors import SetupError
from loose_ends.core.logs import RedactingHandler, TextFormatter

READERS = {
    "BASE_URL": environment.base_url,
    "BROKER_URL": environment.broker_url,
    "CALLBACK_ALLOW": environment.callback_allow,
    "DATABASE_URL": environment.database,
    "EMAIL_URL": environment.email,
    "LOG_FORMAT": lambda: environment.choice("LOOSE_ENDS_LOG_FORMAT", "json", "text"),
    "METRICS_TOKEN": environment.metrics_token,
    "RATE_LIMIT": lambda: environment.number("LOOSE_ENDS_RATE_LIMIT", 7),
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BASE_URL", "ops.example.com"),
        ("BASE_URL", "https://ops.example.com/inbox"),
        ("BASE_URL", "https://me:hunter2@ops.example.com"),
        ("BASE_URL", "https://ops.example.com:port"),
        ("BROKER_URL", "kafka://me:hunter2@broker"),
        ("BROKER_URL", "redis://broker:port"),
        ("CALLBACK_ALLOW", "http://agent.internal"),
        ("CALLBACK_ALLOW", "agent.internal:9000"),
        ("CALLBACK_ALLOW", "10.0.0.0/33"),
        ("DATABASE_URL", "sqlite:///db"),
        ("DATABASE_URL", "postgres://me:hunter2@db"),
        ("DATABASE_URL", "postgres://me:hunter2@db:port/name"),
        ("DATABASE_URL", "postgres://me:hunter2%zz@db/name"),
        ("EMAIL_URL", "mail.example.com"),
        ("EMAIL_URL", "smtp://me:hunter2@mail:port"),
        ("EMAIL_URL", "smtp+tls://me:25#hunter2@mail:587"),
        ("EMAIL_URL", "smtp+tls://me:a@hunter2/b@mail:587"),
        ("EMAIL_URL", "smtp+tls://me:hunter2%C3%A9@mail:587"),
        ("LOG_FORMAT", "xml"),
        ("METRICS_TOKEN", "hunter2"),
        ("RATE_LIMIT", "0"),
        ("RATE_LIMIT", "15m"),
    ],
)
def test_a_bad_value_names_its_variable_and_no_password(monkeypatch, name, value):
    monkeypatch.setenv(f"LOOSE_ENDS_{name}", value)
    with pytest.raises(SetupError, match=f"^LOOSE_ENDS_{name} ") as raised:
        READERS[name]()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("BASE_URL", " HTTPS://Ops.Example.com:443/ ", "https://ops.example.com"),
        ("BASE_URL", "http://[::1]:8000", "http://[::1]:8000"),
        ("CALLBACK_ALLOW", " Agent.Internal, 10.0.0.0/8,[::1],", ["agent.internal", "10.0.0.0/8", "::1"]),
        ("LOG_FORMAT", " JSON ", "json"),
        ("RATE_LIMIT", " ", 7),
        ("DATABASE_URL", "", None),
        (
            "DATABASE_URL",
            "postgres://me:p%40%20ss@db:6432/ends?sslmode=require",
            {"NAME": "ends", "USER": "me", "PASSWORD": "p@ ss", "HOST": "db", "PORT": "6432"}
            | {"OPTIONS": {"sslmode": "require"}},
        ),
    ],
)
def test_values_are_read_as_people_type_them(monkeypatch, name, value, expected):
    monkeypatch.setenv(f"LOOSE_ENDS_{name}", value)
    assert READERS[name]() == expected


def test_racing_starts_agree_on_one_private_secret_key(tmp_path):
    directory = tmp_path / "data"
    with ThreadPoolExecutor(16) as threads:
        keys = {each.current for each in threads.map(environment.secret_keys, [directory] * 16)}
    (file,) = directory.iterdir()
    assert keys == {file.read_text()}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (directory, file)] == [0o700, 0o600]


def test_a_log_line_loses_its_secrets_and_so_does_its_traceback():
    error = ValueError('{"shoe_size": "hunter2"}')
    record = logging.LogRecord("x", logging.ERROR, "", 0, "At %s", ("redis://me:hunter2@broker",), None)
    record.exc_info = (ValueError, error, None)
    line = RedactingHandler(sys.stderr, TextFormatter(), ["shoe_size"]).format(record)
    assert "hunter2" not in line
    assert "@broker" in line and "ValueError" in line


@pytest.mark.parametrize(("port", "setting"), [(465, "EMAIL_USE_SSL"), (587, "EMAIL_USE_TLS")])
def test_smtps_means_the_kind_of_tls_that_its_port_speaks(monkeypatch, port, setting):
    monkeypatch.setenv("LOOSE_ENDS_EMAIL_URL", f"smtps://me:hunter2@mail:{port}")
    assert [name for name, value in environment.email().items() if value is True] == [setting]


def test_an_at_sign_in_a_mail_urls_options_is_not_taken_for_a_password_cut_short(monkeypatch):
    monkeypatch.setenv("LOOSE_ENDS_EMAIL_URL", "smtp+tls://ops:secret@mail.test:587?from=ops@example.com")
    assert environment.email()["EMAIL_HOST"] == "mail.test"
