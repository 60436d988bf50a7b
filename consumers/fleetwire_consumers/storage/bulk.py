"""Statements for thousands of rows at a time."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from fleetwire_consumers.storage.database import upsert_into

Rows = Sequence[Mapping[str, Any]]
"""All with the same columns, none of them binary."""


def insert_new(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """A row that is there already, or came earlier in `rows`, stays as it is."""
    if rows:
        _write(connection, upsert_into(connection, table).on_conflict_do_nothing(), rows)


def upsert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Sets the columns that the rows have. No primary key may come twice."""
    if rows:
        insert = upsert_into(connection, table)
        changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
        keys = list(table.primary_key)
        _write(connection, insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


def among(
    connection: sa.Connection, column: sa.ColumnElement[str], texts: Collection[str]
) -> sa.ColumnElement[bool]:
    """`IN`, which on PostgreSQL is far quicker with one array than with many parameters."""
    if connection.dialect.name == "postgresql":
        return column == sa.any_(sa.literal(list(texts), ARRAY(sa.Text)))
    return column.in_(texts)


def _write(connection: sa.Connection, insert: sa.Insert, rows: Rows) -> None:
    if connection.dialect.name != "postgresql":
        connection.execute(insert, rows)
        return
    # One JSON parameter makes it one statement, with no temporary table to copy into.
    columns = [sa.column(name, insert.table.c[name].type) for name in rows[0]]
    document = sa.cast(sa.literal(msgspec.json.encode(rows).decode(), sa.Text), sa.JSON)
    source = sa.func.json_to_recordset(document).table_valued(*columns)
    select = sa.select(source.render_derived(with_types=True))
    connection.execute(insert.from_select(list(rows[0]), select))
