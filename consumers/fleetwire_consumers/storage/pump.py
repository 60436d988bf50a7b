"""Moves a stream into a database, so that each record takes effect exactly once."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence

import sqlalchemy as sa

from fleetwire_consumers.storage import chunks, dead_letters, offsets
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.decoding import report
from fleetwire_consumers.toolkit.records import Offset, Partition, RecordBatch, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_consumers.toolkit.stream.assignment import LoadOffsets
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.progress import Progress
from fleetwire_runtime.watchdog import watching

log = get_logger(__name__)

Apply = Callable[[sa.Connection, RecordBatch], Sequence[SetAside]]
"""Writes a batch's rows, and returns the records that can never be valid."""

_REPLAY_CHECK_SECONDS = 2.0
_BURST_RECORDS = 400


def saved_offsets(database: Database, consumer: str) -> LoadOffsets:
    def load(_: Collection[Partition]) -> Mapping[Partition, Offset]:
        with database.reading() as connection:
            return offsets.load(connection, consumer)

    return load


class Pump:
    """The stream's name is the consumer's name in the database.

    `on_rollback` is called when a batch that `apply` may have seen was not committed, or
    perhaps not: whatever it keeps in memory must then be loaded again.
    After a large batch, the next may take `linger` seconds to fill up to `limit` records.
    """

    def __init__(
        self,
        stream: Stream,
        database: Database,
        apply: Apply,
        on_rollback: Callable[[], None] = lambda: None,
        *,
        limit: int = 2000,
        linger: float = 0,
    ) -> None:
        self._limit = limit
        self._linger = linger
        self._in_a_burst = False
        self._stream = stream
        self._database = database
        self._apply = apply
        self._on_rollback = on_rollback
        self._fault: str | None = None
        self._next_replay_check = 0.0
        self._progress = Progress("catching up", "records")
        self.at_end: Collection[Partition] = ()
        """The partitions that the last step left committed up to their last record."""

    def problems(self) -> list[str]:
        return [problem for problem in (self._fault, self._stream.problem) if problem]

    def run(
        self,
        stop: threading.Event,
        between: Callable[[], None] = lambda: None,
        loop: str = "the reader",
    ) -> None:
        """Until stopped, waiting out faults. `between` runs after each batch, even an empty one.

        `loop` is what the probes call it, should it get stuck.
        """
        backoff = Backoff()
        with watching(loop, self.servers_answer) as watch:
            while not stop.is_set():
                try:
                    self.step()
                    between()
                except Unavailable as fault:
                    if str(fault) != self._fault:
                        log.warning("waiting to try again", cause=str(fault))
                    self._fault = str(fault)
                    metrics.RETRIES.labels(self._stream.name, "unavailable").inc()
                    stop.wait(backoff.next())
                else:
                    self._fault = None
                    backoff.reset()
                watch.beat()

    def servers_answer(self) -> bool:
        return self._stream.problem is None and self._database.answers()

    def catch_up(self, stop: threading.Event) -> None:
        """Up to what is there now, or to the stream's `obstacle`. A fault is raised."""
        self._stream.snapshot_end_offsets()
        while not stop.is_set():
            self.step(timeout=0.1)
            if self._stream.problem:
                raise Unavailable(self._stream.problem)
            if self._stream.reached_snapshot or self._stream.obstacle:
                return

    def step(self, timeout: float = 0.25) -> None:
        self.at_end = ()
        self._replay_dead_letters()
        batch = self._stream.poll(timeout, self._limit, self._linger if self._in_a_burst else 0)
        self._in_a_burst = len(batch.records) >= _BURST_RECORDS
        if not batch.advances or self._commit(lambda _: batch):
            self.at_end = batch.at_end
            self._progress.advance(len(batch.records))
            if self._stream.caught_up:
                self._progress.finish()

    def _replay_dead_letters(self) -> None:
        if time.monotonic() < self._next_replay_check:
            return
        name = self._stream.name
        while True:
            with self._database.reading() as connection:
                if not dead_letters.replay_is_due(connection, name):
                    break
            self._commit(self._take_dead_letters)
        self._next_replay_check = time.monotonic() + _REPLAY_CHECK_SECONDS

    def _take_dead_letters(self, connection: sa.Connection) -> RecordBatch:
        records = dead_letters.take_for_replay(connection, self._stream.name)
        return RecordBatch(self._stream.transcoder.as_json(list(records)), replayed=True)

    def _commit(self, take: Callable[[sa.Connection], RecordBatch]) -> bool:
        name = self._stream.name
        try:
            # One transaction: a crash anywhere in here leaves neither the rows nor the offsets.
            with self._database.writing() as connection:
                batch = take(connection)
                offsets.advance(connection, name, batch.advances)
                batch, set_aside = chunks.join(connection, name, batch)
                set_aside += self._apply(connection, batch)
                dead_letters.keep(connection, name, set_aside)
        except (offsets.Overtaken, Unavailable) as error:
            self._stream.rewind()
            self._on_rollback()
            if isinstance(error, Unavailable):
                raise
            metrics.RETRIES.labels(name, "overtaken").inc()
            return False
        for aside in set_aside:
            report(aside, name)
        return True
