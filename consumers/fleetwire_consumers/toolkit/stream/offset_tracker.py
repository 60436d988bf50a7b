"""Tracks how far each partition has been read, and turns messages into batches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.records import (
    ANY_TOPIC,
    START,
    Advance,
    Offset,
    Partition,
    Record,
    RecordBatch,
)
from fleetwire_consumers.toolkit.stream.end_offsets import EndOffset, EndOffsets
from fleetwire_consumers.toolkit.stream.messages import OffsetReset, PartitionEof
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


@dataclass(slots=True)
class PartitionState:
    topic_id: str
    reported: Offset | None
    """The offset that the caller was last told of, or had saved."""
    offset: int | None
    """None stands for the partition's start."""
    finished: int | None
    """The same, without the batch that the caller is at work on."""
    at_end: bool = False
    missed: int | None = None
    """The offset that the partition did not have, until we know what it begins with."""
    read_up_to: float = 0
    goal: EndOffset | None = None
    """An end that stays put until it is reached, while writers move the latest one."""

    def compare_with(self, latest: EndOffset | None) -> None:
        if latest and latest.end.topic_id == self.topic_id and self.offset is not None:
            for each in filter(None, (self.goal, latest)):
                if self.offset >= each.end.offset:
                    self.read_up_to, self.goal = max(self.read_up_to, each.at), None
            if self.goal is None and latest.at > self.read_up_to:
                self.goal = latest


class OffsetTracker:
    def __init__(self, consumer_name: str, ends: EndOffsets) -> None:
        self._name = consumer_name
        self._ends = ends
        self._last_losses: dict[Partition, Offset] = {}
        self.open: dict[Partition, PartitionState] = {}

    def begin(
        self, partition: Partition, topic_id: str, saved: Offset | None, default: Offset | None
    ) -> None:
        start = saved or default
        if start is not None and start.topic_id not in (topic_id, ANY_TOPIC):
            log.warning("the topic was replaced; reading it from its start", topic=partition.topic)
            metrics.TOPIC_RESETS.labels(self._name, partition.topic).inc()
            start = None
        offset = None if start is None or start == START else start.offset
        state = self.open[partition] = PartitionState(topic_id, saved, offset, offset)
        # Worked out at each scrape, so that it grows while the reader is stuck.
        lag = partial(_lag, self._ends, partition, state)
        metrics.LAG.labels(self._name, *partition).set_function(lag)
        metrics.LOST.labels(self._name, partition.topic)  # a rise shows only from a zero

    def forget(self, partitions: Iterable[Partition]) -> None:
        for partition in list(partitions):
            del self.open[partition]
            metrics.LAG.remove(self._name, *partition)

    def assign(self, consumer: Consumer) -> None:
        """A member of a group may only replace its whole assignment."""
        consumer.assign(
            [
                TopicPartition(*each, OFFSET_BEGINNING if state.offset is None else state.offset)
                for each, state in self.open.items()
            ]
        )

    def finish(self, *, but: Collection[Partition]) -> None:
        """The caller has saved the batches so far, but for the partitions that it rewound."""
        latest = self._ends.latest()
        for partition, state in self.open.items():
            if partition not in but and state.offset is not None:
                state.finished = state.offset
                state.compare_with(latest.get(partition))

    def advance(self, fetched: Iterable[Record | PartitionEof], consumer: Consumer) -> RecordBatch:
        batch = RecordBatch()
        for place, run in groupby(fetched, attrgetter("topic", "partition")):
            # Else a rebalance took it away during this poll.
            if (state := self.open.get(partition := Partition(*place))) is not None:
                its = list(run)
                if state.offset is None:
                    state.finished = its[0].offset
                    if lost := self._loss(partition, state, its[0].offset, consumer):
                        batch.lost[partition] = lost
                state.at_end = isinstance(its[-1], PartitionEof)
                state.offset = its[-1].offset + (not state.at_end)
                if records := [each for each in its if isinstance(each, Record)]:
                    batch.records += records
                    if state.read_up_to:
                        batch.written_after[partition] = state.read_up_to
                    metrics.RECORDS.labels(self._name, records[0].topic).inc(len(records))
        for partition, state in self.open.items():
            if state.at_end:
                batch.at_end.add(partition)
            if state.offset is not None and state.reported != (state.topic_id, state.offset):
                after = Offset(state.topic_id, state.offset)
                batch.advances[partition] = Advance(state.reported, after)
                state.reported = after
        return batch

    def recover(self, reset: OffsetReset) -> None:
        """Chooses where to go on. The partition must then be assigned again."""
        state = self.open.get(reset.partition)
        if state is None or state.offset is None:
            return
        if reset.truncated_to is not None:
            state.offset = min(state.offset, reset.truncated_to)
        elif reset.missing is not None and reset.missing >= state.offset:  # else from before a seek
            state.missed, state.offset, state.at_end = reset.missing, None, False

    def _loss(
        self, partition: Partition, state: PartitionState, first: int, consumer: Consumer
    ) -> int:
        """Only what the broker refused counts: compaction and transactions leave gaps too."""
        missed, state.missed = state.missed, None
        if missed is None:
            return 0
        low, _ = consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        count: int = (low if 0 <= low <= first else first) - missed
        place = {"topic": partition.topic, "partition": partition.number}
        if count <= 0:
            log.warning("our position is past the end; reading from the start", **place)
            return 0
        # A batch that is rewound meets the same gap again.
        if self._last_losses.get(partition) != (gap := Offset(state.topic_id, missed)):
            self._last_losses[partition] = gap
            log.warning("retention removed records before they were read", **place, count=count)
            metrics.LOST.labels(self._name, partition.topic).inc(count)
        return count


def _lag(ends: EndOffsets, partition: Partition, state: PartitionState) -> int:
    latest = ends.latest().get(partition)
    if latest is None or state.finished is None or latest.end.topic_id != state.topic_id:
        return 0
    return max(0, latest.end.offset - state.finished)
