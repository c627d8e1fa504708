"""The doctor's checks of the database."""

import shutil
from collections.abc import Iterator

from django.conf import settings
from django.db import Error, connection

from escalations.monitoring import schema
from loose_ends.core.db.pooler import require_direct_access
from loose_ends.core.errors import SetupError
from loose_ends.ops.doctor.findings import Advice, Problem, first_line

_LITTLE_DISK = 2**30


def unusable() -> Problem | None:
    """Return the problem that prevents all other checks of the database, if there is one."""
    embedded = settings.EMBEDDED_DATABASE
    # Connecting would create one.
    if embedded and not (settings.DATA_DIR / "postgres").exists():
        return Problem(
            f"There is no database in {settings.DATA_DIR}.",
            "Set the server's LOOSE_ENDS_DATA_DIR or LOOSE_ENDS_DATABASE_URL, or run `loose-ends serve`.",
        )
    try:
        missing = schema.missing_migrations()
    except (Error, SetupError) as error:
        return Problem(
            f"The database cannot be used: {first_line(error)}.",
            f"Read postgres.log in {settings.DATA_DIR}."
            if embedded
            else "Start PostgreSQL, or correct LOOSE_ENDS_DATABASE_URL.",
        )
    if missing:
        return Problem(f"The database lacks {missing} of the migrations.", "Run `loose-ends migrate`.")
    return None


def examine() -> Iterator[Problem]:
    if schema.is_read_only():
        yield Problem(
            "The database is read-only.",
            "Point LOOSE_ENDS_DATABASE_URL at the primary. If it is that, see whether its disk is full.",
        )
    if schema.is_disk_full():
        yield Problem("The database's disk is full, so handoffs are refused.", "Make room on it.")
    try:
        require_direct_access()
    except SetupError as error:
        # Without the variable it is only advice, since a hosted database may have backups of its own.
        yield (Problem if settings.DIRECT_DATABASE else Advice)(
            str(error),
            "Give LOOSE_ENDS_DIRECT_DATABASE_URL the same user and database, at PostgreSQL's own address.",
        )
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, setting FROM pg_settings")
        values = dict(cursor.fetchall())
        cursor.execute("SELECT sum(numbackends) FROM pg_stat_database")
        (used,) = cursor.fetchone()
    for name in ("fsync", "synchronous_commit"):
        if values[name] == "off":
            yield Problem(
                f"PostgreSQL's {name} is off, so a crash can lose a handoff or repeat a payment.",
                f"Set {name} = on for the server, the database and its user.",
            )
    if values["autovacuum"] == "off":
        yield Advice("PostgreSQL's autovacuum is off, so it will slow down.", "Set autovacuum = on.")
    if used >= 0.8 * int(values["max_connections"]):
        yield Advice(
            f"{used} of PostgreSQL's {values['max_connections']} connections are in use.",
            "Raise max_connections, or run fewer processes.",
        )
    if settings.EMBEDDED_DATABASE and (free := shutil.disk_usage(settings.DATA_DIR).free) < _LITTLE_DISK:
        yield Problem(f"The disk of {settings.DATA_DIR} has {free >> 20} MiB left.", "Make room on it.")
