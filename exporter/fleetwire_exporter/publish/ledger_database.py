"""The SQLite file that `--ledger` names. One exporter claims it, and commands may use it too."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from fleetwire_exporter.publish.sink import Fenced
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.private_files import create_database, narrow_database

_APPLICATION_ID = 0x466C6467
_SCHEMA = f"""
    PRAGMA journal_mode = TRUNCATE;
    BEGIN EXCLUSIVE;
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS unsent (id INTEGER PRIMARY KEY, type TEXT, body BLOB);
    CREATE TABLE IF NOT EXISTS outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL, event BLOB NOT NULL
    );
    CREATE TABLE IF NOT EXISTS dead_letters (
        id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL, event BLOB NOT NULL,
        set_aside_at TEXT NOT NULL, reason TEXT NOT NULL
    );
    COMMIT;
"""
_HOLDER = "SELECT value FROM notes WHERE key = 'holder'"
_CAUSES = {
    sqlite3.SQLITE_BUSY: "another exporter has it open",
    sqlite3.SQLITE_CANTOPEN: "it must be a file, in a folder that exists and that we may write to",
}
_CLAIM_SECONDS = 2
_BUSY_SECONDS = 30


class LedgerDatabase:
    """Any thread may use it. With no path it is in memory.

    It has no write-ahead log, so that the file alone is a whole copy, and any volume will do.
    """

    def __init__(self, path: Path | None, *, claim: bool) -> None:
        self.name = str(path or "memory")
        self._lock = threading.RLock()
        self._holder: bytes | None = None
        if path and claim:
            create_database(path)
        with ExitStack() as opened, self._using():
            self._db = opened.enter_context(closing(_connect(path, _BUSY_SECONDS)))
            is_ours = self.read("PRAGMA application_id") == [(_APPLICATION_ID,)]
            if not is_ours and (self.read("SELECT 1 FROM sqlite_master") or not claim):
                raise Failure(f"--ledger: {self.name} is some other database")
            if path and claim:
                opened.enter_context(self._kept_to_ourselves(path))
                narrow_database(path)
            self._db.executescript("PRAGMA synchronous = FULL;" + _SCHEMA)
            if claim:
                holder = uuid.uuid4().bytes
                self._db.execute("INSERT OR REPLACE INTO notes VALUES ('holder', ?)", [holder])
                self._holder = holder
            self._opened = opened.pop_all()

    def read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return list(self.rows(query, values))

    def rows(self, query: str, values: Sequence[object] = ()) -> Iterator[Any]:
        """Nobody can write until the last is taken."""
        with self._using():
            yield from self._db.execute(query, values)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One within another is part of it."""
        with self._using():
            if self._db.in_transaction:
                yield self._db
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                # The lock misses one that has the file by a mount or a hard link of its own.
                if self._holder and self.read(_HOLDER) != [(self._holder,)]:
                    raise Fenced(f"another exporter has taken the ledger {self.name} over")
                yield self._db

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    @contextmanager
    def _kept_to_ourselves(self, path: Path) -> Iterator[None]:
        """By a lock on a file beside it, which ends with the process."""
        beside = Path(os.path.realpath(path) + ".lock")
        create_database(beside)
        with closing(_connect(beside, _CLAIM_SECONDS)) as lock:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0), error)
            raise Failure(f"cannot use the ledger {self.name}: {cause}") from None


def _connect(path: Path | None, patience: float) -> sqlite3.Connection:
    place = f"{path.absolute().as_uri()}?mode=rw" if path else ":memory:"
    return sqlite3.connect(place, patience, isolation_level=None, check_same_thread=False, uri=True)
