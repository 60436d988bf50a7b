"""The jobs that are held, and those that must wait behind them. They are in no schedule."""

import heapq
import math
from bisect import insort
from collections.abc import Callable, Iterator

from fleetwire_consumers.rules.engine.memory import Awaited
from fleetwire_consumers.rules.gate.candidate import HeldFor
from fleetwire_consumers.rules.gate.concerns import body_of, text_in
from fleetwire_consumers.rules.queue.job import ActionJob


class HeldJobs:
    """A lane is reviewed only once Kafka has been read up to the time at which that fell due.

    So a job is never released ahead of the event which says that its trouble is over.
    """

    def __init__(self) -> None:
        self.lanes: dict[str, list[ActionJob]] = {}
        self._due: dict[str, float] = {}
        self._reviews: dict[Awaited, list[tuple[float, str]]] = {}

    def add(self, job: ActionJob) -> None:
        job.is_set_aside = True
        insort(self.lanes.setdefault(job.lane, []), job, key=_place)

    def remove(self, job: ActionJob) -> None:
        job.is_set_aside = False
        self.lanes[job.lane].remove(job)
        if not self.lanes[job.lane]:
            del self.lanes[job.lane]
            self._due.pop(job.lane, None)

    def merge(self, lane: str, into: str, now: float) -> None:
        self._due.pop(lane, None)
        for job in self.lanes.pop(lane, ()):
            job.lane = into
            self.add(job)
        self.review(into, now)

    def ahead_of(self, job: ActionJob) -> ActionJob | None:
        """The first whose order with this one matters."""
        for earlier in self.lanes.get(job.lane, ()):
            if _place(earlier) >= _place(job):
                break
            if not earlier.obsolete and _must_precede(earlier, job):
                return earlier
        return None

    def review(self, lane: str, at: float) -> None:
        """At that time, unless it is to be sooner."""
        if lane in self.lanes and at < self._due.get(lane, math.inf):
            self._due[lane] = at
            job = self.lanes[lane][-1]  # of any ruleset, since another may read the storms
            awaited = Awaited(None, frozenset([job.hub]) if job.hub else None)
            heapq.heappush(self._reviews.setdefault(awaited, []), (at, lane))

    def review_all(self, held_for: str, at: float) -> None:
        for lane, jobs in self.lanes.items():
            if any(job.held_for == held_for for job in jobs):
                self.review(lane, at)

    def first_due(self) -> dict[Awaited, float]:
        for awaited, reviews in list(self._reviews.items()):
            while reviews and self._due.get(reviews[0][1]) != reviews[0][0]:
                heapq.heappop(reviews)
            if not reviews:
                del self._reviews[awaited]
        return {awaited: reviews[0][0] for awaited, reviews in self._reviews.items()}

    def take_due(self, now: float, read_up_to: Callable[[Awaited], float]) -> Iterator[ActionJob]:
        """The jobs of each lane that is due, oldest first. They are then no longer here."""
        lanes = []
        for awaited, reviews in self._reviews.items():
            horizon = min(now, read_up_to(awaited))
            while reviews and reviews[0][0] <= horizon:
                at, lane = heapq.heappop(reviews)
                if self._due.get(lane) == at:
                    del self._due[lane]
                    lanes.append(self.lanes.pop(lane))
        for job in sorted((job for jobs in lanes for job in jobs), key=_place):
            job.is_set_aside = False
            yield job


def _place(job: ActionJob) -> tuple[float, int]:
    return job.place


def _must_precede(earlier: ActionJob, later: ActionJob) -> bool:
    if earlier.held_for == HeldFor.SILENCE and later.step and later.step.controls.ignore_silences:
        return False
    if earlier.firing and earlier.firing == later.firing:
        return True
    if earlier.changes_memory and later.changes_memory:
        return True
    shares_an_endpoint = not set(earlier.endpoints or ()).isdisjoint(later.endpoints or ())
    could_undo = shares_an_endpoint and not (earlier.only_appends or later.only_appends)
    # One policy's storm or silence must not keep back the news of everything else.
    return (could_undo or earlier.step is later.step) and _policies(earlier) == _policies(later)


def _policies(job: ActionJob) -> frozenset[tuple[str, str]]:
    if job.policies is None:
        bodies = map(body_of, job.bound().values())
        named = ((text_in(it, "policyNamespace"), text_in(it, "policyName")) for it in bodies)
        job.policies = frozenset(each for each in named if each[1])
    return job.policies
