"""The actions that are not done yet, with a note of each change for the store."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.actions import ActionError, Environment, Outcome, Rejected
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.memory import Awaited
from fleetwire_consumers.rules.gate.candidate import FOR_A_PERSON, HeldFor, Hold, Skip
from fleetwire_consumers.rules.gate.concerns import Body, body_of
from fleetwire_consumers.rules.gate.endings import Endings
from fleetwire_consumers.rules.gate.gate import Gate
from fleetwire_consumers.rules.queue.endpoints import endpoints_of, locks_of
from fleetwire_consumers.rules.queue.held import HeldJobs
from fleetwire_consumers.rules.queue.history import History
from fleetwire_consumers.rules.queue.job import ActionJob, JobStatus, Success, retry_wait
from fleetwire_consumers.rules.queue.overtaking import Overtakers
from fleetwire_consumers.rules.queue.schedule import Schedule
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_LONGEST_ERROR = 2000


class ActionBacklog:
    def __init__(
        self,
        rulebook: Rulebook,
        default_strategy: str,
        environment: Environment | None = None,
        gate: Gate | None = None,
    ) -> None:
        self.schedule = Schedule()
        self.held = HeldJobs()
        self.gate = gate or Gate(rulebook)
        self.history = History(rulebook.conceal)
        self.newly_held: list[ActionJob] = []
        """For the caller to tell of, once they have their ids."""
        self.saved: dict[int, ActionJob] = {}
        self.changed: dict[ActionJob, None] = {}
        """In order. The store empties this, `removed`, `succeeded` and `merged`."""
        self.removed: list[int] = []
        self.succeeded: list[Success] = []
        self.merged: list[tuple[str, str]] = []
        """Lanes that have become part of another, each with that other."""
        self.waiting = 0
        """In the schedule, without the repeats."""
        self._endings: Endings[ActionJob] = Endings(rulebook, self.gate.successors)
        self._has_storm_waits = any(s.controls.storm_wait is not None for s in rulebook.steps)
        self._rulebook = rulebook
        self._default_strategy = default_strategy
        self._environment = environment or Environment()
        self._redact = rulebook.redact
        self._overtakers = Overtakers()

    @property
    def is_unsaved(self) -> bool:
        history, gate = self.history, self.gate
        of_the_gate = gate.passes.changes or gate.storms.changed
        return any((self.changed, self.removed, history.firings, history.entries, of_the_gate))

    def is_waiting_on(self, match: Match) -> bool:
        if not (self.waiting or self.held.lanes):
            return False
        set_aside = self.held.lanes.get(lane := match.lane, ())
        return lane in self.schedule.lanes or any(job.changes_memory for job in set_aside)

    def begin(self, match: Match, steps: Sequence[ActionStep]) -> None:
        self.history.begin(match, steps)

    def add(self, match: Match, step: ActionStep, error: str | None = None) -> None:
        job = self.history.job_for(step)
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
            job.locks = locks_of(job, self._rulebook, self._default_strategy)
        except Rejected as error:
            if job.id not in running:
                self._give_up(job, str(error))
                return
        if job.id:
            self.saved[job.id] = job
        if job.failed_at is not None:
            self._overtakers.watch(job)
        if not job.repeats:
            self._endings.watch(job)
        now = time.time()
        if job.id in running:
            self.schedule.hold(job)
            self._schedule(job)
        elif job.status == JobStatus.HELD or (job.released_at and not job.attempts):
            self._set_aside(job, review_at=now)  # it may have become obsolete while we were away
        elif obstacle := self._obstacle(job, now):
            self._stop(job, obstacle, now)
        else:
            self._schedule(job)

    def take(self, now: float, *, crowded: bool = False) -> list[ActionJob]:
        """The jobs of the next call. See `Schedule.take`."""
        while due := self.schedule.take(now, crowded=crowded):
            if jobs := [job for job in due if not self._turn_back(job, now)]:
                for job in jobs:
                    job.attempts += 1
                    self.changed[job] = None
                return jobs
        return []

    def review(self, now: float, read_up_to: Callable[[Awaited], float]) -> None:
        """Takes the jobs that are set aside to the gate again, where their time has come."""
        for job in self.held.take_due(now, read_up_to):
            if obstacle := self._obstacle(job, now):
                self._stop(job, obstacle, now)
            else:
                self._release(job, now)
                self._schedule(job)

    @property
    def watches_events(self) -> bool:
        return self._has_storm_waits or bool(self._endings)

    def is_news(self, body: Body) -> bool:
        """Whether `notice` could have a use for the event."""
        return (self._has_storm_waits and "alert" in body) or self._endings.is_about_one(body)

    def notice(self, event: dict[str, Any], *, from_a_hub: bool) -> None:
        """Any event, whether a rule wants it or not. A hub cannot declare a storm."""
        now = time.time()
        if (
            self._has_storm_waits
            and not from_a_hub
            and self.gate.storms.notice(body_of(event), now)
        ):
            self.held.review_all(HeldFor.STORM, now)
        for job in self._endings.notice(event):
            self.changed[job] = None
            self.held.review(job.lane, now)

    def approve(self, stored: ActionJob) -> None:
        if job := self.saved.get(stored.id):
            job.approved = stored.approved
            self.held.review(job.lane, time.time())

    def succeed(self, job: ActionJob, outcome: Outcome, now: float) -> None:
        metrics.ATTEMPTS.labels(job.action, "done").inc()
        self.history.log(job, "done", now, made=outcome.made and self._safe(outcome.made))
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
            again.failed_at, again.forced, again.firing = None, False, None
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
        self._discard(job)

    def retry_now(self, stored: ActionJob, *, force: bool = False) -> None:
        job = self.saved.get(stored.id, stored)
        job.due, job.failures, job.forced = 0.0, 0, job.forced or force
        self.changed[job] = None
        if job is stored:
            job.status = JobStatus.REPEATING if job.repeat_every else JobStatus.WAITING
            self.admit(job)
        elif not job.is_set_aside:
            self.schedule.look_again(job)

    def _merge(self, lane: str, into: str) -> None:
        self.merged.append((lane, into))
        self.schedule.merge(lane, into)
        self.held.merge(lane, into, time.time())
        self._overtakers.merge(lane, into)

    def _turn_back(self, job: ActionJob, now: float) -> bool:
        """At the last moment: a silence may have begun meanwhile, or a later job succeeded."""
        if later := self._overtakers.of(job):
            self._unlist(job)
            job.status = JobStatus.FAILED
            self.changed[job] = None
            self.history.log(job, "failed", now, f"the rule {later.rule!r} overtook the retry")
            log.warning("a retry was overtaken, and not run", **_named(job), by=later.rule)
            return True
        if obstacle := self._obstacle(job, now):
            self._unschedule(job)
            self._stop(job, obstacle, now)
        return obstacle is not None

    def _obstacle(self, job: ActionJob, now: float) -> Hold | Skip | ActionJob | None:
        """A repeat only keeps up what the gate has let through."""
        if job.repeats or job.step is None:
            return None
        ahead = self.held.ahead_of(job)
        return self.gate.judge(job, job.step, now, is_next=ahead is None) or ahead

    def _stop(self, job: ActionJob, obstacle: Hold | Skip | ActionJob, now: float) -> None:
        """For a job that is neither in the schedule nor set aside."""
        match obstacle:
            case Skip(because):
                self.history.log(job, "skipped", now, because)
                metrics.SKIPPED_ACTIONS.labels(job.ruleset, job.rule).inc()
                self._unlist(job)
                self._discard(job)
            case Hold(held_for, because, until) if held_for in FOR_A_PERSON and until <= now:
                self._unlist(job)
                self._give_up(job, f"nobody approved it in time; {because}")
            case Hold():
                self._hold(job, obstacle, now)
            case ActionJob(action=action, rule=rule):
                self._release(job, now, f"it waits behind the {action} of the rule {rule!r}")
                self._set_aside(job)

    def _hold(self, job: ActionJob, hold: Hold, now: float) -> None:
        assert job.step is not None
        is_the_same = hold == (job.held_for, job.held_because, job.held_until)
        is_news = self.gate.note(job, hold, now)
        if is_news or not is_the_same or job.status != JobStatus.HELD:
            job.status, self.changed[job] = JobStatus.HELD, None
        if is_news:
            try:
                job.arguments = self._rulebook.shown(job.step, job.bound())
            except Rejected as error:  # nobody should be asked about what could never run
                self._unlist(job)
                self._give_up(job, str(error))
                return
            if job.firing is None:
                self.history.adopt(job, job.step)
            self.newly_held.append(job)
            self.history.log(job, "held", now, hold.because)
            metrics.HOLDS.labels(job.ruleset, job.rule, hold.held_for).inc()
        self._set_aside(job, review_at=max(hold.until, now))

    def _release(self, job: ActionJob, now: float, still_waits: str | None = None) -> None:
        if job.held_for:
            self.history.log(job, "released", now)
        if job.held_for or not still_waits:
            job.released_at = now
        if job.held_for or not still_waits or still_waits != job.held_because:
            self.changed[job] = None
        job.status, job.held_for, job.held_until = JobStatus.WAITING, None, None
        job.held_because = still_waits

    def _set_aside(self, job: ActionJob, review_at: float | None = None) -> None:
        self.held.add(job)
        if review_at is not None:
            self.held.review(job.lane, review_at)

    def _schedule(self, job: ActionJob) -> None:
        job.is_scheduled = True
        self.schedule.add(job)
        self.waiting += not job.repeats

    def _unschedule(self, job: ActionJob) -> None:
        job.is_scheduled = False
        self.schedule.remove(job)
        self.waiting -= not job.repeats

    def _note_success(self, job: ActionJob, lanes: Iterable[str], now: float) -> None:
        successes = [
            Success(lane, endpoint, job.id, job.rule, job.action, now)
            for lane in lanes
            for endpoint in job.endpoints or ()
        ]
        self.succeeded += successes
        self._overtakers.remember(successes)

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
            self.history.log(job, "retrying", time.time(), job.error)
            metrics.ATTEMPTS.labels(job.action, "retried").inc()
            log.warning("an action will be tried again", **_named(job), cause=job.error)

    def _unlist(self, job: ActionJob) -> None:
        if job.is_scheduled:
            self._unschedule(job)
        elif job.is_set_aside:
            self.held.remove(job)
            self.held.review(job.lane, time.time())
        self._endings.forget(job)
        self.saved.pop(job.id, None)
        if job.lane not in self.schedule.lanes and job.lane not in self.held.lanes:
            self._overtakers.forget(job.lane)

    def _discard(self, job: ActionJob) -> None:
        self.changed.pop(job, None)
        if job.id:
            self.removed.append(job.id)

    def _give_up(self, job: ActionJob, error: str) -> None:
        job.status, job.error = JobStatus.FAILED, self._safe(error)
        job.failed_at, job.forced = time.time(), False
        job.held_for = job.held_because = job.held_until = None
        self.history.log(job, "failed", job.failed_at, job.error)
        self.changed[job] = None
        metrics.ATTEMPTS.labels(job.action, "failed").inc()
        log.error("an action failed; see `fleetwire actions list`", **_named(job), cause=job.error)

    def _safe(self, error: str) -> str:
        return str(self._redact(error))[:_LONGEST_ERROR]


def _repeat_lane(key: str) -> str:
    return "repeat " + sha256(json.dumps(key).encode()).hexdigest()


def _named(job: ActionJob) -> dict[str, object]:
    return {"rule": job.rule, "action": job.action, "cluster": job.cluster, "attempt": job.attempts}
