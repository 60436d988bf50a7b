"""What a runner does while it is the active one."""

import math
import threading
import time
from contextlib import ExitStack

from fleetwire_consumers.rules.feeds import GeneratedFeed, KafkaFeed
from fleetwire_consumers.rules.plan import Planner
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.state import State
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.startup import patiently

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
_CHORE_SECONDS = 1.0
_FORGET_SECONDS = 60.0


class Term:
    def __init__(
        self,
        settings: RunnerSettings,
        planner: Planner,
        state: State,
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
        self._open = ExitStack()
        self._connected = False
        self._fault: str | None = None
        self._chores_at = self._forget_at = 0.0
        state.use(planner.plan.rulebook)

    def problems(self) -> list[str]:
        found = [self._fault, *(feed.problem for feed in self._feeds)]
        return [each for each in found if each] or ([] if self._started else ["starting"])

    def run(self, stop: threading.Event, *, patient: bool) -> None:
        """Unless `patient`, a Kafka that cannot be reached at the start is an error."""
        with self._open:
            if not patient:
                patiently(self._connect, stop, once=self._settings.once)
            self._read(stop)
        self._drain(stop)

    def _connect(self) -> None:
        self._feeds = []
        self._open.close()
        for number, routes in enumerate(self._planner.plan.connections):
            consumer = f"rules:{self._state.name}"
            consumer += f":{routes[0].ruleset}:{routes[0].number}" if number else ""
            self._feeds.append(KafkaFeed(consumer, routes, self._state, self._settings))
            self._open.callback(self._feeds[-1].close)
        self._connected = True

    def _read(self, stop: threading.Event) -> None:
        backoff = Backoff(longest=2.0)
        goal = time.time() if self._settings.once else math.inf
        while not stop.is_set():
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
                stop.wait(backoff.next())
            else:
                self._fault = None
                backoff.reset()

    def _turn(self, goal: float) -> bool:
        """Whether there is no more to read."""
        state = self._state
        self._do_chores(reload=True)
        state.refresh()
        state.dispatch(start=not state.engine.shutdown)
        if state.engine.shutdown:
            return True
        if not self._connected:
            self._connect()
        if state.backlog.waiting >= MAX_QUEUED:
            self._workers.wait(_IDLE_SECONDS)
            return False
        self._poll()
        state.refresh()
        wanted = min(state.engine.memory.next_due, goal)
        read_up_to = min((feed.read_up_to(wanted) for feed in self._feeds), default=time.time())
        state.engine.advance(read_up_to)
        if not self._started:
            self._started = True
            log.info("the rules are running", runner=state.name)
        if self._settings.once and (problems := [f.problem for f in self._feeds if f.problem]):
            raise Unavailable(problems[0])
        if any(feed.ended for feed in self._generated):
            return not self._settings.once or read_up_to >= goal
        return read_up_to >= goal and not self._generated

    def _poll(self) -> None:
        state = self._state
        times = [state.engine.memory.next_due, *(feed.resume_at for feed in self._generated)]
        if len(self._workers.calls) < self._settings.max_concurrent_actions:
            times.append(state.backlog.schedule.next_due)
        flowing = any(feed.resume_at <= time.time() and not feed.ended for feed in self._generated)
        patience = min(max(min(times) - time.time(), _BUSY_SECONDS), _IDLE_SECONDS)
        patience = 0.0 if flowing or any(feed.busy for feed in self._feeds) else patience
        if self._workers.calls or not self._feeds:
            self._workers.wait(min(patience, _BUSY_SECONDS) if self._feeds else patience)
            patience = 0.0
        for feed in self._feeds:
            feed.poll(patience / len(self._feeds))
            state.announce()
        state.refresh()
        for generated in self._generated:
            generated.poll(state)

    def _do_chores(self, *, reload: bool) -> None:
        now, state = time.monotonic(), self._state
        if now < self._chores_at:
            return
        self._chores_at = now + _CHORE_SECONDS
        state.lease.check()
        state.refresh()
        state.follow_requests()
        if now >= self._forget_at:
            self._forget_at = now + _FORGET_SECONDS
            state.forget_old_ids()
        if reload and not state.engine.shutdown:
            state.dispatch(start=False)  # what is only in memory would not survive the reload
            if self._planner.reload():
                state.use(self._planner.plan.rulebook)
                self._connected = False

    def _drain(self, stop: threading.Event) -> None:
        """Whatever is not done at the end stays queued, for the next run."""
        state, workers = self._state, self._workers
        deadline = math.inf
        state.refresh()
        while True:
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
            self._do_chores(reload=False)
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
