"""Works through a hub's tasks in a thread of its own, so that none can delay an event."""

import threading
import time
from contextlib import closing, suppress

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.executor import Executor
from fleetwire_exporter.tasks.leftovers import Leftovers
from fleetwire_exporter.tasks.reader import LOOK_SECONDS, Reopen, TaskReader
from fleetwire_exporter.tasks.result_outbox import NoLongerLeading, ResultOutbox
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_exporter.tasks.work_queue import WorkQueue
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_TICK_SECONDS = 0.1
_CLOSE_SECONDS = 1.0
_LOOK_UP_SECONDS = 1.0
"""How long it works through a backlog before it reads on: a cancel may have come."""
_TIDY_EVERY_SECONDS = 10.0
_TIDY_AGAIN_AFTER_FAULT_SECONDS = 3600.0
_MOST_AT_ONCE = 50_000  # a producer queues twice as many
_ONCE_PATIENCE_SECONDS = 2.0
"""Under `once`, a task that must wait longer than this for its next try is left to the next run."""


class Tasks:
    """Its methods are for the exporter's thread."""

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
        self._leftovers = Leftovers()
        self._executor = Executor(
            settings.allow_tasks, client, outbox, store, self._queue, clock, ledger.lost_at
        )
        self._thread = threading.Thread(target=self._run, name="tasks", daemon=True)
        self._may_act = False
        self._tidy_at = 0.0
        self.busy = False
        self.has_acted = False
        self.problem: str | None = None

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def let_act(self, may_act: bool) -> None:
        self._may_act = may_act
        settings = self._settings
        # A run that only settles a restore must not refuse what the service would carry out.
        settles = settings.once and (settings.rebaseline or settings.accept_deletes)
        stands_in = settings.go is not None  # for a Go agent, which has no such topic
        takes_tasks = not stands_in and (settings.allow_tasks or not settles)
        if may_act and takes_tasks and self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._outbox.close()
        if self.running:
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        backoff = Backoff(longest=LOOK_SECONDS)
        while not self._outbox.closed.is_set():
            try:
                with suppress(Reopen), closing(TaskReader(self._settings)) as reader:
                    self._follow(reader)
                    return
            except NoLongerLeading:
                return
            except Exception as error:
                self._complain(str(error) if isinstance(error, Failure) else type(error).__name__)
                if self._settings.once:
                    return
            self._outbox.closed.wait(backoff.next())

    def _follow(self, reader: TaskReader) -> None:
        wait = 0.0
        while not self._outbox.closed.is_set():
            for record in reader.read(wait):
                self._queue.take(record)
                self._leftovers.note(record)
            wait = _TICK_SECONDS
            if not reader.caught_up:
                continue  # a later record may replace one that we have read
            if self._may_act:
                self._work(reader)
            self.problem = None
            soon = time.monotonic() + _ONCE_PATIENCE_SECONDS
            if self._settings.once and all(e.due > soon for e in self._queue.waiting.values()):
                return

    def _work(self, reader: TaskReader) -> None:
        began = time.monotonic()
        for entry in filter(self._queue.is_waiting, self._queue.due()):
            if time.monotonic() - began > _LOOK_UP_SECONDS:
                return
            if not (self._may_act and self._hub_answers()):
                return
            self.busy, self.has_acted = True, bool(self._settings.allow_tasks)
            try:
                self._executor.execute(entry)
            finally:
                self.busy = False
        if time.monotonic() >= self._tidy_at:
            self._tidy(reader)

    def _tidy(self, reader: TaskReader) -> None:
        self._tidy_at = time.monotonic() + _TIDY_EVERY_SECONDS
        self._queue.forget_old()
        if spent := self._leftovers.spent(self._clock.now(), self._queue.waiting)[:_MOST_AT_ONCE]:
            self._outbox.wait_until_committed()
            try:
                reader.delete(spent)
                self._leftovers.drop(spent)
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
        if self._settings.once:
            raise Failure(f"the hub at {self._client.address} no longer answers")
        self._outbox.closed.wait(1.0)
        return False

    def _complain(self, cause: str) -> None:
        """With tasks off, the topic is read only as a courtesy."""
        if self._settings.allow_tasks and self.problem != f"tasks: {cause}":
            self.problem = f"tasks: {cause}"
            if not self._settings.once:
                log.warning("tasks are held up; events go on", cause=cause)
