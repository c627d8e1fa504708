"""Prepared statements, for the few that every request or handoff makes.

Reading and planning these is half of PostgreSQL's work on them, and psycopg's cursor costs more than the
database does. So they go straight to libpq, inside Django's transaction and its handling of errors.
"""

from collections.abc import Sequence
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result

_IDLE = pq.TransactionStatus.IDLE
_TIME = psycopg.adapters.types["timestamptz"].oid
_TIME_LOADER: Any = psycopg.adapters.get_loader(_TIME, pq.Format.TEXT)


def reading_times_quickly(cursor: psycopg.Cursor[Any]) -> psycopg.Cursor[Any]:
    """With psycopg's loader, which is in C. The session is in UTC, so Django's gives the same times."""
    cursor.adapters.register_loader(_TIME, _TIME_LOADER)
    return cursor


class _Cursor:
    """One for each connection. It has as much of a cursor as Django's wrappers ask for."""

    _query = None

    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self._raw = raw
        self._values = Transformer(reading_times_quickly(raw.cursor()))
        self._names: dict[str, bytes] = {}

    def execute(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        link, values = self._raw.pgconn, self._values
        if not self._raw.autocommit and link.transaction_status == _IDLE:
            self._checked(link.exec_(b"BEGIN"))
        if sql not in self._names:
            name = b"loose_ends_%d" % len(self._names)
            numbered = sql % tuple(f"${place + 1}" for place in range(len(parameters)))
            self._checked(link.prepare(name, numbered.encode()))
            self._names[sql] = name
        given: list[Any] = [
            each
            if each is None or isinstance(each, bytes)
            else values.get_dumper(each, PyFormat.TEXT).dump(each)
            for each in parameters
        ]
        result = self._checked(link.exec_prepared(self._names[sql], given))
        values.set_pgresult(result)
        return values.load_rows(0, result.ntuples, tuple)

    def _checked(self, result: pq.abc.PGresult) -> pq.abc.PGresult:
        if self._raw.broken:
            raise psycopg.OperationalError(result.get_error_message())
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result


def run(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """Its rows. `sql` must be one of a fixed few. Bytes are taken as text in UTF-8."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    if connection.connection is None:
        connection.ensure_connection()
    raw = connection.connection
    if not hasattr(raw, "preparing"):
        raw.preparing = _Cursor(raw)
    found: list[tuple[Any, ...]] = connection._prepare_cursor(raw.preparing).execute(sql, parameters)
    return found
