"""Tracks how far each partition has been read, and turns messages into batches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.ends import Ends, Sighting
from fleetwire_consumers.toolkit.messages import End, Halt
from fleetwire_consumers.toolkit.records import (
    ANY_TOPIC,
    START,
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
    """None stands for the partition's start."""
    finished: int | None
    """The same, without the batch that the caller is at work on."""
    at_end: bool = False
    missed: int | None = None
    """The offset that the partition did not have, until we know what it begins with."""
    read_up_to: float = 0
    goal: Sighting | None = None
    """An end that stays put until it is reached, while writers move the latest one."""

    def compare_with(self, latest: Sighting | None) -> None:
        if latest and latest.end.topic_id == self.topic_id and self.offset is not None:
            for each in filter(None, (self.goal, latest)):
                if self.offset >= each.end.offset:
                    self.read_up_to, self.goal = max(self.read_up_to, each.at), None
            if self.goal is None and latest.at > self.read_up_to:
                self.goal = latest


class Cursors:
    def __init__(self, consumer_name: str, ends: Ends) -> None:
        self._name = consumer_name
        self._ends = ends
        self._last_losses: dict[Partition, Position] = {}
        self.open: dict[Partition, Cursor] = {}

    def begin(
        self, partition: Partition, topic_id: str, saved: Position | None, default: Position | None
    ) -> None:
        start = saved or default
        if start is not None and start.topic_id not in (topic_id, ANY_TOPIC):
            log.warning("the topic was replaced; reading it from its start", topic=partition.topic)
            metrics.TOPIC_RESETS.labels(self._name, partition.topic).inc()
            start = None
        offset = None if start is None or start == START else start.offset
        cursor = self.open[partition] = Cursor(topic_id, saved, offset, offset)
        # Worked out at each scrape, so that it grows while the reader is stuck.
        lag = partial(_lag, self._ends, partition, cursor)
        metrics.LAG.labels(self._name, *partition).set_function(lag)
        metrics.LOST.labels(self._name, partition.topic)  # a rise shows only from a zero

    def forget(self, partitions: Iterable[Partition]) -> None:
        for partition in list(partitions):
            del self.open[partition]
            metrics.LAG.remove(self._name, *partition)

    def finish(self, *, but: Collection[Partition]) -> None:
        """The caller has saved the batches so far, but for the partitions that it rewound."""
        latest = self._ends.latest()
        for partition, cursor in self.open.items():
            if partition not in but and cursor.offset is not None:
                cursor.finished = cursor.offset
                cursor.compare_with(latest.get(partition))

    def assignment(self) -> list[TopicPartition]:
        return [
            TopicPartition(*each, OFFSET_BEGINNING if cursor.offset is None else cursor.offset)
            for each, cursor in self.open.items()
        ]

    def advance(self, news: Iterable[Record | End], consumer: Consumer) -> Batch:
        batch = Batch()
        for place, run in groupby(news, attrgetter("topic", "partition")):
            # Else a rebalance took it away during this poll.
            if (cursor := self.open.get(partition := Partition(*place))) is not None:
                its = list(run)
                if cursor.offset is None:
                    cursor.finished = its[0].offset
                    if lost := self._loss(partition, cursor, its[0].offset, consumer):
                        batch.lost[partition] = lost
                cursor.at_end = isinstance(its[-1], End)
                cursor.offset = its[-1].offset + (not cursor.at_end)
                if records := [each for each in its if isinstance(each, Record)]:
                    batch.records += records
                    if cursor.read_up_to:
                        batch.written_after[partition] = cursor.read_up_to
                    metrics.RECORDS.labels(self._name, records[0].topic).inc(len(records))
        for partition, cursor in self.open.items():
            if cursor.at_end:
                batch.at_end.add(partition)
            if cursor.offset is not None and cursor.reported != (cursor.topic_id, cursor.offset):
                after = Position(cursor.topic_id, cursor.offset)
                batch.advances[partition] = Advance(cursor.reported, after)
                cursor.reported = after
        return batch

    def recover(self, halt: Halt) -> None:
        """Chooses where to go on. The partition must then be assigned again."""
        cursor = self.open.get(halt.partition)
        if cursor is None or cursor.offset is None:
            return
        if halt.truncated_to is not None:
            cursor.offset = min(cursor.offset, halt.truncated_to)
        elif halt.missing is not None and halt.missing >= cursor.offset:  # else from before a seek
            cursor.missed, cursor.offset, cursor.at_end = halt.missing, None, False

    def _loss(self, partition: Partition, cursor: Cursor, first: int, consumer: Consumer) -> int:
        """Only what the broker refused counts: compaction and transactions leave gaps too."""
        missed, cursor.missed = cursor.missed, None
        if missed is None:
            return 0
        low, _ = consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        count: int = (low if 0 <= low <= first else first) - missed
        place = {"topic": partition.topic, "partition": partition.number}
        if count <= 0:
            log.warning("our position is past the end; reading from the start", **place)
            return 0
        # A batch that is rewound meets the same gap again.
        if self._last_losses.get(partition) != (gap := Position(cursor.topic_id, missed)):
            self._last_losses[partition] = gap
            log.warning("retention removed records before they were read", **place, count=count)
            metrics.LOST.labels(self._name, partition.topic).inc(count)
        return count


def _lag(ends: Ends, partition: Partition, cursor: Cursor) -> int:
    latest = ends.latest().get(partition)
    if latest is None or cursor.finished is None or latest.end.topic_id != cursor.topic_id:
        return 0
    return max(0, latest.end.offset - cursor.finished)
