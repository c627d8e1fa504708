"""Whole rows in and out, for the statements that every handoff makes.

Django builds each statement afresh, value by value, which would be two thirds of the time of a handoff. These
are built once for each model, and carry all their rows as one JSON parameter, in which times, ids and
decimals are text that PostgreSQL reads exactly. They send no signals and call no `save`.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model
from pydantic_core import to_json

from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.db.fast.prepared import run
from loose_ends_client.exact_json import dumps
from transactions.fields import ExactJSONField


class _Table:
    def __init__(self, model: type[Model], has_id: bool = False) -> None:
        meta = model._meta
        self.name = meta.db_table
        left_out = None if has_id else meta.auto_field
        written = [field for field in meta.concrete_fields if not field.generated and field is not left_out]
        self.written = [field.attname for field in written]
        self.values_of = itemgetter(*self.written)
        self.relations = [(field.name, field.attname) for field in written if field.is_relation]
        self.exact = [field.attname for field in written if isinstance(field, ExactJSONField)]
        columns = ", ".join(f'"{column}"' for column in self.written)
        given = f"SELECT {columns} FROM json_populate_recordset(NULL::{self.name}, %s)"
        self.insert = f"INSERT INTO {self.name} ({columns}) {given}"
        self.update = f"UPDATE {self.name} SET ({columns}) = ({given}) WHERE id = %s"

    def write(self, row: Model) -> dict[str, Any]:
        held, related = vars(row), row._state.fields_cache
        for name, column in self.relations:
            # It was given a row that had no id yet.
            if held[column] is None and (other := related.get(name)):
                held[column] = other.id
        values = dict(zip(self.written, self.values_of(held), strict=True))
        for column in self.exact:
            if values[column] is not None:
                values[column] = dumps(values[column])
        return values


_table = cache(_Table)


class _Waiting(threading.local):
    """The ids at hand and the rows held back, inside `together`."""

    ids: dict[type[Model], Iterator[int]]
    rows: dict[type[Model], list[Model]] | None = None


_waiting = _Waiting()


def drawing_ids(model: type[Model]) -> str:
    """An SQL array of as many unused ids as its one parameter says."""
    return f"ARRAY(SELECT nextval('{model._meta.db_table}_id_seq') FROM generate_series(1, %s))"


@contextmanager
def together(ids: Mapping[type[Model], Sequence[int]]) -> Iterator[None]:
    """Holds every `insert` back for one statement at the end. Until then, no query sees those rows.

    `ids` has enough for all new rows of each model that another new row refers to.
    """
    held = _waiting.rows = defaultdict(list)
    _waiting.ids = {model: iter(drawn) for model, drawn in ids.items()}
    try:
        yield
    finally:
        _waiting.rows = None
    insert(*held.values())


def insert(*groups: Sequence[Model]) -> None:
    """In one statement. Each group is rows of one model, in order. They get their ids afterwards."""
    if (held := _waiting.rows) is not None:
        for group in filter(None, groups):
            held[model := type(group[0])] += group
            for row in group if model in _waiting.ids else ():
                row.pk = next(_waiting.ids[model])
    elif groups := tuple(filter(None, groups)):
        tables = tuple(_table(type(group[0]), group[0].pk is not None) for group in groups)
        values = (to_json(list(map(table.write, group))) for table, group in zip(tables, groups, strict=True))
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
    for (pk,) in run(f"{table.insert} ON CONFLICT DO NOTHING RETURNING id", to_json([table.write(row)])):
        _stored(row, pk)
    return not row._state.adding


def _stored(row: Model, pk: Any) -> None:
    vars(row)["id"], row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS


def update(row: Model) -> None:
    """Every column, so the row must have been loaded whole and under a lock."""
    table = _table(type(row))
    run(f"{table.update} RETURNING id", to_json([table.write(row)]), row.pk)


def find(model: type[Model], column: str, value: Any, *, along_with: str) -> Any:
    """The row with this value in a unique column, or None. `along_with` names a required foreign key."""
    return _finding(model, column, along_with).first(value)


@cache
def _finding(model: type[Model], column: str, along_with: str) -> compiled[Any]:
    return compiled(lambda value: model._base_manager.select_related(along_with).filter(**{column: value}))
