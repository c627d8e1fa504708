import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.conf import settings
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from escalations.project import broker
from reviewers.installation import ensure_installed

LOCK = int.from_bytes(b"LooseEnd")


class Command(migrate.Command):
    help = "Bring the database up to date. Any number of processes may run this at once."

    def handle(self, *args: Any, **options: Any) -> None:
        with _one_at_a_time():
            super().handle(*args, **options)
            if options["plan"] or options["check_unapplied"] or not _fully_migrated():
                return
            if not settings.BROKER_URL:
                broker.install()
            ensure_installed()


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    connection.ensure_connection()
    # On a connection of its own, the lock ends with this block whatever state a failure leaves Django's in.
    with psycopg.connect(**connection.get_connection_params(), autocommit=True) as holder:
        # Waiting inside a statement would deadlock with a migration's CREATE INDEX CONCURRENTLY.
        while holder.execute("SELECT pg_try_advisory_lock(%s)", [LOCK]).fetchone() != (True,):
            time.sleep(0.05)
        yield


def _fully_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())
