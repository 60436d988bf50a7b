"""Kafka, with a Go hub user's rights: Write on its status topic, and Read on the spec topic."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from zlib import crc32

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from fleetwire_exporter.publish.go.transport import Transport
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import Headers, Malformed, Message, open_envelope
from fleetwire_schemas.go import wire

log = get_logger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
_TIMEOUT_SECONDS = 20


class Link:
    """Not usable after an error. `raise_if_cancelled` is called during every wait."""

    def __init__(
        self, transport: Transport, hub: str, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self.connection = Connection(transport.kafka)
        self._transport = transport
        self._hub = hub
        self._raise_if_cancelled = raise_if_cancelled
        self._consumer: Consumer | None = None
        self._warned = False
        topic = transport.status_topic
        found = self.connection.metadata(topic).topics[topic]
        if found.error or not found.partitions:
            raise Unavailable(f"the topic {topic} must exist, and we need Write on it")
        # A manager needs a hub's messages in one partition, whatever their keys.
        self._partition = crc32(hub.encode()) % len(found.partitions)
        required = {
            "enable.idempotence": True,
            "acks": "all",
            "message.max.bytes": MAX_MESSAGE_BYTES,
        }
        self._producer = self.connection.producer(
            required, compression_type="gzip", message_timeout_ms=_TIMEOUT_SECONDS * 1000
        )

    def send(self, messages: Sequence[Message]) -> None:
        """Returns once Kafka has them all."""
        errors: list[KafkaError | None] = []
        try:
            for message in messages:
                self._producer.produce(
                    self._transport.status_topic,
                    message.value,
                    message.key,
                    self._partition,
                    lambda error, _: errors.append(error),
                    headers=list(message.headers),
                )
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            while self._producer.flush(0.25):
                self._raise_if_cancelled()
                if time.monotonic() > deadline:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            if error := next(filter(None, errors), None):
                raise KafkaException(error)
        except KafkaException as exception:
            fault = self.connection.unavailable(exception)
            raise Unavailable(f"{fault} (writing to {self._transport.status_topic})") from None
        except (BufferError, SystemError) as fault:  # a full queue, or a fatal error
            raise Unavailable(f"cannot write to {self._transport.status_topic}: {fault}") from None

    def listen(self) -> bool:
        """Whether it has only now begun: at the spec topic's end, and in no group."""
        if self._consumer is not None:
            return False
        topic = self._transport.spec_topic
        consumer = self.connection.consumer({"group.id": self._transport.group})
        try:
            found = consumer.list_topics(topic, REQUEST_SECONDS).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            partitions = [TopicPartition(topic, number) for number in found.partitions]
            ends = [consumer.get_watermark_offsets(it, REQUEST_SECONDS)[1] for it in partitions]
            consumer.assign(
                [TopicPartition(topic, *it) for it in zip(found.partitions, ends, strict=True)]
            )
        except KafkaException:
            consumer.close()
            self._warn()
            return False
        self._consumer = consumer
        return True

    def requested(self) -> set[str]:
        """The types that the manager has asked for since the last call."""
        types: set[str] = set()
        for record in self._consumer.consume(100, 0) if self._consumer else ():
            if (error := record.error()) is None:
                try:
                    types |= resynced_by(headers_of(record), record.value(), self._hub)
                except Malformed as fault:
                    log.warning("a record of the spec topic is passed over", cause=str(fault))
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                self._warn()
        return types

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        with suppress(KafkaException, SystemError):  # the caller has had that error already
            self._producer.purge()
        self.connection.close()

    def _warn(self) -> None:
        if not self._warned:
            topic = self._transport.spec_topic
            log.warning(
                f"no Resync can reach us: the topic {topic} must exist, and we need Read on it"
            )
        self._warned = True


def resynced_by(headers: Headers, value: bytes | None, hub: str) -> set[str]:
    if wire.header(headers, "type") != wire.RESYNC.encode():
        return set()
    said = open_envelope(headers, value).attributes
    addressee = said.get("subject") or said.get("clustername")
    # Up to release 1.2 the source was the addressee.
    if addressee and said["source"] != wire.MANAGER:
        return set()
    expiry = wire.time_of(said.get("expirytime"))
    if (addressee or said["source"]) not in (hub, wire.BROADCAST):
        return set()
    return set() if expiry and expiry < datetime.now(UTC) else wire.decode(value, set[str])
