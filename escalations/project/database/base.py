"""Django's PostgreSQL backend, which starts the embedded database when a connection is first needed."""

import os
from collections.abc import Iterable
from typing import Any

import psycopg
from django.conf import settings
from django.db.backends.postgresql import base, client
from psycopg_pool import ConnectionPool


class DatabaseClient(client.DatabaseClient):
    def runshell(self, parameters: Iterable[str]) -> None:
        if cluster := settings.EMBEDDED_DATABASE:
            cluster.use()
            os.environ["PATH"] = f"{cluster.programs()}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        super().runshell(parameters)


class DatabaseWrapper(base.DatabaseWrapper):
    client_class = DatabaseClient

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if settings.EMBEDDED_DATABASE:
            settings.EMBEDDED_DATABASE.use()
        connection = super().get_new_connection(conn_params)
        if pool := self.pool:
            try:
                ConnectionPool.check_connection(connection)
            except psycopg.OperationalError:
                # A restart kills every pooled connection. CONN_HEALTH_CHECKS would find them one at a
                # time, sleeping longer after each, and fail requests when the database is already back.
                pool.putconn(connection)
                pool.check()
                return super().get_new_connection(conn_params)
        return connection
