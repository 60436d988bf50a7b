"""The work beside ingest: roll-ups, our own events, tasks, reports, pruning. No fault stops it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.alerts.evaluator import AlertEvaluator
from fleetwire_consumers.globalhub.db import hubs, kv_store, locks
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest import inventory
from fleetwire_consumers.globalhub.ingest.status import IngestStatus
from fleetwire_consumers.globalhub.jobs import (
    cluster_history,
    fleet_events,
    fleet_view,
    outbox,
    retention,
    rollups,
)
from fleetwire_consumers.globalhub.jobs.alertmanager.sender import AlertmanagerSender
from fleetwire_consumers.globalhub.jobs.sent_tasks import SentTasks
from fleetwire_consumers.globalhub.report import daily
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import expiry
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.storage.server_run import server_run
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.threads import in_background
from fleetwire_runtime.watchdog import watching
from fleetwire_schemas.alerts import AlertEvent
from fleetwire_schemas.fleet import FleetEvent
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics

log = get_logger(__name__)

_TASKS = "reading tasks"

_ROUND_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_REVIEW_SECONDS = 2.0
_STUCK_SECONDS = 60.0
"""Longer than a job waits for Kafka, which must not make the dashboard unready."""
_PRUNE_SECONDS = 3600.0
_PATIENCE_SECONDS = 30.0
"""How long one round of work waits for bursts to pass, in all."""


Beat = Callable[[], None]
"""Tells the watchdog that a long job is moving."""
Step = Callable[[sa.Connection], bool]
"""One short transaction of a long job. It says whether to go on."""


class PeriodicJob(NamedTuple):
    name: str
    """For the log, the probes and the metric of faults."""
    run: Callable[[Beat], None]
    close: Callable[[], None] = lambda: None
    """Called in the job's own thread, since no other may use its clients."""


def _unwatched(job: Callable[[], None]) -> Callable[[Beat], None]:
    """For one that is short, and needs no beat."""
    return lambda _: job()


