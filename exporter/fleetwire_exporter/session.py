"""One spell of publishing: from loading the ledger until it can no longer be trusted."""

import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from fleetwire_exporter import metrics
from fleetwire_exporter.changes import ChangeSet, ChangeType, ObservedChange
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.diff.differ import Differ, DiffRules
from fleetwire_exporter.diff.restore import RestoreSuspected
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.kinds.base import Instant
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.kube.follower import HubFollower
from fleetwire_exporter.kube.lister import HubLister
from fleetwire_exporter.kube.reader import HubReader
from fleetwire_exporter.kube.watcher import Watcher
from fleetwire_exporter.publish.baseline import open_ledger
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.restore_flags import ACCEPT_DELETES, REBASELINE, RestoreFlag
from fleetwire_exporter.publish.sink import Sink
from fleetwire_exporter.publish.wire import RECORD_OVERHEAD
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.tasks import Tasks
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.progress import Progress
from fleetwire_schemas.state import Heartbeat, WatcherHealth

log = get_logger(__name__)

_TICK_SECONDS = 0.25
_TASK_TICK_SECONDS = 0.02  # a task may be waiting for its intent to be committed
_REFUSALS_REMEMBERED = 10_000
_STARTING = WatcherHealth(status="starting")


class Session:
    def __init__(
        self,
        settings: ExportSettings,
        client: HubClient,
        hub_uid: str,
        sink: Sink,
        instance: str,
        clock: BrokerClock,
        flag: RestoreFlag,
    ) -> None:
        self._settings = settings
        self._client = client
        self._sink = sink
        self._instance = instance
        self._clock = clock
        self._hub_uid = hub_uid
        self._flag = flag
        self._ledger, dropped = open_ledger(sink, settings, hub_uid, flag)
        rules = DiffRules(
            kinds=settings.kinds,
            backfill=None if settings.rebaseline else settings.backfill,
            max_state_bytes=sink.topics.max_record_bytes - RECORD_OVERHEAD,
        )
        self._differ = Differ(settings.hub, instance, self._ledger, rules)
        self._tasks = Tasks(
            settings,
            client,
            hub_uid,
            self._ledger,
            clock,
            rules.max_state_bytes,
            sink.raise_if_cancelled,
        )
        self._batch = OutgoingBatch(writes=dict.fromkeys(dropped))
        self._reader: HubReader | None = None
        self._taken: deque[ChangeSet] = deque()
        self._listed: set[str] = set()
        self._refusals: set[tuple[str, str]] = set()
        self._paused: str | None = None
        self._events_published = 0
        self._progress = Progress("listing the hub", "objects")
        self._looked_for_overdue_at = time.monotonic()
        self._commit()

    @property
    def undelivered(self) -> tuple[int, int]:
        """The events that Kafka has not confirmed, and the changes that wait behind them."""
        taken = sum(len(change_set.changes) for change_set in self._taken.copy())
        return len(self._batch.events), taken + (self._reader.inbox.size if self._reader else 0)

    def problems(self) -> list[str]:
        """A kind counts as synced only once a committed heartbeat says so."""
        problems = [self._why_paused, *self._sink.problems(), self._tasks.problem]
        for kind, health in self._health().items():
            if health.status == "failing":
                problems.append(f"{kind}: {health.cause}")
            elif _STARTING in (health, self._heartbeat.watchers[kind]) and not self._paused:
                problems.append(f"{kind}: the first sync is not committed yet")
        return [problem for problem in problems if problem]

    def list_once(self, stop: threading.Event) -> None:
        """Until every kind is synced and the tasks that wait are done, or until stopped."""
        with closing(self._tasks):
            try:
                self._list_hub(stop)
                if not stop.is_set():
                    self._finish_tasks(stop)
            except RestoreSuspected as suspicion:
                self._pause(suspicion)
                raise Failure(self._why_paused) from None
            if stop.is_set():
                return
            self._add(self._differ.overdue(self._now()))
            self._commit()
        self._sink.drain()
        problems = self.problems()
        if self._flag.ignored == REBASELINE and (count := self._events_published):
            problems.append(f"{count} events were published: {self._flag.why_ignored}")
        if problems:
            raise Failure("; ".join(problems))
        log.info("caught up", objects=self._ledger.tally.count, events=self._events_published)

    def follow(self, stop: threading.Event) -> None:
        """Until stopped. It lists the hub again when a task asks, and while it is paused."""
        with closing(self._tasks):
            while True:
                try:
                    self._follow_hub(stop)
                except RestoreSuspected as suspicion:
                    if self._paused is None:
                        log.error(f"{suspicion}{self._flag.advice}", hub=self._settings.hub)
                    self._pause(suspicion)
                    self._rest(stop)
                if stop.is_set():
                    self._sink.drain()
                    return

    def _rest(self, stop: threading.Event) -> None:
        """For a heartbeat's interval."""
        until = time.monotonic() + self._settings.heartbeat_every.total_seconds()
        while not stop.wait(_TICK_SECONDS) and time.monotonic() < until:
            self._sink.raise_if_cancelled()

    def _finish_tasks(self, stop: threading.Event) -> None:
        """Then lists again, so that what they changed is published by this run too."""
        settings = self._settings
        # A run that only settles a restore must not refuse what the service would carry out.
        only_settles = (settings.rebaseline or settings.accept_deletes) and not settings.allow_tasks
        if self._sink.has_tasks and not only_settles:
            self._tasks.drain()
        while self._tasks.running and not stop.wait(_TASK_TICK_SECONDS):
            self._sink.raise_if_cancelled()
            self._commit_if_due()
        self._commit_if_due()
        if self._tasks.has_acted and not stop.is_set():
            self._list_hub(stop)

    def _list_hub(self, stop: threading.Event) -> None:
        with self._reading(HubLister) as reader:
            while self._turn(reader, stop):
                pass

    def _follow_hub(self, stop: threading.Event) -> None:
        with self._reading(HubFollower) as reader:
            while self._turn(reader, stop):
                # A task must not erase a transition that we have yet to see.
                synced = _STARTING not in self._heartbeat.watchers.values()
                if synced and not self._paused and self._sink.has_tasks:
                    self._tasks.follow()
                else:
                    self._tasks.pause()

    @contextmanager
    def _reading(self, reader_type: type[HubReader]) -> Iterator[HubReader]:
        self._tasks.relist_wanted.clear()
        reader = self._reader = reader_type(self._client, self._hub_uid, self._settings)
        self._taken.clear()
        try:
            reader.start()
            yield reader
        finally:
            self._tasks.pause()
            reader.close()
        if reader.error is not None:
            raise reader.error

    def _turn(self, reader: HubReader, stop: threading.Event) -> bool:
        """Diffs what has come, and commits it. False once the reader has nothing more to give."""
        self._sink.raise_if_cancelled()
        self._sink.tick()
        if stop.is_set() or self._tasks.relist_wanted.is_set():
            reader.close()
        is_last = reader.inbox.closed
        tick = _TASK_TICK_SECONDS if self._tasks.busy else _TICK_SECONDS
        self._taken.extend(reader.inbox.take(tick))
        while self._taken:
            self._diff(self._taken.popleft())
        self._commit_if_due()
        return not is_last

    def _diff(self, change_set: ChangeSet) -> None:
        listed = {listing.kind.label for listing in change_set.listings}
        parts = (it for it in self._settings.kinds if it.is_cluster_part and not it.optional)
        if self._paused and not listed >= {kind.label for kind in parts}:
            raise RestoreSuspected(self._paused)  # a list that failed clears nothing
        accepted = self._flag.in_force == ACCEPT_DELETES
        self._add(self._differ.diff(change_set, self._now(), accept_deletes=accepted))
        self._listed |= listed
        if change_set.is_page:
            self._progress.advance(len(change_set.changes))
        elif any(not listing.kind.optional for listing in change_set.listings):
            self._progress.finish()
        if self._paused:
            log.info("the clusters are back; going on", hub=self._settings.hub)
            self._paused = None
        for change in change_set.changes:
            if change.type is ChangeType.FILTERED:
                metrics.FILTERED.labels(self._settings.hub, change.kind.label).inc()

    def _now(self) -> Instant:
        ours = datetime.now(UTC)
        return Instant(hub=ours, broker=self._clock.corrected(ours))

    def _add(self, results: Iterable[DiffResult]) -> None:
        for result in results:
            self._batch.add(result)
            for change, problem in result.refused:
                self._report_refusal(change, problem)
            if self._batch.full:
                self._commit()

    def _commit_if_due(self) -> None:
        self._add(self._differ.settled(self._now()))
        self._add(self._tasks.results(self._differ.joins))
        interval = self._settings.heartbeat_every.total_seconds()
        if time.monotonic() - self._looked_for_overdue_at >= interval:
            self._looked_for_overdue_at = time.monotonic()
            self._add(self._differ.overdue(self._now()))
        told, ledger = self._heartbeat, self._ledger
        news = (
            told.watchers != self._health()
            or set(told.baselined) != ledger.baselined
            or told.filtered_at != ledger.filtered_at
        )
        if self._batch or news or time.monotonic() - self._committed_at >= interval:
            self._commit()

    def _commit(self) -> None:
        hub, ledger, health = self._settings.hub, self._ledger, self._health()
        # A baseline that has begun goes on by itself. Deletes need the flag until all are listed.
        synced = self._listed and _STARTING not in health.values()
        if synced or self._flag.in_force == REBASELINE:
            self._flag.spend()
        heartbeat = Heartbeat(
            id=str(uuid.uuid4()),
            time=datetime.now(UTC),
            instance=self._instance,
            hub_uid=self._hub_uid,
            epoch=ledger.epoch,
            count=ledger.tally.count,
            digest=ledger.tally.digest,
            baselined=tuple(sorted(ledger.baselined)),
            watchers=health,
            paused=self._why_paused,
            atomic=self._sink.topics.transactions,
            filtered_at=dict(ledger.filtered_at),
            horizons=dict(ledger.horizons),
            lost_at=ledger.lost_at,
            tasks_answered=dict(ledger.tasks_answered),
            decisions=self._flag.record,
        )
        self._sink.commit(self._batch, heartbeat)
        self._tasks.note_commit()
        self._flag.note_commit()
        self._heartbeat, self._committed_at = heartbeat, time.monotonic()
        batch, self._batch = self._batch, OutgoingBatch()
        self._events_published += len(batch.events)
        metrics.STATE_RECORDS.labels(hub).inc(len(batch.writes))
        for reason, count in Counter(each.word for each in batch.events).items():
            metrics.EVENTS.labels(hub, reason).inc(count)

    def _pause(self, suspicion: RestoreSuspected) -> None:
        self._paused = str(suspicion)
        self._commit()

    @property
    def _why_paused(self) -> str | None:
        return self._paused and self._paused + self._flag.advice

    def _health(self) -> dict[str, WatcherHealth]:
        if self._reader is None:
            return {kind.label: _STARTING for kind in self._settings.kinds}
        return {each.kind.label: self._health_of(each) for each in self._reader.watchers}

    def _health_of(self, watcher: Watcher) -> WatcherHealth:
        health = watcher.health
        if health.healthy and watcher.kind.label not in self._listed:
            return _STARTING
        if health.status == "absent" and (kept := len(self._ledger.keys(watcher.kind.resource))):
            cause = f"the hub answers 404, yet had {kept}; --accept-deletes takes them as deleted"
            return WatcherHealth(status="failing", cause=health.cause or cause + self._flag.advice)
        return health

    def _report_refusal(self, change: ObservedChange, problem: str) -> None:
        metrics.REFUSED.labels(self._settings.hub, change.kind.label).inc()
        if (change.key, problem) not in self._refusals:
            log.warning(
                "an object is not exported; the others are", object=change.key, cause=problem
            )
        if len(self._refusals) >= _REFUSALS_REMEMBERED:
            self._refusals.clear()
        self._refusals.add((change.key, problem))

    def update_gauges(self) -> None:
        hub = self._settings.hub
        self._sink.update_gauges()
        metrics.QUEUED.labels(hub).set(self.undelivered[1])
        metrics.PAUSED.labels(hub).set(self._paused is not None)
        if (skew := self._clock.skew()) is not None:
            metrics.CLOCK_SKEW.labels(hub).set(skew)
        for watcher in self._reader.watchers if self._reader else ():
            labels = (hub, watcher.kind.label)
            metrics.WATCH_AGE.labels(*labels).set(time.monotonic() - watcher.heard_at)
            metrics.WATCH_HEALTHY.labels(*labels).set(self._health_of(watcher).healthy)
            metrics.OBJECTS.labels(*labels).set(len(self._ledger.keys(watcher.kind.resource)))
