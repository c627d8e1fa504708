"""Compiles a queryset to SQL once, and runs that SQL with new arguments at each call. No result is cached.

Django spends several times longer building a short query than PostgreSQL spends answering it.
"""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, QuerySet
from psycopg.sql import quote

from loose_ends.core.db.fast import prepared

Found = TypeVar("Found")


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]

    def get_group_by_cols(self) -> list[Any]:
        return []


class _Statement:
    def __init__(self, queryset: QuerySet[Any]) -> None:
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        self._positions = [each.position for each in parameters if isinstance(each, _Argument)]
        # Constants are written into the text, where the planner can match them to a partial index.
        connection.ensure_connection()
        texts = (
            "\0" if isinstance(each, _Argument) else quote(each, connection.connection) for each in parameters
        )
        written = (sql % tuple(texts)).replace("%", "%%")
        self._sql = written.replace(" IN (\0)", " = ANY(\0)").replace("\0", "%s")
        # Django still builds the model instances, but its compiler is handed the rows that `run` fetched.
        self._queryset, self._fetched = queryset, threading.local()
        converters = compiler.get_converters([each[0] for each in compiler.select[: compiler.col_count]])
        compiler.get_converters = lambda _: converters
        compiler.execute_sql = lambda *_, **__: [vars(self._fetched).pop("rows")]
        queryset.query.get_compiler = lambda *_, **__: compiler  # type: ignore[method-assign]

    def run(self, arguments: tuple[Any, ...]) -> list[Any]:
        if rows := prepared.run(self._sql, *(arguments[position] for position in self._positions)):
            self._fetched.rows = rows
            return list(self._queryset.iterator())
        return []


class compiled(Generic[Found]):
    """Turn a function that returns a queryset into one that returns a list of the query's current results.

    The function runs only once, with placeholders for its arguments. So it may use them only as values in
    filters, and must depend on nothing else that changes. Pass ids, strings or times, or a list for `in`.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Found]]) -> None:
        self.build = build
        self._statement: _Statement | None = None

    def __call__(self, *arguments: Any) -> list[Found]:
        if self._statement is None:
            self._statement = _Statement(self.build(*map(_Argument, range(len(arguments)))))
        return self._statement.run(arguments)

    def first(self, *arguments: Any) -> Found | None:
        return next(iter(self(*arguments)), None)
