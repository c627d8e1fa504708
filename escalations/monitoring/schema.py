"""Whether the database is one that this version can work on."""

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
    """As a standby is, or a managed database whose disk is full."""
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        return bool(cursor.fetchone() == ("on",))
