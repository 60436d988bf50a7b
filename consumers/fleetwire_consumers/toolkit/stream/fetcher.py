"""Takes messages from the Kafka consumer, and decides which of its errors pass."""

import time
from collections.abc import Callable, Collection

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from fleetwire_consumers.toolkit.records import Record
from fleetwire_consumers.toolkit.stream.messages import (
    OffsetReset,
    PartitionEof,
    offset_reset_of,
    unpack,
)
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_SLICE = 250
_BATCH_BYTES = 32 * 1024 * 1024
_QUEUED_FETCHES = 16  # the queue holds them unpacked, so this is about one
_DISCARDED_ERRORS = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)


class Fetcher:
    """`topics` gives the names for a refusal that names none."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        group: str | None,
        fetch_bytes: int,
        topics: Callable[[], Collection[str]],
    ) -> None:
        self._connection = connection
        self._group = group
        self._topics = topics
        self._resets: list[OffsetReset] = []
        self.consumer: Consumer = connection.consumer(
            {
                "group.id": group or f"fleetwire-{name}",
                # Every rebalance takes all partitions away, which `Assignment` counts on.
                "group.protocol": "classic",
                "partition.assignment.strategy": "roundrobin",
                # For a reader it bounds only requests, yet fetch.max.bytes may not be less.
                "message.max.bytes": fetch_bytes,
                "auto.offset.reset": "error",  # or it would jump a loss in silence
            },
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            fetch_wait_max_ms=100,
            fetch_queue_backoff_ms=20,
            queued_max_messages_kbytes=_QUEUED_FETCHES * fetch_bytes // 1000,
            fetch_max_bytes=fetch_bytes,
            topic_metadata_refresh_interval_ms=10_000,  # how a group learns of new partitions
        )

    def fetch(self, timeout: float, limit: int, linger: float) -> list[Record | PartitionEof]:
        fetched = self._take(limit, linger)
        if not fetched and (first := self.consumer.poll(timeout)) is not None:
            return self._unpack([first]) + self._take(limit - 1, 0)
        return fetched

    def take_resets(self) -> list[OffsetReset]:
        resets, self._resets = self._resets, []
        return resets

    def _take(self, limit: int, linger: float) -> list[Record | PartitionEof]:
        """In slices, so that a batch's bytes are bounded too."""
        fetched: list[Record | PartitionEof] = []
        size, deadline = 0, time.monotonic() + linger
        while size < _BATCH_BYTES and (wanted := min(limit - len(fetched), _SLICE)):
            messages = self.consumer.consume(wanted, max(0, deadline - time.monotonic()))
            fetched += self._unpack(messages)
            size += sum(map(len, messages))
            if len(messages) < wanted:
                break
        return fetched

    def _unpack(self, messages: list[Message]) -> list[Record | PartitionEof]:
        sound = []
        for message in messages:
            error = message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                sound.append(message)
            else:
                self._handle(message, error)
        return unpack(sound)

    def _handle(self, message: Message, error: KafkaError) -> None:
        """Raises `Failure` for what will not pass."""
        if error.code() == KafkaError._AUTO_OFFSET_RESET and "authorization" not in error.str():
            self._resets.append(offset_reset_of(message, error.str()))
            return
        if error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._AUTO_OFFSET_RESET):
            topic = message.topic() or ", ".join(self._topics())
            address = self._connection.address
            raise Failure(f"cannot use Kafka at {address}: we need Read on the topic {topic}")
        group_denied = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        if group_denied and self._group is None:
            return  # the client insists on having a group, though we never join it
        fault = str(self._connection.unavailable(KafkaException(error)))
        if group_denied or error.fatal():
            raise Failure(fault)
        if error.code() not in _DISCARDED_ERRORS:
            log.warning("Kafka reported a fault", cause=fault)
