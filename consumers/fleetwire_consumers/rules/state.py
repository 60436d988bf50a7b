"""The engine and the action queue, kept in step with the database."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.actions import ActionError, Outcome
from fleetwire_consumers.rules.actions.base import Result
from fleetwire_consumers.rules.edits.adoption import adopt
from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot
from fleetwire_consumers.rules.engine.clocks import HubClocks, KnownSkews
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.memory import Awaited, WorkingMemory
from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_consumers.rules.gate.candidate import HeldFor
from fleetwire_consumers.rules.gate.gate import Gate
from fleetwire_consumers.rules.gate.news import HoldNews
from fleetwire_consumers.rules.gate.rehearsal import Rehearsal
from fleetwire_consumers.rules.plan import Plan
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.queue.job import ActionJob, JobStatus
from fleetwire_consumers.rules.queue.workers import Workers, is_crowded
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.store import gate, history, jobs, memory, runners
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.storage import expiry, successors
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

GRACE_SECONDS = 3.0
"""A hub that was cut off sends a start that is overdue, and its completion a moment later."""


class RunnerState:
    """Memory runs ahead of the database. If a transaction fails, both are loaded again."""

    engine: Engine
    backlog: ActionBacklog
    clocks: HubClocks
    snapshot: RulebookSnapshot
    consumers: list[str]
    """The names that the offsets of the plan's connections are saved under."""

    def __init__(
        self,
        settings: RunnerSettings,
        database: Database,
        lease: RunnerLease,
        workers: Workers,
        on_firing: Callable[[Match], None],
        write: Callable[[str], None],
    ) -> None:
        self.database = database
        self.lease = lease
        self.name = lease.name
        self._settings = settings
        self._workers = workers
        self._on_firing = on_firing
        self._write = write
        self._stale = True
        self._adopted = False
        self.successors = NO_SUCCESSORS

    def use(self, plan: Plan) -> None:
        """It takes effect at the next `refresh`."""
        self._plan, self._rulebook = plan, plan.rulebook
        self._adopted = False
        self.invalidate()

    def invalidate(self) -> None:
        self._stale = True

    def refresh(self, connection: sa.Connection | None = None) -> None:
        if not self._adopted:
            declared = self._declared_successors()
            self.snapshot, self.consumers = adopt(
                self.database, self.lease, self._plan, self._settings.retention, declared
            )
            self._follow(declared)
            with self.database.reading() as reading:
                self.clocks = HubClocks(runners.load(reading, self.name, "clocks", KnownSkews))
            self._adopted = True
            self.refresh()
            self.engine.orphans.warn_of_kept()
        elif self._stale and connection is None:
            with self.database.reading() as reading:
                self.refresh(reading)
        elif self._stale and connection is not None:
            settings = self._settings
            grace = 0 if settings.once else GRACE_SECONDS
            held = WorkingMemory(settings.max_waiting, grace, self.successors)
            held.now = time.time()  # an overdue timer must wait for a fresh look at Kafka
            remembered = gate.load(connection, self.name)
            its_gate = Gate(
                self._rulebook, *remembered, self.successors, waits_for_storms=not settings.once
            )
            self._silences = gate.SilenceReader(its_gate)
            self._silences.read(connection)
            self.backlog = ActionBacklog(
                self._rulebook, settings.execution_strategy, self._workers.environment, its_gate
            )
            queue = None if settings.dry_run else self.backlog
            self.engine = Engine(self._rulebook, held, queue, self.snapshot.histories())
            self._news = HoldNews(self.engine)
            self._rehearsal = Rehearsal(self._rulebook, news=self._news)
            self._rehearsal.gate.storms = its_gate.storms
            self.clocks.forget_what_was_revised()
            called = {each for call in self._workers.calls for each in call.jobs}
            for job in jobs.unfinished(connection, self.name):
                running = [job.id] if (job.id, job.idempotency_key) in called else []
                self.backlog.admit(job, running)
            self.engine.restore(memory.load(connection, self.name))
            self.engine.begin()
            self._stale = False
        self.engine.memory.now = time.time()

    def save(self, connection: sa.Connection) -> None:
        self.lease.fence(connection)
        if revised := self.clocks.take_revised():
            for hub, (skew, measured) in revised.items():
                self.engine.memory.correct(hub, skew, measured=measured)
            runners.save(connection, self.name, clocks=self.clocks.known)
        backlog = self.backlog
        jobs.save(connection, self.name, backlog)
        while backlog.newly_held:
            held, backlog.newly_held = backlog.newly_held, []
            for job in held:
                if job.id in backlog.saved:
                    self._news.tell(job, job.arguments)
            jobs.save(connection, self.name, backlog)
        history.save(connection, self.name, backlog.history)
        gate.save(connection, self.name, backlog.gate)
        memory.save(connection, self.name, self.engine.memory)
        # Before the commit: a crash between the two prints a line twice, and never loses one.
        if self.engine.lines:
            self._write("\n".join(self.engine.lines))
            self.engine.lines.clear()

    @contextmanager
    def transaction(self, *, flushed: bool = False) -> Iterator[sa.Connection]:
        self._stale = True
        with self.database.writing(flushed=flushed) as connection:
            yield connection
            self.save(connection)
        self._stale = False

    def announce(self) -> None:
        """Tells of the firings that have been committed."""
        for match in [] if self._stale else self.engine.fired:  # a rehearsed hold may add to them
            if self._settings.dry_run:
                self._rehearsal.judge(match)
            metrics.FIRINGS.labels(match.ruleset, match.rule).inc()
            self._on_firing(match)
        self.engine.fired.clear()

    def dispatch(self, *, start: bool) -> None:
        """Records the actions that ended, commits, and only then starts the next ones."""
        ended = self._workers.ended()
        for call in ended:
            for (job_id, key), result in zip(call.jobs, call.results or (), strict=True):
                if (job := self.backlog.saved.get(job_id)) and job.idempotency_key == key:
                    self._record(job, result)
        free = self._settings.max_concurrent_actions - len(self._workers.calls) + len(ended)
        batches = self._take(free) if start else []
        if self.engine.memory.changes or self.engine.lines or self.backlog.is_unsaved:
            with self.transaction():
                pass
        for call in ended:
            self._workers.calls.remove(call)
        for batch in batches:
            self.lease.check()  # we may have been frozen since the commit
            self._workers.start(batch, self._rulebook, self.successors)
        self.announce()

    def follow_requests(self) -> None:
        """Those of `fleetwire actions`, `silences` and `rules trigger`."""
        with self.database.reading() as connection:
            self.read_silences(connection)
            asked = jobs.has_requests(connection, self.name)
            stopped = jobs.count_stopped(connection, self.name)
        metrics.FAILED.labels(self.name).set(stopped[JobStatus.FAILED])
        for held_for in HeldFor:
            metrics.HELD.labels(self.name, held_for).set(stopped[held_for])
        metrics.WAITING.labels(self.name).set(self.engine.memory.size)
        metrics.ORPHANED.labels(self.name).set(len(self.engine.orphans))
        metrics.QUEUED.labels(self.name).set(self.backlog.waiting)
        if asked:
            with self.transaction() as connection:
                self._take_requests(connection)

    def read_silences(self, connection: sa.Connection) -> None:
        if self._silences.read(connection):
            self.backlog.held.review_all(HeldFor.SILENCE, time.time())

    def review_held(self, now: float, read_up_to: Callable[[Awaited], float]) -> None:
        """In one transaction with the decisions, so that a rejected action is never released."""
        due = self.backlog.held.first_due().items()
        if any(at <= now and at <= read_up_to(awaited) for awaited, at in due):
            with self.transaction() as connection:
                self._take_requests(connection)
                self.read_silences(connection)
                self.backlog.review(now, read_up_to)

    def follow_successors(self) -> None:
        """Those of `fleetwire hubs replace`. What is only in memory must have been saved."""
        declared = self._declared_successors()
        if declared.by_hub != self.successors.by_hub:
            self._follow(declared)

    def save_clocks(self) -> None:
        with self.database.writing() as connection:
            self.lease.fence(connection)
            runners.save(connection, self.name, clocks=self.clocks.known)

    def expire(self) -> None:
        """Whatever has been kept for long enough, here and of runners that have retired."""
        retention = self._settings.retention
        with self.database.writing() as connection:
            self.lease.fence(connection)
            memory.forget_old(connection, time.time())
            gate.prune(connection, self.name)
            others = runners.with_longer_names(connection, self.name)
        jobs.prune(self.database, self.lease, retention)
        history.prune(self.database, self.lease, retention)
        horizon = datetime.fromtimestamp(max(time.time() - retention, 0), UTC)
        expiry.expire(self.database, f"rules:{self.name}", horizon, but=others)
        runners.expire(self.database)

    def _take_requests(self, connection: sa.Connection) -> None:
        self.lease.fence(connection)  # first, as whoever decides takes this lock first too
        for request, job in jobs.take_requests(connection, self.name):
            if request == "approve":
                self.backlog.approve(job)
            elif request != "drop":
                job.is_new = request == "start"
                self.backlog.retry_now(job, force=request == "force")
            elif job.id in self.backlog.saved:
                self.backlog.drop(self.backlog.saved[job.id])
            else:
                self.backlog.removed.append(job.id)

    def _declared_successors(self) -> Successors:
        with self.database.reading() as connection:
            return Successors(successors.load(connection))

    def _follow(self, declared: Successors) -> None:
        """The engine renames what waits as it loads it, so a crash leaves nothing half done."""
        self.invalidate()
        if declared:
            keys = {name: each.key for name, each in self.snapshot.rulesets.items()}
            with self.database.writing() as connection:
                self.lease.fence(connection)
                jobs.follow(connection, self.name, declared, keys)
        for old, new in sorted(declared.by_hub.items() - self.successors.by_hub.items()):
            log.info("waiting rules follow a hub's successor", hub=old, successor=new)
        self.successors = declared

    def _take(self, free: int) -> list[list[ActionJob]]:
        batches: list[list[ActionJob]] = []
        while left := max(free - len(batches), 0):
            crowded = is_crowded(left, self._settings.max_concurrent_actions)
            if not (batch := self.backlog.take(time.time(), crowded=crowded)):
                break
            job = batch[0]
            if job.step is None or job.step.outside:
                batches.append(batch)
                continue
            try:
                self.engine.perform(job.step, job.ruleset, job.rule, job.bound())
            except ActionError as error:
                self.backlog.fail(job, error, time.time())
            else:
                self.backlog.history.log(job, "done", time.time())
                self.backlog.drop(job)
        return batches

    def _record(self, job: ActionJob, result: Result) -> None:
        if isinstance(result, Outcome) and job.step and not job.repeats:
            log.info("an action is done", rule=job.rule, action=job.action, cluster=job.cluster)
            try:
                self.engine.feed_back(job.step, job.ruleset, job.bound(), result)
            except ActionError as error:
                result = error
        if isinstance(result, Outcome):
            self.backlog.succeed(job, result, time.time())
        else:
            self.backlog.fail(job, result, time.time())
