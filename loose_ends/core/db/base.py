"""Django's PostgreSQL backend, extended to start the embedded database and detect a pooler or wrong clock."""

import os
import time
from collections.abc import Iterable
from typing import Any

import psycopg
from django.conf import settings
from django.db.backends.postgresql import base, client
from psycopg import pq

from loose_ends.core.db import clock
from loose_ends.core.db.fast.prepared import with_fast_time_loader


class DatabaseClient(client.DatabaseClient):
    def runshell(self, parameters: Iterable[str]) -> None:
        if cluster := settings.EMBEDDED_DATABASE:
            cluster.use()
            os.environ["PATH"] = f"{cluster.programs()}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        super().runshell(parameters)


class DatabaseWrapper(base.DatabaseWrapper):
    client_class = DatabaseClient

    # Shared by all threads. While it is false, a plain connection is tried before psycopg's pool: that fails
    # at once and names the cause, whereas the pool would hold each request for its whole timeout.
    known_to_answer = False
    # Whether the connection goes through an external pooler, such as PgBouncer. Set on connecting.
    is_behind_pooler = False
    # Set by the threads that report a wrong clock, and decide nothing by it.
    allows_wrong_clock = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if settings.EMBEDDED_DATABASE:
            settings.EMBEDDED_DATABASE.use()
        if not self.pool:
            return super().get_new_connection(conn_params)
        if DatabaseWrapper.known_to_answer:
            try:
                return self._checked_connection(conn_params)
            except clock.WrongClock:
                raise
            except psycopg.OperationalError:
                DatabaseWrapper.known_to_answer = False
        psycopg.connect(**conn_params).close()
        # A restart kills every pooled connection. CONN_HEALTH_CHECKS would find them one at a time,
        # sleeping longer after each, and so fail requests when the database is already back.
        self.pool.open()
        self.pool.check()
        DatabaseWrapper.known_to_answer = True
        return self._checked_connection(conn_params)

    def require_right_clock(self) -> None:
        """Call before every query, because the clock may be set in the middle of a request or a task."""
        if clock.is_in_doubt() and not self.allows_wrong_clock:
            with self.wrap_database_errors:
                self._test(self.connection)

    def create_cursor(self, name: Any = None) -> Any:
        self.require_right_clock()
        return with_fast_time_loader(super().create_cursor(name))

    def chunked_cursor(self) -> Any:
        self.ensure_connection()
        # Outside a transaction, a pooler may send each fetch to a session that does not have the cursor.
        if self.is_behind_pooler and not self.in_atomic_block:
            return self.cursor()
        return super().chunked_cursor()

    def _checked_connection(self, conn_params: dict[str, Any]) -> Any:
        """Take a connection from the pool, and test it."""
        connection = super().get_new_connection(conn_params)
        try:
            self._test(connection)
        except psycopg.OperationalError as error:
            if not isinstance(error, clock.WrongClock):
                connection.close()
            self.pool.putconn(connection)
            raise
        return connection

    def _test(self, connection: Any) -> None:
        """Require an answer and a clock that agrees with ours, and note whether there is a pooler."""
        asked = time.monotonic()
        result = connection.pgconn.exec_(b"SELECT pg_backend_pid(), extract(epoch FROM clock_timestamp())")
        if result.status != pq.ExecStatus.TUPLES_OK:
            raise psycopg.OperationalError(connection.pgconn.get_error_message())
        if not self.allows_wrong_clock:
            clock.require_agreement(float(result.get_value(0, 1)), asked=asked)
        # A pooler invents the process id that it gives a client at login.
        self.is_behind_pooler = int(result.get_value(0, 0)) != connection.pgconn.backend_pid
