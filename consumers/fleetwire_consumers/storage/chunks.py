"""Keeps the pieces of a Go agent's messages in the database, until their last one comes."""

from dataclasses import replace
from datetime import datetime

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.storage.tables import chunks
from fleetwire_consumers.toolkit.go.chunks import EXPIRY_MS, Chunks, Group, pieces_among
from fleetwire_consumers.toolkit.records import Partition, Record, RecordBatch, SetAside


def join(
    connection: sa.Connection, consumer: str, batch: RecordBatch
) -> tuple[RecordBatch, list[SetAside]]:
    """The batch with whole records only, and the pieces that will never be part of one."""
    if not batch.records:
        return batch, []
    busy = _with_work(connection, consumer, batch)
    if not busy:
        return batch, []
    joiner = Chunks()
    for partition in busy:
        taking = chunks.delete().filter_by(**_identity(consumer, partition))
        if stored := connection.scalar(taking.returning(chunks.c.groups)):
            joiner.groups[partition] = msgspec.msgpack.decode(stored, type=dict[str, Group])
    outcomes = [outcome for record in batch.records for outcome in joiner.take(record)]
    for partition in busy:
        if groups := joiner.groups[partition]:
            oldest = min(group.heard_ms for group in groups.values())
            row = {"groups": msgspec.msgpack.encode(groups), "heard_ms": oldest}
            connection.execute(chunks.insert(), _identity(consumer, partition) | row)
    whole = replace(batch, records=[each for each in outcomes if isinstance(each, Record)])
    return whole, [each for each in outcomes if isinstance(each, SetAside)]


def abandon(
    connection: sa.Connection, whose: sa.ColumnElement[bool], horizon: datetime
) -> list[tuple[str, SetAside]]:
    """Only a later record ends a group, so this ends those of partitions that have fallen silent.

    Returns each unfinished message with its consumer's name.
    """
    horizon_ms = int(horizon.timestamp() * 1000)
    taking = chunks.delete().where(whose, chunks.c.heard_ms < horizon_ms)
    rows = connection.execute(taking.returning(chunks.c.consumer, chunks.c.groups))
    return [
        (consumer, group.abandoned())
        for consumer, stored in rows
        for group in msgspec.msgpack.decode(stored, type=dict[str, Group]).values()
        if not group.complete
    ]


def _with_work(connection: sa.Connection, consumer: str, batch: RecordBatch) -> set[Partition]:
    """The partitions that get a new piece, or whose oldest group is over."""
    busy = {Partition(each.topic, each.partition) for each in pieces_among(batch.records)}
    query = sa.select(*chunks.c["topic", "partition_number", "heard_ms"])
    if waiting := connection.execute(query.filter_by(consumer=consumer)).all():
        latest = {(each.topic, each.partition): each.timestamp_ms or 0 for each in batch.records}
        for topic, number, heard_ms in waiting:
            if heard_ms < latest.get((topic, number), 0) - EXPIRY_MS:
                busy.add(Partition(topic, number))
    return busy


def _identity(consumer: str, partition: Partition) -> dict[str, object]:
    return {"consumer": consumer, "topic": partition.topic, "partition_number": partition.number}
