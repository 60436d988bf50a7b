"""Reads a hub's tasks topic, from its beginning and for ever."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from confluent_kafka import Message

from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.kafka.follower import Follower
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_runtime.kafka.task_topic import prepare_task_topic
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.tasks import Task, decode_task

LOOK_SECONDS = 5.0
_SILENCE_SECONDS = 20.0


@dataclass(frozen=True, slots=True)
class Received:
    topic: str
    """The topic's id."""
    offset: int
    sent_at: datetime
    content: Task | Malformed


class Feed:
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

    def read(self, seconds: float) -> Iterator[Received]:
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
        yield from (self._received(each) for each in records if each.value() is not None)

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

    def _received(self, record: Message) -> Received:
        content: Task | Malformed
        try:
            content = decode_task(headers_of(record), record.value() or b"")
        except Malformed as error:
            content = error
        seconds = min(max(record.timestamp()[1], 0) / 1000, time.time())
        sent_at = datetime.fromtimestamp(seconds, UTC)
        return Received(self._topic_id or "", record.offset() or 0, sent_at, content)


class Reopen(Exception):
    """The credentials or the topic were replaced, so read it anew."""
