"""Making a database read-only for a move, so that it and its copy can never both start a decision."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import psycopg
from django.conf import settings
from psycopg import sql

from escalations.monitoring.heartbeat import BEAT_SECONDS
from loose_ends.core.db.serving_guard import connect
from loose_ends.core.errors import SetupError
from loose_ends.ops.serve import disconnect

_OTHERS = """
    SELECT pid, state, state_change FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND backend_type = 'client backend'
    AND pid <> pg_backend_pid()
"""
_END_OTHERS = f"SELECT pg_terminate_backend(pid) FROM ({_OTHERS}) AS others"
_IF_ALL_IDLE = f"""
    WHERE NOT EXISTS (SELECT FROM ({_OTHERS}) AS others WHERE state <> 'idle' OR state_change > now() - %s)"""
_DISCONNECT_SECONDS = 2
# Every running process writes a heartbeat more often than this.
_IDLE_SECONDS = BEAT_SECONDS + 2


@contextmanager
def frozen() -> Iterator[None]:
    """Make the database read-only and leave it so. If the block fails, restore the earlier state."""
    with connect() as database:
        was_frozen = next(database.execute("SHOW default_transaction_read_only")) == ("on",)
        disconnect()
        # Check before freezing, so that a running server is not disturbed. Check again afterwards, because
        # a connection opened in between can still write.
        _require_no_other_connections(database)
        _set_read_only(database, "on")
        try:
            _require_no_other_connections(database)
            yield
        except BaseException:
            if not was_frozen:
                _make_writable(database)
            raise


def unfreeze() -> None:
    with connect() as database:
        _make_writable(database)


def _make_writable(database: psycopg.Connection[Any]) -> None:
    _set_read_only(database, "DEFAULT")
    if settings.DIRECT_DATABASE:
        # The pooler would go on handing out the read-only sessions that it opened in the meantime.
        database.execute(_END_OTHERS)


def _set_read_only(database: psycopg.Connection[Any], value: str) -> None:
    database.execute("SET default_transaction_read_only = off")
    statement = sql.SQL("ALTER DATABASE {} SET default_transaction_read_only TO {}")
    try:
        database.execute(statement.format(sql.Identifier(database.info.dbname), sql.SQL(value)))
    except psycopg.errors.InsufficientPrivilege:
        raise SetupError("Only the database's owner can freeze or unfreeze it.") from None


def _require_no_other_connections(database: psycopg.Connection[Any]) -> None:
    has_pooler = bool(settings.DIRECT_DATABASE)
    deadline = time.monotonic() + _DISCONNECT_SECONDS + (_IDLE_SECONDS if has_pooler else 0)
    while database.execute(_OTHERS).fetchone():
        if has_pooler:
            # A pooler keeps sessions open after its clients have gone, and those could still write.
            database.execute(_END_OTHERS + _IF_ALL_IDLE, [timedelta(seconds=_IDLE_SECONDS)])
        if time.monotonic() > deadline:
            raise SetupError("The database is in use. Stop every part of Loose Ends before a final backup.")
        time.sleep(0.05)
