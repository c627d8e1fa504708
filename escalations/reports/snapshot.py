"""Reading several numbers as of one moment."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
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
