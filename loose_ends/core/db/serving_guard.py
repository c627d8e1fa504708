"""Refuses to serve a database that is half restored or has been moved, and serialises schema changes."""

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
_NO_TIMEOUTS = """
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"""


def connect() -> psycopg.Connection[Any]:
    """Open a connection separate from Django's."""
    connection.ensure_connection()
    return psycopg.connect(**connection.get_connection_params(), autocommit=True)


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Hold the lock that every change of the schema takes, waiting for it if need be.

    It belongs to an open transaction and not to a session, so that it also works through a pooler.
    """
    with connect() as holder:
        while True:
            # At a stricter level it would keep a snapshot, for which CREATE INDEX CONCURRENTLY waits.
            # Waiting for the lock inside a statement would deadlock in the same way.
            holder.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            if holder.execute("SELECT pg_try_advisory_xact_lock(%s)", [LOCK]).fetchone() == (True,):
                break
            holder.execute("ROLLBACK")
            time.sleep(0.05)
        holder.execute(_NO_TIMEOUTS)
        yield


def is_being_restored() -> bool:
    return bool(_select("SELECT to_regclass(%s) IS NOT NULL", RESTORING))


def is_frozen() -> bool:
    return bool(_select("SELECT current_setting(%s)::boolean", "default_transaction_read_only"))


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


def _select(query: str, parameter: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query, [parameter])
        return cursor.fetchone()[0]
