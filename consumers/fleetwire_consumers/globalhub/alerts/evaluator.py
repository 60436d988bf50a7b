"""Evaluates each hub's alerts as of the time up to which that hub has been read."""

from dataclasses import replace
from datetime import UTC, datetime

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.alerts.reconcile import reconcile
from fleetwire_consumers.globalhub.db import hubs, tables
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage.database import Database

_NEVER = datetime.min.replace(tzinfo=UTC)


class AlertEvaluator:
    def __init__(self, database: Database, settings: JobSettings) -> None:
        self._database = database
        self._settings = settings
        self._evaluated_at: dict[str, datetime] = {}
        self._back_at: dict[str, datetime] = {}

    def evaluate(self, progress: IngestProgress | None, *, last: bool = False) -> None:
        """With no `progress`, only what waits for no hub: actions, and silences that begin.

        The `last` one of a run cannot wait for a hub, and leaves it to the next run.
        """
        due = self._due(progress, last) if progress else {}
        with self._database.writing() as connection:
            reconcile(connection, due, self._settings)
        self._evaluated_at |= due
        with self._database.reading() as connection:
            metrics.describe_alerts(connection)

    def _due(self, progress: IngestProgress, last: bool) -> dict[str, datetime]:
        with self._database.reading() as connection:
            ours = [hub for hub in hubs.load_all(connection) if hub.name not in progress.others]
        due = {}
        for hub in ours:
            at, why = progress.of_hub(hub), progress.why_unreadable(hub)
            if why or not hub.unreadable:
                self._back_at.pop(hub.name, None)
            elif self._is_recovering(hub, progress):
                at, why = None, None if last else hub.unreadable
            if why != hub.unreadable:
                self._store_unreadable(hub, why)
            if at and not why and at > self._evaluated_at.get(hub.name, _NEVER):
                due[hub.name] = at
        return due

    def _is_recovering(self, hub: Hub, progress: IngestProgress) -> bool:
        """What we could not read, its exporter could not write: it gets time to be heard again."""
        back_at = self._back_at.setdefault(
            hub.name, datetime.fromtimestamp(progress.listed_at, UTC)
        )
        at, limit = progress.of_hub(hub), self._settings.stale_after
        if at is None or at < back_at:
            return True
        is_heard = not hub.is_stale(at, limit / 2)  # and not by a heartbeat that is about to lapse
        return not (is_heard or replace(hub, fresh_at=back_at).is_stale(at, limit))

    def _store_unreadable(self, hub: Hub, why: str | None) -> None:
        with self._database.writing() as connection:
            connection.execute(tables.hubs.update().filter_by(name=hub.name).values(unreadable=why))
