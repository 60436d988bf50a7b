"""Waits out an outage of the server behind a sink."""

import time
from collections.abc import Callable

from fleetwire_exporter import metrics
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


class Retries:
    def __init__(self, settings: ExportSettings) -> None:
        self._settings = settings
        self.has_succeeded = False
        self.problem: str | None = None
        """Why the last try failed, while a write waits."""

    def until_written(self, write: Callable[[], None], disconnect: Callable[[], None]) -> None:
        """Only the first write, or one under `--once`, gives up."""
        backoff = Backoff(longest=2.0)
        while True:
            try:
                write()
                break
            except Unavailable as fault:
                disconnect()
                if self._settings.once or not self.has_succeeded:
                    raise
                if self.problem is None:
                    log.warning("waiting for Kafka; nothing is lost", cause=str(fault))
                self.problem = str(fault)
                metrics.RETRIES.labels(self._settings.hub, "kafka").inc()
                time.sleep(backoff.next())
        if self.problem is not None:
            log.info("Kafka is back")
        self.has_succeeded, self.problem = True, None
