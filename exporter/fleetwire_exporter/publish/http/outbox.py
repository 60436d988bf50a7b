"""The events in a ledger file that the receiver has yet to take, and those that it refused.

Each is kept as one structured CloudEvent, so it can go out later in either mode.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from fleetwire_exporter.publish.ledger_database import LedgerDatabase
from fleetwire_runtime.errors import Failure

MAX_DEAD_LETTERS = 100_000


class Outbox:
    """An event's place is a number that only grows."""

    def __init__(self, database: LedgerDatabase) -> None:
        self._database = database

    def add(self, events: Iterable[tuple[str, bytes | None]]) -> None:
        """Each with its subject."""
        with self._database.transaction() as db:
            db.executemany("INSERT INTO outbox (subject, event) VALUES (?, ?)", events)

    def after(self, place: int) -> list[tuple[int, str]]:
        """Places and subjects, in order."""
        query = "SELECT id, subject FROM outbox WHERE id > ? ORDER BY id"
        return self._database.read(query, [place])

    def event(self, place: int) -> bytes:
        [(event,)] = self._database.read("SELECT event FROM outbox WHERE id = ?", [place])
        return bytes(event)

    def settle(self, places: Iterable[int], refused: Mapping[int, str]) -> int:
        """They leave, the refused ones as dead letters. Returns how many old ones made room."""
        now = datetime.now(UTC).isoformat()
        with self._database.transaction() as db:
            db.executemany(
                "INSERT INTO dead_letters (subject, event, set_aside_at, reason) "
                "SELECT subject, event, ?, ? FROM outbox WHERE id = ?",
                [(now, reason, place) for place, reason in refused.items()],
            )
            db.executemany("DELETE FROM outbox WHERE id = ?", [(place,) for place in places])
            excess = max(len(DeadLetters(self._database)) - MAX_DEAD_LETTERS, 0) if refused else 0
            oldest = "SELECT id FROM dead_letters ORDER BY id LIMIT ?"
            db.execute(f"DELETE FROM dead_letters WHERE id IN ({oldest})", [excess])
        return excess


class DeadLetters:
    """No ids means all of them. An id that is not there is an error, and nothing is done."""

    def __init__(self, database: LedgerDatabase) -> None:
        self._database = database

    def __len__(self) -> int:
        return int(self._database.read("SELECT count(*) FROM dead_letters")[0][0])

    def listing(self, ids: Collection[int]) -> list[dict[str, Any]]:
        wanted = {each for (each,) in self._found(ids)}
        query = "SELECT id, subject, event, set_aside_at, reason FROM dead_letters ORDER BY id"
        return [_described(*row) for row in self._database.read(query) if row[0] in wanted]

    def replay(self, ids: Collection[int]) -> int:
        """They join the end of the outbox, where a running exporter finds them."""
        with self._database.transaction() as db:
            db.executemany(
                "INSERT INTO outbox (subject, event) "
                "SELECT subject, event FROM dead_letters WHERE id = ?",
                self._found(ids),
            )
            return self.drop(ids)

    def drop(self, ids: Collection[int]) -> int:
        with self._database.transaction() as db:
            found = self._found(ids)
            db.executemany("DELETE FROM dead_letters WHERE id = ?", found)
        return len(found)

    def _found(self, ids: Collection[int]) -> list[tuple[int]]:
        kept = {each for (each,) in self._database.read("SELECT id FROM dead_letters")}
        if missing := sorted(set(ids) - kept):
            raise Failure(f"there is no dead letter with the id {', '.join(map(str, missing))}")
        return [(each,) for each in sorted(set(ids) or kept)]


def _described(id: int, subject: str, stored: bytes, at: str, reason: str) -> dict[str, Any]:
    event = msgspec.json.decode(stored)
    return {
        "id": id,
        "eventId": event["id"],
        "subject": subject,
        "eventReason": event["data"].get("transition") or event["data"].get("reason"),
        "setAsideAt": datetime.fromisoformat(at),
        "reason": reason,
        "event": event,
    }
