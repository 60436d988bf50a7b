"""What a runner does while it is the active one."""

import math
import threading
import time
from contextlib import ExitStack, closing

from fleetwire_consumers.rules.engine.memory import Awaited
from fleetwire_consumers.rules.plan import Planner
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.sources.generated import GeneratedFeed
from fleetwire_consumers.rules.sources.host_facts import HostFacts
from fleetwire_consumers.rules.sources.kafka import KafkaFeed
from fleetwire_consumers.rules.sources.pushed import PushedFeed
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import retry_until_up
from fleetwire_runtime.watchdog import Watch, watching

log = get_logger(__name__)

MAX_QUEUED = 50_000
"""With this many actions waiting, further events stay in Kafka."""
STOP_SECONDS = 20.0
"""How long the actions that are running have to end, after a signal."""
DRAIN_RETRIES = 5
DRAIN_PATIENCE_SECONDS = 10.0
"""A run that is ending leaves a later retry, or one that is further off, to the next run."""

_IDLE_SECONDS = 0.25
_BUSY_SECONDS = 0.02
_HOUSEKEEPING_SECONDS = 1.0
_CLOCKS_SECONDS = 10.0
_EXPIRY_SECONDS = 60.0


class ActiveRunner:
    def __init__(
        self,
        settings: RunnerSettings,
        planner: Planner,
        state: RunnerState,
        workers: Workers,
        generated: list[GeneratedFeed],
    ) -> None:
        self._started = False
        self._settings = settings
        self._planner = planner
        self._state = state
        self._workers = workers
        self._generated = generated
        self._feeds: list[KafkaFeed] = []
        self._pushed = PushedFeed(state, workers.wake)
        self._host_facts = HostFacts(state, workers.environment)
        self._open = ExitStack()
        self._connected = self._connecting = False
        self._fault: str | None = None
        self._housekeeping_at = self._clocks_at = self._expiry_at = 0.0
        self._read_all_at = self._ended_at = math.inf
        state.use(planner.plan)

    def problems(self) -> list[str]:
        found = [self._fault, *(feed.problem for feed in self._feeds), *self._pushed.problems]
        return [each for each in found if each] or ([] if self._started else ["starting"])

    def run(self, stop: threading.Event, *, patient: bool) -> None:
        """Unless `patient`, a Kafka that cannot be reached at the start is an error."""
        with watching("the rule runner", self._servers_answer) as watch:
            with self._open, closing(self._pushed), closing(self._host_facts):
                if not patient:
                    retry_until_up(lambda: self._start(watch), stop, once=self._settings.once)
                self._read(stop, watch)
            self._drain(stop, watch)

    def _servers_answer(self) -> bool:
        kafka = not self._connecting and not any(feed.problem for feed in self._feeds)
        return kafka and self._state.database.answers()

    def _start(self, watch: Watch) -> None:
        watch.beat()
        self._state.lease.check()
        self._connect()

    def _connect(self) -> None:
        state = self._state
        state.refresh()
        self._feeds, self._connecting = [], True
        try:
            self._open.close()
            self._pushed.follow(self._planner.plan.pushed)
            for consumer, routes in zip(
                state.consumers, self._planner.plan.connections, strict=True
            ):
                self._feeds.append(KafkaFeed(consumer, routes, state, self._settings))
                self._open.callback(self._feeds[-1].close)
        finally:
            self._connecting = False
        self._connected = True

    def _read(self, stop: threading.Event, watch: Watch) -> None:
        backoff = Backoff(longest=2.0)
        goal = time.time() if self._settings.once else math.inf
        while not stop.is_set():
            watch.beat()
            try:
                if self._turn(goal):
                    return
            except Failure as fault:
                # A reload may name a broker or a login that fails; a further edit can mend that.
                if self._settings.once or (self._connected and not isinstance(fault, Unavailable)):
                    raise
                if str(fault) != self._fault:
                    log.warning("waiting to try again", cause=str(fault))
                self._fault = str(fault)
                self._pushed.await_senders()
                stop.wait(backoff.next())
            else:
                self._fault = None
                backoff.reset()

    def _turn(self, goal: float) -> bool:
        """Whether there is no more to read."""
        state = self._state
        self._housekeep(reload=True)
        state.refresh()
        state.dispatch(start=not state.engine.shutdown)
        if state.engine.shutdown:
            return True
        if not self._connected:
            self._connect()
        if state.backlog.waiting >= MAX_QUEUED or not self._host_facts.are_in():
            self._pushed.await_senders()
            self._workers.wait(_IDLE_SECONDS)
            return False
        self._poll()
        state.refresh()
        now = time.time()
        come = [due for due in (*self._timers(), goal) if due <= now]
        for feed in self._feeds if come else ():
            feed.watermarks.fetch_end_offsets(max(come))
        state.engine.advance(now, self._read_up_to)
        if not self._planner.sees_an_edit:
            state.review_held(now, self._read_up_to)
        if not self._started:
            self._started = True
            log.info("the rules are running", runner=state.name)
        if self._settings.once and (obstacles := [f.obstacle for f in self._feeds if f.obstacle]):
            raise Unavailable(obstacles[0])
        if self._settings.once and (failures := self._pushed.problems):
            raise Failure(failures[0])
        if not self._has_read_all(goal):
            return False
        # What was due for its release by then is still seen to.
        self._read_all_at = min(self._read_all_at, now)
        return all(due > self._read_all_at for due in state.backlog.held.first_due().values())

    def _has_read_all(self, goal: float) -> bool:
        ended = self._pushed.ended or any(feed.ended for feed in self._generated)
        if ended:
            self._ended_at = min(self._ended_at, time.monotonic())
            ended = self._pushed.have_had_their_turn(self._ended_at)
        if not self._settings.once:
            return ended
        ended = ended or not (self._generated or self._pushed)
        return ended and all(feed.watermarks.of(lambda _: True) >= goal for feed in self._feeds)

    def _timers(self) -> list[float]:
        timed = (self._state.engine.memory, self._state.backlog.held)
        return [due for each in timed for due in each.first_due().values()]

    def _read_up_to(self, awaited: Awaited) -> float:
        of_kafka = min((feed.read_up_to(awaited) for feed in self._feeds), default=time.time())
        return min(of_kafka, self._pushed.read_up_to(awaited[0]))

    def _poll(self) -> None:
        state = self._state
        # A timer that is long overdue waits for a hub, and is no reason to hurry.
        times = [due for due in self._timers() if due > time.time() - 1]
        times += [math.inf, *(feed.resume_at for feed in self._generated)]
        if len(self._workers.calls) < self._settings.max_concurrent_actions:
            times.append(state.backlog.schedule.next_due)
        flowing = any(feed.resume_at <= time.time() and not feed.ended for feed in self._generated)
        patience = min(max(min(times) - time.time(), _BUSY_SECONDS), _IDLE_SECONDS)
        busy = flowing or self._pushed.busy or any(feed.busy for feed in self._feeds)
        patience = 0.0 if busy else patience
        if self._workers.calls or self._pushed or not self._feeds:
            self._workers.wait(min(patience, _BUSY_SECONDS) if self._feeds else patience)
            patience = 0.0
        for feed in self._feeds:
            feed.poll(patience / len(self._feeds))
            state.announce()
        state.refresh()
        self._pushed.poll()
        state.announce()
        for generated in self._generated:
            generated.poll(state)

    def _housekeep(self, *, reload: bool) -> None:
        now, state = time.monotonic(), self._state
        if now < self._housekeeping_at:
            return
        self._housekeeping_at = now + _HOUSEKEEPING_SECONDS
        state.lease.check()
        state.refresh()
        if now >= self._expiry_at:
            self._expiry_at = now + _EXPIRY_SECONDS
            state.expire()
        if now >= self._clocks_at:
            self._clocks_at = now + _CLOCKS_SECONDS
            state.save_clocks()
        if reload and not state.engine.shutdown:
            state.dispatch(start=False)  # what is only in memory would not survive the reload
            state.follow_successors()
            if self._planner.reload() or state.snapshot.next_expiry <= time.time():
                state.use(self._planner.plan)
                self._connected = False
        # A rule that is triggered as soon as it is saved must be there when its actions are.
        if not (reload and self._planner.sees_an_edit):
            state.refresh()
            state.follow_requests()

    def _drain(self, stop: threading.Event, watch: Watch) -> None:
        """Whatever is not done at the end stays queued, for the next run."""
        state, workers = self._state, self._workers
        deadline = math.inf
        state.refresh()
        while True:
            watch.beat()
            now, request = time.monotonic(), state.engine.shutdown
            if stop.is_set():
                deadline = min(deadline, now + STOP_SECONDS)
            if request:
                delay = self._settings.shutdown_delay if request.delay is None else request.delay
                deadline = min(deadline, now + (0 if request.kind == "now" else delay))
            starting = not stop.is_set() and now < deadline
            state.dispatch(start=starting)
            if now >= deadline or not (workers.calls or (starting and self._retry_is_near())):
                break
            workers.wait(_BUSY_SECONDS)
            self._housekeep(reload=False)
        state.save_clocks()
        if request:
            log.info("a rule shut the runner down", message=state.engine.redact(request.message))
        if state.backlog.waiting:
            log.warning("actions stay queued for the next run", count=state.backlog.waiting)

    def _retry_is_near(self) -> bool:
        """The retries that a rule asks for by number are waited for, however far off."""
        horizon = time.time() + DRAIN_PATIENCE_SECONDS
        return any(
            (job.failures <= DRAIN_RETRIES and job.due <= horizon)
            or (job.step and job.step.controls.retries)
            for job in self._state.backlog.schedule.heads()
            if not job.repeats
        )
