"""Whether a database may be served: not while it is half restored, nor once it has been moved."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import connection

from loose_ends.core.errors import SetupError

LOCK = int.from_bytes(b"LooseEnd")
# This table exists from before a restore loads anything until its work is safe to serve.
RESTORING = "loose_ends_restoring"


def connect() -> psycopg.Connection[Any]:
    """A connection apart from Django's, whose locks and settings end with it."""
    connection.ensure_connection()
    return psycopg.connect(**connection.get_connection_params(), autocommit=True)


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """For whatever changes the schema."""
    with connect() as holder:
        # Waiting inside a statement would deadlock with a migration's CREATE INDEX CONCURRENTLY.
        while holder.execute("SELECT pg_try_advisory_lock(%s)", [LOCK]).fetchone() != (True,):
            time.sleep(0.05)
        yield


def is_being_restored() -> bool:
    return bool(_ask("SELECT to_regclass(%s) IS NOT NULL", RESTORING))


def is_frozen() -> bool:
    return bool(_ask("SELECT current_setting(%s)::boolean", "default_transaction_read_only"))


def require_in_service() -> None:
    if is_being_restored():
        raise SetupError(
            "A restore into this database has not finished, so decisions in it could run twice. "
            "If it was interrupted, run the same `loose-ends restore` again."
        )
    if is_frozen():
        raise SetupError(
            "This database is read-only, as `backup --final` leaves it. Use the one that it was moved to. "
            "If that one has never run, `loose-ends unfreeze` puts this one back in service."
        )


def _ask(question: str, about: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(question, [about])
        return cursor.fetchone()[0]
