"""Decides which events go out next. Each subject is a lane, with one event under way at most."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from fleetwire_runtime.backoff import Backoff

_SECONDS_BETWEEN_RETRIES = 0.1
"""Of all lanes together, while the last try failed. Thousands may wait for one dead receiver."""


@dataclass(slots=True)
class _Lane:
    places: deque[int] = field(default_factory=deque)
    backoff: Backoff = field(default_factory=Backoff)


class Lanes:
    """A first try waits for no other lane's retries, which get half of the requests at most."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._lanes: dict[str, _Lane] = {}
        self._untried: list[tuple[int, str]] = []
        """A heap, oldest first."""
        self._resting: list[tuple[float, str]] = []
        """A heap, by when each is due."""
        self._under_way: set[str] = set()
        self._held_until = self._retried_at = self._retry_gap = 0.0
        self.failing: dict[str, str] = {}
        """Why each subject's last try failed, the latest last."""
        self.size = 0

    def add(self, place: int, subject: str) -> None:
        if subject not in self._lanes:
            self._lanes[subject] = _Lane()
            heapq.heappush(self._untried, (place, subject))
        self._lanes[subject].places.append(place)
        self.size += 1

    def due(self, now: float) -> Iterator[tuple[int, str]]:
        """Each is under way until it is `settled` or has `failed`."""
        while now >= self._held_until and len(self._under_way) < self._concurrency:
            if self._may_retry(now):
                self._retried_at = now
                _, subject = heapq.heappop(self._resting)
            elif self._untried:
                _, subject = heapq.heappop(self._untried)
            else:
                return
            self._under_way.add(subject)
            yield self._lanes[subject].places[0], subject

    def settled(self, subject: str) -> None:
        self._under_way.remove(subject)
        self.failing.pop(subject, None)
        self._retry_gap = 0.0
        self.size -= 1
        lane = self._lanes[subject]
        lane.places.popleft()
        lane.backoff.reset()
        if lane.places:
            heapq.heappush(self._untried, (lane.places[0], subject))
        else:
            del self._lanes[subject]

    def failed(self, subject: str, cause: str, now: float, hold_all: float = 0) -> None:
        self._under_way.remove(subject)
        self.failing.pop(subject, None)
        self.failing[subject] = cause
        self._retry_gap = _SECONDS_BETWEEN_RETRIES
        self._held_until = max(self._held_until, now + hold_all)
        heapq.heappush(self._resting, (now + self._lanes[subject].backoff.next(), subject))

    def is_moving(self, now: float) -> bool:
        """Whether an event that has not failed is under way, or about to be."""
        about_to = self._untried and now >= self._held_until
        return bool(about_to) or any(each not in self.failing for each in self._under_way)

    def _may_retry(self, now: float) -> bool:
        if not self._resting or now < max(self._resting[0][0], self._retried_at + self._retry_gap):
            return False
        return 2 * sum(each in self.failing for each in self._under_way) < self._concurrency
