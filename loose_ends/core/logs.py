"""One log for every part, as JSON or as text, with secrets removed from each line."""

import json
import logging
import re
import sys
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from types import TracebackType
from typing import Any

from celery import current_task

from loose_ends_client.redaction import REDACTED, redact_text

OURS = ("loose_ends", "escalations", "transactions", "reviewers")
# A 4xx is the caller's news, and a pool reports each retry of an outage that its user reports once.
ERRORS_ONLY = ("django.request", "psycopg", "requests_hardened")
# Whoever has the rest of this path can choose that person's password.
_PASSWORD_LINK = re.compile(r"(/password/choose/)[\w/-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def current_request_id() -> str | None:
    """That of the request in hand or, in a worker, of the one that woke this task."""
    return current_task.request.get("request_id") if current_task else request_id.get()


class RedactingFormatter(logging.Formatter):
    """Give a line more to search by with `extra={"fields": {...}}`."""

    def __init__(self, extra_fields: Sequence[str], *, as_json: bool = False, part: str = "") -> None:
        super().__init__()
        self.extra_fields, self.as_json, self.part = extra_fields, as_json, part

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        # Each value is redacted before it is quoted, so that redaction cannot break the JSON.
        message = self._clean(record.getMessage())
        fields = {
            name: self._clean(value) if isinstance(value, str) else value
            for name, value in getattr(record, "fields", {}).items()
        }
        if current_task:
            fields["task"] = current_task.name
        if identity := current_request_id():
            fields["request_id"] = identity
        trace = self._clean(self.formatException(record.exc_info)) if record.exc_info else ""
        if self.as_json:
            line = {
                "time": at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                "level": record.levelname.lower(),
                "part": self.part,
                "pid": record.process,
                "logger": record.name,
                "message": message,
            }
            return json.dumps(line | fields | ({"exception": trace} if trace else {}), default=str)
        pairs = "".join(f" {name}={value}" for name, value in fields.items())
        text = f"{at:%Y-%m-%dT%H:%M:%SZ} {record.levelname} {record.name}: {message}{pairs}\n{trace}".rstrip()
        # A caller's text can neither start a line of its own nor steer the terminal.
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text).replace("\n", "\n  ")

    def _clean(self, text: str) -> str:
        return redact_text(_PASSWORD_LINK.sub(rf"\1{REDACTED}", text), extra_fields=self.extra_fields)


class Handler(logging.StreamHandler[Any]):
    def handleError(self, record: logging.LogRecord) -> None:
        """The standard report of a line that cannot be formatted prints its arguments as they are."""
        if not isinstance(sys.exception(), OSError):
            self.stream.write(f"Could not format the log line at {record.pathname}:{record.lineno}\n")


def configure(options: dict[str, Any]) -> None:
    """Django calls this with the LOGGING setting."""
    handler = Handler(sys.stderr)
    as_json = options["format"] == "json" if options["format"] else not sys.stderr.isatty()
    handler.setFormatter(
        RedactingFormatter(options["redact_fields"], as_json=as_json, part="".join(sys.argv[1:2]))
    )
    root = logging.getLogger()
    root.handlers = [other for other in root.handlers if not isinstance(other, Handler)] + [handler]
    root.setLevel(logging.WARNING)
    django = logging.getLogger("django")
    django.handlers.clear()
    django.setLevel(logging.NOTSET)
    for name in OURS:
        logging.getLogger(name).setLevel((options["level"] or "info").upper())
    for name in ERRORS_ONLY:
        logging.getLogger(name).setLevel(logging.ERROR)
    # Every 5xx has a line of ours. Django's adds something only when it has the exception.
    logging.getLogger("django.request").filters = [lambda record: bool(record.exc_info)]
    logging.getLogger("django.security.DisallowedHost").filters = [_name_the_variable]
    for name in ("celery.worker.consumer.consumer", "celery.beat"):
        logging.getLogger(name).filters = [_outage_in_one_line]
    logging.captureWarnings(True)


def log_uncaught_exceptions() -> None:
    """Python would print them straight to stderr, past the formatter."""

    def log(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
        if not issubclass(kind, SystemExit):
            logging.getLogger(__name__).critical("Uncaught exception", exc_info=error)

    sys.excepthook = log
    threading.excepthook = lambda failure: log(failure.exc_type, failure.exc_value, failure.exc_traceback)


def _name_the_variable(record: logging.LogRecord) -> bool:
    cause = record.getMessage().partition(" You may need")[0]
    record.msg = f"{cause} Set LOOSE_ENDS_BASE_URL to the address that people use."
    record.args = record.exc_info = None
    return True


def _outage_in_one_line(record: logging.LogRecord) -> bool:
    """Celery adds a hundred lines of stack to each failed try at reaching the broker."""
    if record.name == "celery.beat" and record.exc_info:
        record.msg, record.args = "%s", (record.exc_info[1],)
    if record.levelno < logging.CRITICAL:
        record.exc_info = None
    return True
