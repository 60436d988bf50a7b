"""Reads every wanted topic, new ones included, from positions that the caller keeps."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from fleetwire_consumers.toolkit.cursors import Cursors
from fleetwire_consumers.toolkit.discovery import Discovery, Topic
from fleetwire_consumers.toolkit.ends import Ends
from fleetwire_consumers.toolkit.messages import End, Halt, halt_of, unpack
from fleetwire_consumers.toolkit.records import Batch, Partition, Position, Record
from fleetwire_consumers.toolkit.starts import Starts
from fleetwire_consumers.toolkit.transcoding import Transcoder
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

LoadPositions = Callable[[Collection[Partition]], Mapping[Partition, Position]]

_SLICE = 250
_BATCH_BYTES = 32 * 1024 * 1024
_FETCH_BYTES = 1_000_000
_QUEUED_FETCHES = 16  # the queue holds them unpacked, so this is about one
_DISCARDED_ERRORS = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)


class Stream:
    """Polls batches of raw records. It saves nothing: `load` says where each partition begins.

    With a `group`, the processes that name it share the partitions; without, this one reads all.
    Without `from_beginning`, a partition that is there at the start and has no saved position
    begins at its end. One that appears later always begins at its start.
    `expected` names topics, or patterns with a `*`, that Kafka must not hide from us; by default
    the usual event topics, if they are wanted.
    `fetch_bytes` bounds each read from Kafka, which can unpack to twenty times as much.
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
        expected: Collection[str] = (),
        fetch_bytes: int = _FETCH_BYTES,
    ) -> None:
        self.name = name
        self._fetch_bytes = fetch_bytes
        self._kafka = kafka
        self._wanted = wanted
        self._load = load
        self._group = group
        self._expected = expected
        self._ends = Ends()
        self._cursors = Cursors(name, self._ends)
        self.transcoder = Transcoder(kafka)
        self._aimed_at = 0.0
        self._halts: list[Halt] = []
        self._connect()
        present = [] if from_beginning else _partitions_of(self._discovery.topics)
        self.starts = Starts(present, self._ends, self._discovery.ask_for_ends)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._clients.close()
        self._cursors.forget(self.partitions)

    @property
    def problem(self) -> str | None:
        """Why Kafka cannot be read just now."""
        return self._discovery.problem

    @property
    def partitions(self) -> Collection[Partition]:
        """The ones that this process reads."""
        return self._cursors.open.keys()

    @property
    def topics(self) -> Collection[str]:
        """The wanted ones that exist, whoever reads them."""
        return self._topics.keys()

    def topic_id(self, topic: str) -> str:
        return self._topics[topic].id

    @property
    def caught_up(self) -> bool:
        """Whether the batches so far hold every record that can be read, as far as Kafka says."""
        unreadable = self._discovery.unreadable
        return self._settled() and all(
            cursor.at_end or each in unreadable for each, cursor in self._cursors.open.items()
        )

    @property
    def listed_at(self) -> float:
        """Every wanted topic that was there at this time is known."""
        return self._discovery.listed_at

    @property
    def unplaced(self) -> Collection[Partition]:
        """Ours that are to begin where they ended at the start, once a leader can say where."""
        return self._unplaced

    @property
    def unreadable(self) -> dict[str, str]:
        """The topics that a partition holds up, and why. The others are read all the same."""
        return {each.topic: why for each, why in self._discovery.unreadable.items()}

    def read_up_to(self) -> dict[str, float]:
        """For each topic, the time before which every committed record has been in a batch, or 0.

        Call it between batches. It moves every few seconds, and after `aim_at_the_present`.
        """
        times: dict[str, float] = {}
        for partition, time_read in self._times_read().items():
            times[partition.topic] = min(time_read, times.get(partition.topic, time_read))
        return times

    def aim_at_the_present(self) -> None:
        """Asks where each partition ends now, and does not wait for the answers."""
        self._aimed_at = time.time()
        self._discovery.ask_for_ends(self._aimed_at)

    @property
    def reached_the_present(self) -> bool:
        """Like `caught_up`, but writers that never pause cannot keep it false."""
        return self._settled() and not self._short_of_the_aim()

    @property
    def obstacle(self) -> str | None:
        """Why reading on will not reach the present: Kafka is lost, or all that is left of it."""
        if self.problem:
            return self.problem
        silent = self._ends.unreadable(REQUEST_SECONDS)
        if silent and (left := self._short_of_the_aim()) and left <= silent.keys():
            return f"cannot use Kafka at {self._connection.address}: {silent[min(left)]}"
        return None

    def rewind(self, partitions: Collection[Partition] | None = None) -> None:
        """Goes back to the saved positions: after a batch that was not saved, or to replay."""
        self._unloaded.update(self.partitions if partitions is None else partitions)

    def poll(self, timeout: float = 0.5, limit: int = 2000, linger: float = 0) -> Batch:
        """Waits `linger` for a full batch, and after that for the first record only.

        The batch before this one must be saved or rewound.
        """
        if self._connection.outdated():
            self._reconnect()
        self._cursors.finish(but=self._unloaded)
        if self._aimed_at:  # a new topic, or a new leader, may not have answered
            self._discovery.ask_for_ends(self._aimed_at)
        try:
            self._follow_topics()
            self._position_partitions()
            news = self._take(limit, linger)
            if not news and (first := self.consumer.poll(timeout)) is not None:
                news = self._unpack([first]) + self._take(limit - 1, 0)
        except KafkaException as exception:
            self.rewind()  # the slices that came before it are lost
            raise self._connection.unavailable(exception) from None
        batch = self._cursors.advance(news, self.consumer)
        if self._halts:
            while self._halts:
                self._cursors.recover(self._halts.pop(0))
            self.consumer.assign(self._cursors.assignment())
        try:
            batch.records = self.transcoder.as_json(batch.records)
        except Failure:
            self.rewind(batch.advances)
            raise
        return batch

    def _take(self, limit: int, linger: float) -> list[Record | End]:
        """In slices, which are unpacked while the processor's cache still holds them."""
        news: list[Record | End] = []
        size, deadline = 0, time.monotonic() + linger
        while size < _BATCH_BYTES and (wanted := min(limit - len(news), _SLICE)):
            messages = self.consumer.consume(wanted, max(0, deadline - time.monotonic()))
            news += self._unpack(messages)
            size += sum(map(len, messages))
            if len(messages) < wanted:
                break
        return news

    def _unpack(self, messages: list[Message]) -> list[Record | End]:
        return unpack([each for each in messages if each.error() is None or self._is_news(each)])

    def _connect(self) -> None:
        """Changes nothing if it fails."""
        connection = Connection(self._kafka)
        with ExitStack() as clients:
            clients.callback(connection.close)
            discovery = Discovery(connection, self._wanted, self._expected, self._ends, self.name)
            clients.callback(discovery.close)
            consumer = connection.consumer(
                {
                    "group.id": self._group or f"fleetwire-{self.name}",
                    # Every rebalance takes all partitions away, which the callbacks count on.
                    "group.protocol": "classic",
                    "partition.assignment.strategy": "roundrobin",
                    # For a reader it bounds only requests, yet fetch.max.bytes may not be less.
                    "message.max.bytes": self._fetch_bytes,
                    "auto.offset.reset": "error",  # or it would jump a loss in silence
                },
                session_timeout_ms=10_000,
                heartbeat_interval_ms=1000,
                fetch_wait_max_ms=100,
                fetch_queue_backoff_ms=20,
                queued_max_messages_kbytes=_QUEUED_FETCHES * self._fetch_bytes // 1000,
                fetch_max_bytes=self._fetch_bytes,
                topic_metadata_refresh_interval_ms=10_000,  # how a group learns of new partitions
            )
            clients.callback(consumer.close)
            self._clients = clients.pop_all()
        self._connection, self._discovery = connection, discovery
        self.consumer: Consumer = consumer
        self._topics: dict[str, Topic] = {}
        self._unloaded: set[Partition] = set()
        self._unplaced: set[Partition] = set()
        self._joining = False

    def _reconnect(self) -> None:
        old = self._clients
        self._connect()
        old.close()
        self._cursors.forget(self.partitions)

    def _settled(self) -> bool:
        following = self._topics == self._discovery.topics and self.problem is None
        return following and not self._joining and not self._unloaded

    def _times_read(self) -> dict[Partition, float]:
        """Of another member's partition, all we know is when it could last be read."""
        self._cursors.finish(but=self._unloaded)
        latest, topics = self._ends.latest(), self._discovery.topics
        times = dict.fromkeys(_partitions_of(topics), 0.0)
        if self._joining:
            return times
        for each in times.keys() - self._unloaded - self._unplaced:
            if self._topics.get(each.topic) != topics[each.topic]:
                continue
            if cursor := self._cursors.open.get(each):
                times[each] = cursor.read_up_to
            elif self._group and each in latest:
                times[each] = latest[each].at
        return times

    def _short_of_the_aim(self) -> set[Partition]:
        return {each for each, at in self._times_read().items() if at < self._aimed_at}

    def _follow_topics(self) -> None:
        topics = self._discovery.topics
        if topics == self._topics:
            return
        before, self._topics = self._topics, topics
        self._unplaced = {each for each in self._unplaced if each.topic in topics}
        # librdkafka carries on at its old offset in a topic that was replaced.
        self.rewind(
            [
                partition
                for partition, cursor in self._cursors.open.items()
                if partition.topic in topics and topics[partition.topic].id != cursor.topic_id
            ]
        )
        if self._group is None:
            present = set(_partitions_of(topics))
            if gone := self._cursors.open.keys() - present:
                self._cursors.forget(gone)
                self.consumer.assign(self._cursors.assignment())
            self._unloaded = (self._unloaded & present) | (present - self._cursors.open.keys())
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
        self._unplaced.clear()
        self._cursors.forget(self.partitions)

    def _position_partitions(self) -> None:
        self._unloaded |= self._unplaced & self.starts.found_late(self.consumer)
        if unloaded := {each for each in self._unloaded if each.topic in self._topics}:
            saved = self._load(unloaded)
            self._unplaced -= unloaded
            self._unplaced |= (unloaded & self.starts.unknown) - saved.keys()
            self._cursors.forget(self._unplaced & self._cursors.open.keys())
            for each in unloaded - self._unplaced:
                topic_id = self.topic_id(each.topic)
                self._cursors.begin(each, topic_id, saved.get(each), self.starts.known.get(each))
            # A member of a group may only replace its whole assignment.
            self.consumer.assign(self._cursors.assignment())
        self._unloaded.clear()

    def _is_news(self, message: Message) -> bool:
        """Whether it is a record or an end of a partition. A fault is reported, or raised."""
        error = message.error()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            return True
        if error.code() == KafkaError._AUTO_OFFSET_RESET and "authorization" not in error.str():
            self._halts.append(halt_of(message, error.str()))
            return False
        if error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._AUTO_OFFSET_RESET):
            topic = message.topic() or ", ".join(self._topics)
            address = self._connection.address
            raise Failure(f"cannot use Kafka at {address}: we need Read on the topic {topic}")
        group_denied = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        if group_denied and self._group is None:
            return False  # the client insists on having a group, though we never join it
        fault = str(self._connection.unavailable(KafkaException(error)))
        if group_denied or error.fatal():
            raise Failure(fault)
        if error.code() not in _DISCARDED_ERRORS:
            log.warning("Kafka reported a fault", cause=fault)
        return False


def _partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]
