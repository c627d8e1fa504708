"""Readiness checks on the database: whether it is migrated and writable."""

from functools import cache

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder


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
