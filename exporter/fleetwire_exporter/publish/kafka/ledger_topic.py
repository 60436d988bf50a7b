"""Reads the ledger back from the state topic."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from fleetwire_exporter.ledger.ledger import Ledger, Write
from fleetwire_exporter.publish.ledger_store import StoredLedger, read_heartbeat
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.progress import Progress
from fleetwire_schemas.ledger import HEARTBEAT_KEY
from fleetwire_schemas.state import Heartbeat

_TAIL_RECORDS = 64
_SILENCE_SECONDS = 20.0
_OPEN_TRANSACTION_SECONDS = 60.0  # one that we may not abort times out before this
# Our reads name their offsets and need no group, though the client insists on having one.
_HARMLESS = (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED)
# What a broker says of a topic that was created a moment ago, or whose leader is moving.
_NO_LEADER_YET = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
)


class LedgerTopic:
    """`raise_if_cancelled` is called while reading, and raises to end it."""

    is_locked = False

    def __init__(
        self, connection: Connection, topic: str, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._topic = topic
        self._raise_if_cancelled = raise_if_cancelled
        self._known_end = 0

    def last_heartbeat(self, *, committed: bool) -> Heartbeat | None:
        """Reads only the end of the topic: every batch ends with one."""
        first, end = self._bounds(self._topic)
        self._known_end = end
        span = _TAIL_RECORDS
        while True:
            start = max(first, end - span)
            values = [
                value for key, value in self._read(start, end, committed) if key == HEARTBEAT_KEY
            ]
            if values or start == first:
                return read_heartbeat(values[-1] if values else None, self._topic)
            span *= 16

    def load(self) -> StoredLedger:
        ledger, heartbeat, sealed = Ledger(), None, False
        progress = Progress("reading the ledger", "records")
        first, self._known_end = self._bounds(self._topic)
        for key, value in self._read(first, self._known_end, committed=True):
            progress.advance()
            sealed = key == HEARTBEAT_KEY
            if sealed:
                heartbeat = value
            else:
                ledger.load(key, value)
        progress.finish()
        return StoredLedger(ledger, read_heartbeat(heartbeat, self._topic), sealed)

    def confirm_end(self, ours: int, last_offset: int) -> None:
        """Nothing may lie between what we last read and our `ours` records up to `last_offset`.

        A broker that has lost the lead, and does not know it yet, gives an end that is too early.
        """
        end = last_offset + 1
        if end - self._known_end > ours:  # which some brokers' own markers also cause
            found = sum(1 for _ in self._read(self._known_end, end, committed=False))
            if found != ours:
                raise Unavailable(f"{self._topic} goes on past the end that a broker gave for it")

    def has_records(self, topic: str) -> bool:
        partitions = self._connection.metadata(topic).topics[topic].partitions
        return any(self._bounds(topic, number)[1] > 0 for number in partitions)

    def _consumer(self, committed: bool) -> closing[Consumer]:
        isolation = "read_committed" if committed else "read_uncommitted"
        required = {"group.id": self._topic, "isolation.level": isolation}
        return closing(
            self._connection.consumer(
                required,
                fetch_wait_max_ms=10,
                fetch_queue_backoff_ms=10,
                queued_max_messages_kbytes=2048,
                max_partition_fetch_bytes=128 * 1024,  # it unpacks to twenty times that
            )
        )

    def _bounds(self, topic: str, partition: int = 0) -> tuple[int, int]:
        """The end counts open transactions, so that a committed read waits for their outcome."""
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            self._raise_if_cancelled()
            with self._consumer(committed=False) as consumer:
                try:
                    bounds = consumer.get_watermark_offsets(
                        TopicPartition(topic, partition), REQUEST_SECONDS
                    )
                except KafkaException as exception:
                    if error_of(exception).code() in _NO_LEADER_YET and time.monotonic() < deadline:
                        time.sleep(0.1)
                        continue
                    raise self._connection.unavailable(exception) from None
            if bounds is None:
                raise Unavailable(f"Kafka did not say where the topic {topic} ends")
            return bounds

    def _read(self, start: int, end: int, committed: bool) -> Iterator[Write]:
        if start >= end:
            return
        with self._consumer(committed) as consumer:
            consumer.assign([TopicPartition(self._topic, 0, start or OFFSET_BEGINNING)])
            deadline = time.monotonic() + _SILENCE_SECONDS
            while time.monotonic() < deadline:
                self._raise_if_cancelled()
                for message in consumer.consume(1000, 0.02):
                    error = message.error()
                    if error is None:
                        deadline = time.monotonic() + _SILENCE_SECONDS
                        yield (
                            (message.key() or b"").decode(errors="surrogateescape"),
                            message.value(),
                        )
                    elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                        raise Unavailable(f"we need Read on the topic {self._topic}, our ledger")
                    elif error.code() not in _HARMLESS:
                        raise Unavailable(f"cannot read the ledger in {self._topic}: {error.str()}")
                    elif error.code() == KafkaError._PARTITION_EOF:
                        if (message.offset() or 0) >= end:
                            return
                        deadline = time.monotonic() + _OPEN_TRANSACTION_SECONDS
        raise Unavailable(
            f"cannot read {self._topic} to its end: Kafka is silent, or a transaction is open"
        )
