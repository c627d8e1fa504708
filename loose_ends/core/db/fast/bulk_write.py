"""Inserts and updates whole model instances, with SQL that is built once for each model.

Django builds each statement again, value by value, which costs more than the rest of a handoff. These
statements carry all their rows as one JSON parameter, in which times, ids and decimals are text that
PostgreSQL reads exactly. They send no signals and never call `save`.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, TextField
from pydantic_core import to_json

from loose_ends.core.db.fast.prepared import run


class _Table:
    def __init__(self, model: type[Model], has_id: bool = False) -> None:
        meta = model._meta
        self.name = meta.db_table
        left_out = None if has_id else meta.auto_field
        written = [field for field in meta.concrete_fields if not field.generated and field is not left_out]
        self.written = [field.attname for field in written]
        self._get_values = itemgetter(*self.written)
        self.relations = [(field.name, field.attname) for field in written if field.is_relation]
        # Custom fields that are stored as text, such as ExactJSONField, convert their own values.
        self.converted = [
            field
            for field in written
            if field.get_internal_type() == "TextField" and type(field) is not TextField
        ]
        columns = ", ".join(f'"{column}"' for column in self.written)
        given = f"SELECT {columns} FROM json_populate_recordset(NULL::{self.name}, %s)"
        self.insert = f"INSERT INTO {self.name} ({columns}) {given}"
        posted = ", ".join(f'excluded."{column}"' for column in self.written)
        self.upsert = f"{self.insert} ON CONFLICT (id) DO UPDATE SET ({columns}) = ({posted})"
        self.update = f"UPDATE {self.name} SET ({columns}) = ({given}) WHERE id = %s"

    def values(self, row: Model) -> dict[str, Any]:
        attributes, related = vars(row), row._state.fields_cache
        for name, column in self.relations:
            # The related instance had no id yet when it was assigned.
            if attributes[column] is None and (other := related.get(name)):
                attributes[column] = other.id
        values = dict(zip(self.written, self._get_values(attributes), strict=True))
        for field in self.converted:
            values[field.attname] = field.get_prep_value(values[field.attname])
        return values


_table = cache(_Table)


class _Deferred(threading.local):
    """The reserved ids and the rows not yet inserted, inside `deferring_inserts`."""

    ids: dict[type[Model], Iterator[int]]
    rows: dict[type[Model], list[Model]] | None = None


_deferred = _Deferred()


def reserve_ids_sql(model: type[Model]) -> str:
    """Return SQL for an array of unused ids. Its one parameter is how many."""
    # Without the inner SELECT, PostgreSQL would plan the statement again for each count.
    series = "generate_series(1, (SELECT %s::int))"
    return f"ARRAY(SELECT nextval('{model._meta.db_table}_id_seq') FROM {series})"


@contextmanager
def deferring_inserts(ids: Mapping[type[Model], Sequence[int]]) -> Iterator[None]:
    """Run every `insert` in the block as one statement at its end. Until then, no query sees those rows.

    `ids` must have enough reserved ids for the new rows of each model that another new row refers to.
    """
    pending = _deferred.rows = defaultdict(list)
    _deferred.ids = {model: iter(reserved) for model, reserved in ids.items()}
    try:
        yield
    finally:
        _deferred.rows = None
    insert(*pending.values())


def insert(*groups: Sequence[Model]) -> None:
    """Insert the rows in one statement, in order, and set their ids. Each group holds rows of one model."""
    if (pending := _deferred.rows) is not None:
        for group in filter(None, groups):
            pending[model := type(group[0])] += group
            for row in group if model in _deferred.ids else ():
                row.pk = next(_deferred.ids[model])
    elif groups := tuple(filter(None, groups)):
        tables = tuple(_table(type(group[0]), group[0].pk is not None) for group in groups)
        values = (
            to_json(list(map(table.values, group))) for table, group in zip(tables, groups, strict=True)
        )
        for group, ids in zip(groups, run(_insert_sql(tables), *values)[0], strict=True):
            for row, pk in zip(group, ids, strict=True):
                _mark_saved(row, pk)


@cache
def _insert_sql(tables: tuple[_Table, ...]) -> str:
    inserts = (f"new_{table.name} AS ({table.insert} RETURNING id)" for table in tables)
    ids = (f"ARRAY(SELECT id FROM new_{table.name})" for table in tables)
    return f"WITH {', '.join(inserts)} SELECT {', '.join(ids)}"


def insert_unless_taken(row: Model) -> bool:
    """Insert the row, or return False on a unique conflict. Wait if the other row is not yet committed."""
    table = _table(type(row))
    for (pk,) in run(f"{table.insert} ON CONFLICT DO NOTHING RETURNING id", to_json([table.values(row)])):
        _mark_saved(row, pk)
    return not row._state.adding


def upsert(rows: Sequence[Model]) -> None:
    """Insert or overwrite rows of one model, in one statement. They must have their ids, and be locked."""
    table = _table(type(rows[0]), True)
    run(f"{table.upsert} RETURNING id", to_json(list(map(table.values, rows))))
    for row in rows:
        _mark_saved(row, row.pk)


def _mark_saved(row: Model, pk: Any) -> None:
    vars(row)["id"], row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS


def update(row: Model) -> None:
    """Write every column. The row must have been loaded with all its columns, under a lock."""
    table = _table(type(row))
    run(f"{table.update} RETURNING id", to_json([table.values(row)]), row.pk)
