"""The global hub: every hub's topics, into one database."""

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import sqlalchemy as sa

from fleetwire_consumers.globalhub import audit, hubs, metrics, tables
from fleetwire_consumers.globalhub.ingest import Ingest
from fleetwire_consumers.globalhub.settings import UpkeepSettings
from fleetwire_consumers.globalhub.tables import CONSUMER
from fleetwire_consumers.globalhub.upkeep import CaughtUp, Upkeep
from fleetwire_consumers.storage import positions
from fleetwire_consumers.storage.copying import ending_frozen_copies
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.storage.pump import Pump, saved_positions
from fleetwire_consumers.toolkit.records import Advance, Batch, Partition, Position, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.errors import Unavailable, WrongCall
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import patiently
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics

log = get_logger(__name__)

_BATCH_RECORDS = 10_000
_LINGER_SECONDS = 0.25
_REVIEW_SECONDS = 0.5
_LULL_SECONDS = 5.0
_AIM_SECONDS = 3.0
_FETCH_TIME = timedelta(seconds=1)


class GlobalHub:
    """`database` is a SQLite file's path or a `postgresql://` URL.

    Processes on one PostgreSQL share the hubs in a consumer group: `group`, or else one that is
    named after the database's id.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        database: str,
        *,
        topics: Topics = DEFAULT_TOPICS,
        group: str | None = None,
        upkeep: UpkeepSettings | None = None,
    ) -> None:
        if topics.events_hub(topics.state("a")) or topics.state_hub(topics.events("a")):
            raise WrongCall("--events-prefix and --state-prefix would name the same topics")
        upkeep = upkeep or UpkeepSettings()
        if (ours := upkeep.alerts_topic) and (topics.events_hub(ours) or topics.state_hub(ours)):
            raise WrongCall(
                f"the alerts' topic {ours} would be taken for a hub's: see --alerts-topic"
            )
        kafka.resolve()  # wrong settings must not leave a new database behind
        self._kafka = kafka
        self._database = Database(database)
        self._topics = topics
        self._group = group
        self._upkeep = Upkeep(self._database, kafka, upkeep)
        self._reader: _Reader | None = None
        self._idle_because = "starting"

    def problems(self) -> list[str]:
        """Why it is not ready. A hub's own troubles are not among them."""
        reader = self._reader
        return reader.pump.problems() if reader else [self._idle_because]

    def run(self, stop: threading.Event) -> None:
        """Until stopped. Once both servers have answered, their faults are waited out."""
        with self._reading(stop, once=False) as reader, self._upkeep.running():
            reader.pump.run(stop, reader.review_when_due)

    def run_once(self, stop: threading.Event) -> None:
        """Catches up with what is there now, compares and repairs, then does the upkeep."""
        with self._reading(stop, once=True) as reader:
            reader.catch_up(stop)
            self._upkeep.caught_up = CaughtUp(reader.aimed_at, others=frozenset())
            self._upkeep.run_once(stop)

    @contextmanager
    def _reading(self, stop: threading.Event, *, once: bool) -> Iterator["_Reader"]:
        with closing(self._database), ending_frozen_copies(self._database):
            self._reader = reader = patiently(partial(self._connect, once), stop, once=once)
            try:
                yield reader
            finally:
                self._reader, self._idle_because = None, "stopped"
                reader.stream.close()

    def _connect(self, once: bool) -> "_Reader":
        try:
            tables.migrate(self._database)
            self._upkeep.prepare()
            group = None if once else self._group or self._own_group()
            reader = _Reader(self._kafka, self._database, self._topics, group, self._upkeep)
        except Unavailable as fault:
            self._idle_because = str(fault)
            raise
        log.info("reading the hubs", database=self._database.name, group=group)
        return reader

    def _own_group(self) -> str | None:
        if not self._database.is_postgres:
            return None
        with self._database.reading() as connection:
            return f"fleetwire-hub-{connection.scalar(sa.select(tables.identity))}"


