"""Rows as plain tuples, straight to the driver: for the tables that take thousands a second.

Their columns hold text, numbers, booleans and times in UTC.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice, tee
from typing import Any

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.storage import copying
from fleetwire_consumers.storage.columns import UtcTime, postgres_type

Row = tuple[Any, ...]
Address = int | str
"""Where a row lies. It holds until the row is written, or the transaction ends."""

_WORTH_A_COPY = 100
_SLICE = 500  # rows that the processor's cache can hold
_ESCAPE_OF_JSON_ALONE = re.compile(r'\\[^"\\]')


def find(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    keys: Collection[str],
    **equal: object,
) -> list[Row]:
    """The rows whose first column is one of `keys`, each with its `Address` at the end."""
    if _is_postgres(connection):
        address, mark, wanted = "ctid", "%s", _array(list(keys))
        among = f"= ANY({_hidden('text')}::text[])"
    else:
        address, mark, wanted = "rowid", "?", msgspec.json.encode(list(keys)).decode()
        among = "IN (SELECT value FROM json_each(?))"
    conditions = [f"{columns[0]} {among}", *(f"{name} = {mark}" for name in equal)]
    query = f"SELECT {_list(columns)}, {address} FROM {table.name} WHERE {' AND '.join(conditions)}"
    return list(map(tuple, connection.exec_driver_sql(query, (wanted, *equal.values())).all()))


def insert(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[Row]
) -> None:
    """None of the rows may be there already."""
    if _is_postgres(connection) and len(rows) >= _WORTH_A_COPY:
        copying.copy(connection, table, columns, rows)
    else:
        _insert(connection, table, columns, rows, "")


def insert_new(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Iterable[Row]
) -> None:
    """A row that is there already, or came earlier in `rows`, stays as it is. That must be rare."""
    if _is_postgres(connection):
        rows, counted, copied = tee(rows, 3)
        if len([*islice(counted, _WORTH_A_COPY)]) == _WORTH_A_COPY:
            with suppress(sa.exc.IntegrityError), connection.begin_nested():
                copying.copy(connection, table, columns, copied)
                return
    _insert(connection, table, columns, rows, "ON CONFLICT DO NOTHING")


def upsert(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[Row]
) -> None:
    """No primary key may come twice."""
    changes = (f"{name} = excluded.{name}" for name in columns if not table.c[name].primary_key)
    _insert(connection, table, columns, rows, _on_conflict(table, changes))


def add(connection: sa.Connection, table: sa.Table, column: str, by_key: Mapping[Any, int]) -> None:
    """Adds to a column of each primary key's row, which starts from 0."""
    rows = [(*key, by) for key, by in by_key.items() if by]
    total = _on_conflict(table, [f"{column} = {table.name}.{column} + excluded.{column}"])
    _insert(connection, table, [*table.primary_key.columns.keys(), column], rows, total)


def update(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Sequence[Row]
) -> None:
    """Each row ends with its `Address`."""
    if _is_postgres(connection):
        changes = _list(f"{name} = given.{name}" for name in columns)
        arrays = _list(map(_hidden, [*_postgres_types(table, columns), "tid"]))
        source = f"unnest({arrays}) AS given({_list(columns)}, address)"
        statement = f"UPDATE {table.name} SET {changes} FROM {source} WHERE ctid = address"
    else:
        changes = _list(f"{name} = ?" for name in columns)
        statement = f"UPDATE {table.name} SET {changes} WHERE rowid = ?"
    _execute(connection, statement, table, columns, rows)


def delete(connection: sa.Connection, table: sa.Table, addresses: Sequence[Address]) -> None:
    there = f"ctid = ANY({_hidden('tid')}::tid[])" if _is_postgres(connection) else "rowid = ?"
    _execute(connection, f"DELETE FROM {table.name} WHERE {there}", table, (), zip(addresses))


def _insert(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    rows: Iterable[Row],
    on_conflict: str,
) -> None:
    if _is_postgres(connection):
        source = f"SELECT * FROM unnest({_list(map(_hidden, _postgres_types(table, columns)))})"
    else:
        source = f"VALUES ({_list('?' * len(columns))})"
    statement = f"INSERT INTO {table.name} ({_list(columns)}) {source} {on_conflict}"
    _execute(connection, statement, table, columns, rows)


def _execute(
    connection: sa.Connection,
    statement: str,
    table: sa.Table,
    columns: Sequence[str],
    rows: Iterable[Row],
) -> None:
    """PostgreSQL gets an array for each column, and SQLite a row at a time."""
    if _is_postgres(connection):
        if arrays := tuple(map(_array, zip(*rows, strict=True))):
            connection.exec_driver_sql(statement, arrays)
        return
    times = [n for n, name in enumerate(columns) if isinstance(table.c[name].type, UtcTime)]
    rows = iter(rows)
    while by_column := list(zip(*islice(rows, _SLICE), strict=True)):
        for n in times:
            by_column[n] = tuple(map(_sqlite_time, by_column[n]))
        connection.exec_driver_sql(statement, list(zip(*by_column, strict=True)))


def _array(values: Sequence[Any]) -> str | list[Any]:
    """PostgreSQL's literal is nearly JSON, which is ten times as quick to write as psycopg's."""
    text = msgspec.json.encode(values).decode()
    return list(values) if _ESCAPE_OF_JSON_ALONE.search(text) else f"{{{text[1:-1]}}}"


def _hidden(element_type: str) -> str:
    """The planner cannot see into a subquery, so it expects a few rows and never scans a table."""
    return f"(SELECT %s::{element_type}[])"


def _on_conflict(table: sa.Table, changes: Iterable[str]) -> str:
    return f"ON CONFLICT ({_list(table.primary_key.columns.keys())}) DO UPDATE SET {_list(changes)}"


def _postgres_types(table: sa.Table, columns: Sequence[str]) -> list[str]:
    return [postgres_type(table.c[name]) for name in columns]


@lru_cache(256)
def _sqlite_time(moment: datetime | None) -> str | None:
    """As SQLAlchemy writes it."""
    return moment.isoformat(" ", "microseconds").removesuffix("+00:00") if moment else None


def _is_postgres(connection: sa.Connection) -> bool:
    return connection.dialect.name == "postgresql"


def _list(parts: Iterable[str]) -> str:
    return ", ".join(parts)
