"""What listing a hub once and following it have in common.

Both begin by catching the cluster kinds up together, so that a gap's events can be ordered across
kinds.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

from fleetwire_exporter import metrics
from fleetwire_exporter.changes import ChangeSet
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.kube.discovery import ApiDiscovery
from fleetwire_exporter.kube.inbox import Closed, Inbox
from fleetwire_exporter.kube.timeline import Timeline
from fleetwire_exporter.kube.watcher import Deliver, Watcher
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.state import WatcherHealth

log = get_logger(__name__)

_STRAGGLER_SECONDS = 2.0


class HubReader(ABC):
    """Fills its inbox from threads of its own, and closes it when it has nothing more to give."""

    def __init__(self, client: HubClient, hub_uid: str, settings: ExportSettings) -> None:
        self.inbox = Inbox()
        self.error: Exception | None = None
        """What ended it, if it failed."""
        watch_seconds = settings.watch_timeout.total_seconds()
        discovery = ApiDiscovery(client, watch_seconds / 2)
        timeline = self._timeline = Timeline(watch_seconds)
        wanted = settings.filters.wanted
        self.watchers = [
            Watcher(client, kind, wanted, discovery, timeline) for kind in settings.kinds
        ]
        self._in_rounds = [
            each for each in self.watchers if each.kind.is_cluster_part or not each.kind.optional
        ]
        self._troubled: set[Watcher] = set()
        self._closed = threading.Event()
        self._client = client
        self._hub_uid = hub_uid
        self._settings = settings
        self._round_over = threading.Event()

    def start(self) -> None:
        start_thread(self._run, "hub-reader")

    def close(self) -> None:
        self.inbox.close()
        self._closed.set()
        self._timeline.look_now.set()
        self._end_round()
        for watcher in self.watchers:
            watcher.interrupt()

    @abstractmethod
    def _read(self) -> None: ...

    def _run(self) -> None:
        try:
            self._read()
        except Closed:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.inbox.close()

    def _is_our_hub(self, asking: list[Watcher]) -> bool:
        """Another cluster can appear behind the same address."""
        try:
            uid = self._client.identity()
        except HubError as error:
            for watcher in asking:
                self._note_failure(watcher, error)
            return False
        if uid != self._hub_uid:
            raise Failure(
                f"{self._client.address} is now another cluster: the uid of its kube-system "
                f"changed from {self._hub_uid} to {uid}"
            )
        return True

    def _catch_up_clusters(self, asking: list[Watcher]) -> list[Watcher]:
        """Returns the watchers that may go on. One in lasting trouble does not hold up the rest."""
        if not self._is_our_hub(asking):
            return []
        return self._catch_up_together([it for it in self.watchers if it not in self._troubled])

    def _catch_up_together(self, watchers: list[Watcher]) -> list[Watcher]:
        gap = ChangeSet(after_gap=True)

        def gather(change_set: ChangeSet) -> None:
            gap.changes += change_set.changes
            gap.listings += change_set.listings

        ready = []
        for watcher in watchers:
            if not watcher.kind.is_cluster_part or self._catch_up(watcher, gather):
                ready.append(watcher)
                self._troubled.discard(watcher)
            elif watcher.kind.optional:
                self._troubled.add(watcher)
        self.inbox.put(gap)
        return ready

    def _catch_up(self, watcher: Watcher, gather: Deliver) -> bool:
        """A hub that has just come back may refuse one kind for a moment. The others wait."""
        patience = 0 if watcher in self._troubled else _STRAGGLER_SECONDS
        deadline, backoff = time.monotonic() + patience, Backoff()
        while True:
            try:
                self._read_gap(watcher, gather)
                return True
            except Exception as error:
                self._note_failure(watcher, error)
                if time.monotonic() < deadline and not self._round_over.wait(backoff.next()):
                    continue
                if self._is_fatal(error):
                    raise
                return False

    def _read_gap(self, watcher: Watcher, gather: Deliver) -> None:
        for change_set in list(watcher.listing()):  # all of a list, or none of it
            gather(change_set)

    def _is_fatal(self, error: Exception) -> bool:
        """Of a kind that could not be caught up."""
        return False

    def _end_round(self) -> None:
        self._round_over.set()
        for watcher in self._in_rounds:
            watcher.interrupt()

    def _note_failure(self, watcher: Watcher, error: Exception) -> None:
        metrics.RETRIES.labels(self._settings.hub, watcher.kind.label).inc()
        watcher.health = failing(error)


def failing(error: Exception) -> WatcherHealth:
    cause = str(error) if isinstance(error, HubError) else repr(error)
    return WatcherHealth(status="failing", cause=cause)


def report_absence(watcher: Watcher) -> None:
    """If the hub lacks a kind that a user has asked for."""
    health = watcher.health
    if health.status == "absent" and watcher.kind.expected:
        _warn_of_absence(watcher.kind.label, health.cause)


@cache  # once is enough
def _warn_of_absence(kind: str, cause: str | None) -> None:
    log.warning("a kind is absent", kind=kind, cause=cause or "the hub does not serve it")


def status_of(error: Exception) -> int | None:
    return error.status if isinstance(error, HubError) else None


def start_thread(work: Callable[[], None], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
