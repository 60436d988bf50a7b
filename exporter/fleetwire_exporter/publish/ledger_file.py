"""The ledger in a SQLite file, with the events that Kafka has not confirmed yet."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.publish.ledger_store import StoredLedger, read_heartbeat
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.private_files import create_database, narrow_database
from fleetwire_schemas.ledger import HEARTBEAT_KEY, encode_state
from fleetwire_schemas.state import Heartbeat

Unsent = tuple[str, bytes]
"""An event's type and body."""

_APPLICATION_ID = 0x466C6467
_SCHEMA = f"""
    BEGIN EXCLUSIVE;
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS unsent (id INTEGER PRIMARY KEY, type TEXT, body BLOB);
    COMMIT;
"""


class LedgerFile:
    """One process has it at a time. With no path it is in memory."""

    is_locked = True

    def __init__(self, path: Path | None, hub: str) -> None:
        self.name = str(path or "memory")
        if path:
            create_database(path)
        with self._faults():
            self._db = sqlite3.connect(path.absolute() if path else ":memory:", timeout=2)
            try:
                self._claim(hub)
            except BaseException:
                self._db.close()
                raise
        if path:
            narrow_database(path)

    def last_heartbeat(self, *, committed: bool) -> Heartbeat | None:
        return read_heartbeat(self.note(HEARTBEAT_KEY), self.name)

    def load(self) -> StoredLedger:
        return StoredLedger(
            Ledger(self.records()), self.last_heartbeat(committed=True), sealed=True
        )

    def has_records(self, topic: str) -> bool:
        """A Go hub's user may not read its topic back."""
        return False

    def records(self) -> Iterator[tuple[str, bytes]]:
        with self._faults():
            yield from self._db.execute("SELECT key, value FROM records")

    def commit(
        self, writes: Mapping[str, bytes | None], events: Sequence[Unsent], heartbeat: Heartbeat
    ) -> None:
        """Events and the state that they led to: a crash leaves both, or neither."""
        with self._faults(), self._db:
            self._db.executemany("DELETE FROM records WHERE key = ?", [(key,) for key in writes])
            kept = [each for each in writes.items() if each[1] is not None]
            self._db.executemany("INSERT INTO records VALUES (?, ?)", kept)
            self._db.executemany("INSERT INTO unsent (type, body) VALUES (?, ?)", events)
            self.write_note(HEARTBEAT_KEY, encode_state(heartbeat))

    def unsent(self) -> list[Unsent]:
        with self._faults():
            return self._db.execute("SELECT type, body FROM unsent ORDER BY id").fetchall()

    def all_sent(self) -> None:
        with self._faults(), self._db:
            self._db.execute("DELETE FROM unsent")

    def note(self, key: str) -> bytes | None:
        with self._faults():
            row = self._db.execute("SELECT value FROM notes WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def write_note(self, key: str, value: bytes) -> None:
        """Commits the transaction."""
        with self._faults(), self._db:
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [key, value])

    def close(self) -> None:
        self._db.close()

    def _claim(self, hub: str) -> None:
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL")
        is_ours = self._db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
        if not is_ours and self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise Failure(f"--ledger: {self.name} is some other database")
        self._db.executescript(_SCHEMA)
        if (owner := (self.note("hub") or hub.encode()).decode()) != hub:
            raise Failure(f"--ledger: {self.name} belongs to the hub {owner!r}")
        self.write_note("hub", hub.encode())

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = "another exporter has it open" if "locked" in str(error) else error
            raise Failure(f"cannot use the ledger {self.name}: {cause}") from None
