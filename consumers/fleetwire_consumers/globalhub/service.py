"""The global hub: every hub's topics, into one database."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.ingest.readers import Readers
from fleetwire_consumers.globalhub.jobs.scheduler import Scheduler
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage.bulk.postgres import ending_frozen_copies
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Unavailable, UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import retry_until_up
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics

log = get_logger(__name__)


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
        jobs: JobSettings | None = None,
    ) -> None:
        if topics.events_hub(topics.state("a")) or topics.state_hub(topics.events("a")):
            raise UsageError("--events-prefix and --state-prefix would name the same topics")
        jobs = jobs or JobSettings()
        for flag, ours in (("alerts", jobs.alerts_topic), ("fleet", jobs.fleet_topic)):
            if ours and (topics.events_hub(ours) or topics.state_hub(ours)):
                raise UsageError(f"the topic {ours} would be taken for a hub's: see --{flag}-topic")
        kafka.resolve()  # wrong settings must not leave a new database behind
        self._kafka = kafka
        self._database = Database(database)
        self._topics = topics
        self._group = group
        self._scheduler = Scheduler(self._database, kafka, jobs, topics)
        self._readers: Readers | None = None
        self._idle_because = "starting"

    def problems(self) -> list[str]:
        """Why it is not ready. A hub's own troubles are not among them."""
        readers = self._readers
        return readers.problems() if readers else [self._idle_because]

    def run(self, stop: threading.Event, on_start: Callable[[], None] = lambda: None) -> None:
        """Until stopped. Once both servers have answered, their faults are waited out.

        `on_start` is called once it is reading: not by a run that its settings or rights end.
        """
        with (
            self._reading(stop, once=False) as readers,
            self._scheduler.running(readers.kafka_answers),
        ):
            readers.run(stop, on_start)

    def run_once(self, stop: threading.Event, on_start: Callable[[], None] = lambda: None) -> None:
        """Catches up with what is there now, compares and repairs, then runs each job once.

        A partition that cannot be read is an error only after that, so the other hubs are served.
        """
        with self._reading(stop, once=True) as readers:
            obstacle = readers.catch_up(stop)
            self._scheduler.run_once(stop)
            if obstacle:
                raise Unavailable(obstacle)
            if not stop.is_set():
                on_start()

    @contextmanager
    def _reading(self, stop: threading.Event, *, once: bool) -> Iterator[Readers]:
        with closing(self._database), ending_frozen_copies(self._database):
            self._readers = readers = retry_until_up(partial(self._connect, once), stop, once=once)
            try:
                yield readers
            finally:
                self._readers, self._idle_because = None, "stopped"
                readers.close()

    def _connect(self, once: bool) -> Readers:
        try:
            tables.migrate(self._database)
            self._scheduler.prepare()
            group = None if once else self._group or self._own_group()
            readers = Readers(
                self._kafka, self._database, self._topics, group, self._scheduler.ingest
            )
        except Unavailable as fault:
            self._idle_because = str(fault)
            raise
        log.info("reading the hubs", database=self._database.name, group=group)
        return readers

    def _own_group(self) -> str | None:
        if not self._database.is_postgres:
            return None
        with self._database.reading() as connection:
            return f"fleetwire-hub-{connection.scalar(sa.select(tables.identity))}"
