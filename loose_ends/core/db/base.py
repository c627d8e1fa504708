"""Django's PostgreSQL backend, extended to start the embedded database and to detect a connection pooler."""

import os
from collections.abc import Iterable
from typing import Any

import psycopg
from django.conf import settings
from django.db.backends.postgresql import base, client
from psycopg import pq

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

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if settings.EMBEDDED_DATABASE:
            settings.EMBEDDED_DATABASE.use()
        if not self.pool:
            return super().get_new_connection(conn_params)
        if DatabaseWrapper.known_to_answer:
            try:
                return self._checked_connection(conn_params)
            except psycopg.OperationalError:
                DatabaseWrapper.known_to_answer = False
        psycopg.connect(**conn_params).close()
        # A restart kills every pooled connection. CONN_HEALTH_CHECKS would find them one at a time,
        # sleeping longer after each, and so fail requests when the database is already back.
        self.pool.open()
        self.pool.check()
        DatabaseWrapper.known_to_answer = True
        return self._checked_connection(conn_params)

    def create_cursor(self, name: Any = None) -> Any:
        return with_fast_time_loader(super().create_cursor(name))

    def chunked_cursor(self) -> Any:
        self.ensure_connection()
        # Outside a transaction, a pooler may send each fetch to a session that does not have the cursor.
        if self.is_behind_pooler and not self.in_atomic_block:
            return self.cursor()
        return super().chunked_cursor()

    def _checked_connection(self, conn_params: dict[str, Any]) -> Any:
        """Take a connection from the pool, test it, and note whether it goes through a pooler."""
        connection = super().get_new_connection(conn_params)
        try:
            result = connection.pgconn.exec_(b"SELECT pg_backend_pid()")
            if result.status != pq.ExecStatus.TUPLES_OK:
                raise psycopg.OperationalError(connection.pgconn.get_error_message())
        except psycopg.OperationalError:
            connection.close()
            self.pool.putconn(connection)
            raise
        # A pooler invents the process id that it gives a client at login.
        self.is_behind_pooler = int(result.get_value(0, 0)) != connection.pgconn.backend_pid
        return connection
