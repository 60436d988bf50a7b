"""Bulk statements on PostgreSQL. Rows go in as one JSON parameter, or by COPY."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, tee
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from fleetwire_consumers.storage.bulk.backend import Query, Row
from fleetwire_consumers.storage.columns import UtcTime
from fleetwire_consumers.storage.database import FROZEN_SECONDS, Database
from fleetwire_runtime.errors import Failure

ADDRESS: sa.ColumnClause[Any] = sa.literal_column("ctid")

_WORTH_A_COPY = 100
_COPY_TYPES: dict[type, str] = {
    sa.Text: "text",
    sa.Boolean: "bool",
    sa.Integer: "int4",
    sa.BigInteger: "int8",
    UtcTime: "timestamptz",
}
_END_FROZEN = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND state = 'active' AND wait_event = 'ClientRead' AND query LIKE 'COPY % FROM STDIN %'
        AND query_start < now() - make_interval(secs => :seconds)""")


def insert(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Row], on_conflict: str
) -> None:
    source = _select(connection, table, rows[0], len(rows))
    statement = f"INSERT INTO {table.name} ({', '.join(rows[0])}) {source} {on_conflict}"
    connection.exec_driver_sql(statement, (_json(rows),))


def load(connection: sa.Connection, table: sa.Table, rows: Iterable[Row], on_conflict: str) -> None:
    """COPY saves a quarter of ingest, but knows no ON CONFLICT, so a conflict falls back."""
    rest = iter(rows)
    first = list(islice(rest, _WORTH_A_COPY))
    if len(first) < _WORTH_A_COPY:
        if first:
            insert(connection, table, first, on_conflict)
    elif not on_conflict:
        _copy(connection, table, list(first[0]), chain(first, rest))
    else:
        copied, again = tee(chain(first, rest))
        try:
            with connection.begin_nested():
                _copy(connection, table, list(first[0]), copied)
        except sa.exc.IntegrityError:
            insert(connection, table, list(again), on_conflict)


def update(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    changes = ", ".join(f"{name} = given.{name}" for name in rows[0] if name != "address")
    given = _select(connection, table, rows[0], len(rows))
    statement = f"UPDATE {table.name} SET {changes} FROM ({given}) AS given WHERE ctid = address"
    connection.exec_driver_sql(statement, (_json(rows),))


def delete(connection: sa.Connection, table: sa.Table, keys: Sequence[Row]) -> None:
    names = table.primary_key.columns.keys()
    same = " AND ".join(f"{table.name}.{name} = given.{name}" for name in names)
    given = _select(connection, table, names, len(keys))
    statement = f"DELETE FROM {table.name} USING ({given}) AS given WHERE {same}"
    connection.exec_driver_sql(statement, (_json(keys),))


def with_keys(query: Query, by: Sequence[sa.Column[Any]], keys: list[Sequence[str]]) -> Query:
    if len(by) == 1:  # one sorted pass through the index
        texts = sa.func.jsonb_array_elements_text(_jsonb([text for (text,) in keys]))
        return query.where(by[0] == sa.any_(sa.func.array(sa.select(texts).scalar_subquery())))
    given = sa.func.jsonb_array_elements(_jsonb(keys)).table_valued("value")
    same = (column == given.c.value.op("->>")(n) for n, column in enumerate(by))
    # The OFFSET keeps the planner from making a join of it, for which it might scan the table.
    found = query.where(*same).offset(0).lateral()
    return sa.select(found).select_from(given).join(found, sa.true())


def among(column: sa.ColumnElement[str], texts: Collection[str]) -> sa.ColumnElement[bool]:
    return column == sa.any_(sa.literal(list(texts), ARRAY(sa.Text)))


@contextmanager
def ending_frozen_copies(database: Database, seconds: float = FROZEN_SECONDS) -> Iterator[None]:
    """A process that froze in a COPY keeps its locks: none of the server's timeouts ends that."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(seconds / 4):
            with suppress(Failure), database.session() as connection:  # the writers report it
                connection.execute(_END_FROZEN, {"seconds": seconds})

    if database.is_postgres:
        threading.Thread(target=watch, name="frozen copies", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _copy(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], rows: Iterable[Row]
) -> None:
    """The server stores the first rows while `rows` is still making the later ones."""
    statement = f"COPY {table.name} ({', '.join(names)}) FROM STDIN (FORMAT binary)"
    driver: Any = connection.connection.driver_connection
    fault = connection.dialect.loaded_dbapi.Error
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as stream:
            stream.set_types([_COPY_TYPES[type(table.c[name].type)] for name in names])
            for values in map(itemgetter(*names), rows):
                stream.write_row(values)
    except fault as error:
        if driver.broken:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(
            statement, None, error, fault, connection_invalidated=connection.invalidated
        ) from error


def _select(connection: sa.Connection, table: sa.Table, names: Iterable[str], count: int) -> str:
    """Of the rows in a JSON parameter. Told how few they are, the planner scans no table."""
    columns = ", ".join(
        f"{name} {'tid' if name == 'address' else table.c[name].type.compile(connection.dialect)}"
        for name in names
    )
    return f"SELECT * FROM json_to_recordset(%s::json) AS given({columns}) LIMIT {count}"


def _jsonb(value: object) -> sa.ColumnElement[Any]:
    return sa.cast(sa.literal(_json(value), sa.Text), JSONB)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
