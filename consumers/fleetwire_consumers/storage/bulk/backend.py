"""What each database's module provides."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

import sqlalchemy as sa

Row = Mapping[str, Any]
Query = sa.Select[*tuple[Any, ...]]


class Backend(Protocol):
    ADDRESS: sa.ColumnClause[Any]

    def insert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[Row], on_conflict: str
    ) -> None:
        """`on_conflict` is that clause, or empty."""

    def load(
        self, connection: sa.Connection, table: sa.Table, rows: Iterable[Row], on_conflict: str
    ) -> None:
        """The same, for any number of rows among which a conflict is rare."""

    def update(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None: ...

    def delete(self, connection: sa.Connection, table: sa.Table, keys: Sequence[Row]) -> None: ...

    def with_keys(
        self, query: Query, by: Sequence[sa.Column[Any]], keys: list[Sequence[str]]
    ) -> Query:
        """Narrowed so that each key is looked up by the index."""

    def among(
        self, column: sa.ColumnElement[str], texts: Collection[str]
    ) -> sa.ColumnElement[bool]: ...
