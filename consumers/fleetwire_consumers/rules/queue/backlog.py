"""The actions that are not done yet, with a note of each change for the store."""

import json
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from hashlib import sha256

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.actions import ActionError, Environment, Outcome, Rejected
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.queue.endpoints import endpoints_of
from fleetwire_consumers.rules.queue.job import ActionJob, JobStatus, Success, retry_wait
from fleetwire_consumers.rules.queue.schedule import Schedule
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_LONGEST_ERROR = 2000


class ActionBacklog:
    def __init__(
        self, rulebook: Rulebook, default_strategy: str, environment: Environment | None = None
    ) -> None:
        self.schedule = Schedule()
        self.saved: dict[int, ActionJob] = {}
        self.changed: dict[ActionJob, None] = {}
        """In order. The store empties this, `removed`, `succeeded` and `merged`."""
        self.removed: list[int] = []
        self.succeeded: list[Success] = []
        self.merged: list[tuple[str, str]] = []
        """Lanes that have become part of another, each with that other."""
        self.waiting = 0
        self._rulebook = rulebook
        self._default_strategy = default_strategy
        self._environment = environment or Environment()
        self._redact = rulebook.redact
        self._overtakers: dict[str, dict[str, Success]] = {}
        """For each lane with a retry by hand, its last success at each endpoint."""

    def is_waiting_on(self, match: Match) -> bool:
        return bool(self.waiting) and match.lane in self.schedule.lanes

    def add(self, match: Match, step: ActionStep, error: str | None = None) -> None:
        job = ActionJob.of(match, step)
        if (before := match.lane_before_the_move) and before != job.lane:
            self._merge(before, job.lane)
        self.changed[job] = None
        if error is None:
            self.admit(job)
        else:
            job.attempts = 1
            self._give_up(job, error)

    def admit(self, job: ActionJob, running: Collection[int] = ()) -> None:
        """A new job, or one from the store."""
        job.step = self._rulebook.find_step(job.ruleset, job.rule, job.action, job.occurrence)
        if job.step and job.step.outside and not (job.id in running and job.endpoints):
            job.endpoints = endpoints_of(job, self._rulebook.variables, self._environment)
            job.only_appends = job.step.outside.only_appends
        try:
            job.locks = self._locks(job)
        except Rejected as error:
            if job.id not in running:
                self._give_up(job, str(error))
                return
        if job.id:
            self.saved[job.id] = job
        self.waiting += not job.repeats
        if job.failed_at is not None:
            self._overtakers.setdefault(job.lane, {})
            self._remember(job.successes)
        if job.id in running:
            self.schedule.hold(job)
        self.schedule.add(job)

    def take(self, now: float, *, crowded: bool = False) -> list[ActionJob]:
        """The jobs of the next call. See `Schedule.take`."""
        while due := self.schedule.take(now, crowded=crowded):
            if jobs := [job for job in due if not self._turn_back(job)]:
                for job in jobs:
                    job.attempts += 1
                    self.changed[job] = None
                return jobs
        return []

    def succeed(self, job: ActionJob, outcome: Outcome, now: float) -> None:
        metrics.ATTEMPTS.labels(job.action, "done").inc()
        repeat = outcome.repeat
        if job.repeats:
            # After an edit of its rule, a repeat may be about something else, under another key.
            if repeat is None or _repeat_lane(repeat.key) == job.lane:
                self._repeat_later(job, None, now)
                return
            if _repeat_lane(repeat.key) in self.schedule.lanes:  # a later firing has that key
                self.drop(job)
                return
        self.drop(job)
        ended = [_repeat_lane(key) for key in [*outcome.cancel, *([repeat.key] if repeat else [])]]
        for lane in ended:
            for earlier in list(self.schedule.lanes.get(lane, ())):
                self.drop(earlier)
        self._note_success(job, [job.lane, *ended], now)
        if repeat and repeat.times != 0:
            again = replace(job, id=0, status=JobStatus.REPEATING, lane=_repeat_lane(repeat.key))
            again.repeat_every, again.repeats_left = repeat.every, repeat.times
            again.due, again.error = now + repeat.every, None
            again.failed_at, again.forced = None, False
            self.changed[again] = None
            self.admit(again)

    def fail(self, job: ActionJob, error: ActionError, now: float) -> None:
        job.failures += 1
        wait = retry_wait(error, job.failures, job.step.controls) if job.step else None
        if job.repeats:
            self._repeat_later(job, error, now)
        elif wait is None:
            self._unlist(job)
            self._give_up(job, str(error))
        else:
            self._postpone(job, error, now + wait)

    def drop(self, job: ActionJob) -> None:
        self._unlist(job)
        self.changed.pop(job, None)
        if job.id:
            self.removed.append(job.id)

    def retry_now(self, stored: ActionJob, *, force: bool = False) -> None:
        job = self.saved.get(stored.id, stored)
        job.due, job.failures, job.forced = 0.0, 0, job.forced or force
        self.changed[job] = None
        if job is stored:
            job.status = JobStatus.REPEATING if job.repeat_every else JobStatus.WAITING
            self.admit(job)
        else:
            self.schedule.look_again(job)

    def _merge(self, lane: str, into: str) -> None:
        self.merged.append((lane, into))
        self.schedule.merge(lane, into)
        if (later := self._overtakers.pop(lane, None)) is not None:
            self._overtakers[into] = later | self._overtakers.get(into, {})

    def _turn_back(self, job: ActionJob) -> bool:
        """At the last moment, since a later job may succeed while a retry waits for its turn."""
        later = job.overtaken_by(self._overtakers.get(job.lane, {}).values())
        if later:
            self._unlist(job)
            job.status = JobStatus.FAILED
            self.changed[job] = None
            log.warning("a retry was overtaken, and not run", **_named(job), by=later.rule)
        return later is not None

    def _note_success(self, job: ActionJob, lanes: Iterable[str], now: float) -> None:
        successes = [
            Success(lane, endpoint, job.id, job.rule, job.action, now)
            for lane in lanes
            for endpoint in job.endpoints or ()
        ]
        self.succeeded += successes
        self._remember(successes)

    def _remember(self, successes: Iterable[Success]) -> None:
        for each in successes:
            last = self._overtakers.get(each.lane)
            if last is not None and last.setdefault(each.endpoint, each).action_id < each.action_id:
                last[each.endpoint] = each

    def _repeat_later(self, job: ActionJob, error: ActionError | None, now: float) -> None:
        if job.repeats_left is not None:
            job.repeats_left -= 1
        if job.repeats_left == 0:
            self.drop(job)
        else:
            self._postpone(job, error, now + (job.repeat_every or 0))

    def _postpone(self, job: ActionJob, error: ActionError | None, due: float) -> None:
        job.due, job.error = due, self._safe(str(error)) if error else None
        self.changed[job] = None
        self.schedule.release(job)
        self.schedule.look_again(job)
        if error:
            metrics.ATTEMPTS.labels(job.action, "retried").inc()
            log.warning("an action will be tried again", **_named(job), cause=job.error)

    def _unlist(self, job: ActionJob) -> None:
        self.schedule.remove(job)
        self.saved.pop(job.id, None)
        self.waiting -= not job.repeats
        if job.lane not in self.schedule.lanes:
            self._overtakers.pop(job.lane, None)

    def _give_up(self, job: ActionJob, error: str) -> None:
        job.status, job.error = JobStatus.FAILED, self._safe(error)
        job.failed_at, job.forced = time.time(), False
        self.changed[job] = None
        metrics.ATTEMPTS.labels(job.action, "failed").inc()
        log.error("an action failed; see `fleetwire actions list`", **_named(job), cause=job.error)

    def _safe(self, error: str) -> str:
        return str(self._redact(error))[:_LONGEST_ERROR]

    def _locks(self, job: ActionJob) -> tuple[str, ...]:
        if job.step is None:
            raise Rejected("the rulebook no longer has this rule, or the rule this action")
        if job.repeats or not job.step.outside:
            return ()
        strategy = self._rulebook.rulesets[job.ruleset].strategy or self._default_strategy
        locks = []
        if strategy == "sequential":  # by endpoint, so that one which hangs holds up no other
            places = ["jobs"] if job.step.outside.runs_a_job else job.endpoints or ()
            locks += [f"{place} of {job.ruleset}" for place in places]
        if job.step.lock is not None:
            name = job.step.rendered(job.step.lock, job.bound(), self._rulebook.variables)
            locks.append(f"lock {name}")
        return tuple(locks)


def _repeat_lane(key: str) -> str:
    return "repeat " + sha256(json.dumps(key).encode()).hexdigest()


def _named(job: ActionJob) -> dict[str, object]:
    return {"rule": job.rule, "action": job.action, "cluster": job.cluster, "attempt": job.attempts}
