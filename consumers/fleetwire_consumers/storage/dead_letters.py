"""Records that can never be valid, kept whole so that they can be looked at and tried again."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.storage.columns import storable
from fleetwire_consumers.storage.database import upsert_into
from fleetwire_consumers.storage.tables import dead_letters
from fleetwire_consumers.toolkit.records import Record, SetAside

_REPLAY_BATCH = 200


def keep(connection: sa.Connection, consumer: str, set_aside: Iterable[SetAside]) -> None:
    """A record that is read twice is kept once."""
    rows = [_row(consumer, aside) for aside in set_aside]
    if rows:
        connection.execute(upsert_into(connection, dead_letters).on_conflict_do_nothing(), rows)


def listing(connection: sa.Connection, consumer: str | None) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    query = sa.select(dead_letters).order_by(dead_letters.c.id)
    return connection.execute(query.filter_by(consumer=consumer) if consumer else query).all()


def consumers(connection: sa.Connection) -> Sequence[str]:
    name = dead_letters.c.consumer
    return connection.scalars(sa.select(name).distinct().order_by(name)).all()


def record_of(row: sa.Row[*tuple[Any, ...]]) -> Record:
    return msgspec.msgpack.decode(row.record, type=Record)


def described(row: sa.Row[*tuple[Any, ...]]) -> dict[str, Any]:
    """The public form of a row of `listing`. Bytes that are not UTF-8 are shown as escapes."""

    def text(raw: bytes | None) -> str | None:
        return None if raw is None else raw.decode(errors="backslashreplace")

    record = record_of(row)
    return {
        "id": row.id,
        "consumer": row.consumer,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "setAsideAt": row.set_aside_at,
        "replayAsked": row.replay,
        "reason": row.reason,
        "key": text(record.key),
        "value": text(record.value),
        "headers": {name: text(value) for name, value in record.headers},
    }


def ask_for_replay(
    connection: sa.Connection, consumer: str | None, ids: Collection[int]
) -> list[int]:
    """With no ids, asks for all. Returns the ids that were found."""
    statement = dead_letters.update().values(replay=True).where(*_among(consumer, ids))
    return list(connection.scalars(statement.returning(dead_letters.c.id)))


def drop(connection: sa.Connection, consumer: str | None, ids: Collection[int]) -> list[int]:
    """With no ids, drops all. Returns the ids that were found."""
    statement = dead_letters.delete().where(*_among(consumer, ids))
    return list(connection.scalars(statement.returning(dead_letters.c.id)))


def replay_is_due(connection: sa.Connection, consumer: str) -> bool:
    return connection.execute(_waiting(consumer)).first() is not None


def take_for_replay(connection: sa.Connection, consumer: str) -> list[Record]:
    """Removes them. The ones that fail again are kept again, in the same transaction."""
    statement = dead_letters.delete().where(dead_letters.c.id.in_(_waiting(consumer)))
    rows = connection.execute(statement.returning(dead_letters.c.id, dead_letters.c.record))
    return [record_of(row) for row in sorted(rows, key=lambda row: row.id)]


def _among(consumer: str | None, ids: Collection[int]) -> Iterator[sa.ColumnElement[bool]]:
    if consumer:
        yield dead_letters.c.consumer == consumer
    if ids:
        yield dead_letters.c.id.in_(ids)


def _waiting(consumer: str) -> sa.Select[Any]:
    ids = sa.select(dead_letters.c.id).filter_by(consumer=consumer, replay=True)
    return ids.order_by(dead_letters.c.id).limit(_REPLAY_BATCH)


def _row(consumer: str, aside: SetAside) -> dict[str, object]:
    packed = msgspec.msgpack.encode(aside.record)
    return {
        "consumer": consumer,
        "topic": aside.record.topic,
        "partition_number": aside.record.partition,
        "record_offset": aside.record.offset,
        "record_digest": sha256(packed).hexdigest(),
        "record": packed,
        "reason": storable(aside.reason),
        "set_aside_at": datetime.now(UTC),
        "replay": False,
    }
