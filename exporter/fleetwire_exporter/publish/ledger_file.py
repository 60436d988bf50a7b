"""The ledger in a SQLite file, with the events that a Go manager's Kafka has not confirmed yet."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.publish.ledger_database import LedgerDatabase
from fleetwire_exporter.publish.ledger_store import StoredLedger, read_heartbeat
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.ledger import HEARTBEAT_KEY, encode_state
from fleetwire_schemas.state import Heartbeat

Unsent = tuple[str, bytes]
"""An event's type and body."""


class LedgerFile:
    """One exporter has it at a time. With no path it is in memory."""

    is_locked = True

    def __init__(self, path: Path | None, hub: str) -> None:
        self.database = LedgerDatabase(path, claim=True)
        self.name = self.database.name
        try:
            if (owner := (self.note("hub") or hub.encode()).decode()) != hub:
                raise Failure(f"--ledger: {self.name} belongs to the hub {owner!r}")
            self.write_note("hub", hub.encode())
        except BaseException:
            self.close()
            raise

    def last_heartbeat(self, *, committed: bool) -> Heartbeat | None:
        return read_heartbeat(self.note(HEARTBEAT_KEY), self.name)

    def load(self) -> StoredLedger:
        return StoredLedger(
            Ledger(self.records()), self.last_heartbeat(committed=True), sealed=True
        )

    def has_records(self, topic: str) -> bool:
        """Neither a Go hub's topic nor a receiver can be read back."""
        return False

    def records(self) -> Iterator[tuple[str, bytes]]:
        return self.database.rows("SELECT key, value FROM records")

    def commit(
        self, writes: Mapping[str, bytes | None], events: Sequence[Unsent], heartbeat: Heartbeat
    ) -> None:
        """Events and the state that they led to: a crash leaves both, or neither."""
        with self.database.transaction() as db:
            db.executemany("DELETE FROM records WHERE key = ?", [(key,) for key in writes])
            kept = [each for each in writes.items() if each[1] is not None]
            db.executemany("INSERT INTO records VALUES (?, ?)", kept)
            db.executemany("INSERT INTO unsent (type, body) VALUES (?, ?)", events)
            self.write_note(HEARTBEAT_KEY, encode_state(heartbeat))

    def unsent(self) -> list[Unsent]:
        return self.database.read("SELECT type, body FROM unsent ORDER BY id")

    def all_sent(self) -> None:
        with self.database.transaction() as db:
            db.execute("DELETE FROM unsent")

    def note(self, key: str) -> bytes | None:
        rows = self.database.read("SELECT value FROM notes WHERE key = ?", [key])
        return rows[0][0] if rows else None

    def write_note(self, key: str, value: bytes) -> None:
        with self.database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [key, value])

    def close(self) -> None:
        self.database.close()
