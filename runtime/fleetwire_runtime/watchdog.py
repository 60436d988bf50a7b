"""Notices a loop that has stopped going round. The probes report every loop of the process."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

PATIENCE_SECONDS = 15.0
_CHECKS_IN_A_PATIENCE = 5
_CHECKS_TO_GIVE_UP = 15  # so a loop is hopeless after four times its patience

_STALLED = Gauge(
    "fleetwire_loop_stalled_seconds", "How long a loop has been stuck; 0 if it is not.", ["loop"]
)
_watches: set["Watch"] = set()


class Watch:
    def __init__(self, loop: str, servers_answer: Callable[[], bool], patience: float) -> None:
        self.loop = loop
        self._servers_answer = servers_answer
        self._patience = patience
        self._beat_at = time.monotonic()
        self._strikes = 0

    def beat(self) -> None:
        """The loop has gone round, if only to wait for a server."""
        self._beat_at = time.monotonic()
        self._strikes = 0

    @property
    def stalled_seconds(self) -> float:
        seconds = time.monotonic() - self._beat_at
        return seconds if seconds > self._patience else 0

    @property
    def hopeless(self) -> bool:
        return self._strikes > _CHECKS_TO_GIVE_UP

    def __str__(self) -> str:
        return f"{self.loop} has been stuck for {self.stalled_seconds:.0f} s"

    def keep(self, done: threading.Event) -> None:
        """Only an answer counts against the loop, so a server that hangs us here excuses it."""
        warned_of = None
        while not done.wait(self._patience / _CHECKS_IN_A_PATIENCE):
            if not self.stalled_seconds:
                continue
            if warned_of != self._beat_at:
                warned_of = self._beat_at
                # Aside, since an unread log may be just what the loop is stuck on.
                threading.Thread(target=log.warning, args=[str(self)], daemon=True).start()
            try:
                answered = self._servers_answer()
            except Failure:
                answered = False
            self._strikes = self._strikes + 1 if answered and self.stalled_seconds else 0


@contextmanager
def watching(
    loop: str, servers_answer: Callable[[], bool] = lambda: True, patience: float | None = None
) -> Iterator[Watch]:
    """A loop that does not `beat` for `patience` seconds is stuck.

    `servers_answer` is then asked again and again, from another thread, and may block. No restart
    would mend an outage, so the loop becomes hopeless only while it keeps saying yes.
    """
    watch, done = Watch(loop, servers_answer, patience or PATIENCE_SECONDS), threading.Event()
    _STALLED.labels(loop).set_function(
        lambda: max((it.stalled_seconds for it in _watches.copy() if it.loop == loop), default=0)
    )
    threading.Thread(target=watch.keep, args=[done], name="watchdog", daemon=True).start()
    _watches.add(watch)
    try:
        yield watch
    finally:
        _watches.remove(watch)
        done.set()


def stuck() -> list[str]:
    """For /readyz."""
    return sorted(str(watch) for watch in _watches.copy() if watch.stalled_seconds)


def hopeless() -> list[str]:
    """For /healthz: the loops that stay stuck though their servers answer."""
    return sorted(str(watch) for watch in _watches.copy() if watch.hopeless)
