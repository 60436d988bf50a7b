"""Kafka offsets, saved in the same transaction as the rows that they led to."""

from collections.abc import Mapping

import sqlalchemy as sa

from fleetwire_consumers.storage.database import upsert_into
from fleetwire_consumers.storage.tables import positions
from fleetwire_consumers.toolkit.records import Advance, Offset, Partition

_OFFSET = ("topic_id", "next_offset")
_WAS = {f"was_{column.name}": column for column in positions.c}
# Built once: that takes longer than running it.
_MOVE = (
    positions.update()
    .where(*(column == sa.bindparam(name) for name, column in _WAS.items()))
    .returning(positions.c.topic)
)


class Overtaken(Exception):
    """The saved offset is not the one that we read from. Roll back, and load it again."""


def load(connection: sa.Connection, consumer: str) -> dict[Partition, Offset]:
    rows = connection.execute(sa.select(positions).where(positions.c.consumer == consumer))
    return {
        Partition(row.topic, row.partition_number): Offset(row.topic_id, row.next_offset)
        for row in rows
    }


def advance(
    connection: sa.Connection, consumer: str, advances: Mapping[Partition, Advance]
) -> None:
    """Compare and set. It also locks each partition's row, so call it first in a transaction."""
    for partition, (before, after) in sorted(advances.items()):
        row = dict(zip(positions.c.keys(), (consumer, *partition, *after), strict=True))
        if before is None:
            insert = upsert_into(connection, positions).on_conflict_do_nothing()
            saved = connection.scalar(insert.returning(positions.c.topic), row)
        else:
            was = dict(zip(_WAS, (consumer, *partition, *before), strict=True))
            saved = connection.scalar(_MOVE, was | {name: row[name] for name in _OFFSET})
        if saved is None:
            raise Overtaken(partition)


def forget(connection: sa.Connection, consumer: str, topic: str) -> None:
    """The topic is read from its start next time. A process that is reading it is `Overtaken`."""
    connection.execute(positions.delete().filter_by(consumer=consumer, topic=topic))
