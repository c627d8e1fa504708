"""How reports read: several numbers as of one moment, and sums over rows that are already grouped."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.transaction import atomic


@contextmanager
def one_moment() -> Iterator[None]:
    """So that a report adds up while handoffs arrive. Inside a transaction, that one's rules hold."""
    is_outermost = not connection.in_atomic_block
    with atomic(), connection.cursor() as cursor:
        if is_outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Compiling these queries takes longer than running them, and their sorts should stay off the disk.
        cursor.execute("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'")
        yield


def select_from(found: QuerySet[Any, Any], select: str, *parameters: int) -> list[dict[str, Any]]:
    """Runs `select` over a table named `found`. The ORM cannot group what it has grouped."""
    inner, its_parameters = found.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH found AS ({inner}) {select}", [*its_parameters, *parameters])
        names = [column.name for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
