"""Reads every wanted topic, new ones included, from positions that the caller keeps."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Self, cast

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.discovery import Discovery, Topic
from fleetwire_consumers.toolkit.records import (
    ANY_TOPIC,
    Advance,
    Batch,
    Partition,
    Position,
    Record,
)
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import Headers

log = get_logger(__name__)

LoadPositions = Callable[[Collection[Partition]], Mapping[Partition, Position]]

_NOT_ALLOWED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_DISCARDED_ERRORS = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)


@dataclass(slots=True)
class _Cursor:
    topic_id: str
    reported: Position | None
    """The position that the caller was last told of, or had saved."""
    offset: int | None
    at_end: bool = False


class Stream:
    """Polls batches of raw records. It saves nothing: `load` says where each partition begins.

    With a `group`, the processes that name it share the partitions; without, this one reads all.
    Without `from_beginning`, a partition that is there at the start and has no saved position
    begins at its end. One that appears later always begins at its start.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        wanted: Callable[[str], bool],
        *,
        name: str,
        load: LoadPositions = lambda _: {},
        group: str | None = None,
        from_beginning: bool = True,
    ) -> None:
        self.name = name
        self._kafka = kafka
        self._wanted = wanted
        self._load = load
        self._group = group
        self._cursors: dict[Partition, _Cursor] = {}
        self._goals: dict[Partition, Position] = {}
        self._connect()
        try:
            self._starts = {} if from_beginning else self._ends()
        except Failure:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._discovery.close()
        self.consumer.close()

    @property
    def problem(self) -> str | None:
        """Why Kafka cannot be read just now."""
        return self._discovery.problem

    @property
    def partitions(self) -> Collection[Partition]:
        """The ones that this process reads."""
        return self._cursors.keys()

    def topic_id(self, topic: str) -> str:
        return self._topics[topic].id

    @property
    def caught_up(self) -> bool:
        """Whether the batches so far hold every committed record, as far as Kafka has said."""
        return self._settled() and all(cursor.at_end for cursor in self._cursors.values())

    def aim_at_the_present(self) -> None:
        """Notes where each partition ends now, for `reached_the_present`."""
        self._goals = self._ends()

    @property
    def reached_the_present(self) -> bool:
        """Like `caught_up`, but writers that never pause cannot keep it false."""

        def reached(partition: Partition, cursor: _Cursor) -> bool:
            goal = self._goals.get(partition)
            return cursor.at_end or goal is None or (cursor.offset or 0) >= goal.offset

        return self._settled() and all(reached(*each) for each in self._cursors.items())

    def rewind(self, partitions: Collection[Partition] | None = None) -> None:
        """Goes back to the saved positions: after a batch that was not saved, or to replay."""
        self._unloaded.update(self._cursors if partitions is None else partitions)

    def poll(self, timeout: float = 0.5, limit: int = 2000) -> Batch:
        """Waits for the first record only. The batch before this one must be saved or rewound."""
        if self._connection.outdated():
            self._reconnect()
        try:
            self._follow_topics()
            self._position_partitions()
            messages = self.consumer.consume(limit, 0)
            if not messages and (first := self.consumer.poll(timeout)) is not None:
                messages = [first, *self.consumer.consume(limit - 1, 0)]
        except KafkaException as exception:
            raise self._connection.unavailable(exception) from None
        return self._batch(messages)

    def _connect(self) -> None:
        connection = Connection(self._kafka)
        self._discovery = Discovery(connection, self._wanted)
        self._connection = connection
        self._topics: dict[str, Topic] = {}
        self._unloaded: set[Partition] = set()
        self._joining = False
        self.consumer: Consumer = connection.consumer(
            {"group.id": self._group or f"fleetwire-{self.name}"},
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            partition_assignment_strategy="roundrobin",
            fetch_wait_max_ms=100,
            fetch_queue_backoff_ms=20,
            queued_max_messages_kbytes=16_384,
        )

    def _reconnect(self) -> None:
        discovery, consumer = self._discovery, self.consumer
        self._connect()
        discovery.close()
        consumer.close()
        self._cursors.clear()

    def _settled(self) -> bool:
        following = self._topics == self._discovery.topics and self.problem is None
        return following and not self._joining and not self._unloaded

    def _ends(self) -> dict[Partition, Position]:
        """The end of what is committed: an open transaction's records are still to come."""
        topics = self._discovery.topics
        wanted = [TopicPartition(*each, OFFSET_END) for each in _partitions_of(topics)]
        try:
            found = self.consumer.offsets_for_times(wanted, REQUEST_SECONDS) if wanted else []
        except KafkaException as exception:
            raise self._connection.unavailable(exception) from None
        if failed := next((each for each in found if each.error), None):
            raise Unavailable(f"cannot find the end of {failed.topic}: {failed.error}")
        return {
            Partition(each.topic, each.partition): Position(topics[each.topic].id, each.offset)
            for each in found
        }

    def _follow_topics(self) -> None:
        topics = self._discovery.topics
        if topics == self._topics:
            return
        before, self._topics = self._topics, topics
        # librdkafka carries on at its old offset in a topic that was replaced.
        self.rewind(
            [
                partition
                for partition, cursor in self._cursors.items()
                if partition.topic in topics and topics[partition.topic].id != cursor.topic_id
            ]
        )
        if self._group is None:
            present = set(_partitions_of(topics))
            self._release(self._cursors.keys() - present)
            self._unloaded = (self._unloaded & present) | (present - self._cursors.keys())
        elif not topics:
            self.consumer.unsubscribe()
            self._joining = False
        elif topics.keys() != before.keys():
            self._joining = True
            self.consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_revoke)

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        # Nothing is fetched until the positions are loaded, which can fail, outside this callback.
        consumer.assign([])
        self._joining = False
        self._unloaded = {Partition(each.topic, each.partition) for each in assigned}

    def _on_revoke(self, _consumer: Consumer, _revoked: list[TopicPartition]) -> None:
        self._joining = bool(self._topics)
        self._unloaded.clear()
        self._forget(list(self._cursors))

    def _release(self, partitions: Collection[Partition]) -> None:
        if partitions:
            self.consumer.incremental_unassign([TopicPartition(*each) for each in partitions])
            self._forget(partitions)

    def _forget(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            del self._cursors[partition]
            metrics.LAG.remove(self.name, *partition)

    def _position_partitions(self) -> None:
        unloaded = {each for each in self._unloaded if each.topic in self._topics}
        if not unloaded:
            self._unloaded.clear()
            return
        saved = self._load(unloaded)
        self._release(unloaded & self._cursors.keys())
        cursors = {each: self._cursor(each, saved.get(each)) for each in unloaded}
        self.consumer.incremental_assign(
            [
                TopicPartition(*each, OFFSET_BEGINNING if cursor.offset is None else cursor.offset)
                for each, cursor in cursors.items()
            ]
        )
        self._cursors.update(cursors)
        self._unloaded.clear()

    def _cursor(self, partition: Partition, saved: Position | None) -> _Cursor:
        topic_id = self.topic_id(partition.topic)
        start = saved or self._starts.get(partition)
        if start is not None and start.topic_id not in (topic_id, ANY_TOPIC):
            log.warning("the topic was replaced; reading it from its start", topic=partition.topic)
            metrics.TOPIC_RESETS.labels(self.name, partition.topic).inc()
            start = None
        return _Cursor(topic_id, saved, start.offset if start else None)

    def _batch(self, messages: list[Message]) -> Batch:
        batch = Batch()
        for message in messages:
            error = message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                self._report(error)
                continue
            partition = Partition(message.topic() or "", message.partition() or 0)
            cursor = self._cursors.get(partition)
            if cursor is None or partition in self._unloaded:
                continue  # a rebalance took it away during this poll
            offset = message.offset() or 0
            cursor.at_end = error is not None
            # The end lies past the last record when transaction markers follow it.
            cursor.offset = offset if cursor.at_end else offset + 1
            if not cursor.at_end:
                batch.records.append(_record(partition, offset, message))
        for partition, cursor in self._cursors.items():
            if cursor.at_end:
                batch.at_end.add(partition)
            if cursor.offset is not None and cursor.reported != (cursor.topic_id, cursor.offset):
                after = Position(cursor.topic_id, cursor.offset)
                batch.advances[partition] = Advance(cursor.reported, after)
                cursor.reported = after
                self._measure_lag(partition, cursor)
        for topic, count in Counter(record.topic for record in batch.records).items():
            metrics.RECORDS.labels(self.name, topic).inc(count)
        return batch

    def _measure_lag(self, partition: Partition, cursor: _Cursor) -> None:
        _, end = self.consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        lag = 0 if cursor.at_end else max(0, end - (cursor.offset or 0))
        metrics.LAG.labels(self.name, *partition).set(lag)

    def _report(self, error: KafkaError) -> None:
        if self._group is None and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return  # the client insists on having a group, though we never join it
        if error.fatal() or error.code() in _NOT_ALLOWED:
            raise Failure(f"cannot read from Kafka at {self._connection.address}: {error.str()}")
        if error.code() not in _DISCARDED_ERRORS:
            log.warning("Kafka reported a fault", cause=error.str())


def _partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]


def _record(partition: Partition, offset: int, message: Message) -> Record:
    try:
        headers = cast(Headers, message.headers() or [])
    except (UnicodeDecodeError, SystemError):
        headers = []  # a header's name is not UTF-8, and the client gives all of them or none
    stamp = message.timestamp()[1]
    return Record(
        *partition, offset, message.key(), message.value(), headers, stamp if stamp > 0 else None
    )
