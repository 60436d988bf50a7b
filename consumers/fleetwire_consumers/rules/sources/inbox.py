"""Hands events from a source's thread to the runner's, and tells it when they are stored."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from fleetwire_consumers.rules.rulebook.sources.filters import Event


class NotStored(Exception):
    """The events should be sent again."""


class Delivery(NamedTuple):
    events: list[Event]
    id: str | None
    """The sender's, by which a repeat is known."""
    arrived: float
    stored: Future[None]
    """It raises `NotStored` or `FilterFailed`. Cancelling it takes the events back."""


class Inbox:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._waiting: deque[Delivery] = deque()
        self._lock = threading.Lock()
        self._closed = False

    @property
    def waiting_since(self) -> float:
        with self._lock:
            return self._waiting[0].arrived if self._waiting else math.inf

    def put(self, events: list[Event], identity: str | None = None) -> Future[None]:
        stored: Future[None] = Future()
        with self._lock:
            while self._waiting and self._waiting[0].stored.cancelled():
                self._waiting.popleft()
            if self._closed:
                stored.set_exception(NotStored("the source is closing"))
            else:
                self._waiting.append(Delivery(events, identity, time.time(), stored))
        self._wake()
        return stored

    def take(self) -> list[Delivery]:
        with self._lock:
            taken, self._waiting = self._waiting, deque()
        return [each for each in taken if each.stored.set_running_or_notify_cancel()]

    def close(self) -> None:
        self._closed = True
        for delivery in self.take():
            delivery.stored.set_exception(NotStored("the source is closing"))
