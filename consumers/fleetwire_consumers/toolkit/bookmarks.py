"""Remembers how far a subscriber has got."""

import time
from collections.abc import Collection

from confluent_kafka import Consumer, KafkaException, TopicPartition

from fleetwire_consumers.toolkit.records import ANY_TOPIC, Partition, Position
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_COMMIT_SECONDS = 1.0


class Bookmarks:
    """In memory: they last as long as the subscription."""

    def __init__(self) -> None:
        self._finished: dict[Partition, Position] = {}

    def load(self, _: Consumer, partitions: Collection[Partition]) -> dict[Partition, Position]:
        return {each: self._finished[each] for each in partitions if each in self._finished}

    def finish(self, _: Consumer, partition: Partition, position: Position) -> None:
        self._finished[partition] = position

    def commit(self, _: Consumer) -> None:
        """Memory needs none."""


class GroupBookmarks(Bookmarks):
    """In the consumer group's offsets, with the topic's id as their metadata."""

    def __init__(self) -> None:
        super().__init__()
        self._committed_at = time.monotonic()

    def load(
        self, consumer: Consumer, partitions: Collection[Partition]
    ) -> dict[Partition, Position]:
        try:
            saved = consumer.committed(
                [TopicPartition(*each) for each in partitions], REQUEST_SECONDS
            )
        except KafkaException as exception:
            raise Unavailable(
                f"cannot load the group's offsets: {error_of(exception).str()}"
            ) from None
        if failed := next((each for each in saved if each.error), None):
            raise Unavailable(f"cannot load the group's offset in {failed.topic}: {failed.error}")
        return {
            Partition(each.topic, each.partition): Position(each.metadata or ANY_TOPIC, each.offset)
            for each in saved
            if each.offset >= 0
        }

    def finish(self, consumer: Consumer, partition: Partition, position: Position) -> None:
        super().finish(consumer, partition, position)
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self.commit(consumer)

    def commit(self, consumer: Consumer) -> None:
        finished, self._finished = self._finished, {}
        self._committed_at = time.monotonic()
        offsets = [
            TopicPartition(*partition, position.offset, position.topic_id)
            for partition, position in finished.items()
        ]
        try:
            if offsets:
                consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as exception:
            # Not kept for another try: by then another member may own the partition, and be ahead.
            log.warning(
                "offsets were not saved; events may repeat", cause=error_of(exception).str()
            )
