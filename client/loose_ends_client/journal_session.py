"""The PostgreSQL journal's connection: one database session that no other client uses."""

import os
import re
import secrets
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, Final, LiteralString

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .errors import JournalUnreachable, UsageError

# The condition of every lock and write. It fails if a pooler has changed the session, or given it to another.
OURS: Final = "current_setting('loose_ends.session', true) = %(session)s"

# Each side notices within about a minute that the other's machine has gone.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "loose-ends-client",
}
_SETTINGS = """
SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
    ('tcp_user_timeout', '60000'), ('idle_session_timeout', '0'),
    ('default_transaction_isolation', 'read committed'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
) AS ours (name, wanted) USING (name);
SELECT pg_advisory_unlock_all()
"""
# One message is one transaction. Without the lock, replicas that start together would collide.
_SCHEMA = """
SELECT pg_advisory_xact_lock(hashtext('loose_ends_journal'), 0);
CREATE TABLE IF NOT EXISTS loose_ends_journal (
    digest bytea PRIMARY KEY, key text NOT NULL, record text NOT NULL, unfinished boolean NOT NULL
);
CREATE INDEX IF NOT EXISTS loose_ends_journal_unfinished ON loose_ends_journal (digest) WHERE unfinished
"""
_WHOSE = "SELECT current_setting('loose_ends.session', true)"
_SECONDS_FOR_A_SECOND_SESSION = 2
_POOLED = (
    "The journal's database is behind a pooler that shares sessions, so it cannot keep a lock. In "
    "LOOSE_ENDS_JOURNAL, give the address of PostgreSQL itself, or of a pool with pool_mode = session."
)


def connection_options(url: str) -> dict[str, Any]:
    """Parse the URL. The error does not quote it, because a part in the wrong place may be the password."""
    with suppress(psycopg.Error, ValueError):
        # SQLAlchemy's URLs also name a driver.
        options = conninfo_to_dict(re.sub(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", url.strip()))
        host, port, database = (str(options.get(name, "")) for name in ("host", "port", "dbname"))
        if re.fullmatch(r"[\d,]*", port) and "@" not in database and ("@" not in host or host[0] == "/"):
            return _DEFAULTS | options
    raise UsageError(
        "The journal's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with %40 for @, %2F for / and %25 for % in the password."
    )


class Session:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._token, self.is_open = options, secrets.token_hex(16), False
        try:
            self._connection = self._connect()
            try:
                self._prepare()
            except BaseException:
                self._connection.close()
                raise
        except psycopg.errors.InsufficientPrivilege as error:
            raise UsageError(f"The journal's table cannot be created: {_first_line(error)}") from None
        except psycopg.Error as error:
            raise _unreachable(error) from None
        self.is_open = True

    def ask(self, query: LiteralString, **values: Any) -> list[tuple[Any, ...]]:
        if not self.is_open:
            raise JournalUnreachable("The connection to the journal's database has ended.")
        try:
            rows = self._connection.execute(query, {**values, "session": self._token}).fetchall()
        except psycopg.Error as error:
            if self._connection.closed:
                self.close()
            raise _unreachable(error) from None
        except BaseException:
            # An interrupted query may have taken a lock that nobody would release.
            self.close()
            raise
        if OURS in query and not rows:
            self.close()
            raise UsageError(_POOLED)
        return rows

    def close(self) -> None:
        self.is_open = False
        self._connection.close()

    def leave_to_parent(self) -> None:
        """Drop a fork's copy of the socket silently. It would keep the parent's locks after its death."""
        self.is_open = False
        with suppress(psycopg.Error), Path(os.devnull).open("r+b") as nothing:
            os.dup2(nothing.fileno(), self._connection.fileno(), inheritable=False)
        self._connection.close()

    def _connect(self) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)

    def _prepare(self) -> None:
        execute = self._connection.execute
        [(process, _)] = execute(
            "SELECT pg_backend_pid(), set_config('loose_ends.session', %s, false)", [self._token]
        )
        # A pooler gives its clients process ids of its own.
        if process != self._connection.info.backend_pid and self._is_shared():
            raise UsageError(_POOLED)
        execute(_SETTINGS)
        if execute("SELECT to_regclass('loose_ends_journal')").fetchone() == (None,):
            execute(_SCHEMA)

    def _is_shared(self) -> bool:
        """Return whether this connection is given another session, or a second connection is given ours."""
        seen: Future[list[Any]] = Future()

        def look() -> None:
            try:
                with self._connect() as other:
                    seen.set_result([other.execute(_WHOSE).fetchone() for _ in range(3)])
            except psycopg.Error:
                seen.set_result([])

        Thread(target=look, name="loose-ends", daemon=True).start()
        # A full pool of sessions makes the second connection wait. One that shares would lend it ours.
        with suppress(TimeoutError):
            if (self._token,) in seen.result(_SECONDS_FOR_A_SECOND_SESSION):
                return True
        return any(self._connection.execute(_WHOSE).fetchone() != (self._token,) for _ in range(3))


def _unreachable(error: psycopg.Error) -> JournalUnreachable:
    return JournalUnreachable(f"The journal's database cannot be used: {_first_line(error)}")


def _first_line(error: psycopg.Error) -> str:
    """Leave out the details, which can quote a record."""
    return str(error).partition("\n")[0]