class Scheduler:
    def __init__(
        self,
        database: Database,
        kafka: KafkaSettings,
        settings: JobSettings,
        topics: Topics = DEFAULT_TOPICS,
    ) -> None:
        self.ingest = IngestStatus()
        """For the readers to keep up to date."""
        self._database = database
        self._kafka = kafka
        self._settings = settings
        self._alert_evaluator = AlertEvaluator(database, settings)
        self._sent_tasks = SentTasks(database, kafka, topics)
        self._outboxes = {
            name: partial(outbox.send, database, kafka, model, topic)
            for name, model, topic in (
                ("publishing alerts", AlertEvent, settings.alerts_topic),
                ("publishing the fleet's events", FleetEvent, settings.fleet_topic),
            )
            if topic
        }
        self._alertmanagers = {
            f"alerting {each.url}": AlertmanagerSender(database, each).keep_up
            for each in settings.alertmanagers
        }
        self._reviewed: IngestProgress | None = None
        self._next_review = self._next_pruning = 0.0
        self._faults: dict[str, str] = {}

    def prepare(self) -> None:
        """Before ingest starts."""
        with self._database.writing() as connection:
            locks.lock_jobs(connection)
            kv_store.write(connection, kv_store.OVERDUE, self._settings.overdue.texts)
            names = kv_store.take_all(connection, kv_store.DERIVE)
            for hub in hubs.lock(connection, names, hubs.Lock.STATE).values():
                inventory.derive(connection, hub)
            if kv_store.take_all(connection, kv_store.PAST_STAYS):
                cluster_history.take(connection, sa.true())

    @contextmanager
    def running(self, kafka_answers: Callable[[], bool]) -> Iterator[None]:
        done = threading.Event()
        jobs = [
            PeriodicJob("roll-ups and alerts", partial(self._roll_up_and_alert, done)),
            *(PeriodicJob(name, _unwatched(send)) for name, send in self._outboxes.items()),
            *(PeriodicJob(name, send) for name, send in self._alertmanagers.items()),
            PeriodicJob(_TASKS, _unwatched(self._sent_tasks.keep_up), self._sent_tasks.close),
            PeriodicJob("pruning", partial(self._prune, done)),
            PeriodicJob("the daily report", _unwatched(self._report)),
        ]

        def servers_answer() -> bool:
            return kafka_answers() and self._database.answers()

        def repeat(job: PeriodicJob) -> None:
            with watching(f'the job "{job.name}"', servers_answer, _STUCK_SECONDS) as watch:
                run = partial(job.run, watch.beat)
                while not done.wait(_ROUND_SECONDS if self._try(job.name, run) else _RETRY_SECONDS):
                    watch.beat()
            job.close()

        with in_background({job.name: partial(repeat, job) for job in jobs}, done, _RETRY_SECONDS):
            yield

    def run_once(self, stop: threading.Event) -> None:
        self._roll_up_and_alert(stop, rest=False)
        for name, send in self._outboxes.items():
            self._try(name, send)
        for name, keep_up in self._alertmanagers.items():
            self._try(name, keep_up)
        self._try(_TASKS, partial(self._sent_tasks.catch_up, stop))
        self._report()
        self._prune(stop, rest=False)

    def _try(self, name: str, job: Callable[[], None]) -> bool:
        try:
            job()
        except Exception as fault:  # a thread that died would end this work for good, unseen
            metrics.JOB_FAULTS.labels(name).inc()
            if str(fault) != self._faults.get(name):
                unforeseen = not isinstance(fault, Failure)
                log.warning(f"{name} must wait", cause=str(fault), exc_info=unforeseen)
            self._faults[name] = str(fault)
            return False
        self._faults.pop(name, None)
        return True

    def _roll_up_and_alert(
        self, stop: threading.Event, beat: Beat = lambda: None, rest: bool = True
    ) -> None:
        with self._database.reading() as connection:
            due, run = rollups.is_due(connection), server_run(connection)
        progress = self.ingest.progress and self.ingest.progress.on(run)
        self._reviewed = self._reviewed and self._reviewed.on(run)
        is_time = time.monotonic() >= self._next_review
        is_news = is_time and progress != self._reviewed
        steps: list[Step] = []
        if due:
            with self._database.writing() as connection:
                steps.append(partial(rollups.step, pending=rollups.pending(connection)))
        if progress and is_news:
            with self._database.writing() as connection:
                if fleet := fleet_view.look(connection, progress, self._settings, last=not rest):
                    steps.append(partial(fleet_events.step, fleet=fleet, settings=self._settings))
        self._in_steps(steps, stop, beat, rest)
        if is_time and not stop.is_set():
            began = time.monotonic()
            self._alert_evaluator.evaluate(progress if is_news else None, last=not rest)
            self._reviewed = progress or self._reviewed
            pause = max(_REVIEW_SECONDS, 2 * (time.monotonic() - began))
            self._next_review = time.monotonic() + (min(pause, _RETRY_SECONDS) if rest else 0)

    def _report(self) -> None:
        """It is written once, so it waits for every hub."""
        if self._settings.report_dir and self._reviewed and (until := self._reviewed.everywhere):
            folder, zone = self._settings.report_dir, self._settings.timezone
            daily.write_missing(self._database, folder, zone, until)

    def _prune(self, stop: threading.Event, beat: Beat = lambda: None, rest: bool = True) -> None:
        is_due = time.monotonic() >= self._next_pruning
        if self._settings.retention and is_due and self._reviewed and self._reviewed.where_readable:
            horizon = datetime.now(UTC) - self._settings.retention
            expiry.expire(self._database, CONSUMER, horizon)
            self._in_steps([partial(retention.step, horizon=horizon)], stop, beat, rest)
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS

    def _in_steps(self, steps: list[Step], stop: threading.Event, beat: Beat, rest: bool) -> None:
        """Takes each of the steps in turn, for as long as it has work.

        The rest between is ingest's turn at the processor, and at SQLite's one lock.
        It is longer while ingest is behind, and a burst has the processor to itself for a while.
        """
        patience = _PATIENCE_SECONDS if rest else 0
        while steps and not stop.is_set():
            beat()
            if patience > 0 and self.ingest.in_a_burst:
                stop.wait(_ROUND_SECONDS)
                patience -= _ROUND_SECONDS
                continue
            with self._database.writing() as connection:
                began = time.monotonic()
                steps = steps if steps[0](connection) else steps[1:]
            if rest and steps:
                stop.wait((time.monotonic() - began) * (4 if self.ingest.behind else 0.5))
