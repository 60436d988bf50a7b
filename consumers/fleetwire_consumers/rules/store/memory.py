"""Saves what the rules wait on, a change at a time, and the ids of the events that they took."""

from collections.abc import Collection, Iterator, Mapping
from hashlib import blake2b

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.rules.engine.memory import StateId, WorkingMemory
from fleetwire_consumers.rules.store.tables import seen, waiting
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.database import upsert_into

SEEN_SECONDS = 30 * 86400
"""As long as an event topic keeps its records."""
_ROWS_AT_ONCE = 20_000  # SQLite takes 32,766 parameters

_KEY = ("runner", "ruleset", "rule", "kind", "key")
_DELETE = waiting.delete().where(*(waiting.c[name] == sa.bindparam(name) for name in _KEY))


def load(connection: sa.Connection, runner: str) -> Iterator[tuple[StateId, str, bytes]]:
    for row in connection.execute(sa.select(waiting).filter_by(runner=runner)):
        yield StateId(row.ruleset, row.rule, row.kind), row.key, row.value


def save(connection: sa.Connection, runner: str, memory: WorkingMemory) -> None:
    changes = memory.changes.items()
    write(connection, runner, {at: value and msgspec.json.encode(value) for at, value in changes})
    memory.changes.clear()


def write(
    connection: sa.Connection, runner: str, changes: Mapping[tuple[StateId, str], bytes | None]
) -> None:
    kept, removed = [], []
    for (state_id, key), value in changes.items():
        row = dict(zip(_KEY, (runner, *state_id, key), strict=True))
        if value is None:
            removed.append(row)
        else:
            kept.append({**row, "value": value})
    if removed:
        connection.execute(_DELETE, removed)
    if kept:
        insert = upsert_into(connection, waiting)
        change = {"value": insert.excluded.value}
        connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=change), kept)


def digest(runner: str, ruleset: str, event_id: str) -> str:
    return blake2b(f"{runner}\0{ruleset}\0{event_id}".encode(), digest_size=16).hexdigest()


def seen_among(connection: sa.Connection, digests: Collection[str]) -> set[str]:
    asked = list(digests)
    found: set[str] = set()
    for start in range(0, len(asked), _ROWS_AT_ONCE):
        among = bulk.among(connection, seen.c.digest, asked[start : start + _ROWS_AT_ONCE])
        found.update(connection.scalars(sa.select(seen.c.digest).where(among)))
    return found


def note_seen(connection: sa.Connection, digests: Collection[str], now: float) -> None:
    bulk.insert_new(connection, seen, [{"digest": each, "seen_at": int(now)} for each in digests])


def forget_old(connection: sa.Connection, now: float) -> None:
    old = sa.select(seen.c.digest).where(seen.c.seen_at < int(now - SEEN_SECONDS))
    connection.execute(seen.delete().where(seen.c.digest.in_(old.limit(_ROWS_AT_ONCE))))
