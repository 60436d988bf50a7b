"""What the rules are waiting on: capped, timed, and with a note of each change for the store."""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Value = TypeVar("Value")

MAX_WAITING = 50_000


class Item(msgspec.Struct):
    """An event or a fact. It is stored in this form."""

    data: dict[str, Any]
    id: str
    arrived: float
    """When it reached Kafka, so that a backlog is throttled and expired as it would be live."""
    time: float
    """When it happened. Timeouts go by this."""
    fact: bool = False
    sequence: int = 0


class Label(NamedTuple):
    ruleset: str
    rule: str
    kind: str


class Memory:
    def __init__(self, limit: int = MAX_WAITING, grace: float = 0.0) -> None:
        """`grace`: how long a timer that is overdue from the start still waits for more events."""
        self.limit = limit
        self.grace = grace
        self.now = 0.0
        self.sequence = 0
        self.size = 0
        self.shelves: dict[Label, Shelf[Any]] = {}
        self.changes: dict[tuple[Label, str], Any] = {}
        """Since they were last saved. None stands for a removal."""
        self._timers: list[tuple[float, int, Shelf[Any], str]] = []
        self._order = itertools.count()

    @property
    def next_due(self) -> float:
        while self._timers:
            due, _, shelf, key = self._timers[0]
            if shelf.due.get(key) == due:
                return due
            heapq.heappop(self._timers)
        return math.inf

    def ring_next(self) -> None:
        if self.next_due < math.inf:
            _, _, shelf, key = heapq.heappop(self._timers)
            shelf.on_due(key)

    def set_timer(self, shelf: "Shelf[Any]", key: str, due: float) -> None:
        if due <= self.now:
            due = self.now + self.grace if self.grace else due
        shelf.due[key] = due
        heapq.heappush(self._timers, (due, next(self._order), shelf, key))
        if len(self._timers) > 2 * self.size + 1000:  # most of them were cancelled
            self._timers = [each for each in self._timers if each[2].due.get(each[3]) == each[0]]
            heapq.heapify(self._timers)


class Shelf(Generic[Value]):
    """The values that one rule keeps, oldest first."""

    def __init__(
        self,
        memory: Memory,
        label: Label,
        value_type: type[Value],
        deadline: Callable[[Value], float | None],
        *,
        on_due: Callable[[str], object] | None = None,
        on_restore: Callable[[Value], bool] = lambda _: True,
        on_remove: Callable[[Value], object] = lambda _: None,
    ) -> None:
        """`on_due` must remove the value. `on_restore` says if the edited rule still wants it."""
        self.values: OrderedDict[str, Value] = OrderedDict()
        self.due: dict[str, float] = {}
        self.on_due = on_due or self.remove
        self._memory = memory
        self._label = label
        self._type = value_type
        self._deadline = deadline
        self._on_restore = on_restore
        self._on_remove = on_remove
        self._was_full = False
        memory.shelves[label] = self

    @property
    def full(self) -> bool:
        return len(self.values) >= self._memory.limit

    def put(self, key: str, value: Value) -> None:
        if self.full and key not in self.values:
            self._evict()
        self._hold(key, value)
        self._memory.changes[self._label, key] = value

    def remove(self, key: str) -> Value | None:
        value = self.values.pop(key, None)
        if value is not None:
            self.due.pop(key, None)
            self._memory.size -= 1
            self._memory.changes[self._label, key] = None
            self._on_remove(value)
        return value

    def decode(self, stored: bytes) -> Value:
        return msgspec.json.decode(stored, type=self._type)

    def restore(self, key: str, value: Value) -> bool:
        if wanted := self._on_restore(value):
            self._hold(key, value)
        return wanted

    def _hold(self, key: str, value: Value) -> None:
        self._memory.size += key not in self.values
        self.values[key] = value
        if (deadline := self._deadline(value)) is not None and deadline != self.due.get(key):
            self._memory.set_timer(self, key, deadline)

    def _evict(self) -> None:
        ruleset, rule, _ = self._label
        if not self._was_full:
            log.warning(
                "a rule is at --max-waiting, so the oldest that waits is dropped", rule=rule
            )
        self._was_full = True
        metrics.EVICTED.labels(ruleset, rule).inc()
        self.remove(next(iter(self.values)))
