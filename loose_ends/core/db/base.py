"""Django's PostgreSQL backend, which starts the embedded database when a connection is first needed."""

import os
from collections.abc import Iterable
from typing import Any

import psycopg
from django.conf import settings
from django.db.backends.postgresql import base, client
from psycopg import pq

from loose_ends.core.db.fast.prepared import reading_times_quickly


class DatabaseClient(client.DatabaseClient):
    def runshell(self, parameters: Iterable[str]) -> None:
        if cluster := settings.EMBEDDED_DATABASE:
            cluster.use()
            os.environ["PATH"] = f"{cluster.programs()}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        super().runshell(parameters)


class DatabaseWrapper(base.DatabaseWrapper):
    client_class = DatabaseClient

    # Shared by all threads. Until the database is known to answer, it is asked directly: that fails at
    # once and names the cause, where the pool would hold each request for its whole timeout.
    known_to_answer = False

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
        return reading_times_quickly(super().create_cursor(name))

    def _checked_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        try:
            if connection.pgconn.exec_(b"").status != pq.ExecStatus.EMPTY_QUERY:
                raise psycopg.OperationalError(connection.pgconn.get_error_message())
        except psycopg.OperationalError:
            connection.close()
            connection._pool.putconn(connection)
            raise
        return connection
