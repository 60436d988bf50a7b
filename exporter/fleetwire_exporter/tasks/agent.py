"""Works through a hub's tasks in a thread of its own, so that none can delay an event."""

import threading
import time
from contextlib import closing, suppress

from fleetwire_exporter.hub.client import HubClient, HubError
from fleetwire_exporter.ledger import Ledger
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.agenda import Agenda
from fleetwire_exporter.tasks.book import Book
from fleetwire_exporter.tasks.desk import Desk, Dismissed
from fleetwire_exporter.tasks.feed import LOOK_SECONDS, Feed, Reopen
from fleetwire_exporter.tasks.performer import Performer
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_TICK_SECONDS = 0.1
_CLOSE_SECONDS = 1.0
_FORGET_EVERY_SECONDS = 3600.0
_ONCE_PATIENCE_SECONDS = 2.0
"""Under `once`, a task that must wait longer than this for its next try is left to the next run."""


class Agent:
    """Its methods are for the exporter's thread."""

    def __init__(
        self, settings: ExportSettings, client: HubClient, hub_uid: str, ledger: Ledger, desk: Desk
    ) -> None:
        self._settings = settings
        self._client = client
        self._hub_uid = hub_uid
        self._desk = desk
        self._book = Book(desk.stored(), ledger.epoch, desk.report)
        self._agenda = Agenda(self._book)
        self._performer = Performer(
            settings.allow_tasks, client, desk, self._book, self._agenda, ledger.lost_at
        )
        self._thread = threading.Thread(target=self._run, name="tasks", daemon=True)
        self._may_act = False
        self._forgot_at = -_FORGET_EVERY_SECONDS
        self.busy = False
        self.has_acted = False
        self.problem: str | None = None

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def let_act(self, may_act: bool) -> None:
        self._may_act = may_act
        takes_tasks = self._settings.dialect is None  # a Go agent's stand-in has no such topic
        if may_act and takes_tasks and self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._desk.close()
        if self.running:
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        backoff = Backoff(longest=LOOK_SECONDS)
        while not self._desk.closed.is_set():
            try:
                with suppress(Reopen), closing(Feed(self._settings)) as feed:
                    self._follow(feed)
                    return
            except Dismissed:
                return
            except Exception as error:
                self._complain(str(error) if isinstance(error, Failure) else type(error).__name__)
                if self._settings.once:
                    return
            self._desk.closed.wait(backoff.next())

    def _follow(self, feed: Feed) -> None:
        wait = 0.0
        while not self._desk.closed.is_set():
            for received in feed.read(wait):
                self._agenda.take(received)
            wait = _TICK_SECONDS
            if not feed.caught_up:
                continue  # a later record may replace one that we have read
            if self._may_act:
                self._work()
            self.problem = None
            soon = time.monotonic() + _ONCE_PATIENCE_SECONDS
            if self._settings.once and all(e.due > soon for e in self._agenda.waiting.values()):
                return

    def _work(self) -> None:
        if time.monotonic() - self._forgot_at >= _FORGET_EVERY_SECONDS:
            self._forgot_at = time.monotonic()
            self._book.forget_old()
        for entry in self._agenda.due():
            if not (self._may_act and self._hub_answers()):
                return
            self.busy, self.has_acted = True, bool(self._settings.allow_tasks)
            try:
                self._performer.perform(entry)
            finally:
                self.busy = False

    def _hub_answers(self) -> bool:
        """While it does not, or another cluster is at its address, all tasks wait in order."""
        self._desk.check_authority()
        with suppress(HubError):
            if not self._settings.allow_tasks or self._client.identity() == self._hub_uid:
                return True
        if self._settings.once:
            raise Failure(f"the hub at {self._client.address} no longer answers")
        self._desk.closed.wait(1.0)
        return False

    def _complain(self, cause: str) -> None:
        """With tasks off, the topic is read only as a courtesy."""
        if self._settings.allow_tasks and self.problem != f"tasks: {cause}":
            self.problem = f"tasks: {cause}"
            if not self._settings.once:
                log.warning("tasks are held up; events go on", cause=cause)
