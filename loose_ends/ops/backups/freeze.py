"""Making a database read-only for a move, so that it and its copy can never both start a decision."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql

from loose_ends.core.db.serving_guard import connect
from loose_ends.core.errors import SetupError
from loose_ends.ops.serve import disconnect

_OTHERS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND backend_type = 'client backend'
    AND pid <> pg_backend_pid()
"""
_LEAVING_SECONDS = 2


@contextmanager
def frozen() -> Iterator[None]:
    """It stays frozen afterwards, unless it was in service and the block fails."""
    with connect() as database:
        was_frozen = next(database.execute("SHOW default_transaction_read_only")) == ("on",)
        disconnect()
        # Before, so that a running server is not disturbed. After, because open connections can still write.
        _require_alone(database)
        _set(database, "on")
        try:
            _require_alone(database)
            yield
        except BaseException:
            if not was_frozen:
                _set(database, "DEFAULT")
            raise


def unfreeze() -> None:
    with connect() as database:
        _set(database, "DEFAULT")


def _set(database: psycopg.Connection[Any], value: str) -> None:
    database.execute("SET default_transaction_read_only = off")
    statement = sql.SQL("ALTER DATABASE {} SET default_transaction_read_only TO {}")
    try:
        database.execute(statement.format(sql.Identifier(database.info.dbname), sql.SQL(value)))
    except psycopg.errors.InsufficientPrivilege:
        raise SetupError("Only the database's owner can freeze or unfreeze it.") from None


def _require_alone(database: psycopg.Connection[Any]) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while next(database.execute(_OTHERS)) != (0,):
        if time.monotonic() > deadline:
            raise SetupError("The database is in use. Stop every part of Loose Ends before a final backup.")
        time.sleep(0.05)
