"""Fills a database with copies of the samples, spread evenly over the past year.

Tables and columns are read from PostgreSQL's catalogue, so a copy has every row that its sample has. Only
ids, order numbers, amounts and past times differ. Each copy's times and amount are multiplied by random
factors, because equal values would be sorted and grouped faster than real ones.
"""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import psycopg

from bench.samples import FIRST_ORDER

Database = psycopg.Connection[Any]

_TRANSACTIONS = "transactions_transaction"
# These tables hold notifications, which the worker would send again for each copy.
_NOT_COPIED = {"escalations_notice", "escalations_notification"}
_YEAR_IN_MILLISECONDS = 365 * 86400 * 1000
# The largest stretch. A sample's history lasts under a second, so a copy's lasts up to some hours.
_MOST_STRETCH = 50_000

_FOREIGN_KEYS = """
    SELECT conrelid::regclass::text, attname, confrelid::regclass::text
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1] WHERE contype = 'f'"""
_COLUMNS = """
    SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"""
_PLAIN_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = %s::regclass AND NOT indisunique"""
_COUNT_BACKLOG = """
    TRUNCATE escalations_backlogentry;
    INSERT INTO escalations_backlogentry (queue_id, assignee_id, cause, change)
    SELECT queue_id, assignee_id, cause, count(*) FROM escalations_escalation WHERE state <> 'closed'
    GROUP BY queue_id, assignee_id, cause"""


@dataclass(frozen=True)
class _Table:
    name: str
    # Each column that refers to a copied table, with that table.
    parents: dict[str, str]
    columns: dict[str, str]


def fill(database: Database, size: int) -> None:
    """Copy the samples until there are `size`. The database must hold only them, and be otherwise unused."""
    samples = _one(database, f"SELECT count(*) FROM {_TRANSACTIONS}")
    tables = _tables(database)
    # A copy's serial id is its sample's plus a multiple of this.
    stride = _one(database, "SELECT max(last_value) FROM pg_sequences")
    # Skip triggers and foreign key checks. The copies satisfy the keys because their samples do.
    database.execute("SET session_replication_role = replica; SET maintenance_work_mem = '1GB'")
    database.execute("SELECT setseed(0)")
    database.execute(
        f"""CREATE TEMPORARY TABLE copies AS
        SELECT source, number, {stride}::bigint * (number / {samples}) AS serial,
            ({FIRST_ORDER} + place)::text AS old_order, ({FIRST_ORDER} + number)::text AS new_order,
            ({size} - number) * {_YEAR_IN_MILLISECONDS // size}::bigint AS earlier,
            began, random() * {_MOST_STRETCH} AS stretch, (10 ^ (3 * random() - 2.5))::numeric AS price
        FROM generate_series({samples}, {size} - 1) number
        JOIN (
            SELECT id AS source, created_at AS began, row_number() OVER (ORDER BY id) - 1 AS place
            FROM {_TRANSACTIONS}
        ) ranked ON place = number % {samples}
        ORDER BY number"""
    )
    for table in tables:
        _stage_samples(database, table)
    for table in tables:
        _copy(database, table)
    database.execute(_COUNT_BACKLOG)
    database.execute("RESET ALL")
    database.execute("VACUUM (ANALYZE, FREEZE)")
    database.execute("CHECKPOINT")


def _tables(database: Database) -> list[_Table]:
    """Return the table of transactions and every table that leads to it by foreign keys, parents first."""
    keys = [key for key in database.execute(_FOREIGN_KEYS) if key[0] not in _NOT_COPIED]
    names = {_TRANSACTIONS}
    while more := {child for child, _, parent in keys if parent in names} - names:
        names |= more
    parents = {
        name: {column: parent for child, column, parent in keys if child == name and parent in names}
        for name in names
    }
    order = TopologicalSorter({name: set(parents[name].values()) - {name} for name in names}).static_order()
    return [
        _Table(name, parents[name], dict(database.execute(_COLUMNS, [name]).fetchall())) for name in order
    ]


def _stage_samples(database: Database, table: _Table) -> None:
    """Copy the table's rows to a temporary table, each with the id of its transaction as `source`."""
    owners = [
        f"(SELECT source FROM sample_{parent} WHERE id = original.{column})"
        for column, parent in table.parents.items()
        if parent != table.name
    ]
    sample = f"coalesce({', '.join(owners)})" if owners else "id"
    database.execute(
        f"CREATE TEMPORARY TABLE sample_{table.name} AS"
        f" SELECT *, {sample} AS source FROM {table.name} original"
    )
    database.execute(f"ANALYZE copies, sample_{table.name}")


def _copy(database: Database, table: _Table) -> None:
    indexes = database.execute(_PLAIN_INDEXES, [table.name]).fetchall()
    for name, _ in indexes:
        database.execute(f"DROP INDEX {name}")
    names = ", ".join(f'"{column}"' for column in table.columns)
    values = ", ".join(_value(table, column) for column in table.columns)
    # The lateral join keeps the rows in the order of their arrival, without a sort.
    database.execute(
        f"INSERT INTO {table.name} ({names}) SELECT {values} FROM copies,"
        f" LATERAL (SELECT * FROM sample_{table.name} WHERE source = copies.source OFFSET 0) original"
    )
    for _, definition in indexes:
        database.execute(definition)
    if table.columns.get("id") == "bigint":
        database.execute(
            f"SELECT setval(pg_get_serial_sequence('{table.name}', 'id'), max(id)) FROM {table.name}"
        )


def _value(table: _Table, name: str) -> str:
    column, kind = f'original."{name}"', table.columns[name]
    if kind == "uuid":
        # The first 48 bits of a UUIDv7 are its time.
        milliseconds = f"('x' || left(replace({column}::text, '-', ''), 12))::bit(48)::bigint - earlier"
        time = f"substring(int8send({milliseconds}) FROM 3)"
        return f"encode(overlay(uuid_send({column}) PLACING {time} FROM 1), 'hex')::uuid"
    if name in table.parents or (name == "id" and kind == "bigint"):
        return f"{column} + copies.serial"
    if kind == "timestamp with time zone":
        delay = f"greatest({column} - began, interval '0') * stretch"
        moved = f"least({column}, {column} - earlier * interval '1 ms' + {delay})"
        return f"CASE WHEN {column} > now() THEN {column} ELSE {moved} END"
    if kind == "numeric":
        return f"round({column} * price, 2)"
    if kind == "text":
        return f"replace({column}, old_order, new_order)"
    if kind == "text[]":
        return f"array_replace({column}, old_order, new_order)"
    if kind == "jsonb":
        return f"replace({column}::text, old_order, new_order)::jsonb"
    return column


def _one(database: Database, query: str) -> int:
    ((value,),) = database.execute(query).fetchall()
    return int(value)
