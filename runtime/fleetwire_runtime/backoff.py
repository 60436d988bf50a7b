"""Waits that grow while a fault lasts."""

import random


class Backoff:
    def __init__(self, first: float = 0.25, longest: float = 10.0) -> None:
        self._first = first
        self._longest = longest
        self._next = first

    def next(self) -> float:
        """Seconds to wait, spread a little so that many clients do not return at once."""
        seconds, self._next = self._next, min(self._next * 2, self._longest)
        return seconds * random.uniform(0.75, 1.0)

    def reset(self) -> None:
        self._next = self._first
