"""Where the worker's thread hands its results to the exporter's, which commits them."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from fleetwire_exporter import metrics
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.tasks.events import event_of
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import encode_state
from fleetwire_schemas.tasks import TASK_RESOURCE, Result

log = get_logger(__name__)

_MESSAGE_ROOM = 4096
_SHORT_MESSAGE_CHARS = 200


class NoLongerLeading(Exception):
    """This exporter no longer speaks for the hub."""


class _Report(NamedTuple):
    key: str
    result: Result | None
    reason: str | None = None
    """Of the event, if one is due."""
    answered: dict[str, int] | None = None


class ResultOutbox:
    """Only the exporter's thread touches the ledger."""

    def __init__(
        self, hub: str, ledger: Ledger, max_state_bytes: int, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self._hub = hub
        self._ledger = ledger
        self._max_state_bytes = max_state_bytes
        self._raise_if_cancelled = raise_if_cancelled
        self._reports: deque[_Report] = deque()
        self._changed = threading.Condition()
        self._reported = self._collected = self._committed = 0
        self.closed = threading.Event()
        self.relist_wanted = threading.Event()

    # The exporter's side

    def stored(self) -> Iterator[tuple[str, Result]]:
        for key in self._ledger.keys(TASK_RESOURCE):
            with suppress(Malformed):
                yield key, Result.from_state(self._ledger.get(key))

    def results(self, joins: Joins) -> Iterator[DiffResult]:
        while self._reports:
            key, result, reason, answered = self._reports.popleft()
            if answered is not None:
                self._ledger.tasks_answered = answered
            result = result and self._fitted(result)
            state = result.to_state() if result else None
            value = encode_state(state) if state else None
            self._ledger.put(key, value, state)
            self._collected += 1
            events = [event_of(self._hub, key, result, reason, joins)] if result and reason else []
            yield DiffResult(events, [(key, value)])

    def note_commit(self) -> None:
        with self._changed:
            self._committed = self._collected
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify_all()

    # The worker's side

    def report(self, key: str, result: Result, reason: str | None) -> None:
        if reason:
            metrics.TASKS.labels(self._hub, reason).inc()
            log.info("a task has news", id=result.id, news=reason, detail=result.summary)
        self._reported += 1
        self._reports.append(_Report(key, result, reason))

    def forget(self, key: str, answered: dict[str, int]) -> None:
        self._reported += 1
        self._reports.append(_Report(key, None, answered=answered))

    def has_room_for(self, result: Result) -> bool:
        return _size(result) + _MESSAGE_ROOM <= self._max_state_bytes

    def wait_until_committed(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._committed >= self._reported or self.closed.is_set()
            )
        self.check_authority()

    def check_authority(self) -> None:
        try:
            self._raise_if_cancelled()
        except Exception:
            raise NoLongerLeading from None
        if self.closed.is_set():
            raise NoLongerLeading

    def _fitted(self, result: Result) -> Result:
        while _size(result) > self._max_state_bytes and result.output:
            result = replace(result, output=result.output[len(result.output) // 2 + 1 :])
        if _size(result) > self._max_state_bytes:
            return replace(result, message=result.message[:_SHORT_MESSAGE_CHARS])
        return result


def _size(result: Result) -> int:
    return len(encode_state(result.to_state()))
