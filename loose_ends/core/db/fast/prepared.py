"""Runs SQL as prepared statements, inside Django's transaction and with Django's exceptions.

Parsing and planning are half of PostgreSQL's work on a short query. The statements go straight to libpq,
because psycopg's cursor uses more CPU than the query does. Behind a connection pooler they run unprepared,
since the next transaction may get a server session that has never seen them.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result

_TIME = psycopg.adapters.types["timestamptz"].oid
_TIME_LOADER: Any = psycopg.adapters.get_loader(_TIME, pq.Format.TEXT)


def with_fast_time_loader(cursor: psycopg.Cursor[Any]) -> psycopg.Cursor[Any]:
    """Make the cursor parse timestamps with psycopg's C loader. In UTC it gives the same as Django's."""
    cursor.adapters.register_loader(_TIME, _TIME_LOADER)
    return cursor


class _Cursor:
    """The part of a cursor that Django's wrappers need. Each connection has one."""

    _query = None  # Django reads this when it logs queries.

    def __init__(self, raw: psycopg.Connection[Any], *, prepares: bool) -> None:
        self._raw = raw
        self._prepares = prepares
        self._transformer = Transformer(with_fast_time_loader(raw.cursor()))
        self._names: dict[str, bytes] = {}

    def execute(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        libpq, transformer = self._raw.pgconn, self._transformer
        if not self._raw.autocommit and libpq.transaction_status == pq.TransactionStatus.IDLE:
            self._checked(libpq.exec_(b"BEGIN"))
        values = [self._dump(each) for each in parameters]
        if self._prepares:
            result = libpq.exec_prepared(self._prepare(sql, len(values)), values)
        else:
            result = libpq.exec_params(_numbered(sql, len(values)), values)
        transformer.set_pgresult(self._checked(result))
        return transformer.load_rows(0, result.ntuples, tuple)

    def _dump(self, value: Any) -> Any:
        if value is None or isinstance(value, bytes):
            return value
        if type(value) is list and set(map(type, value)) <= {int, UUID}:
            # Ids need no quoting, and psycopg takes several times longer over thousands of them.
            return f"{{{','.join(map(str, value))}}}".encode()
        return self._transformer.get_dumper(value, PyFormat.TEXT).dump(value)

    def _prepare(self, sql: str, parameter_count: int) -> bytes:
        """Return the statement's name, preparing it on first use."""
        if sql not in self._names:
            name = b"loose_ends_%d" % len(self._names)
            self._checked(self._raw.pgconn.prepare(name, _numbered(sql, parameter_count)))
            self._names[sql] = name
        return self._names[sql]

    def _checked(self, result: pq.abc.PGresult) -> pq.abc.PGresult:
        if self._raw.broken:
            raise psycopg.OperationalError(result.get_error_message())
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result


def _numbered(sql: str, parameter_count: int) -> bytes:
    return (sql % tuple(f"${index + 1}" for index in range(parameter_count))).encode()


def run(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """Run a statement and return its rows. A parameter of bytes is sent as UTF-8 text.

    Prepared statements are never freed, so `sql` must be one of a fixed set of texts.
    """
    connection: Any = connections[DEFAULT_DB_ALIAS]
    if connection.connection is None:
        connection.ensure_connection()
    connection.require_right_clock()
    raw = connection.connection
    if not hasattr(raw, "fast_cursor"):
        raw.fast_cursor = _Cursor(raw, prepares=not connection.is_behind_pooler)
    rows: list[tuple[Any, ...]] = connection._prepare_cursor(raw.fast_cursor).execute(sql, parameters)
    return rows
