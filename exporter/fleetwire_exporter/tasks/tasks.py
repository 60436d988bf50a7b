"""A hub's tasks, as a session sees them. They have a thread, so that none can delay an event."""

import threading
from collections.abc import Callable, Iterator

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.result_outbox import ResultOutbox
from fleetwire_exporter.tasks.worker import TaskWorker

_CLOSE_SECONDS = 1.0


class Tasks:
    """Nothing is read or done before `follow` or `drain`."""

    def __init__(
        self,
        settings: ExportSettings,
        client: HubClient,
        hub_uid: str,
        ledger: Ledger,
        clock: BrokerClock,
        max_state_bytes: int,
        raise_if_cancelled: Callable[[], None],
    ) -> None:
        self._outbox = ResultOutbox(settings.hub, ledger, max_state_bytes, raise_if_cancelled)
        self._worker = TaskWorker(settings, client, hub_uid, ledger, self._outbox, clock)
        self._thread: threading.Thread | None = None
        self.relist_wanted = self._outbox.relist_wanted
        """Set by a resync. The session clears it."""

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def busy(self) -> bool:
        return self._worker.busy

    @property
    def has_acted(self) -> bool:
        return self._worker.has_acted

    @property
    def problem(self) -> str | None:
        return self._worker.problem

    def follow(self) -> None:
        """Carries out tasks as they come, until `pause`."""
        self._start(self._worker.follow)

    def drain(self) -> None:
        """Carries out those that wait, and is `running` until then."""
        self._start(self._worker.drain)

    def pause(self) -> None:
        """A task that has begun goes on."""
        self._worker.may_act = False

    def results(self, joins: Joins) -> Iterator[DiffResult]:
        """Advances the ledger, as the differ does. They belong in the next batch."""
        return self._outbox.results(joins)

    def note_commit(self) -> None:
        self._outbox.note_commit()

    def close(self) -> None:
        self._outbox.close()
        if self._thread is not None:
            self._thread.join(_CLOSE_SECONDS)

    def _start(self, work: Callable[[], None]) -> None:
        self._worker.may_act = True
        if self._thread is None:
            self._thread = threading.Thread(target=work, name="tasks", daemon=True)
            self._thread.start()
