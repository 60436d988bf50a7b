"""Remembers how far a subscriber has got."""

import time
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import KafkaException, TopicPartition

from fleetwire_consumers.toolkit.go.chunks import Chunks
from fleetwire_consumers.toolkit.records import ANY_TOPIC, Partition, Position
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.kafka import error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, checked
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_COMMIT_SECONDS = 1.0


class Bookmarks:
    """In memory: they last as long as the subscription."""

    def __init__(self, starts: Mapping[Partition, Position]) -> None:
        self._finished = dict(starts)
        self.before_commit: Callable[[], None] = lambda: None
        self.chunks = Chunks()
        """No offset is saved past a piece that waits here."""

    def load(self, partitions: Collection[Partition]) -> dict[Partition, Position]:
        return {each: self._finished[each] for each in partitions if each in self._finished}

    def finish(self, partition: Partition, position: Position) -> None:
        self._finished[partition] = position

    def commit(self) -> None:
        self.before_commit()


class GroupBookmarks(Bookmarks):
    """In the consumer group's offsets, with the topic's id as their metadata.

    `starts` count only for a new group: to an older one, a topic with no offset is a new hub.
    """

    def __init__(self, stream: Stream, starts: Mapping[Partition, Position]) -> None:
        super().__init__({})
        self._stream = stream
        self._starts = starts
        self._unsaved: dict[Partition, Position] = {}
        self._committed_at = time.monotonic()

    def load(self, partitions: Collection[Partition]) -> dict[Partition, Position]:
        # Saved before the first event, or a crash on it would let the next run begin past it.
        starts = {
            each: at for each, at in self._starts.items() if each.topic in self._stream.topics
        }
        if starts and not self._read(starts):
            self._write(starts)
        self._starts = {}
        saved = self._read(partitions)
        # A commit fails in an outage, and after an event that took longer than the group waits.
        for partition, own in super().load(partitions).items():
            theirs = saved.get(partition)
            behind = theirs is None or theirs.topic_id != own.topic_id or theirs.offset < own.offset
            if behind and own.topic_id == self._stream.topic_id(partition.topic):
                saved[partition] = own
                self._unsaved[partition] = self.chunks.held_back(partition, own)
            elif theirs != own:  # another member has read on
                self.chunks.groups.pop(partition, None)
        return saved

    def finish(self, partition: Partition, position: Position) -> None:
        super().finish(partition, position)
        self._unsaved[partition] = self.chunks.held_back(partition, position)
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        super().commit()
        unsaved, self._unsaved = self._unsaved, {}
        try:
            self._write(
                {each: unsaved[each] for each in unsaved if each in self._stream.partitions}
            )
        except KafkaException as exception:
            # Not kept for another try: by then another member may own the partition, and be ahead.
            log.warning(
                "offsets were not saved; events may repeat", cause=error_of(exception).str()
            )
        self._committed_at = time.monotonic()

    def _read(self, partitions: Collection[Partition]) -> dict[Partition, Position]:
        wanted = [TopicPartition(*each) for each in partitions]
        saved = checked(self._stream.consumer.committed(wanted, REQUEST_SECONDS))
        return {
            Partition(each.topic, each.partition): Position(each.metadata or ANY_TOPIC, each.offset)
            for each in saved
            if each.offset >= 0
        }

    def _write(self, positions: Mapping[Partition, Position]) -> None:
        offsets = [
            TopicPartition(*partition, position.offset, position.topic_id)
            for partition, position in positions.items()
        ]
        if offsets:
            self._stream.consumer.commit(offsets=offsets, asynchronous=False)
