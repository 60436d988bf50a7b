"""Kafka positions, saved in the same transaction as the rows that they led to."""

from collections.abc import Mapping

import sqlalchemy as sa

from fleetwire_consumers.storage.database import upsert_into
from fleetwire_consumers.storage.tables import positions
from fleetwire_consumers.toolkit.records import Advance, Partition, Position


class Overtaken(Exception):
    """The saved position is not the one that we read from. Roll back, and load it again."""


def load(connection: sa.Connection, consumer: str) -> dict[Partition, Position]:
    rows = connection.execute(sa.select(positions).where(positions.c.consumer == consumer))
    return {
        Partition(row.topic, row.partition_number): Position(row.topic_id, row.next_offset)
        for row in rows
    }


def advance(
    connection: sa.Connection, consumer: str, advances: Mapping[Partition, Advance]
) -> None:
    """Compare and set. It also locks each partition's row, so call it first in a transaction."""
    for partition, (before, after) in sorted(advances.items()):
        identity = {
            "consumer": consumer,
            "topic": partition.topic,
            "partition_number": partition.number,
        }
        new = {"topic_id": after.topic_id, "next_offset": after.offset}
        statement: sa.Insert | sa.Update
        if before is None:
            statement = upsert_into(connection, positions).on_conflict_do_nothing()
            statement = statement.values(**identity, **new)
        else:
            old = {"topic_id": before.topic_id, "next_offset": before.offset}
            statement = positions.update().filter_by(**identity, **old).values(new)
        if connection.execute(statement.returning(positions.c.topic)).first() is None:
            raise Overtaken(partition)


def forget(connection: sa.Connection, consumer: str, topic: str) -> None:
    """The topic is read from its start next time. A process that is reading it is `Overtaken`."""
    connection.execute(positions.delete().filter_by(consumer=consumer, topic=topic))
