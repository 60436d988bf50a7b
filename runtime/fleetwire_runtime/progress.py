"""Shows that long work is moving, as a log line every few seconds. Short work stays silent."""

import time
from collections.abc import Callable

from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_SECONDS = 5.0


class Progress:
    def __init__(self, work: str, unit: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._work = work
        self._unit = unit
        self._clock = clock
        self._count = 0
        self._began_at = self._shown_at = 0.0

    def advance(self, count: int = 1) -> None:
        now = self._clock()
        if not self._count:
            self._began_at = self._shown_at = now
        self._count += count
        if now - self._shown_at >= _SECONDS:
            self._shown_at = now
            self._show(self._work)

    def finish(self) -> None:
        """The next `advance` begins a new piece of work."""
        if self._shown_at > self._began_at:
            self._show(f"{self._work}: done")
        self._count = 0
        self._began_at = self._shown_at

    def _show(self, text: str) -> None:
        log.info(text, **{self._unit: self._count}, seconds=round(self._clock() - self._began_at))
