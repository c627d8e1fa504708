"""Logging for every process, as JSON or as text, with secrets removed from each entry."""

import logging
import re
import sys
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from traceback import format_exception
from types import TracebackType
from typing import Any, TextIO

from celery import current_task
from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from loose_ends_client.redaction import REDACTED, redact_text

OURS = ("loose_ends", "escalations", "transactions", "reviewers")
# Their warnings are noise: Django warns of every 4xx, and the pool of every retry during an outage.
ERRORS_ONLY = ("django.request", "psycopg", "requests_hardened")
# The rest of this path is a password-reset token.
_PASSWORD_LINK = re.compile(r"(/password/choose/)[\w/-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def current_request_id() -> str | None:
    """Return the id of the current request or, in a worker, of the request that queued this task."""
    return current_task.request.get("request_id") if current_task else request_id.get()


class TextFormatter(logging.Formatter):
    """Formats an entry for a terminal. Logged text cannot start a new entry or send escape codes."""

    def format(self, record: logging.LogRecord) -> str:
        pairs = "".join(f" {name}={value}" for name, value in vars(record)["fields"].items())
        start = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%SZ} {record.levelname}"
        text = f"{start} {record.name}: {record.msg}{pairs}\n{record.exc_text or ''}".rstrip()
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text).replace("\n", "\n  ")


def json_formatter(command: str) -> JsonFormatter:
    return JsonFormatter(
        ["time", "level", "process", "name", "message"],
        rename_fields={"process": "pid", "name": "logger", "exc_info": "exception"},
        static_fields={"part": command},
        reserved_attrs=[*RESERVED_ATTRS, "fields"],
    )


class RedactingHandler(logging.StreamHandler[Any]):
    """Removes secrets from each entry before it is formatted, so that redaction cannot break the JSON.

    To add searchable fields to an entry, log it with `extra={"fields": {...}}`. Other extras are dropped,
    because Django and Celery put whole requests and task arguments there.
    """

    def __init__(
        self, stream: TextIO, formatter: logging.Formatter, secret_fields: Sequence[str] = ()
    ) -> None:
        super().__init__(stream)
        self.formatter, self._secret_fields = formatter, secret_fields

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: self._redact(value) for name, value in getattr(record, "fields", {}).items()}
        if current_task:
            fields["task"] = current_task.name
        if identity := current_request_id():
            fields["request_id"] = identity
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        trace = "".join(format_exception(*record.exc_info)).rstrip() if record.exc_info else None
        redacted = {
            **{name: vars(record)[name] for name in ("name", "levelname", "created", "process")},
            "time": at.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "msg": self._redact(record.getMessage()),
            "exc_text": self._redact(trace),
            "fields": fields,
        }
        return super().format(logging.makeLogRecord(fields | redacted))

    def handleError(self, record: logging.LogRecord) -> None:
        """Report an entry that cannot be formatted. Python's own report prints its arguments unredacted."""
        if not isinstance(sys.exception(), OSError):
            self.stream.write(f"Could not format the log line at {record.pathname}:{record.lineno}\n")

    def _redact(self, value: object) -> object:
        if not isinstance(value, str):
            return value
        return redact_text(_PASSWORD_LINK.sub(rf"\1{REDACTED}", value), extra_fields=self._secret_fields)


def configure(options: dict[str, Any]) -> None:
    """Set up logging. Django calls this with the LOGGING setting."""
    as_json = options["format"] == "json" if options["format"] else not sys.stderr.isatty()
    formatter = json_formatter("".join(sys.argv[1:2])) if as_json else TextFormatter()
    handler = RedactingHandler(sys.stderr, formatter, options["redact_fields"])
    root = logging.getLogger()
    root.handlers = [other for other in root.handlers if not isinstance(other, RedactingHandler)] + [handler]
    root.setLevel(logging.WARNING)
    django = logging.getLogger("django")
    django.handlers.clear()
    django.setLevel(logging.NOTSET)
    for name in OURS:
        logging.getLogger(name).setLevel((options["level"] or "info").upper())
    for name in ERRORS_ONLY:
        logging.getLogger(name).setLevel(logging.ERROR)
    # We log every 5xx ourselves, so Django's entry is useful only when it carries the exception.
    logging.getLogger("django.request").filters = [lambda record: bool(record.exc_info)]
    logging.getLogger("django.security.DisallowedHost").filters = [_explain_disallowed_host]
    for name in ("celery.worker.consumer.consumer", "celery.beat"):
        logging.getLogger(name).filters = [_drop_broker_traceback]
    logging.captureWarnings(True)


def log_uncaught_exceptions() -> None:
    """Send uncaught exceptions to the log. Python would print them to stderr unredacted."""

    def log(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
        if not issubclass(kind, SystemExit):
            logging.getLogger(__name__).critical("Uncaught exception", exc_info=error)

    sys.excepthook = log
    threading.excepthook = lambda failure: log(failure.exc_type, failure.exc_value, failure.exc_traceback)


def _explain_disallowed_host(record: logging.LogRecord) -> bool:
    cause = record.getMessage().partition(" You may need")[0]
    record.msg = f"{cause} Set LOOSE_ENDS_BASE_URL to the address that people use."
    record.args = record.exc_info = None
    return True


def _drop_broker_traceback(record: logging.LogRecord) -> bool:
    """Keep a failed connection to the broker to one line. Celery adds a long traceback to each."""
    if record.name == "celery.beat" and record.exc_info:
        record.msg, record.args = "%s", (record.exc_info[1],)
    if record.levelno < logging.CRITICAL:
        record.exc_info = None
    return True
