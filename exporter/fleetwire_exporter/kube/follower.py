"""Keeps every kind's watch going, and delivers what they see to an inbox.

It works in rounds. A round begins by catching the cluster kinds up together, so that a gap's
events can be ordered across kinds, and then gives each kind a thread. A watch that breaks never
resumes alone: once its kind answers again, it ends the round for all.

That holds for the three main kinds. An optional kind gets over its troubles alone, and unless it
tells of a cluster's life it takes no part in rounds.
"""

import threading
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from fleetwire_exporter.changes import revision_of
from fleetwire_exporter.kube.client import HubError
from fleetwire_exporter.kube.inbox import Closed, Stalled
from fleetwire_exporter.kube.reader import (
    HubReader,
    failing,
    report_absence,
    start_thread,
    status_of,
)
from fleetwire_exporter.kube.rewind_monitor import RewindMonitor
from fleetwire_exporter.kube.watcher import Deliver, Watcher
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_REPLAY_SECONDS = 1
_STEADY_SECONDS = 1.0
_STALL_SECONDS = 3.0
_LOOKS_PER_WATCH = 6


class HubFollower(HubReader):
    """Closes its inbox only on a fatal `error`."""

    def start(self) -> None:
        super().start()
        monitor = RewindMonitor(self.watchers, self._timeline, self._closed)
        every = self._settings.watch_timeout.total_seconds() / _LOOKS_PER_WATCH
        start_thread(partial(monitor.run, every, self._list_again), "rewind-monitor")

    def _read(self) -> None:
        self._round(self.watchers)
        while True:
            self._round_over.clear()
            self.inbox.wait_for_room()
            self._round(self._in_rounds)

    def _round(self, watchers: list[Watcher]) -> None:
        ready = self._catch_up_clusters(watchers)
        threads = {}
        for each in watchers:
            follow = self._follow_alone if each.kind.optional else self._follow
            threads[each] = start_thread(partial(follow, each, each in ready), each.kind.label)
        self._round_over.wait()
        for each in self._in_rounds:
            threads[each].join()

    def _read_gap(self, watcher: Watcher, gather: Deliver) -> None:
        if not self._replay(watcher, gather):
            super()._read_gap(watcher, gather)

    def _over(self, watcher: Watcher) -> threading.Event:
        return self._round_over if watcher in self._in_rounds else self._closed

    def _replay(self, watcher: Watcher, deliver: Deliver) -> bool:
        """Reads what the hub has kept since our version. Returns whether that spares a list."""
        if watcher.resource_version is None:
            return False
        try:
            if not self._relist_is_due(watcher):
                watcher.watch(deliver, _REPLAY_SECONDS, self._over(watcher))
                return not self._relist_is_due(watcher)
            # A list skips every step that is not replayed before it.
            revision, behind = watcher.ask_revision(), True
            while behind:
                before = watcher.resource_version
                watcher.watch(deliver, _REPLAY_SECONDS, self._over(watcher))
                behind = (
                    watcher.resource_version != before
                    and revision_of(watcher.resource_version) < revision
                )
        except HubError:
            pass
        return False

    def _relist_is_due(self, watcher: Watcher) -> bool:
        if watcher.in_doubt or self._timeline.poll_is_due(watcher.listed_at):
            return True
        return time.monotonic() - watcher.listed_at > self._settings.relist_every.total_seconds()

    def _list_again(self) -> None:
        """Ends the watches that are in doubt. Each is followed by a list."""
        log.warning("listing the hub again", cause=self._timeline.doubt)
        for watcher in self.watchers:
            if watcher.in_doubt:
                watcher.interrupt()

    def _follow(self, watcher: Watcher, ready: bool) -> None:
        with suppress(Closed):
            healthy = ready and self._stream(watcher)
            if not healthy:
                self._wait_until_it_answers(watcher)
            self._end_round()

    def _follow_alone(self, watcher: Watcher, ready: bool) -> None:
        with suppress(Closed):
            while True:
                ended_well = ready and self._stream(watcher)
                absent = watcher.health.status == "absent"
                if ready:
                    report_absence(watcher)
                if ended_well and watcher.kind.is_cluster_part:
                    self._end_round()  # a stall or a relist is a gap, and no trouble
                slowly = self._settings.watch_timeout.total_seconds()
                if self._over(watcher).wait(slowly if absent else watcher.backoff.next()):
                    return
                ready = self._resume(watcher)

    def _resume(self, watcher: Watcher) -> bool:
        main = [each.health.status for each in self.watchers if not each.kind.optional]
        if watcher.kind.is_cluster_part and set(main) == {"failing"}:
            return False  # the hub is away, and its return begins a round
        try:
            if watcher.is_still_absent() or not self._is_our_hub([watcher]):
                return False
        except Exception as error:
            self._note_failure(watcher, error)
            if not isinstance(error, HubError) and isinstance(error, Failure):
                self._end_round()  # it is another cluster, as the next round finds too
            return False
        return not watcher.kind.is_cluster_part or bool(self._catch_up_together([watcher]))

    def _stream(self, watcher: Watcher) -> bool:
        """Returns whether it ended well."""
        try:
            needs_list = watcher.resource_version is None or self._relist_is_due(watcher)
            if needs_list and not watcher.kind.is_cluster_part:
                self._replay(watcher, self.inbox.put)
                for change_set in watcher.listing():
                    self.inbox.put(change_set)
            if watcher.resource_version is None:
                return False
            self._keep_watching(watcher)
        except Stalled:
            return True
        except Closed:
            raise
        except Exception as error:
            expired = status_of(error) == HTTPStatus.GONE
            if not expired and not self._over(watcher).is_set():
                self._note_failure(watcher, error)
            return False
        return True

    def _keep_watching(self, watcher: Watcher) -> None:
        seconds = max(1, int(self._settings.watch_timeout.total_seconds()))
        # What piles up behind a stalled session is a gap too, and needs a round to order it.
        patience = _STALL_SECONDS if watcher.kind.is_cluster_part else None
        over = self._over(watcher)
        while not (over.is_set() or watcher.in_doubt):
            began = time.monotonic()
            watcher.watch(partial(self.inbox.put, timeout=patience), seconds, over)
            if self._relist_is_due(watcher):
                return
            if time.monotonic() - began >= _STEADY_SECONDS:
                watcher.backoff.reset()
            else:
                over.wait(watcher.backoff.next())

    def _wait_until_it_answers(self, watcher: Watcher) -> None:
        while not self._round_over.wait(watcher.backoff.next()):
            try:
                watcher.probe()
            except Exception as error:
                if status_of(error) != HTTPStatus.NOT_FOUND:
                    self._note_failure(watcher, error)
                elif watcher.health.status != "absent":
                    return  # the next round's list finds that the kind is gone
            else:
                return

    def _note_failure(self, watcher: Watcher, error: Exception) -> None:
        health = failing(error)
        if health != watcher.health and not self.inbox.closed:
            log.warning(
                "a watch is failing",
                kind=watcher.kind.label,
                cause=health.cause,
                exc_info=not isinstance(error, HubError),
            )
        super()._note_failure(watcher, error)
