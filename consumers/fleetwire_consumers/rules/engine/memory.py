"""What the rules are waiting on: capped, timed, and with a note of each change for the store."""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Value = TypeVar("Value")

MAX_WAITING = 50_000
_TIMERS_BETWEEN_SWEEPS = 1000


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
    hub: str = ""
    """The hub whose clock stamped it, if any."""
    skew: float = 0.0
    """What was taken off the hub's stamps, to give the times above on this runner's clock."""
    measured: bool = False
    """Else the hub's clock was not known yet, and `skew` is a guess."""

    def followed(self, successors: Successors) -> "Item":
        """Under the name of the hub that has its sender's place. A fact stays as it was set."""
        data = self.data if self.fact else successors.follow(self.data)
        return self if data is self.data else msgspec.structs.replace(self, data=data)

    def gaps_to(self, later: "Item") -> tuple[float, ...]:
        """The seconds from this event to that one, by each reckoning that may be right.

        A hub's own stamps tell it exactly, unless its clock was set in between.
        """
        corrected = later.time - self.time
        if self.skew == later.skew or self.hub != later.hub:
            return (corrected,)
        stamped = round(corrected + later.skew - self.skew, 6)
        return (stamped, corrected) if self.measured and later.measured else (stamped,)

    def is_near(self, other: "Item", seconds: float) -> bool:
        return any(abs(gap) <= seconds for gap in self.gaps_to(other))


class StateId(NamedTuple):
    ruleset: str
    rule: str
    kind: str
    """Which of the rule's maps. That of an earlier version ends with `@` and its id."""

    @property
    def in_shadow(self) -> bool:
        return "@" in self.kind


ORPHAN = "orphan"
"""The kind of map that keeps what no rule takes."""


def orphan_key(kind: str, key: str) -> str:
    return f"{kind.partition('@')[0]}/{key}"


class Awaited(NamedTuple):
    """Whose events must have been read before a timer rings."""

    ruleset: str | None
    """None for every ruleset."""
    hubs: frozenset[str] | None = None
    """None for every hub. With none named, those that can be read just now."""


class _Timer(NamedTuple):
    due: float
    order: int
    state_map: "StateMap[Any]"
    key: str

    @property
    def stands(self) -> bool:
        return self.state_map.due.get(self.key) == self.due


class WorkingMemory:
    def __init__(
        self, limit: int = MAX_WAITING, grace: float = 0.0, successors: Successors = NO_SUCCESSORS
    ) -> None:
        """`grace`: how long a timer that is overdue from the start still waits for more events."""
        self.limit = limit
        self.grace = grace
        self.successors = successors
        self.now = 0.0
        self.sequence = 0
        self.size = 0
        """What the rules of this rulebook hold, without orphans and shadows."""
        self.maps: dict[StateId, StateMap[Any]] = {}
        self.changes: dict[tuple[StateId, str], Any] = {}
        """Since they were last saved. None stands for a removal."""
        self._timers: dict[Awaited, list[_Timer]] = {}
        self._order = itertools.count()
        self._sweep_at = _TIMERS_BETWEEN_SWEEPS

    def first_due(self) -> dict[Awaited, float]:
        for awaited, timers in list(self._timers.items()):
            while timers and not timers[0].stands:
                heapq.heappop(timers)
            if not timers:
                del self._timers[awaited]
        return {awaited: timers[0].due for awaited, timers in self._timers.items()}

    @property
    def next_due(self) -> float:
        return min(self.first_due().values(), default=math.inf)

    def ring_next(self, time: float, read_up_to: Callable[[Awaited], float]) -> bool:
        """The earliest timer up to `time` whose events have been read, if there is one."""
        ready = [
            self._timers[awaited]
            for awaited, due in self.first_due().items()
            if due <= time and due <= read_up_to(awaited)
        ]
        if ready:
            timer = heapq.heappop(min(ready, key=lambda timers: timers[0]))
            self.now = max(self.now, timer.due)
            timer.state_map.on_due(timer.key)
        return bool(ready)

    def set_timer(self, state_map: "StateMap[Any]", key: str, due: float, awaited: Awaited) -> None:
        if due <= self.now:
            due = self.now + self.grace if self.grace else due
        state_map.due[key] = due
        order = next(self._order)
        heapq.heappush(self._timers.setdefault(awaited, []), _Timer(due, order, state_map, key))
        if order >= self._sweep_at:  # most of them may have been cancelled
            for timers in self._timers.values():
                timers[:] = [each for each in timers if each.stands]
                heapq.heapify(timers)
            self._sweep_at = order + sum(map(len, self._timers.values())) + _TIMERS_BETWEEN_SWEEPS

    def correct(self, hub: str, skew: float, *, measured: bool) -> None:
        """Moves the times of the hub's events that were taken before its clock was known."""
        guessed = [
            (state_map, key, item)
            for state_map in self.maps.values()
            for key, item in state_map.values.items()
            if isinstance(item, Item) and item.hub == hub and not item.measured
        ]
        for state_map, key, item in guessed:  # several maps may hold one item
            item.time += item.skew - skew
            item.arrived += item.skew - skew
            item.skew, item.measured = skew, measured
            state_map.put(key, item)


