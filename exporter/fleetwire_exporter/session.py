"""One spell of publishing: from loading the ledger until it can no longer be trusted."""

import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime

from fleetwire_exporter import metrics
from fleetwire_exporter.changes import ChangeSet, ChangeType, ObjectChange
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.diff.differ import Differ, DiffRules
from fleetwire_exporter.diff.restore import RestoreSuspected
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.kinds.base import Instant
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.kube.source import Source
from fleetwire_exporter.kube.watcher import Watcher
from fleetwire_exporter.publish.baseline import open_ledger
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.restore_flags import ACCEPT_DELETES, REBASELINE, RestoreFlag
from fleetwire_exporter.publish.sink import Sink
from fleetwire_exporter.publish.wire import RECORD_OVERHEAD
from fleetwire_exporter.settings import ExportSettings
from fleetwire_exporter.tasks.result_outbox import ResultOutbox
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
        self._outbox = ResultOutbox(
            settings.hub, self._ledger, rules.max_state_bytes, sink.raise_if_cancelled
        )
        self._agent = Tasks(settings, client, hub_uid, self._ledger, self._outbox, clock)
        self._batch = OutgoingBatch(writes=dict.fromkeys(dropped))
        self._source: Source | None = None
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
        return len(self._batch.events), taken + (self._source.inbox.size if self._source else 0)

    def problems(self) -> list[str]:
        """A kind counts as synced only once a committed heartbeat says so."""
        problems = [self._why_paused, self._sink.problem, self._agent.problem]
        for kind, health in self._health().items():
            if health.status == "failing":
                problems.append(f"{kind}: {health.cause}")
            elif _STARTING in (health, self._heartbeat.watchers[kind]) and not self._paused:
                problems.append(f"{kind}: the first sync is not committed yet")
        return [problem for problem in problems if problem]

    def run(self, stop: threading.Event) -> None:
        """Until stopped, or under `once` until every kind is synced."""
        with closing(self._agent):
            self._run(stop)

    def _run(self, stop: threading.Event) -> None:
        while True:
            try:
                self._follow_hub(stop)
                if self._settings.once and not stop.is_set():
                    self._finish_tasks(stop)
                if stop.is_set() or not self._outbox.relist_wanted.is_set():
                    break
            except RestoreSuspected as suspicion:
                self._pause(suspicion)
                if self._rest(stop):
                    return
        if self._settings.once and not stop.is_set():
            self._add(self._differ.overdue(self._now()))
            self._commit()
            problems = self.problems()
            if self._flag.ignored == REBASELINE and (count := self._events_published):
                problems.append(f"{count} events were published: {self._flag.why_ignored}")
            if problems:
                raise Failure("; ".join(problems))
            log.info("caught up", objects=self._ledger.tally.count, events=self._events_published)

    def _rest(self, stop: threading.Event) -> bool:
        """For a heartbeat's interval. True if stopped."""
        until = time.monotonic() + self._settings.heartbeat_every.total_seconds()
        while not stop.wait(_TICK_SECONDS) and time.monotonic() < until:
            self._sink.raise_if_cancelled()
        return stop.is_set()

    def _finish_tasks(self, stop: threading.Event) -> None:
        """Then lists again, so that what they changed is published by this run too."""
        self._agent.let_act(True)
        while self._agent.running and not stop.wait(_TASK_TICK_SECONDS):
            self._sink.raise_if_cancelled()
            self._commit_if_due()
        self._commit_if_due()
        if self._agent.has_acted and not stop.is_set():
            self._follow_hub(stop)

    def _follow_hub(self, stop: threading.Event) -> None:
        self._outbox.relist_wanted.clear()
        source = self._source = Source(self._client, self._hub_uid, self._settings)
        self._taken.clear()
        try:
            while True:
                self._sink.raise_if_cancelled()
                self._sink.tick()
                if stop.is_set() or self._outbox.relist_wanted.is_set():
                    source.close()
                last_turn = source.inbox.closed
                tick = _TASK_TICK_SECONDS if self._agent.busy else _TICK_SECONDS
                self._taken.extend(source.inbox.take(tick))
                while self._taken:
                    self._digest(self._taken.popleft())
                self._commit_if_due()
                if last_turn:
                    break
                # A task must not erase a transition that we have yet to see.
                synced = _STARTING not in self._heartbeat.watchers.values()
                self._agent.let_act(synced and not (self._paused or self._settings.once))
        finally:
            self._agent.let_act(False)
            source.close()
        if source.error is not None:
            raise source.error

    def _digest(self, change_set: ChangeSet) -> None:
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
        self._add(self._outbox.results())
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
        self._outbox.note_commit()
        self._flag.note_commit()
        self._heartbeat, self._committed_at = heartbeat, time.monotonic()
        batch, self._batch = self._batch, OutgoingBatch()
        self._events_published += len(batch.events)
        metrics.STATE_RECORDS.labels(hub).inc(len(batch.writes))
        for reason, count in Counter(each.word for each in batch.events).items():
            metrics.EVENTS.labels(hub, reason).inc(count)

    def _pause(self, suspicion: RestoreSuspected) -> None:
        if self._paused is None and not self._settings.once:
            log.error(f"{suspicion}{self._flag.advice}", hub=self._settings.hub)
        self._paused = str(suspicion)
        self._commit()
        if self._settings.once:
            raise Failure(self._why_paused)

    @property
    def _why_paused(self) -> str | None:
        return self._paused and self._paused + self._flag.advice

    def _health(self) -> dict[str, WatcherHealth]:
        if self._source is None:
            return {kind.label: _STARTING for kind in self._settings.kinds}
        return {each.kind.label: self._health_of(each) for each in self._source.watchers}

    def _health_of(self, watcher: Watcher) -> WatcherHealth:
        health = watcher.health
        if health.healthy and watcher.kind.label not in self._listed:
            return _STARTING
        if health.status == "absent" and (kept := len(self._ledger.keys(watcher.kind.resource))):
            cause = f"the hub answers 404, yet had {kept}; --accept-deletes takes them as deleted"
            return WatcherHealth(status="failing", cause=health.cause or cause + self._flag.advice)
        return health

    def _report_refusal(self, change: ObjectChange, problem: str) -> None:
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
        metrics.QUEUED.labels(hub).set(self.undelivered[1])
        metrics.PAUSED.labels(hub).set(self._paused is not None)
        if (skew := self._clock.skew()) is not None:
            metrics.CLOCK_SKEW.labels(hub).set(skew)
        for watcher in self._source.watchers if self._source else ():
            labels = (hub, watcher.kind.label)
            metrics.WATCH_AGE.labels(*labels).set(time.monotonic() - watcher.heard_at)
            metrics.WATCH_HEALTHY.labels(*labels).set(self._health_of(watcher).healthy)
            metrics.OBJECTS.labels(*labels).set(len(self._ledger.keys(watcher.kind.resource)))
