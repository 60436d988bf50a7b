"""Tracks how far each partition has been read, and turns messages into batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.messages import End
from fleetwire_consumers.toolkit.records import (
    ANY_TOPIC,
    Advance,
    Batch,
    Partition,
    Position,
    Record,
)
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


@dataclass(slots=True)
class Cursor:
    topic_id: str
    reported: Position | None
    """The position that the caller was last told of, or had saved."""
    offset: int | None
    at_end: bool = False


class Cursors:
    def __init__(self, consumer_name: str) -> None:
        self._name = consumer_name
        self.open: dict[Partition, Cursor] = {}

    def begin(
        self, partition: Partition, topic_id: str, saved: Position | None, default: Position | None
    ) -> None:
        start = saved or default
        if start is not None and start.topic_id not in (topic_id, ANY_TOPIC):
            log.warning("the topic was replaced; reading it from its start", topic=partition.topic)
            metrics.TOPIC_RESETS.labels(self._name, partition.topic).inc()
            start = None
        self.open[partition] = Cursor(topic_id, saved, start.offset if start else None)

    def forget(self, partitions: Iterable[Partition]) -> None:
        for partition in list(partitions):
            del self.open[partition]
            metrics.LAG.remove(self._name, *partition)

    def assignment(self) -> list[TopicPartition]:
        return [
            TopicPartition(*each, OFFSET_BEGINNING if cursor.offset is None else cursor.offset)
            for each, cursor in self.open.items()
        ]

    def advance(self, news: Iterable[Record | End], consumer: Consumer) -> Batch:
        batch = Batch()
        for place, run in groupby(news, attrgetter("topic", "partition")):
            # Else a rebalance took it away during this poll.
            if (cursor := self.open.get(Partition(*place))) is not None:
                its = list(run)
                cursor.at_end = isinstance(its[-1], End)
                cursor.offset = its[-1].offset + (not cursor.at_end)
                if records := [each for each in its if isinstance(each, Record)]:
                    batch.records += records
                    metrics.RECORDS.labels(self._name, records[0].topic).inc(len(records))
        for partition, cursor in self.open.items():
            if cursor.at_end:
                batch.at_end.add(partition)
            if cursor.offset is not None and cursor.reported != (cursor.topic_id, cursor.offset):
                after = Position(cursor.topic_id, cursor.offset)
                batch.advances[partition] = Advance(cursor.reported, after)
                cursor.reported = after
                _, end = consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
                lag = 0 if cursor.at_end else max(0, end - cursor.offset)
                metrics.LAG.labels(self._name, *partition).set(lag)
        return batch
