"""Keeps every kind's watch going, and delivers what they see to an inbox.

It works in rounds. A round begins by catching the cluster kinds up together, so that a gap's
events can be ordered across kinds, and then gives each kind a thread. A watch that breaks never
resumes alone: once its kind answers again, it ends the round for all.

That holds for the three main kinds. An optional kind gets over its troubles alone, and unless it
tells of a cluster's life it takes no part in rounds.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from http import HTTPStatus

from fleetwire_exporter import metrics
from fleetwire_exporter.changes import ChangeSet, revision_of
from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.kube.discovery import Discovery
from fleetwire_exporter.kube.inbox import Closed, Inbox, Stalled
from fleetwire_exporter.kube.rewind_monitor import RewindMonitor
from fleetwire_exporter.kube.timeline import Timeline
from fleetwire_exporter.kube.watcher import Deliver, Watcher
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
_LOOKS_PER_WATCH = 6


class Source:
    """Closes its inbox when it has nothing more to give: under `once`, or on a fatal `error`."""

    def __init__(self, client: HubClient, hub_uid: str, settings: ExportSettings) -> None:
        self.inbox = Inbox()
        self.error: Exception | None = None
        watch_seconds = settings.watch_timeout.total_seconds()
        discovery = Discovery(client, watch_seconds / 2)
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
        _start(self._run, "source")
        if not settings.once:
            monitor = RewindMonitor(self.watchers, timeline, self._closed)
            every = watch_seconds / _LOOKS_PER_WATCH
            _start(partial(monitor.run, every, self._list_again), "sentinel")

    def close(self) -> None:
        self.inbox.close()
        self._closed.set()
        self._timeline.look_now.set()
        self._end_round()
        for watcher in self.watchers:
            watcher.interrupt()

    def _run(self) -> None:
        try:
            self._round(self.watchers)
            while not self._settings.once:
                self._round_over.clear()
                self.inbox.wait_for_room()
                self._round(self._in_rounds)
        except Closed:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.inbox.close()

    def _round(self, watchers: list[Watcher]) -> None:
        ready = self._catch_up_clusters() if self._is_our_hub(watchers) else []
        threads = {}
        for each in watchers:
            follow = self._follow_alone if each.kind.optional else self._follow
            threads[each] = _start(partial(follow, each, each in ready), each.kind.label)
        if not self._settings.once:
            self._round_over.wait()
        for each in watchers if self._settings.once else self._in_rounds:
            threads[each].join()

    def _over(self, watcher: Watcher) -> threading.Event:
        return self._round_over if watcher in self._in_rounds else self._closed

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

    def _catch_up_clusters(self) -> list[Watcher]:
        """Returns the watchers that may go on. One in lasting trouble does not hold up the rest."""
        return self._catch_up_together(
            [each for each in self.watchers if each not in self._troubled]
        )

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
                if not self._replay(watcher, gather):
                    for change_set in list(watcher.listing()):  # all of a list, or none of it
                        gather(change_set)
                return True
            except Exception as error:
                self._note_failure(watcher, error)
                if time.monotonic() < deadline and not self._round_over.wait(backoff.next()):
                    continue
                if self._settings.once and _status_of(error) == 0:
                    raise  # each further kind would take as long to get no answer
                return False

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
            if not self._settings.once:
                if not healthy:
                    self._wait_until_it_answers(watcher)
                self._end_round()

    def _follow_alone(self, watcher: Watcher, ready: bool) -> None:
        with suppress(Closed):
            while True:
                ended_well = ready and self._stream(watcher)
                absent = watcher.health.status == "absent"
                if absent and ready and watcher.kind.expected:
                    _report_absence(watcher.kind.label, watcher.health.cause)
                if self._settings.once:
                    return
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
            if watcher.resource_version is None or self._settings.once:
                return False
            self._keep_watching(watcher)
        except Stalled:
            return True
        except Closed:
            raise
        except Exception as error:
            expired = _status_of(error) == HTTPStatus.GONE and not self._settings.once
            if not expired and not self._over(watcher).is_set():
                self._note_failure(watcher, error)
            return False
        return True

    def _keep_watching(self, watcher: Watcher) -> None:
        seconds = max(1, int(self._settings.watch_timeout.total_seconds()))
        # What piles up behind a stalled publisher is a gap too, and needs a round to order it.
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
                if _status_of(error) != HTTPStatus.NOT_FOUND:
                    self._note_failure(watcher, error)
                elif watcher.health.status != "absent":
                    return  # the next round's list finds that the kind is gone
            else:
                return

    def _end_round(self) -> None:
        self._round_over.set()
        for watcher in self._in_rounds:
            watcher.interrupt()

    def _note_failure(self, watcher: Watcher, error: Exception) -> None:
        expected = isinstance(error, HubError)
        health = WatcherHealth(status="failing", cause=str(error) if expected else repr(error))
        metrics.RETRIES.labels(self._settings.hub, watcher.kind.label).inc()
        if health != watcher.health and not self._settings.once and not self.inbox.closed:
            log.warning(
                "a watch is failing",
                kind=watcher.kind.label,
                cause=health.cause,
                exc_info=not expected,
            )
        watcher.health = health


@cache  # once is enough
def _report_absence(kind: str, cause: str | None) -> None:
    log.warning("a kind is absent", kind=kind, cause=cause or "the hub does not serve it")


def _status_of(error: Exception) -> int | None:
    return error.status if isinstance(error, HubError) else None


def _start(work: Callable[[], None], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
