"""Statements for thousands of rows at a time, which `postgres` and `sqlite` each run their way.

The rows of one call all have the same columns, none of them binary.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.storage.bulk import postgres, sqlite
from fleetwire_consumers.storage.bulk.backend import Backend, Query, Row

__all__ = [
    "Row",
    "add",
    "address",
    "among",
    "append",
    "delete",
    "find",
    "insert",
    "insert_new",
    "update",
    "upsert",
]

_BACKENDS: dict[str, Backend] = {"postgresql": postgres, "sqlite": sqlite}
_SKIP_REPEATS = "ON CONFLICT DO NOTHING"


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    """None of the rows may be there already."""
    if rows:
        _backend(connection).load(connection, table, rows, "")


def insert_new(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    """A row that is there already, or came earlier in `rows`, stays as it is."""
    if rows:
        _backend(connection).insert(connection, table, rows, _SKIP_REPEATS)


def append(connection: sa.Connection, table: sa.Table, rows: Iterable[Row]) -> None:
    """Like `insert_new`, and quicker where a repeat is rare."""
    _backend(connection).load(connection, table, rows, _SKIP_REPEATS)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    """Sets the columns that the rows have. No primary key may come twice."""
    if rows:
        changes = [f"{name} = excluded.{name}" for name in rows[0] if not table.c[name].primary_key]
        _backend(connection).insert(connection, table, rows, _on_conflict(table, changes))


def address(connection: sa.Connection) -> sa.ColumnElement[Any]:
    """Where a row lies. It holds until the row is written, or the transaction ends."""
    return _backend(connection).ADDRESS


def update(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    """Each row has its "address". On PostgreSQL `upsert` would add a tenth to ingest."""
    if rows:
        _backend(connection).update(connection, table, rows)


def add(connection: sa.Connection, table: sa.Table, column: str, by_key: Mapping[Any, int]) -> None:
    """Adds to a column of each primary key's row, which starts from 0."""
    names = [*table.primary_key.columns.keys(), column]
    if rows := [dict(zip(names, (*key, by), strict=True)) for key, by in by_key.items() if by]:
        total = f"{column} = {table.name}.{column} + excluded.{column}"
        _backend(connection).insert(connection, table, rows, _on_conflict(table, [total]))


def delete(connection: sa.Connection, table: sa.Table, keys: Sequence[Row]) -> None:
    """Each has the columns of the primary key."""
    if keys:
        _backend(connection).delete(connection, table, keys)


def find(
    connection: sa.Connection,
    query: Query,
    by: Sequence[sa.Column[Any]],
    keys: Iterable[Sequence[str]],
) -> list[tuple[Any, ...]]:
    """The rows of `query` that have one of `keys` in the columns `by`, which an index must hold."""
    narrowed = _backend(connection).with_keys(query, by, list(keys))
    return list(map(tuple, connection.execute(narrowed).all()))


def among(
    connection: sa.Connection, column: sa.ColumnElement[str], texts: Collection[str]
) -> sa.ColumnElement[bool]:
    return _backend(connection).among(column, texts)


def _backend(connection: sa.Connection) -> Backend:
    return _BACKENDS[connection.dialect.name]


def _on_conflict(table: sa.Table, changes: Iterable[str]) -> str:
    key = ", ".join(table.primary_key.columns.keys())
    return f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"
