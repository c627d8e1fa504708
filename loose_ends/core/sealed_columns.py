"""Every place in the database that holds sealed values, for whatever must read or rewrite them all.

They are found in PostgreSQL's catalogue, so none can be left off a list, and an older schema can be read too.
Migrations use this module.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from django.db import connection

from loose_ends.core.encryption import SEALED_PREFIX, seal, secret_keys, unseal

_BATCH = 1000
_CATALOGUE = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND starts_with(column_name, 'sealed_') AND data_type = 'text'
    ORDER BY table_name DESC, column_name"""


@dataclass(frozen=True)
class SealedColumn:
    table: str
    name: str
    # Where the value is, if the column holds a JSON object.
    json_key: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, [self.table, self.name, self.json_key]))

    def rows(self) -> Iterator[tuple[Any, str]]:
        """Yield the primary key and the value of each row in which it is not blank."""
        pk, after = self._primary_key(), list[Any]()
        while True:
            with connection.cursor() as cursor:
                cursor.execute(
                    f"SELECT {pk}, {self._value} FROM {self.table} WHERE {self._value} <> '' "
                    f"{f'AND {pk} > %s' if after else ''} ORDER BY {pk} LIMIT {_BATCH}",
                    after,
                )
                rows = cursor.fetchall()
            yield from rows
            if len(rows) < _BATCH:
                return
            after = [rows[-1][0]]

    def rewrite(self, change: Callable[[str], str | None]) -> int:
        """Replace each value for which `change` returns another, and return how many there were.

        A value that somebody else changes meanwhile is left as they wrote it.
        """
        new = f"jsonb_set({self.name}, '{{{self.json_key}}}', to_jsonb(%s::text))" if self.json_key else "%s"
        update = f"UPDATE {self.table} SET {self.name} = {new} WHERE {self._primary_key()} = %s"
        count = 0
        with connection.cursor() as cursor:
            for pk, value in self.rows():
                if (changed := change(value)) is not None:
                    cursor.execute(f"{update} AND {self._value} = %s", [changed, pk, value])
                    count += cursor.rowcount
        return count

    @property
    def _value(self) -> str:
        return f"({self.name} ->> '{self.json_key}')" if self.json_key else self.name

    def _primary_key(self) -> str | None:
        with connection.cursor() as cursor:
            return connection.introspection.get_primary_key_column(cursor, self.table)


# django-allauth's table holds an authenticator app's secret, or the seed of a person's recovery codes.
SECOND_FACTORS = [SealedColumn("mfa_authenticator", "data", key) for key in ("secret", "seed")]


def sealed_columns() -> list[SealedColumn]:
    with connection.cursor() as cursor:
        cursor.execute(_CATALOGUE)
        named = [SealedColumn(*row) for row in cursor.fetchall()]
    tables = connection.introspection.table_names()
    return [*named, *(column for column in SECOND_FACTORS if column.table in tables)]


def keys_in_use(*, but: Collection[str] = ()) -> Iterator[tuple[SealedColumn, str | None]]:
    """Yield, for each sealed value, its column and the secret key that opens it, or None if none does.

    `but` names tables to leave out.
    """
    keys = secret_keys()
    for column in (each for each in sealed_columns() if each.table not in but):
        for _, value in column.rows():
            if value.startswith(SEALED_PREFIX):
                yield column, next((key for key in keys if unseal(value, key) is not None), None)


def is_wrong_key() -> bool:
    """Return whether the database has sealed values, and this process can open none of them."""
    has_values = False
    for _, key in keys_in_use():
        if key:
            return False
        has_values = True
    return has_values


def seal_again() -> int:
    """Seal under the current key each value that another key opens, and return how many there were."""
    current = secret_keys()[0]

    def under_current_key(value: str) -> str | None:
        if unseal(value, current) is not None:
            return None
        text = unseal(value) if value.startswith(SEALED_PREFIX) else value
        return None if text is None else seal(text)

    return sum(column.rewrite(under_current_key) for column in sealed_columns())
