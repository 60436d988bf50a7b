"""One stream of the hubs' topics, into the database."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from enum import Flag, auto
from functools import partial

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.db import hubs
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest import audit
from fleetwire_consumers.globalhub.ingest.batch import Ingest
from fleetwire_consumers.storage import offsets, successors
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.storage.pump import Pump, saved_offsets
from fleetwire_consumers.storage.server_run import server_run
from fleetwire_consumers.toolkit.records import Advance, Offset, Partition, RecordBatch, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.topics import Topics

_BATCH_RECORDS = 10_000
_LINGER_SECONDS = 0.25
_REVIEW_SECONDS = 0.5
_LULL_SECONDS = 5.0


class TopicKind(Flag):
    """Which of each hub's topics a reader takes."""

    EVENTS = auto()
    STATE = auto()


class Reader:
    """Pumps batches, and between them reviews the hubs whose state topics it reads."""

    def __init__(
        self,
        kafka: KafkaSettings,
        database: Database,
        topics: Topics,
        kinds: TopicKind,
        group: str | None,
        note_rate: Callable[[float], None],
    ) -> None:
        self.behind = False
        self.progress: IngestProgress | None = None
        self._kinds = kinds
        self._note_rate = note_rate
        self._database = database
        self._topics = topics
        self._ingest = Ingest(topics)
        self._reached: dict[Partition, Offset | None] = {}
        self._server_runs: frozenset[int] = frozenset()
        self._reviewed_at = 0.0
        self._records_since_review = 0
        patterns = {TopicKind.EVENTS: topics.events("*"), TopicKind.STATE: topics.state("*")}
        expected = [patterns[each] for each in kinds]
        self.stream = Stream(
            kafka, self._wanted, name=CONSUMER, load=self._load, group=group, expected=expected
        )
        self.pump = Pump(
            self.stream,
            database,
            self._apply,
            self._ingest.rolled_back,
            limit=_BATCH_RECORDS,
            linger=_LINGER_SECONDS,
        )

    def run(self, stop: threading.Event, also: Callable[[], None] = lambda: None) -> None:
        def between_batches() -> None:
            self._review_when_due()
            also()

        what = " and ".join(str(each.name).lower() for each in self._kinds)
        self.pump.run(stop, between_batches, loop=f"the reader of {what}")

    def _review_when_due(self) -> None:
        self._ingest.committed()
        if (seconds := time.monotonic() - self._reviewed_at) >= _REVIEW_SECONDS:
            self._note_rate(self._records_since_review / seconds)
            if TopicKind.STATE in self._kinds:
                self._review(repair=None)
            self._follow_saved_offsets()
            self._note_progress()
            self._reviewed_at, self._records_since_review = time.monotonic(), 0

    def catch_up(self, stop: threading.Event) -> None:
        """Each hub gets one repair, whatever its back-off says."""
        self._ingest.watching = False
        repaired: set[str] = set()
        settled: set[str] = set()
        deadline = None
        while not stop.is_set():
            self.pump.catch_up(stop)
            self._note_progress()
            owned, unreadable = self._state_partitions(), self.stream.unreadable
            settled |= {name for name, each in owned.items() if each in self.pump.at_end}
            settled |= {name for name, each in owned.items() if each.topic in unreadable}
            taken = self._review(repair=owned.keys() - repaired)
            self._follow_saved_offsets()
            repaired |= {name for name, step in taken.items() if step is audit.AuditStep.REPAIR}
            if replays := {name for name, step in taken.items() if step in audit.REPLAYS}:
                settled -= replays
                deadline = None
                continue
            # A hub that never pauses has no last heartbeat to compare at.
            deadline = deadline or time.monotonic() + _LULL_SECONDS
            if settled >= owned.keys() or time.monotonic() > deadline:
                return

    def _note_progress(self) -> None:
        """Finds the time up to which each topic is read, so that a backlog is never judged."""
        stream = self.stream
        listed_at = stream.listed_at  # first, or it could vouch for a topic that comes meanwhile
        times, unreadable = stream.read_up_to(), stream.unreadable
        everyone = frozenset(filter(None, map(self._topics.state_hub, times)))
        others = everyone - self._state_partitions().keys()
        self.progress = IngestProgress(
            self._topics, times, listed_at, unreadable, others, self._server_runs
        )
        self.behind = not stream.caught_up

    def _wanted(self, topic: str) -> bool:
        topics = self._topics
        if topics.state_hub(topic):
            return TopicKind.STATE in self._kinds
        has_events = bool(topics.events_hub(topic)) or topic == topics.shared
        return has_events and TopicKind.EVENTS in self._kinds

    def _load(self, partitions: Collection[Partition]) -> Mapping[Partition, Offset]:
        saved = saved_offsets(self._database, CONSUMER)(partitions)
        self._reached.update({partition: saved.get(partition) for partition in partitions})
        return saved

    def _apply(self, connection: sa.Connection, batch: RecordBatch) -> list[SetAside]:
        self._reached.update({each: advance.after for each, advance in batch.advances.items()})
        self._records_since_review += len(batch.records)
        return self._ingest.apply(connection, batch)

    def _state_partitions(self) -> dict[str, Partition]:
        return {
            name: partition
            for partition in self.stream.partitions
            if partition.number == 0 and (name := self._topics.state_hub(partition.topic))
        }

    def _review(self, repair: Collection[str] | None) -> dict[str, audit.AuditStep]:
        """The last step taken for each hub. `repair` names those that may be, in place of time."""
        with self._database.reading() as connection:
            known = hubs.load_all(connection)
            metrics.describe(known, successors.load(connection))
        owned = self._state_partitions()
        taken = {}
        for hub in known:
            partition = owned.get(hub.name)
            if partition is None:
                continue
            due = audit.repair_is_due(hub, datetime.now(UTC))
            next_step = partial(
                audit.next_step,
                at_end=partition in self.pump.at_end,
                may_repair=due if repair is None else hub.name in repair,
            )
            if next_step(hub) and (reached := self._reached[partition]):
                with suppress(offsets.Overtaken), self._database.writing() as connection:
                    # Another process may have taken the partition over, and be half-way through.
                    offsets.advance(connection, CONSUMER, {partition: Advance(reached, reached)})
                    hub = hubs.lock(connection, [hub.name], hubs.Lock.STATE)[hub.name]
                    while step := next_step(hub):
                        audit.take(connection, step, hub, self._topics)
                        taken[hub.name] = step
                    hubs.save(connection, hub)
        return taken

    def _follow_saved_offsets(self) -> None:
        """A repair, a hub's return or a restored database moves them, even on a quiet topic."""
        partitions = self.stream.partitions
        with self._database.reading() as connection:
            saved = offsets.load(connection, CONSUMER)
            self._server_runs = frozenset([server_run(connection)])
        self.stream.rewind([each for each in partitions if saved.get(each) != self._reached[each]])
