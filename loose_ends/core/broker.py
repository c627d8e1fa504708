"""The default broker: Celery's pgmq transport, in the application's own database."""

from typing import Any

from django.conf import settings
from django.db import connection, transaction
from kombu.transport import pgmq
from pgmq import PGMQueue, get_embedded_install_sql
from psycopg_pool import ConnectionPool


class Transport(pgmq.Transport):
    """Uses Django's parameters. pgmq's URL handling drops options like sslmode, and fails on spaces."""

    def _create_pgmq_client(self) -> PGMQueue:
        if settings.EMBEDDED_DATABASE:
            settings.EMBEDDED_DATABASE.use()
        parameters: dict[str, Any] = connection.get_connection_params()
        del parameters["context"], parameters["cursor_factory"]
        pool = ConnectionPool(
            kwargs=parameters,
            min_size=1,
            max_size=2,
            num_workers=1,
            timeout=2,
            reconnect_timeout=1,
            open=True,
        )
        return PGMQueue(conn_string="dbname=unused", pool=pool, init_extension=False)

    def establish_connection(self) -> Any:
        try:
            return super().establish_connection()  # type: ignore[no-untyped-call]
        except Exception:
            self._close_pool()
            raise

    def close_connection(self, connection: Any) -> None:
        try:
            self._close_pool()
        finally:
            super().close_connection(connection)

    def _close_pool(self) -> None:
        client: PGMQueue | None = self._pgmq_client
        if client and client.pool:
            client.pool.close()
        self._pgmq_client: PGMQueue | None = None


def install() -> None:
    """Load pgmq as plain SQL, which needs no extension and no superuser."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass('pgmq.meta')")
        if cursor.fetchone() == (None,):
            cursor.execute(get_embedded_install_sql())
