"""Follows topics of one partition, in no group."""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka.connection import Connection

# The client looks a group up though we join none, and a new topic has no leader for a moment.
_HARMLESS = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
)


def sent_at(record: Message) -> datetime:
    """Never in the future, whatever its writer's clock said."""
    return datetime.fromtimestamp(min(max(record.timestamp()[1], 0) / 1000, time.time()), UTC)


class Follower:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._consumer = connection.consumer(
            {"group.id": "fleetwire-tasks", "allow.auto.create.topics": False},
            fetch_wait_max_ms=250,
            fetch_queue_backoff_ms=10,
            queued_max_messages_kbytes=4096,
        )
        self.at_end: dict[str, bool] = {}
        """For each topic followed, whether the last thing read was its end."""

    def follow(self, topics: Iterable[str], *, from_beginning: bool) -> None:
        """A start at the end is fixed only once `at_end` says so."""
        self.follow_from(dict.fromkeys(topics, OFFSET_BEGINNING if from_beginning else OFFSET_END))

    def follow_from(self, offsets: Mapping[str, int]) -> None:
        if new := [topic for topic in offsets if topic not in self.at_end]:
            self.at_end |= dict.fromkeys(new, False)
            self._consumer.incremental_assign([TopicPartition(it, 0, offsets[it]) for it in new])

    def read(self, seconds: float) -> list[Message]:
        """Waits only for the first record."""
        first = self._consumer.poll(seconds)
        records = []
        for message in () if first is None else (first, *self._consumer.consume(200, 0)):
            error, topic = message.error(), message.topic() or ""
            if error is None:
                self.at_end[topic] = False
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self.at_end[topic] = True
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise Unavailable(f"we need Read on the topic {topic or ', '.join(self.at_end)}")
            elif error.code() not in _HARMLESS:
                raise self._connection.unavailable(KafkaException(error))
        return records

    def close(self) -> None:
        self._consumer.close()
