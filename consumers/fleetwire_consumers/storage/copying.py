"""PostgreSQL's COPY, its cheapest way to take many rows."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.storage.columns import postgres_type
from fleetwire_consumers.storage.database import FROZEN_SECONDS, Database
from fleetwire_runtime.errors import Failure

_END_FROZEN = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND state = 'active' AND wait_event = 'ClientRead' AND query LIKE 'COPY % FROM STDIN %'
        AND query_start < now() - make_interval(secs => :seconds)""")


def copy(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    rows: Iterable[tuple[Any, ...]],
) -> None:
    """The server stores the first rows while `rows` is still making the later ones."""
    statement = f"COPY {table.name} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
    driver: Any = connection.connection.driver_connection
    fault = connection.dialect.loaded_dbapi.Error
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as stream:
            stream.set_types([postgres_type(table.c[name]) for name in columns])
            for row in rows:
                stream.write_row(row)
    except fault as error:
        if driver.broken:
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(
            statement, None, error, fault, connection_invalidated=connection.invalidated
        ) from error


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
