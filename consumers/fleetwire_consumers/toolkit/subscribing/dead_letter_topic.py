"""Keeps what can never be valid in a Kafka topic, with the reason."""

from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import NewTopic

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, is_mock
from fleetwire_runtime.kafka.topics import THIRTY_DAYS, create_topic
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, Message

REASON_HEADER = "fleetwire_reason"
ORIGIN_HEADER = "fleetwire_origin"

_MOST_BYTES = 2 * MAX_RECORD_BYTES
_MOST_REASON_CHARS = 2000
_TOPIC_CONFIG = {**THIRTY_DAYS, "max.message.bytes": str(_MOST_BYTES)}
_LASTING = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.MSG_SIZE_TOO_LARGE)


class DeadLetterTopic:
    """Making one creates the topic, if it is missing."""

    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        self._kafka = kafka
        self._topic = topic
        self._producer: Producer | None = None
        self._connect()

    def write(self, message: Message, origin: str, reason: str) -> None:
        """Returns once Kafka has it. Raises `Unavailable` for a fault that may pass."""
        why = reason[:_MOST_REASON_CHARS].encode(errors="replace")
        headers = [*message.headers, (ORIGIN_HEADER, origin.encode()), (REASON_HEADER, why)]
        producer = self._connect() if self._producer is None else self._producer
        outcome: list[KafkaError | None] = []
        try:
            producer.produce(
                self._topic,
                message.value,
                message.key,
                headers=list(headers),
                on_delivery=lambda error, _: outcome.append(error),
            )
            producer.flush(2 * REQUEST_SECONDS)
        except KafkaException as exception:
            outcome.append(error_of(exception))
        if error := outcome[0] if outcome else KafkaError(KafkaError._TIMED_OUT):
            self._producer = None  # the next one takes up rotated credentials
            fault = Failure if error.code() in _LASTING else Unavailable
            raise fault(f"cannot write to the dead-letter topic {self._topic}: {error.str()}")

    def _connect(self) -> Producer:
        with closing(Connection(self._kafka)) as connection:
            metadata = connection.metadata()
            if self._topic not in metadata.topics and not is_mock(metadata):
                create_topic(connection, NewTopic(self._topic, 1, config=_TOPIC_CONFIG))
            self._producer = connection.producer(
                {"acks": "all", "message.timeout.ms": int(REQUEST_SECONDS * 1000)},
                allow_auto_create_topics=is_mock(metadata),
                message_max_bytes=_MOST_BYTES,
                partitioner="murmur2_random",
                linger_ms=0,
            )
        return self._producer
