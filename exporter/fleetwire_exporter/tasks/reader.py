"""Reads a hub's tasks topic, from its beginning and for ever."""

import time
from collections.abc import Collection, Iterator

from confluent_kafka import KafkaError, Message

from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.records import TaskRecord
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.kafka.follower import Follower, sent_at
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_runtime.kafka.task_topic import prepare_task_topic
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.tasks import Task, decode_task

LOOK_SECONDS = 5.0
_SILENCE_SECONDS = 20.0
_SEND_MS = 10_000


class TaskReader:
    """Not usable after an error. With tasks off it creates nothing, and waits for the topic."""

    def __init__(self, settings: ExportSettings) -> None:
        self._settings = settings
        self._topic = settings.topics.tasks(settings.hub)
        self._connection = Connection(settings.kafka)
        self._follower: Follower | None = None
        self._topic_id: str | None = None
        self._looked_at = self._heard_at = -LOOK_SECONDS

    @property
    def caught_up(self) -> bool:
        return self._follower is None or all(self._follower.at_end.values())

    def read(self, seconds: float) -> Iterator[TaskRecord]:
        if time.monotonic() - self._looked_at >= LOOK_SECONDS:
            self._look()
        if self._follower is None:
            time.sleep(seconds)
            return
        records = self._follower.read(seconds)
        if records:
            self._heard_at = time.monotonic()
        elif not self.caught_up and time.monotonic() - self._heard_at > _SILENCE_SECONDS:
            raise Unavailable(f"cannot read {self._topic} to its end: Kafka is silent")
        yield from map(self._received, records)

    def delete(self, keys: Collection[str]) -> None:
        """Writes their tombstones, or raises `Unavailable`."""
        answers: list[KafkaError | None] = []
        producer = self._connection.producer({"acks": "all"}, message_timeout_ms=_SEND_MS)
        for key in keys:
            producer.produce(self._topic, None, key, 0, lambda error, _: answers.append(error))
        producer.flush()
        if error := next(filter(None, answers), None):
            refused = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
            raise Unavailable(f"we need Write on {self._topic}" if refused else error.str())

    def close(self) -> None:
        if self._follower is not None:
            self._follower.close()
        self._connection.close()

    def _look(self) -> None:
        connection, topic = self._connection, self._topic
        if self._follower is not None and connection.outdated():
            raise Reopen
        metadata = connection.metadata()
        if self._follower is None and self._settings.allow_tasks:
            prepare_task_topic(connection, metadata, topic)
            if not connection.may_see(topic):
                raise Unavailable(f"we need Read on the topic {topic}")
        elif self._follower is None and topic not in metadata.topics:
            self._looked_at = time.monotonic()
            return
        topic_id = connection.topic_ids(metadata, [topic]).get(topic)
        if topic_id is None or self._topic_id not in (None, topic_id):
            raise Reopen
        if self._follower is None:
            self._topic_id, self._heard_at = topic_id, time.monotonic()
            self._follower = Follower(connection)
            self._follower.follow([topic], from_beginning=True)
        self._looked_at = time.monotonic()

    def _received(self, record: Message) -> TaskRecord:
        content: Task | Malformed | None
        value, key = record.value(), (record.key() or b"").decode(errors="replace")
        try:
            content = None if value is None else decode_task(headers_of(record), value)
        except Malformed as error:
            content = error
        return TaskRecord(self._topic_id or "", record.offset() or 0, sent_at(record), key, content)


class Reopen(Exception):
    """The credentials or the topic were replaced, so read it anew."""
