"""Keeps every kind's watch going, and delivers what they see to an inbox.

It works in rounds. A round begins by catching the cluster kinds up together, so that a gap's
events can be ordered across kinds, and then gives each kind a thread. A watch that breaks never
resumes alone: once its kind answers again, it ends the round for all.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from fleetwire_exporter import metrics
from fleetwire_exporter.changes import Delivery
from fleetwire_exporter.hub.client import HubClient, HubError
from fleetwire_exporter.hub.inbox import Closed, Inbox, Stalled
from fleetwire_exporter.hub.watcher import Deliver, Watcher
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.state import WatcherHealth

log = get_logger(__name__)

_REPLAY_SECONDS = 1
_STEADY_SECONDS = 1.0
_STALL_SECONDS = 3.0
_STRAGGLER_SECONDS = 2.0


class Source:
    """Closes its inbox when it has nothing more to give: under `once`, or on a fatal `error`."""

    def __init__(self, client: HubClient, hub_uid: str, settings: ExportSettings) -> None:
        self.inbox = Inbox()
        self.error: Exception | None = None
        self.watchers = [Watcher(client, kind, settings.filters.wanted) for kind in settings.kinds]
        self._client = client
        self._hub_uid = hub_uid
        self._settings = settings
        self._round_over = threading.Event()
        _start(self._run, "source")

    def close(self) -> None:
        self.inbox.close()
        self._end_round()

    def _run(self) -> None:
        try:
            self._round()
            while not self._settings.once:
                self._round_over.clear()
                self.inbox.wait_for_room()
                self._round()
        except Closed:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.inbox.close()

    def _round(self) -> None:
        ready = self._catch_up_clusters() if self._is_our_hub() else []
        threads = [
            _start(partial(self._follow, each, each in ready), each.kind.name)
            for each in self.watchers
        ]
        for thread in threads:
            thread.join()

    def _is_our_hub(self) -> bool:
        """Another cluster can appear behind the same address."""
        try:
            uid = self._client.identity()
        except HubError as error:
            for watcher in self.watchers:
                self._note_failure(watcher, error)
            return False
        if uid != self._hub_uid:
            raise Failure(
                f"{self._client.address} is now another cluster: the uid of its kube-system "
                f"changed from {self._hub_uid} to {uid}"
            )
        return True

    def _catch_up_clusters(self) -> list[Watcher]:
        """Returns the watchers that may go on."""
        gap = Delivery(after_gap=True)

        def gather(delivery: Delivery) -> None:
            gap.changes += delivery.changes
            gap.listings += delivery.listings

        ready = []
        for watcher in self.watchers:
            if not watcher.kind.is_cluster_part or self._catch_up(watcher, gather):
                ready.append(watcher)
        self.inbox.put(gap)
        return ready

    def _catch_up(self, watcher: Watcher, gather: Deliver) -> bool:
        """A hub that has just come back may refuse one kind for a moment. The others wait."""
        deadline, backoff = time.monotonic() + _STRAGGLER_SECONDS, Backoff()
        while True:
            try:
                if not self._replay(watcher, gather):
                    for delivery in list(watcher.listing()):  # all of a list, or none of it
                        gather(delivery)
                return True
            except Exception as error:
                self._note_failure(watcher, error)
                if time.monotonic() < deadline and not self._round_over.wait(backoff.next()):
                    continue
                if self._settings.once and _status_of(error) == 0:
                    raise  # each further kind would take as long to get no answer
                return False

    def _replay(self, watcher: Watcher, deliver: Deliver) -> bool:
        """Reads what the hub has kept since the cursor. Returns whether that spares a list."""
        if watcher.cursor is None:
            return False
        try:
            watcher.watch(deliver, _REPLAY_SECONDS, self._round_over)
        except HubError:
            return False
        return not self._relist_is_due(watcher)

    def _relist_is_due(self, watcher: Watcher) -> bool:
        return time.monotonic() - watcher.listed_at > self._settings.relist_every.total_seconds()

    def _follow(self, watcher: Watcher, ready: bool) -> None:
        with suppress(Closed):
            healthy = ready and self._stream(watcher)
            if not self._settings.once:
                if not healthy:
                    self._wait_until_it_answers(watcher)
                self._end_round()

    def _stream(self, watcher: Watcher) -> bool:
        """Returns whether it ended well."""
        try:
            needs_list = watcher.cursor is None or self._relist_is_due(watcher)
            if needs_list and not watcher.kind.is_cluster_part:
                self._replay(watcher, self.inbox.put)
                for delivery in watcher.listing():
                    self.inbox.put(delivery)
            if watcher.cursor is None or self._settings.once:
                return False
            self._keep_watching(watcher)
        except Stalled:
            return True
        except Closed:
            raise
        except Exception as error:
            expired = _status_of(error) == HTTPStatus.GONE and not self._settings.once
            if not expired and not self._round_over.is_set():
                self._note_failure(watcher, error)
            return False
        return True

    def _keep_watching(self, watcher: Watcher) -> None:
        seconds = max(1, int(self._settings.watch_timeout.total_seconds()))
        # What piles up behind a stalled publisher is a gap too, and needs a round to order it.
        patience = _STALL_SECONDS if watcher.kind.is_cluster_part else None
        while not self._round_over.is_set():
            began = time.monotonic()
            watcher.watch(partial(self.inbox.put, timeout=patience), seconds, self._round_over)
            if self._relist_is_due(watcher):
                return
            if time.monotonic() - began >= _STEADY_SECONDS:
                watcher.backoff.reset()
            else:
                self._round_over.wait(watcher.backoff.next())

    def _wait_until_it_answers(self, watcher: Watcher) -> None:
        while not self._round_over.wait(watcher.backoff.next()):
            try:
                watcher.probe()
            except Exception as error:
                if _status_of(error) != HTTPStatus.NOT_FOUND:
                    self._note_failure(watcher, error)
                elif watcher.health.status != "absent":
                    return  # the next round's list finds that the kind is gone
            else:
                return

    def _end_round(self) -> None:
        self._round_over.set()
        for watcher in self.watchers:
            watcher.interrupt()

    def _note_failure(self, watcher: Watcher, error: Exception) -> None:
        expected = isinstance(error, HubError)
        health = WatcherHealth(status="failing", cause=str(error) if expected else repr(error))
        metrics.RETRIES.labels(self._settings.hub, watcher.kind.name).inc()
        if health != watcher.health and not self._settings.once and not self.inbox.closed:
            log.warning(
                "a watch is failing",
                kind=watcher.kind.name,
                cause=health.cause,
                exc_info=not expected,
            )
        watcher.health = health


def _status_of(error: Exception) -> int | None:
    return error.status if isinstance(error, HubError) else None


def _start(work: Callable[[], None], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