class _Reader:
    """Pumps batches, and between them reviews the hubs whose state topics it reads."""

    def __init__(
        self,
        kafka: KafkaSettings,
        database: Database,
        topics: Topics,
        group: str | None,
        upkeep: Upkeep,
    ) -> None:
        self.aimed_at = datetime.now(UTC)
        """When the ends of the partitions were last noted."""
        self._aiming = False
        self._next_aim = 0.0
        self._upkeep = upkeep
        self._database = database
        self._topics = topics
        self._ingest = Ingest(topics)
        self._reached: dict[Partition, Position | None] = {}
        self._reviewed_at = 0.0
        self._records_since_review = 0
        expected = (topics.events("*"), topics.state("*"))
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

    def review_when_due(self) -> None:
        self._ingest.committed()
        if (seconds := time.monotonic() - self._reviewed_at) >= _REVIEW_SECONDS:
            self._upkeep.note_rate(self._records_since_review / seconds)
            self._review(repair=None)
            self._note_progress()
            self._reviewed_at, self._records_since_review = time.monotonic(), 0

    def catch_up(self, stop: threading.Event) -> None:
        """Each hub gets one repair, whatever its back-off says."""
        repaired: set[str] = set()
        settled: set[str] = set()
        deadline = None
        while not stop.is_set():
            self.aimed_at = datetime.now(UTC)
            self.pump.catch_up(stop)
            owned = self._state_partitions()
            settled |= {name for name, each in owned.items() if each in self.pump.at_end}
            taken = self._review(repair=owned.keys() - repaired)
            repaired |= {name for name, step in taken.items() if step is audit.Step.REPAIR}
            if replays := {name for name, step in taken.items() if step in audit.REPLAYS}:
                settled -= replays
                deadline = None
                continue
            # A hub that never pauses has no last heartbeat to compare at.
            deadline = deadline or time.monotonic() + _LULL_SECONDS
            if settled >= owned.keys() or time.monotonic() > deadline:
                return

    def _note_progress(self) -> None:
        """Tells the upkeep of a time up to which all is read, so that a backlog is never judged."""
        now = datetime.now(UTC)
        self._upkeep.behind = not self.stream.caught_up
        if not self._aiming:
            if time.monotonic() >= self._next_aim and not self.stream.problem:
                self._next_aim = time.monotonic() + _AIM_SECONDS
                with suppress(Unavailable):  # the stream reports it, if it lasts
                    self.stream.aim_at_the_present()
                    self.aimed_at, self._aiming = now, True
        # A partition seems to be at its end until the next fetch has come back.
        elif now - self.aimed_at > _FETCH_TIME and self.stream.reached_the_present:
            everyone = frozenset(filter(None, map(self._topics.state_hub, self.stream.topics)))
            others = everyone - self._state_partitions().keys()
            self._upkeep.caught_up, self._aiming = CaughtUp(self.aimed_at, others), False

    def _wanted(self, topic: str) -> bool:
        topics = self._topics
        return bool(topics.events_hub(topic) or topics.state_hub(topic) or topic == topics.shared)

    def _load(self, partitions: Collection[Partition]) -> Mapping[Partition, Position]:
        saved = saved_positions(self._database, CONSUMER)(partitions)
        self._reached.update({partition: saved.get(partition) for partition in partitions})
        return saved

    def _apply(self, connection: sa.Connection, batch: Batch) -> list[SetAside]:
        self._reached.update({each: advance.after for each, advance in batch.advances.items()})
        self._records_since_review += len(batch.records)
        return self._ingest.apply(connection, batch)

    def _state_partitions(self) -> dict[str, Partition]:
        return {
            name: partition
            for partition in self.stream.partitions
            if partition.number == 0 and (name := self._topics.state_hub(partition.topic))
        }

    def _review(self, repair: Collection[str] | None) -> dict[str, audit.Step]:
        """The last step taken for each hub. `repair` names those that may be, in place of time."""
        with self._database.reading() as connection:
            known = hubs.load_all(connection)
        metrics.describe(known)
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
            if next_step(hub) and (position := self._reached[partition]):
                with suppress(positions.Overtaken), self._database.writing() as connection:
                    # Another process may have taken the partition over, and be half-way through.
                    positions.advance(
                        connection, CONSUMER, {partition: Advance(position, position)}
                    )
                    hub = hubs.lock(connection, [hub.name], hubs.Lock.STATE)[hub.name]
                    while step := next_step(hub):
                        audit.take(connection, step, hub, self._topics)
                        taken[hub.name] = step
                    hubs.save(connection, hub)
        self._follow_saved_positions()
        return taken

    def _follow_saved_positions(self) -> None:
        """A repair, a hub's return or a restored database moves them, even on a quiet topic."""
        partitions = self.stream.partitions
        saved = saved_positions(self._database, CONSUMER)(partitions)
        self.stream.rewind([each for each in partitions if saved.get(each) != self._reached[each]])
