"""`once_within`, `accumulate_within` and `once_after`."""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from fleetwire_consumers.rules.conditions.values import ABSENT, getter
from fleetwire_consumers.rules.engine.matchers import Matcher, Renamed, RulesetScope
from fleetwire_consumers.rules.engine.memory import Item, StateMap
from fleetwire_consumers.rules.rulebook.model import Rule, Throttle
from fleetwire_consumers.rules.rulebook.sources.filters import Event


class Window(msgspec.Struct):
    opened: float
    count: int
    first: Item | None = None
    sequence: int = 0


class Throttled(Matcher):
    def __init__(self, rule: Rule, scope: RulesetScope, throttle: Throttle) -> None:
        super().__init__(rule, scope)
        self._throttle = throttle
        self._getters = [getter(steps) for steps in throttle.group_by]
        self._windows = StateMap(
            scope.memory,
            self.state_id(throttle.kind),
            Window,
            lambda window: window.opened + throttle.window,
            hubs=lambda _: frozenset() if isinstance(self, OnceAfter) else None,
        )

    def window_of(self, item: Item) -> tuple[str, Window] | None:
        """The open one that counts it, with its key."""
        group = self._group(item.data) or str(item.sequence)
        return next(iter(self._open_windows(group, item).items()), None)

    def _group(self, event: Event) -> str | None:
        """None for an event that lacks an attribute, and so is in no group."""
        values = [get(event) for get in self._getters]
        if any(value is ABSENT for value in values):
            return None
        return blake2b(msgspec.json.encode(values, order="sorted"), digest_size=12).hexdigest()

    def _open_windows(self, group: str | None, item: Item) -> dict[str, Window]:
        """Its group's, and those from before its hub and another became one."""
        aliases = self.scope.memory.successors.under_aliases(item.data)
        return {
            each: window
            for each in (group, *map(self._group, aliases.values()))
            if each and (window := self._windows.values.get(each))
            # Timers wait while there is a backlog, so the window may be over.
            if abs(item.arrived - window.opened) < self._throttle.window
        }


class OnceWithin(Throttled):
    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        group = self._group(item.data)
        if not self._open_windows(group, item):
            self.fire({self.rule.entries[0].name: item}, item.arrived)
            if group:
                self._windows.put(group, Window(item.arrived, 1, sequence=item.sequence))
        return (item,)


class AccumulateWithin(Throttled):
    sees_used_events = True

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        group = self._group(item.data)
        windows = self._open_windows(group, item)
        new = Window(item.arrived, 0, None, item.sequence)
        window = min(windows.values(), key=lambda each: each.opened, default=new)
        window.count = 1 + sum(each.count for each in windows.values())
        for other in windows.keys() - {group}:
            self._windows.remove(other)
        if window.count >= self._throttle.threshold:
            self.fire({self.rule.entries[0].name: item}, item.arrived)
            self._windows.remove(group or "")
        elif group:
            self._windows.put(group, window)
        return (item,)


class OnceAfter(Throttled):
    """All groups share the window that the first event opened, and fire together at its end.

    No event can call that off, so it does not wait for a hub that cannot be read.
    """

    sees_used_events = True

    def __init__(self, rule: Rule, scope: RulesetScope, throttle: Throttle) -> None:
        super().__init__(rule, scope, throttle)
        self._windows.on_due = lambda _: self._close()

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        oldest = next(iter(self._windows.values.values()), None)
        opened = oldest.opened if oldest else item.arrived
        if item.arrived - opened >= self._throttle.window or self._windows.full:
            self._close()
            opened = item.arrived
        group = self._group(item.data) or str(item.sequence)
        window = self._windows.values.get(group) or Window(opened, 0, item)
        window.count += 1
        window.sequence = item.sequence
        self._windows.put(group, window)
        return (item,)

    def rejoin(self, renamed: Renamed) -> None:
        for was, window in list(self._windows.values.items()):
            first = window.first and window.first.followed(self.scope.memory.successors)
            if first is None or first is window.first:
                continue
            self._windows.remove(was)
            window.first, group = first, self._group(first.data) or was
            if (other := self._windows.values.get(group)) and other.first:
                other.first = min(first, other.first, key=lambda each: each.sequence)
                other.count += window.count
                other.sequence = max(other.sequence, window.sequence)
            self._windows.put(group, other or window)

    def _close(self) -> None:
        windows = sorted(self._windows.values.values(), key=lambda window: window.sequence)
        for group in list(self._windows.values):
            self._windows.remove(group)
        items = [self._counted(window.first, window.count) for window in windows if window.first]
        names = ["m"] if len(items) == 1 else [f"m_{index}" for index in range(len(items))]
        if items:
            self.fire(
                dict(zip(names, items, strict=True)), windows[0].opened + self._throttle.window
            )

    def _counted(self, item: Item, count: int) -> Item:
        meta = {**item.data.get("meta", {}), "rule_engine": {"events_in_window": count}}
        return msgspec.structs.replace(item, data={**item.data, "meta": meta})


THROTTLES = {
    "once_within": OnceWithin,
    "accumulate_within": AccumulateWithin,
    "once_after": OnceAfter,
}
