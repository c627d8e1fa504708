"""Keeps query plans right while a new installation's tables first grow.

For a table of a page or two, PostgreSQL plans a full scan, and keeps that plan for prepared statements and
foreign keys until the table is analysed. Autovacuum runs once a minute, which is too late for a storm.
"""

from django.db import connection

_OUTGROWN = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind = 'r' AND relpages < 100
        AND pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages + 4"""


def analyse_outgrown_tables() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_OUTGROWN)
        for (table,) in cursor.fetchall():
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {table}")
