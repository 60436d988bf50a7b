"""Opens SQLite or PostgreSQL, and brings its tables up to date."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from fleetwire_consumers.storage.errors import SchemaTooNew, SchemaTooOld, translated
from fleetwire_consumers.storage.postgres_url import URL_FORM, open_postgres
from fleetwire_runtime.errors import Failure, Unavailable, UsageError
from fleetwire_runtime.private_files import create_database, narrow_database

FROZEN_SECONDS = 30
"""A process that is silent for so long in a transaction must not keep its locks."""

_MIGRATION_LOCK = 0x666C656574  # any number that all our processes agree on
_ALEMBIC = threading.Lock()  # it keeps the running migration in module globals
# For each transaction: behind a pooler, the next one may be in a session that others share.
_POSTGRES_SETTINGS = (
    "SET LOCAL TimeZone = 'UTC';"  # in another zone, the years 1 and 9999 can leave Python's range
    f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s';"
    "SET LOCAL jit = off"  # compiling takes longer than any of our statements
)
_MISTYPED_URL = re.compile(r"^\s*postgres(ql)?:|\bpassword\s*=", re.IGNORECASE)
_SQLITE_PAGE_BYTES = 16_384  # each costs several system calls, and 4 KiB holds only two events
_SQLITE_PRAGMAS = ("cache_size=-131072", "wal_autocheckpoint=5000")


class Database:
    def __init__(self, location: str, *, must_exist: bool = False) -> None:
        """`location` is a file's path or a `postgresql://` URL."""
        if "://" in location:
            self._engine, self.name = open_postgres(location)
        elif _MISTYPED_URL.search(location):
            raise UsageError(URL_FORM)  # as a file's name, its password would be shown
        else:
            path = Path(location).expanduser()
            if must_exist and not path.is_file():
                raise Failure(f"there is no database at {path}; name yours with --db")
            if must_exist and not os.access(path, os.R_OK):
                raise Failure(f"this user may not read the database {path}; run as its owner")
            self._engine = _sqlite_engine(path, ours=not must_exist)
            self.name = str(path)

    @property
    def is_postgres(self) -> bool:
        return self._engine.dialect.name == "postgresql"

    @contextmanager
    def writing(self, *, flushed: bool = False) -> Iterator[sa.Connection]:
        """One transaction. A fault that may pass is raised as `Unavailable`.

        Unless `flushed`, a loss of power can undo it on SQLite, with those that came later.
        """
        with self._faults(), self._engine.begin() as connection:
            if self.is_postgres:
                connection.exec_driver_sql(_POSTGRES_SETTINGS)
            elif flushed and not Path(self.name).exists():  # SQLite would go on writing to it
                raise Failure(f"the database {self.name} has been deleted")
            else:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if flushed else 'NORMAL'}")
                # Waits for the write lock now; a later upgrade from reading would fail at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot."""
        with self._faults(), self._engine.connect() as connection:
            if self.is_postgres:
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.exec_driver_sql(_POSTGRES_SETTINGS)
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def session(self) -> Iterator[sa.Connection]:
        """Each statement commits by itself. Behind a pooler, each may be in another session."""
        with self._faults(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def answers(self) -> bool:
        """Whether the server is there, whatever is locked. A frozen one may block the caller."""
        try:
            with self.reading() as connection:
                connection.execute(sa.select(1))
        except (Failure, sa.exc.TimeoutError):  # the latter: every connection waits for it
            return False
        return True

    def migrate(self, component: str, versions: Path) -> None:
        """Runs the Alembic revisions in `versions`. Each component has its own version table."""
        from alembic.migration import MigrationContext
        from alembic.operations import Operations
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory(versions, version_locations=[versions])
        oldest_first = [*scripts.walk_revisions()][::-1]
        known = [None, *(script.revision for script in oldest_first)]
        with _ALEMBIC, self.writing() as connection:
            if self.is_postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            options = {"version_table": version_table(component)}
            context = MigrationContext.configure(connection, opts=options)
            if (current := context.get_current_revision()) not in known:
                raise self._too_new()
            with Operations.context(context):
                for script in oldest_first[known.index(current) :]:
                    script.module.upgrade()
                    context.stamp(scripts, script.revision)

    def require(self, component: str, versions: Path, maker: str) -> None:
        """For commands that never migrate. `maker` is the command that does.

        A revision's file must be named after it: `0001_what_it_adds.py`.
        """
        table = sa.table(version_table(component), sa.column("version_num"))
        with self.reading() as connection:
            present = sa.inspect(connection).has_table(table.name)
            current = connection.scalar(sa.select(table)) if present else None
        known = sorted(file.name.partition("_")[0] for file in versions.glob("[0-9]*.py"))
        if current is None:
            raise Failure(f"{self.name} was not written by {maker}; name its database with --db")
        if current not in known:
            raise self._too_new()
        if current != known[-1]:
            raise SchemaTooOld(f"an earlier release wrote {self.name}; run {maker} to upgrade it")

    def close(self) -> None:
        self._engine.dispose()

    def _too_new(self) -> SchemaTooNew:
        return SchemaTooNew(f"a later release of Fleetwire wrote {self.name}; upgrade this one")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            fault = translated(error, self.name)
            if isinstance(fault, Unavailable):
                self._engine.dispose()  # after a failover, the address leads to another server
            raise fault from error


def version_table(component: str) -> str:
    return f"{component}_version"


def upsert_into(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    postgres = connection.dialect.name == "postgresql"
    return postgresql.insert(table) if postgres else sqlite.insert(table)


def _sqlite_engine(path: Path, *, ours: bool) -> sa.Engine:
    if not path.parent.is_dir():
        raise Failure(f"cannot open the database {path}: there is no folder {path.parent}")
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None},  # we say BEGIN ourselves
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def tune(connection: sqlite3.Connection, _: object) -> None:
        if ours:  # these change the file
            connection.execute(f"PRAGMA page_size={_SQLITE_PAGE_BYTES}")
            connection.execute("PRAGMA journal_mode=WAL")
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    if ours:
        sa.event.listen(engine, "do_connect", lambda *_: create_database(path))
        sa.event.listen(engine, "connect", lambda *_: narrow_database(path), once=True)

    return engine
