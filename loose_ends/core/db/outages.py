"""Telling a database that can do no work at all from a single statement that failed."""

from django.db import DatabaseError, InterfaceError, OperationalError

# SQLSTATE prefixes: a lost connection, a server that is shutting down, and one with too many connections.
_OUTAGES = ("08", "57P", "53300")


def sqlstate(error: BaseException) -> str | None:
    """Return PostgreSQL's code for one of Django's database errors, or None if the server sent none."""
    return getattr(error.__cause__, "sqlstate", None)


def is_disk_error(error: BaseException) -> bool:
    """Return whether PostgreSQL could not write to a file, as on a full disk or at a quota."""
    # PostgreSQL has no code of its own for a quota, and reports it as an internal error.
    is_quota = sqlstate(error) == "XX000" and str(error).startswith(("could not extend", "could not write"))
    return isinstance(error, DatabaseError) and (sqlstate(error) == "53100" or is_quota)


def is_outage(error: BaseException) -> bool:
    """Return whether other work would fail in the same way. A deadlock or a timeout is no outage."""
    code = sqlstate(error)
    is_operational = isinstance(error, OperationalError | InterfaceError)
    return is_disk_error(error) or (is_operational and (code is None or code.startswith(_OUTAGES)))
