"""One log format for every part, with secrets removed from each line."""

import logging
import sys
import threading
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from loose_ends_client.redaction import redact_text

LEVELS = {
    "escalations": logging.INFO,
    "transactions": logging.INFO,
    "reviewers": logging.INFO,
    # A 4xx is the caller's news, and a pool reports each retry of an outage that its user reports once.
    "django.request": logging.ERROR,
    "psycopg": logging.ERROR,
    "requests_hardened": logging.ERROR,
}


class RedactingFormatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def __init__(self, extra_fields: Sequence[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ")
        self.extra_fields = extra_fields

    def format(self, record: logging.LogRecord) -> str:
        return redact_text(super().format(record), extra_fields=self.extra_fields)


class Handler(logging.StreamHandler[Any]):
    def handleError(self, record: logging.LogRecord) -> None:
        """The standard report of a line that cannot be formatted prints its arguments as they are."""
        if not isinstance(sys.exception(), OSError):
            self.stream.write(f"Could not format the log line at {record.pathname}:{record.lineno}\n")


def configure(options: dict[str, Any]) -> None:
    """Django calls this with the LOGGING setting."""
    handler = Handler(sys.stderr)
    handler.setFormatter(RedactingFormatter(options["redact_fields"]))
    root = logging.getLogger()
    root.handlers = [other for other in root.handlers if not isinstance(other, Handler)] + [handler]
    root.setLevel(logging.WARNING)
    django = logging.getLogger("django")
    django.handlers.clear()
    django.setLevel(logging.NOTSET)
    for name, level in LEVELS.items():
        logging.getLogger(name).setLevel(level)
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
