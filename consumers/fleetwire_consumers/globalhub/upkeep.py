"""The work beside ingest: roll-ups, alerts, reports and pruning. Its faults never stop ingest."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.globalhub import folding, hubs, inventory, marks, metrics, retention
from fleetwire_consumers.globalhub.alerts import book, outbox
from fleetwire_consumers.globalhub.report import daily
from fleetwire_consumers.globalhub.settings import UpkeepSettings
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_ROUND_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_PRUNE_SECONDS = 3600.0
_BURST_RECORDS_A_SECOND = 2000
_BURST_OVER_SECONDS = 2.0
_PATIENCE_SECONDS = 30.0
"""How long one round of work waits for bursts to pass, in all."""


class CaughtUp(NamedTuple):
    """The database has all that Kafka held at this time, of the partitions that we read."""

    at: datetime
    others: frozenset[str]
    """The hubs whose state another process reads."""


class Upkeep:
    def __init__(self, database: Database, kafka: KafkaSettings, settings: UpkeepSettings) -> None:
        self.caught_up: CaughtUp | None = None
        """The readers set it. Alerts and reports are judged once for each."""
        self.behind = False
        """While a reader says so, the work here takes a small share of the time."""
        self._database = database
        self._kafka = kafka
        self._settings = settings
        self._judged: CaughtUp | None = None
        self._next_pruning = 0.0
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
    def running(self) -> Iterator[None]:
        done = threading.Event()
        jobs = {
            "roll-ups and alerts": partial(self._keep_up, done),
            "publishing alerts": self._send,
            "pruning": partial(self._prune, done),
            "the daily report": self._report,
        }
        threads = [
            threading.Thread(target=self._repeat, args=(name, job, done), name=name, daemon=True)
            for name, job in jobs.items()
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
        self._report()
        self._prune(stop, rest=False)

    def _repeat(self, name: str, job: Callable[[], None], done: threading.Event) -> None:
        while not done.wait(_ROUND_SECONDS if self._try(name, job) else _RETRY_SECONDS):
            pass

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

    def _keep_up(self, stop: threading.Event, rest: bool = True) -> None:
        caught_up = self.caught_up
        with self._database.reading() as connection:
            due = folding.is_due(connection)
        if due:
            with self._database.writing() as connection:
                backlog = folding.backlog(connection)
            self._in_steps(partial(folding.step, backlog=backlog), stop, rest)
        if caught_up and caught_up != self._judged and not stop.is_set():
            with self._database.writing() as connection:
                # A hub whose topic is gone is nobody's, and must still be found stale.
                known = {hub.name for hub in hubs.load_all(connection)}
                book.review(connection, known - caught_up.others, caught_up.at, self._settings)
            self._judged = caught_up
            with self._database.reading() as connection:
                metrics.describe_alerts(connection)

    def _send(self) -> None:
        if topic := self._settings.alerts_topic:
            outbox.send(self._database, self._kafka, topic)

    def _report(self) -> None:
        if self._settings.report_dir and self._judged:
            folder, zone = self._settings.report_dir, self._settings.timezone
            daily.write_missing(self._database, folder, zone, self._judged.at)

    def _prune(self, stop: threading.Event, rest: bool = True) -> None:
        if self._settings.retention and self._judged and time.monotonic() >= self._next_pruning:
            horizon = datetime.now(UTC) - self._settings.retention
            self._in_steps(partial(retention.step, horizon=horizon), stop, rest)
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS

    def _in_steps(
        self, step: Callable[[sa.Connection], bool], stop: threading.Event, rest: bool
    ) -> None:
        """The rest between steps is ingest's turn at the processor, and at SQLite's one lock."""
        patience = _PATIENCE_SECONDS if rest else 0
        while not stop.is_set():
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
