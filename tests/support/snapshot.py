"""Builds something in the database once, and afterwards puts its rows back with a single statement."""

from copy import deepcopy

from django.db import connection

# What tells one starting state from another: emptying the database renumbers the permissions.
_STATE = """SELECT (SELECT max(id) FROM auth_permission),
    (SELECT array_agg(id ORDER BY id)::text FROM reviewers_reviewer),
    (SELECT array_agg(id ORDER BY id)::text FROM reviewers_queue)"""
_FIXED = {"auth_permission", "django_content_type", "django_migrations"}
_built = {}


def built_once(build):
    with connection.cursor() as cursor:
        cursor.execute(_STATE)
        key = (build, cursor.fetchone())
        if key in _built:
            made, rows = _built[key]
            inserts = (
                f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)"
                " ON CONFLICT DO NOTHING"
                for table in rows
            )
            cursor.execute(";".join(inserts), list(rows.values()))
        else:
            made, tables = build(), set(connection.introspection.table_names()) - _FIXED
            cursor.execute(" UNION ALL ".join(f"SELECT '{t}', json_agg(r)::text FROM {t} r" for t in tables))
            _built[key] = made, {table: rows for table, rows in cursor.fetchall() if rows}
    return deepcopy(made)
