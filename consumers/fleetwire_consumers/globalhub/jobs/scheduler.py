"""The work beside ingest: roll-ups, alerts, tasks, reports, pruning. No fault here stops it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.alerts import outbox
from fleetwire_consumers.globalhub.alerts.rounds import Rounds
from fleetwire_consumers.globalhub.db import hubs, marks
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest import inventory
from fleetwire_consumers.globalhub.jobs import retention, rollups
from fleetwire_consumers.globalhub.jobs.sent_tasks import SentTasks
from fleetwire_consumers.globalhub.report import daily
from fleetwire_consumers.globalhub.settings import UpkeepSettings
from fleetwire_consumers.storage import expiry
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.watchdog import watching
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics

log = get_logger(__name__)

_ROUND_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_JUDGE_SECONDS = 2.0
_STUCK_SECONDS = 60.0
"""Longer than a job waits for Kafka, which must not make the dashboard unready."""
_PRUNE_SECONDS = 3600.0
_BURST_RECORDS_A_SECOND = 2000
_BURST_OVER_SECONDS = 2.0
_PATIENCE_SECONDS = 30.0
"""How long one round of work waits for bursts to pass, in all."""


Beat = Callable[[], None]
"""Tells the watchdog that a long job is moving."""


class Upkeep:
    def __init__(
        self,
        database: Database,
        kafka: KafkaSettings,
        settings: UpkeepSettings,
        topics: Topics = DEFAULT_TOPICS,
    ) -> None:
        self.caught_up: IngestProgress | None = None
        """The readers set it."""
        self.behind = False
        """While a reader says so, the work here takes a small share of the time."""
        self._database = database
        self._kafka = kafka
        self._settings = settings
        self._rounds = Rounds(database, settings)
        self._sent_tasks = SentTasks(database, kafka, topics)
        self._judged: IngestProgress | None = None
        self._next_judging = self._next_pruning = 0.0
        self._burst_until = 0.0
        self._faults: dict[str, str] = {}

    def note_rate(self, records_a_second: float) -> None:
        """Of ingest. A burst of it has the processor to itself for a while."""
        if records_a_second >= _BURST_RECORDS_A_SECOND:
            self._burst_until = time.monotonic() + _BURST_OVER_SECONDS

    def prepare(self) -> None:
        """Before ingest starts."""
        with self._database.writing() as connection:
            marks.take_turn(connection)
            marks.write(connection, marks.OVERDUE, self._settings.overdue.texts)
            names = marks.take_all(connection, marks.DERIVE)
            for hub in hubs.lock(connection, names, hubs.Lock.STATE).values():
                inventory.derive(connection, hub)

    @contextmanager
    def running(self, kafka_answers: Callable[[], bool]) -> Iterator[None]:
        done = threading.Event()
        jobs: dict[str, Callable[[Beat], None]] = {
            "roll-ups and alerts": partial(self._keep_up, done),
            "publishing alerts": lambda _: self._send(),
            "reading tasks": lambda _: self._sent_tasks.keep_up(),
            "pruning": partial(self._prune, done),
            "the daily report": lambda _: self._report(),
        }

        def servers_answer() -> bool:
            return kafka_answers() and self._database.answers()

        def repeat(name: str) -> None:
            with watching(f'the job "{name}"', servers_answer, _STUCK_SECONDS) as watch:
                job = partial(jobs[name], watch.beat)
                while not done.wait(_ROUND_SECONDS if self._try(name, job) else _RETRY_SECONDS):
                    watch.beat()
            if name == "reading tasks":  # here, since no other thread may use its clients
                self._sent_tasks.close()

        threads = [
            threading.Thread(target=repeat, args=[name], name=name, daemon=True) for name in jobs
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            for thread in threads:
                thread.join(_RETRY_SECONDS)

    def run_once(self, stop: threading.Event) -> None:
        self._keep_up(stop, rest=False)
        self._try("publishing alerts", self._send)
        self._try("reading tasks", partial(self._sent_tasks.catch_up, stop))
        self._report()
        self._prune(stop, rest=False)

    def _try(self, name: str, job: Callable[[], None]) -> bool:
        try:
            job()
        except Exception as fault:  # a thread that died would end this work for good, unseen
            metrics.UPKEEP_FAULTS.labels(name).inc()
            if str(fault) != self._faults.get(name):
                unforeseen = not isinstance(fault, Failure)
                log.warning(f"{name} must wait", cause=str(fault), exc_info=unforeseen)
            self._faults[name] = str(fault)
            return False
        self._faults.pop(name, None)
        return True

    def _keep_up(self, stop: threading.Event, beat: Beat = lambda: None, rest: bool = True) -> None:
        caught_up = self.caught_up
        with self._database.reading() as connection:
            due = rollups.is_due(connection)
        if due:
            with self._database.writing() as connection:
                backlog = rollups.backlog(connection)
            self._in_steps(partial(rollups.step, backlog=backlog), stop, beat, rest)
        is_news = caught_up != self._judged and time.monotonic() >= self._next_judging
        if caught_up and is_news and not stop.is_set():
            self._rounds.make(caught_up, last=not rest)
            self._judged = caught_up
            self._next_judging = time.monotonic() + (_JUDGE_SECONDS if rest else 0)

    def _send(self) -> None:
        if topic := self._settings.alerts_topic:
            outbox.send(self._database, self._kafka, topic)

    def _report(self) -> None:
        """It is written once, so it waits for every hub."""
        if self._settings.report_dir and self._judged and (until := self._judged.everywhere):
            folder, zone = self._settings.report_dir, self._settings.timezone
            daily.write_missing(self._database, folder, zone, until)

    def _prune(self, stop: threading.Event, beat: Beat = lambda: None, rest: bool = True) -> None:
        is_due = time.monotonic() >= self._next_pruning
        if self._settings.retention and is_due and self._judged and self._judged.where_readable:
            horizon = datetime.now(UTC) - self._settings.retention
            expiry.expire(self._database, CONSUMER, horizon)
            self._in_steps(partial(retention.step, horizon=horizon), stop, beat, rest)
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS

    def _in_steps(
        self, step: Callable[[sa.Connection], bool], stop: threading.Event, beat: Beat, rest: bool
    ) -> None:
        """The rest between steps is ingest's turn at the processor, and at SQLite's one lock."""
        patience = _PATIENCE_SECONDS if rest else 0
        while not stop.is_set():
            beat()
            if patience > 0 and time.monotonic() < self._burst_until:
                stop.wait(_ROUND_SECONDS)
                patience -= _ROUND_SECONDS
                continue
            with self._database.writing() as connection:
                began = time.monotonic()
                if not step(connection):
                    return
            if rest:
                stop.wait((time.monotonic() - began) * (4 if self.behind else 0.5))
