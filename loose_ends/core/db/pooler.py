"""Working behind a connection pooler in transaction mode, such as PgBouncer.

Such a pooler gives each transaction whichever server session is free, so the server keeps no state in a
session. pg_dump and pg_restore do, and would leave their settings for other clients, so they bypass it.
"""

import secrets
from typing import Any

import psycopg
from django.conf import settings
from django.db import connection

from loose_ends.core.db.base import DatabaseWrapper
from loose_ends.core.errors import SetupError

_DIRECT = "LOOSE_ENDS_DIRECT_DATABASE_URL"
_PROBES = 20


def is_behind_pooler() -> bool:
    connection.ensure_connection()
    return bool(connection.is_behind_pooler)  # type: ignore[attr-defined]


def bypass_pooler() -> None:
    """Switch this process to the direct URL, if one is set. Raise SetupError if it is needed or wrong."""
    require_direct_access()
    if settings.DIRECT_DATABASE:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
        connection.settings_dict.update(settings.DIRECT_DATABASE)


def require_direct_access() -> None:
    """Raise SetupError unless one of the URLs gives each client its own session in this database."""
    if settings.EMBEDDED_DATABASE:  # It has no pooler, and connecting would create it if it is missing.
        return
    if not settings.DIRECT_DATABASE:
        if is_behind_pooler() and _shares_sessions(connection.get_connection_params()):
            raise SetupError(
                "LOOSE_ENDS_DATABASE_URL leads to a pooler in transaction mode, through which backup, "
                f"restore and unfreeze cannot work. Set {_DIRECT} to PostgreSQL's own address."
            )
        return
    direct = DatabaseWrapper(connection.settings_dict | settings.DIRECT_DATABASE).get_connection_params()
    try:
        if _shares_sessions(direct):
            raise SetupError(f"{_DIRECT} leads to a pooler in transaction mode, not to PostgreSQL itself.")
        if not _is_same_database(direct):
            raise SetupError(f"{_DIRECT} must have the same database and user as LOOSE_ENDS_DATABASE_URL.")
    except psycopg.OperationalError as error:
        raise SetupError(f"{_DIRECT} cannot be used: {str(error).splitlines()[0]}") from None


def _shares_sessions(parameters: dict[str, Any]) -> bool:
    """Return whether clients take turns at server sessions. With a pooler in session mode, they do not."""
    with psycopg.connect(**parameters, autocommit=True) as first:
        if (pid := _server_pid(first)) == first.info.backend_pid:
            return False
        # In transaction mode, the second client gets the first one's session, or the first gets another.
        # Other clients of the pooler can hide that, so try several times.
        with psycopg.connect(**parameters, autocommit=True) as second:
            for _ in range(_PROBES):
                with second.transaction():
                    if _server_pid(second) == pid or _server_pid(first) != pid:
                        return True
    return False


def _server_pid(client: psycopg.Connection[Any]) -> int:
    return int(next(client.execute("SELECT pg_backend_pid()"))[0])


def _is_same_database(parameters: dict[str, Any]) -> bool:
    """Compare by an advisory lock, which only the same database of the same server can see."""
    question = "SELECT current_user, current_schema(), pg_try_advisory_xact_lock(%s)"
    key = secrets.randbits(63)
    with psycopg.connect(**parameters) as direct, connection.cursor() as cursor:
        user, schema, _ = next(direct.execute(question, [key]))
        cursor.execute(question, [key])
        return bool(cursor.fetchone() == (user, schema, False))
