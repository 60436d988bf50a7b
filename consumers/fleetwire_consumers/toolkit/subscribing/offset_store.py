"""Remembers how far a subscriber has got."""

import time
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import KafkaException, TopicPartition

from fleetwire_consumers.toolkit.go.chunks import Chunks
from fleetwire_consumers.toolkit.records import ANY_TOPIC, START, Offset, Partition
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.kafka import error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, checked
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_COMMIT_SECONDS = 1.0


class OffsetStore:
    """In memory: they last as long as the subscription."""

    def __init__(self, before_commit: Callable[[], None]) -> None:
        self._finished: dict[Partition, Offset] = {}
        self._before_commit = before_commit
        self._flush_failed = False
        self.chunks = Chunks()
        """No offset is saved past a piece that waits here."""

    def load(self, partitions: Collection[Partition]) -> dict[Partition, Offset]:
        return {each: self._finished[each] for each in partitions if each in self._finished}

    def finish(self, partition: Partition, reached: Offset) -> None:
        self._finished[partition] = reached

    def commit(self) -> None:
        """Does nothing once a flush has failed: a second would succeed on what the first lost."""
        if not self._flush_failed:
            self._flush_failed = True
            self._before_commit()
            self._flush_failed = False
            self._save()

    def _save(self) -> None:
        """There is nowhere to."""


class GroupOffsetStore(OffsetStore):
    """In the consumer group's offsets, with the topic's id as their metadata.

    The stream's starts count only for a new group: to an older one, a topic with no offset is a
    new hub.
    """

    def __init__(self, stream: Stream, before_commit: Callable[[], None]) -> None:
        super().__init__(before_commit)
        self._stream = stream
        self._is_new: bool | None = None
        self._started: set[Partition] = set()
        self._unsaved: dict[Partition, Offset] = {}
        self._committed_at = time.monotonic()

    def load(self, partitions: Collection[Partition]) -> dict[Partition, Offset]:
        self._save_starts()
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
        return saved if self._is_new else dict.fromkeys(partitions, START) | saved

    def finish(self, partition: Partition, reached: Offset) -> None:
        super().finish(partition, reached)
        self._unsaved[partition] = self.chunks.held_back(partition, reached)
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self.commit()

    def _save_starts(self) -> None:
        """Before the first event, or a crash on it would let the next run begin past it."""
        starts, topics = self._stream.starts, self._stream.topics
        if self._is_new is None:
            present = [each for each in (*starts.known, *starts.unknown) if each.topic in topics]
            self._is_new = bool(present) and not self._read(present)
        due = {each for each in starts.known.keys() - self._started if each.topic in topics}
        if self._is_new and due:
            self._write({each: starts.known[each] for each in due - self._read(due).keys()})
            self._started |= due

    def _save(self) -> None:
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

    def _read(self, partitions: Collection[Partition]) -> dict[Partition, Offset]:
        wanted = [TopicPartition(*each) for each in partitions]
        saved = checked(self._stream.consumer.committed(wanted, REQUEST_SECONDS))
        return {
            Partition(each.topic, each.partition): Offset(each.metadata or ANY_TOPIC, each.offset)
            for each in saved
            if each.offset >= 0
        }

    def _write(self, by_partition: Mapping[Partition, Offset]) -> None:
        offsets = [
            TopicPartition(*partition, reached.offset, reached.topic_id)
            for partition, reached in by_partition.items()
        ]
        if offsets:
            self._stream.consumer.commit(offsets=offsets, asynchronous=False)
