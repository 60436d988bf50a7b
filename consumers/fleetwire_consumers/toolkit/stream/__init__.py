"""Reads every wanted topic, new ones included, from offsets that the caller keeps."""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Self

from confluent_kafka import KafkaException

from fleetwire_consumers.toolkit.records import Partition, RecordBatch
from fleetwire_consumers.toolkit.stream.assignment import Assignment, LoadOffsets, partitions_of
from fleetwire_consumers.toolkit.stream.discovery import Discovery
from fleetwire_consumers.toolkit.stream.end_offsets import EndOffsets
from fleetwire_consumers.toolkit.stream.fetcher import Fetcher
from fleetwire_consumers.toolkit.stream.offset_tracker import OffsetTracker
from fleetwire_consumers.toolkit.stream.start_offsets import StartOffsets
from fleetwire_consumers.toolkit.stream.transcoding import Transcoder
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS

_FETCH_BYTES = 1_000_000


class Stream:
    """Polls batches of raw records. It saves nothing: `load` says where each partition begins.

    With a `group`, the processes that name it share the partitions; without, this one reads all.
    Without `from_beginning`, a partition that is there at the start and has no saved offset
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
        load: LoadOffsets = lambda _: {},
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
        self._ends = EndOffsets()
        self._tracker = OffsetTracker(name, self._ends)
        self.transcoder = Transcoder(kafka)
        self._snapshot_at = 0.0
        self._connect()
        present = [] if from_beginning else partitions_of(self._discovery.topics)
        self.starts = StartOffsets(present, self._ends, self._discovery.ask_for_ends)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._clients.close()
        self._tracker.forget(self.partitions)

    @property
    def problem(self) -> str | None:
        """Why Kafka cannot be read just now."""
        return self._discovery.problem

    @property
    def partitions(self) -> Collection[Partition]:
        """The ones that this process reads."""
        return self._tracker.open.keys()

    @property
    def topics(self) -> Collection[str]:
        """The wanted ones that exist, whoever reads them."""
        return self._assignment.topics.keys()

    def topic_id(self, topic: str) -> str:
        return self._assignment.topics[topic].id

    @property
    def caught_up(self) -> bool:
        """Whether the batches so far hold every record that can be read, as far as Kafka says."""
        unreadable = self._discovery.unreadable
        return self._settled() and all(
            state.at_end or each in unreadable for each, state in self._tracker.open.items()
        )

    @property
    def listed_at(self) -> float:
        """Every wanted topic that was there at this time is known."""
        return self._discovery.listed_at

    @property
    def unplaced(self) -> Collection[Partition]:
        """Ours that are to begin where they ended at the start, once a leader can say where."""
        return self._assignment.unplaced

    @property
    def unreadable(self) -> dict[str, str]:
        """The topics that a partition holds up, and why. The others are read all the same."""
        return {each.topic: why for each, why in self._discovery.unreadable.items()}

    def read_up_to(self) -> dict[str, float]:
        """For each topic, the time before which every committed record has been in a batch, or 0.

        Call it between batches. It moves every few seconds, and after `snapshot_end_offsets`.
        """
        times: dict[str, float] = {}
        for partition, time_read in self._times_read().items():
            times[partition.topic] = min(time_read, times.get(partition.topic, time_read))
        return times

    def snapshot_end_offsets(self) -> None:
        """Asks where each partition ends now, and does not wait for the answers."""
        self._snapshot_at = time.time()
        self._discovery.ask_for_ends(self._snapshot_at)

    @property
    def reached_snapshot(self) -> bool:
        """Like `caught_up`, but writers that never pause cannot keep it false."""
        return self._settled() and not self._short_of_snapshot()

    @property
    def obstacle(self) -> str | None:
        """Why reading on will not reach the snapshot: Kafka is lost, or all that is left of it."""
        if self.problem:
            return self.problem
        silent = self._ends.unreadable(REQUEST_SECONDS)
        if silent and (left := self._short_of_snapshot()) and left <= silent.keys():
            return f"cannot use Kafka at {self._connection.address}: {silent[min(left)]}"
        return None

    def rewind(self, partitions: Collection[Partition] | None = None) -> None:
        """Goes back to the saved offsets: after a batch that was not saved, or to replay."""
        self._assignment.unloaded.update(self.partitions if partitions is None else partitions)

    def poll(self, timeout: float = 0.5, limit: int = 2000, linger: float = 0) -> RecordBatch:
        """Waits `linger` for a full batch, and after that for the first record only.

        The batch before this one must be saved or rewound.
        """
        if self._connection.outdated():
            self._reconnect()
        self._tracker.finish(but=self._assignment.unloaded)
        if self._snapshot_at:  # a new topic, or a new leader, may not have answered
            self._discovery.ask_for_ends(self._snapshot_at)
        try:
            self._assignment.follow(self._discovery.topics)
            self._assignment.seek(self._load, self.starts)
            fetched = self._fetcher.fetch(timeout, limit, linger)
        except KafkaException as exception:
            self.rewind()  # the slices that came before it are lost
            raise self._connection.unavailable(exception) from None
        batch = self._tracker.advance(fetched, self.consumer)
        if resets := self._fetcher.take_resets():
            for reset in resets:
                self._tracker.recover(reset)
            self._tracker.assign(self.consumer)
        try:
            batch.records = self.transcoder.as_json(batch.records)
        except Failure:
            self.rewind(batch.advances)
            raise
        return batch

    def _connect(self) -> None:
        """Changes nothing if it fails."""
        connection = Connection(self._kafka)
        with ExitStack() as clients:
            clients.callback(connection.close)
            discovery = Discovery(connection, self._wanted, self._expected, self._ends, self.name)
            clients.callback(discovery.close)
            fetcher = Fetcher(
                connection, self.name, self._group, self._fetch_bytes, lambda: self.topics
            )
            clients.callback(fetcher.consumer.close)
            self._clients = clients.pop_all()
        self._connection, self._discovery, self._fetcher = connection, discovery, fetcher
        self.consumer = fetcher.consumer
        self._assignment = Assignment(self.consumer, self._tracker, shared=self._group is not None)

    def _reconnect(self) -> None:
        old = self._clients
        self._connect()
        old.close()
        self._tracker.forget(self.partitions)

    def _settled(self) -> bool:
        return self.problem is None and self._assignment.is_settled(self._discovery.topics)

    def _times_read(self) -> dict[Partition, float]:
        """Of another member's partition, all we know is when it could last be read."""
        assignment = self._assignment
        self._tracker.finish(but=assignment.unloaded)
        latest, topics = self._ends.latest(), self._discovery.topics
        times = dict.fromkeys(partitions_of(topics), 0.0)
        if assignment.joining:
            return times
        for each in times.keys() - assignment.unloaded - assignment.unplaced:
            if assignment.topics.get(each.topic) != topics[each.topic]:
                continue
            if state := self._tracker.open.get(each):
                times[each] = state.read_up_to
            elif self._group and each in latest:
                times[each] = latest[each].at
        return times

    def _short_of_snapshot(self) -> set[Partition]:
        return {each for each, at in self._times_read().items() if at < self._snapshot_at}
