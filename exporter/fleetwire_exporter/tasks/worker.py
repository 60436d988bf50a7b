"""Reads the tasks topic, and works through what is due."""

import time
from contextlib import closing, suppress

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.executor import Executor
from fleetwire_exporter.tasks.one_offs import OneOffs
from fleetwire_exporter.tasks.reader import LOOK_SECONDS, Reopen, TaskReader
from fleetwire_exporter.tasks.result_outbox import NoLongerLeading, ResultOutbox
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_exporter.tasks.work_queue import WorkQueue
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_TICK_SECONDS = 0.1
_LOOK_UP_SECONDS = 1.0
"""How long it works through a backlog before it reads on: a cancel may have come."""
_TIDY_EVERY_SECONDS = 10.0
_TIDY_AGAIN_AFTER_FAULT_SECONDS = 3600.0
_MOST_AT_ONCE = 50_000  # a producer queues twice as many
_DRAIN_PATIENCE_SECONDS = 2.0
"""A task that must wait longer than this for its next try is left to the next run."""


class TaskWorker:
    """`follow` and `drain` run in the tasks' thread. The exporter's reads and sets the flags."""

    def __init__(
        self,
        settings: ExportSettings,
        client: HubClient,
        hub_uid: str,
        ledger: Ledger,
        outbox: ResultOutbox,
        clock: BrokerClock,
    ) -> None:
        self._settings = settings
        self._client = client
        self._hub_uid = hub_uid
        self._outbox = outbox
        self._clock = clock
        store = ResultStore(outbox, ledger, clock)
        self._queue = WorkQueue(store)
        self._one_offs = OneOffs()
        self._executor = Executor(
            settings.allow_tasks, client, outbox, store, self._queue, clock, ledger.lost_at
        )
        self._tidy_at = 0.0
        self.may_act = False
        self.busy = False
        self.has_acted = False
        self.problem: str | None = None

    def follow(self) -> None:
        """Until the outbox is closed."""
        backoff = Backoff(longest=LOOK_SECONDS)
        while not self._outbox.closed.is_set():
            try:
                with suppress(Reopen), closing(TaskReader(self._settings)) as reader:
                    while self._catch_up(reader):
                        if not self._work(reader):
                            self._outbox.closed.wait(1.0)
                        self.problem = None
            except NoLongerLeading:
                return
            except Exception as error:
                if self._note_problem(error):
                    log.warning("tasks are held up; events go on", cause=_cause(error))
            self._outbox.closed.wait(backoff.next())

    def drain(self) -> None:
        """Until no task is due soon, or the first fault."""
        backoff = Backoff(longest=LOOK_SECONDS)
        try:
            while not self._outbox.closed.is_set():
                with suppress(Reopen), closing(TaskReader(self._settings)) as reader:
                    while self._catch_up(reader):
                        if not self._work(reader):
                            raise Failure(f"the hub at {self._client.address} no longer answers")
                        if not self._queue.has_due_within(_DRAIN_PATIENCE_SECONDS):
                            return
                self._outbox.closed.wait(backoff.next())
        except NoLongerLeading:
            return
        except Exception as error:
            self._note_problem(error)

    def _catch_up(self, reader: TaskReader) -> bool:
        """Reads to the end, as a later record may replace an earlier one. False if closed first."""
        while not self._outbox.closed.is_set():
            for record in reader.read(_TICK_SECONDS):
                self._queue.take(record)
                self._one_offs.note(record)
            if reader.caught_up:
                return True
        return False

    def _work(self, reader: TaskReader) -> bool:
        """False if the hub does not answer."""
        began = time.monotonic()
        for entry in filter(self._queue.is_waiting, self._queue.due()):
            if not self.may_act or time.monotonic() - began > _LOOK_UP_SECONDS:
                return True
            if not self._hub_answers():
                return False
            self.busy, self.has_acted = True, bool(self._settings.allow_tasks)
            try:
                self._executor.execute(entry)
            finally:
                self.busy = False
        if self.may_act and time.monotonic() >= self._tidy_at:
            self._tidy(reader)
        return True

    def _tidy(self, reader: TaskReader) -> None:
        self._tidy_at = time.monotonic() + _TIDY_EVERY_SECONDS
        self._queue.forget_old()
        if spent := self._one_offs.spent(self._clock.now(), self._queue.waiting)[:_MOST_AT_ONCE]:
            self._outbox.wait_until_committed()
            try:
                reader.delete(spent)
                self._one_offs.drop(spent)
            except Unavailable as error:
                self._tidy_at += _TIDY_AGAIN_AFTER_FAULT_SECONDS
                if self._settings.allow_tasks:
                    log.warning("expired tasks stay in their topic", cause=str(error))

    def _hub_answers(self) -> bool:
        """While it does not, or another cluster is at its address, all tasks wait in order."""
        self._outbox.check_authority()
        with suppress(HubError):
            if not self._settings.allow_tasks or self._client.identity() == self._hub_uid:
                return True
        return False

    def _note_problem(self, error: Exception) -> bool:
        """Whether it is news. With tasks off, the topic is read only as a courtesy."""
        problem = f"tasks: {_cause(error)}"
        if not self._settings.allow_tasks or problem == self.problem:
            return False
        self.problem = problem
        return True


def _cause(error: Exception) -> str:
    """Any but our own may quote an object."""
    return str(error) if isinstance(error, Failure) else type(error).__name__
