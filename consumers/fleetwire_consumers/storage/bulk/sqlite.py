"""Bulk statements on SQLite. Rows go straight to the driver: SQLAlchemy adds a fifth to ingest."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.storage.bulk.backend import Query, Row
from fleetwire_consumers.storage.columns import UtcTime

ADDRESS: sa.ColumnClause[Any] = sa.literal_column("rowid")

_ROWS_AT_A_TIME = 500  # so that a batch is never held twice


def insert(
    connection: sa.Connection, table: sa.Table, rows: Iterable[Row], on_conflict: str
) -> None:
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_A_TIME)):
        names = list(some[0])
        values = f"({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        statement = f"INSERT INTO {table.name} {values} {on_conflict}"
        connection.exec_driver_sql(statement, _parameters(table, names, some))


load = insert


def update(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    names = [name for name in rows[0] if name != "address"]
    changes = ", ".join(f"{name} = ?" for name in names)
    statement = f"UPDATE {table.name} SET {changes} WHERE rowid = ?"
    connection.exec_driver_sql(statement, _parameters(table, [*names, "address"], rows))


def delete(connection: sa.Connection, table: sa.Table, keys: Sequence[Row]) -> None:
    names = table.primary_key.columns.keys()
    statement = f"DELETE FROM {table.name} WHERE {' AND '.join(f'{name} = ?' for name in names)}"
    connection.exec_driver_sql(statement, _parameters(table, names, keys))


def with_keys(query: Query, by: Sequence[sa.Column[Any]], keys: list[Sequence[str]]) -> Query:
    given = sa.func.json_each(msgspec.json.encode(keys).decode()).table_valued("value")
    parts = (sa.func.json_extract(given.c.value, f"$[{n}]") for n in range(len(by)))
    return query.where(sa.tuple_(*by).in_(sa.select(*parts)))


def among(column: sa.ColumnElement[str], texts: Collection[str]) -> sa.ColumnElement[bool]:
    return column.in_(texts)


def _parameters(table: sa.Table, names: list[str], rows: Sequence[Row]) -> list[tuple[Any, ...]]:
    encoders = {column.name: _ENCODERS.get(type(column.type)) for column in table.c}
    columns = []
    for name in names:
        values, encode = map(itemgetter(name), rows), encoders.get(name)
        columns.append(map(encode, values) if encode else values)
    return list(zip(*columns, strict=True))


@lru_cache(256)  # neighbours in a batch share their stamps
def _time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")


_ENCODERS: dict[type, Callable[[Any], str | None]] = {UtcTime: _time, sa.JSON: json.dumps}
"""As SQLAlchemy writes them."""
