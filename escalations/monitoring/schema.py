"""Readiness checks on the database: whether it is migrated, is writable and has room."""

from functools import cache

from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.transaction import atomic

from loose_ends.core.db.outages import is_disk_error, sqlstate

# The rows do not fit in that much memory, so PostgreSQL writes about 140 kB to a file beside the tables.
_WRITE_A_FILE = """
    SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
    SELECT count(*) FROM generate_series(1, 10000)"""
_TEMP_FILE_LIMIT = "53400"


@cache
def _known() -> frozenset[tuple[str, str]]:
    return frozenset(MigrationLoader(None).graph.nodes)


def missing_migrations() -> int:
    return len(_known() - set(MigrationRecorder(connection).applied_migrations()))


def is_read_only() -> bool:
    """Return whether the database refuses writes, as a standby does, or a managed one with a full disk."""
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        return bool(cursor.fetchone() == ("on",))


def is_disk_full() -> bool:
    """Return whether PostgreSQL fails to write a new file.

    Updating a row would prove nothing: it succeeds on a full disk, as long as its page has room.
    """
    try:
        with atomic(), connection.cursor() as cursor:
            cursor.execute(_WRITE_A_FILE)
    except DatabaseError as error:
        if sqlstate(error) == _TEMP_FILE_LIMIT:
            return False
        if is_disk_error(error):
            return True
        raise
    return False
