"""Decides which jobs may start: in order within a lane, and never two under one lock."""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from fleetwire_consumers.rules.queue.job import ActionJob

_Heap = list[tuple[float, int, ActionJob]]
_READY = None
_LANES_TRIED_FOR_A_BATCH = 2000


class _Kind(NamedTuple):
    action: str
    endpoint: str
    repeats: bool


class Schedule:
    """Only the head of each lane is in a heap. An entry that went out of date is skipped."""

    def __init__(self) -> None:
        self.lanes: dict[str, deque[ActionJob]] = {}
        self._sleeping: _Heap = []
        self._blocked: dict[Hashable, _Heap] = {}
        """The jobs that are due, oldest first, by what holds them up."""
        self._held: Counter[Hashable] = Counter()
        self._counter = itertools.count()
        self._crowded = False

    def heads(self) -> Iterable[ActionJob]:
        return (lane[0] for lane in self.lanes.values())

    @property
    def next_due(self) -> float:
        return self._sleeping[0][0] if self._sleeping else math.inf

    def add(self, job: ActionJob) -> None:
        job.turn = next(self._counter)
        lane = self.lanes.setdefault(job.lane, deque())
        place = len(lane)
        while place and _order(job) < _order(lane[place - 1]):  # such as a retry by hand
            place -= 1
        lane.insert(place, job)
        self.look_again(job)

    def remove(self, job: ActionJob) -> None:
        self.release(job)
        lane = self.lanes[job.lane]
        lane.remove(job)
        if lane:
            self.look_again(lane[0])
        else:
            del self.lanes[job.lane]

    def merge(self, lane: str, into: str) -> None:
        """Each job keeps its turn."""
        if moved := self.lanes.pop(lane, None):
            for job in moved:
                job.lane = into
            jobs = [*moved, *self.lanes.get(into, ())]
            self.lanes[into] = deque(sorted(jobs, key=_order))
            self.look_again(self.lanes[into][0])

    def look_again(self, job: ActionJob) -> None:
        if self.lanes[job.lane][0] is job:
            heapq.heappush(self._sleeping, (job.due, next(self._counter), job))

    def hold(self, job: ActionJob) -> None:
        job.running = True
        self._held.update(_claims(job))

    def release(self, job: ActionJob) -> None:
        if job.running:
            job.running = False
            self._held -= Counter(_claims(job))

    def take(self, now: float, *, crowded: bool = False) -> list[ActionJob]:
        """The next job that may start, with any that can share its call. They are then held.

        When it is `crowded`, an endpoint that has a call already gets no further one.
        """
        self._crowded = crowded
        while self.next_due <= now:
            job = heapq.heappop(self._sleeping)[2]
            self._park(job, _READY)
        while movable := [each for each in self._blocked if not self._is_stuck(each, now)]:
            oldest = min(movable, key=lambda each: self._blocked[each][0])
            job = heapq.heappop(self._blocked[oldest])[2]
            if not self._blocked[oldest]:
                del self._blocked[oldest]
            if self._may_start(job, now):
                if (obstacle := self._obstacle(job)) is _READY:
                    return self._batch(job, now)
                self._park(job, obstacle)
        return []

    def _is_stuck(self, obstacle: Hashable, now: float) -> bool:
        job = self._blocked[obstacle][0][2]
        waits = obstacle is not _READY and self._may_start(job, now)
        return waits and self._obstacle(job) == obstacle

    def _park(self, job: ActionJob, obstacle: Hashable) -> None:
        entry = (job.turn, next(self._counter), job)
        heapq.heappush(self._blocked.setdefault(obstacle, []), entry)

    def _may_start(self, job: ActionJob, now: float) -> bool:
        lane = self.lanes.get(job.lane)
        return lane is not None and lane[0] is job and not job.running and job.due <= now

    def _obstacle(self, job: ActionJob) -> Hashable:
        """A repeat never overlaps a call of its action, which may be the one that cancels it."""
        endpoints = job.endpoints or ()
        for endpoint in endpoints:
            other_kind = _Kind(job.action, endpoint, not job.repeats)
            repeats_wait = not job.repeats and self._blocked.get(_Kind(job.action, endpoint, False))
            if self._held[other_kind] or repeats_wait:
                return other_kind
        needs = [*job.locks, *(endpoints if self._crowded else ())]
        return next((each for each in needs if self._held[each]), None)

    def _batch(self, first: ActionJob, now: float) -> list[ActionJob]:
        def fits(job: ActionJob) -> bool:
            same = job.step is first.step and job.locks == first.locks and not job.repeats
            return same and job.endpoints == first.endpoints and not job.running and job.due <= now

        def others() -> Iterator[ActionJob]:
            yield from itertools.takewhile(fits, itertools.islice(self.lanes[first.lane], 1, None))
            for name, lane in itertools.islice(self.lanes.items(), _LANES_TRIED_FOR_A_BATCH):
                if name != first.lane:
                    yield from itertools.takewhile(fits, lane)

        size = first.step.outside.batch_size if first.step and first.step.outside else 1
        batch = [first, *itertools.islice(others(), 0 if first.repeats else size - 1)]
        for job in batch:
            self.hold(job)
        return batch


def _order(job: ActionJob) -> tuple[bool, float, int]:
    return not job.running, *job.place


def _claims(job: ActionJob) -> list[Hashable]:
    endpoints = job.endpoints or ()
    return [*job.locks, *endpoints, *(_Kind(job.action, each, job.repeats) for each in endpoints)]
