"""Whole rows in and out, for the statements that every handoff makes.

Django builds each statement afresh, value by value, which would be two thirds of the time of a handoff. These
are built once for each model, and carry all their rows as one JSON parameter. They send no signals and call
no `save`.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import psycopg
from django.db import connection
from django.db.models import Field, Model

from transactions.fields import ExactJSONField

# Times, ids and decimals go as their text, which PostgreSQL reads exactly.
_encode = json.JSONEncoder(default=str, check_circular=False).encode


class _Table:
    def __init__(self, model: type[Model]) -> None:
        meta = model._meta
        self.model = model
        self.name = meta.db_table
        self.fields: Sequence[Field[Any, Any]] = meta.concrete_fields
        self.attnames = [field.attname for field in self.fields]
        self.converters = [
            (position, convert)
            for position, field in enumerate(self.fields)
            for convert in field.get_db_converters(connection)
        ]
        written = [field for field in self.fields if not field.generated and field is not meta.auto_field]
        self.written = [(str(field.column), field.attname) for field in written]
        self.relations = [field for field in written if field.is_relation]
        self.exact = [field for field in written if isinstance(field, ExactJSONField)]
        columns = ", ".join(f'"{column}"' for column, _ in self.written)
        given = f"SELECT {columns} FROM json_populate_recordset(NULL::{self.name}, %s)"
        self.insert = f"INSERT INTO {self.name} ({columns}) {given}"
        self.update = f"UPDATE {self.name} SET ({columns}) = ({given}) WHERE id = %s"
        self.columns = ", ".join(f'{self.name}."{field.column}"' for field in self.fields)

    def write(self, row: Model) -> dict[str, Any]:
        held = vars(row)
        for field in self.relations:
            # It was given a row that had no id yet.
            if held[field.attname] is None and (related := field.get_cached_value(row, None)):  # type: ignore[attr-defined]
                held[field.attname] = related.pk
        values = {column: held[attname] for column, attname in self.written}
        for field in self.exact:
            values[field.attname] = field.get_prep_value(values[field.attname])
        return values

    def read(self, values: list[Any]) -> Model:
        for position, convert in self.converters:
            values[position] = convert(values[position], None, connection)
        return self.model.from_db(connection.alias, self.attnames, values)


_table = cache(_Table)


def run(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """As a prepared statement: reading and planning these is half of PostgreSQL's work."""
    connection.ensure_connection()
    raw = connection.connection
    with connection.wrap_database_errors:
        preparing = psycopg.Cursor(raw)
    # Left on, psycopg would keep the text of Django's last hundred queries, with all their values.
    raw.prepare_threshold = 0
    try:
        with connection._prepare_cursor(preparing) as cursor:  # type: ignore[attr-defined]
            cursor.execute(sql, parameters)
            return preparing.fetchall()
    finally:
        raw.prepare_threshold = None


def insert(*groups: Sequence[Model]) -> None:
    """In one statement. Each group is rows of one model, in order. They get their ids afterwards."""
    if groups := tuple(filter(None, groups)):
        tables = tuple(_table(type(group[0])) for group in groups)
        values = (_encode(list(map(table.write, group))) for table, group in zip(tables, groups, strict=True))
        for group, ids in zip(groups, run(_inserts(tables), *values)[0], strict=True):
            for row, pk in zip(group, ids, strict=True):
                _stored(row, pk)


@cache
def _inserts(tables: tuple[_Table, ...]) -> str:
    inserts = (f"new_{table.name} AS ({table.insert} RETURNING id)" for table in tables)
    ids = (f"ARRAY(SELECT id FROM new_{table.name})" for table in tables)
    return f"WITH {', '.join(inserts)} SELECT {', '.join(ids)}"


def insert_unless_taken(row: Model) -> bool:
    """False if a unique constraint stands in the way. It waits for a rival that has not committed yet."""
    table = _table(type(row))
    for (pk,) in run(f"{table.insert} ON CONFLICT DO NOTHING RETURNING id", _encode([table.write(row)])):
        _stored(row, pk)
    return not row._state.adding


def _stored(row: Model, pk: Any) -> None:
    row.pk, row._state.adding, row._state.db = pk, False, connection.alias


def update(row: Model) -> None:
    """Every column, so the row must have been loaded whole and under a lock."""
    table = _table(type(row))
    run(f"{table.update} RETURNING id", _encode([table.write(row)]), row.pk)


def find(model: type[Model], column: str, value: Any, *, along_with: str) -> Any:
    """The row with this value in a unique column, or None. `along_with` names a required foreign key."""
    relation: Any = model._meta.get_field(along_with)
    own, other = _table(model), _table(relation.related_model)
    for values in run(
        f"SELECT {own.columns}, {other.columns} FROM {own.name}"
        f" JOIN {other.name} ON {other.name}.id = {own.name}.{relation.column}"
        f" WHERE {own.name}.{column} = %s",
        value,
    ):
        row = own.read(list(values[: len(own.fields)]))
        relation.set_cached_value(row, other.read(list(values[len(own.fields) :])))
        return row
    return None
