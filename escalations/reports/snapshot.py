"""Database helpers for reports: consistent snapshots, parallel reads and queries over grouped rows."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import connection
from django.db.models import QuerySet
from django.db.transaction import atomic
from django.utils import timezone

from loose_ends.core.db.pooler import is_behind_pooler

First = TypeVar("First")
Second = TypeVar("Second")

_second_connection = threading.Lock()


@contextmanager
def read_snapshot(shared: str = "") -> Iterator[None]:
    """Run the block's queries on one snapshot, so that a report adds up while handoffs arrive.

    `shared` is the id of an exported snapshot to use. Inside a transaction, its isolation level is kept.
    """
    is_outermost = not connection.in_atomic_block
    with atomic(), connection.cursor() as cursor:
        if is_outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if shared:
            cursor.execute("SET TRANSACTION SNAPSHOT %s", [shared])
            # Parallel workers would compete for a core with the query that runs beside this one.
            cursor.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        # JIT compilation takes longer than running these queries, and their sorts should stay in memory.
        # The default page cost is for spinning disks. With it, summing open amounts scans every transaction.
        cursor.execute("SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; SET LOCAL random_page_cost = 1.1")
        yield


def read_in_parallel(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Run two read-only functions on one snapshot, on two connections when possible.

    This uses a second core, which PostgreSQL itself cannot do for a percentile.
    """
    # Inside a transaction, no other connection could see what this one has written.
    # Behind a small pooler, reports could take every session and each wait for a second one.
    if connection.in_atomic_block or is_behind_pooler() or not _second_connection.acquire(blocking=False):
        with read_snapshot():
            return first(), second()
    zone = timezone.get_current_timezone()

    def read_second(snapshot: str) -> Second:
        try:
            with timezone.override(zone), read_snapshot(snapshot):
                return second()
        finally:
            connection.close()

    try:
        with read_snapshot(), connection.cursor() as cursor, ThreadPoolExecutor(1) as thread:
            cursor.execute("SELECT pg_export_snapshot()")
            other = thread.submit(read_second, cursor.fetchone()[0])
            return first(), other.result()
    finally:
        _second_connection.release()


def select_from(found: QuerySet[Any, Any], select: str, *parameters: Any) -> list[dict[str, Any]]:
    """Run `select` with the queryset as a table named `found`. The ORM cannot regroup grouped rows."""
    inner, its_parameters = found.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH found AS ({inner}) {select}", [*its_parameters, *parameters])
        names = [column.name for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