class StateMap(Generic[Value]):
    """The values that one rule keeps, by key and oldest first, each with its timer."""

    def __init__(
        self,
        memory: WorkingMemory,
        state_id: StateId,
        value_type: type[Value],
        deadline: Callable[[Value], float | None],
        *,
        hubs: Callable[[Value], frozenset[str] | None] = lambda _: None,
        on_due: Callable[[str], object] | None = None,
        on_restore: Callable[[Value], bool] = lambda _: True,
        on_remove: Callable[[Value], object] = lambda _: None,
    ) -> None:
        """`hubs` gives those of the timer's `Awaited`. `on_due` must remove the value.

        `on_restore` says if the rule still wants it. A map in shadow sets no timers.
        """
        self.values: OrderedDict[str, Value] = OrderedDict()
        self.due: dict[str, float] = {}
        self.on_due = on_due or self.remove
        self._memory = memory
        self._id = state_id
        self._type = value_type
        self._deadline = (lambda _: None) if state_id.in_shadow else deadline
        self._hubs = hubs
        self._counted = not state_id.in_shadow and state_id.kind != ORPHAN
        self._on_restore = on_restore
        self._on_remove = on_remove
        self._was_full = False
        memory.maps[state_id] = self

    @property
    def full(self) -> bool:
        return len(self.values) >= self._memory.limit

    def put(self, key: str, value: Value) -> None:
        if self.full and key not in self.values:
            self._evict()
        self._hold(key, value)
        self._memory.changes[self._id, key] = value

    def remove(self, key: str) -> Value | None:
        value = self.values.pop(key, None)
        if value is not None:
            self.due.pop(key, None)
            self._memory.size -= self._counted
            self._memory.changes[self._id, key] = None
            self._on_remove(value)
            if self._id.in_shadow:  # what its own version has settled is no orphan any more
                orphans = self._memory.maps.get(self._id._replace(kind=ORPHAN))
                if orphans is not None:
                    orphans.remove(orphan_key(self._id.kind, key))
        return value

    def decode(self, stored: bytes) -> Value:
        return msgspec.json.decode(stored, type=self._type)

    def restore(self, key: str, value: Value) -> bool:
        if wanted := self._on_restore(value):
            self._hold(key, value)
        return wanted

    def _hold(self, key: str, value: Value) -> None:
        self._memory.size += self._counted and key not in self.values
        self.values[key] = value
        if (deadline := self._deadline(value)) is not None and deadline != self.due.get(key):
            awaited = Awaited(self._id.ruleset, self._hubs(value))
            self._memory.set_timer(self, key, deadline, awaited)

    def _evict(self) -> None:
        ruleset, rule, _ = self._id
        if not self._was_full:
            log.warning(
                "a rule is at --max-waiting, so the oldest that waits is dropped", rule=rule
            )
        self._was_full = True
        metrics.EVICTED.labels(ruleset, rule).inc()
        self.remove(next(iter(self.values)))
