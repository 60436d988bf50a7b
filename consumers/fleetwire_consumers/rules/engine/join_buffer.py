"""The events that wait at each entry of a condition, indexed by the fields that it joins on."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fleetwire_consumers.rules.conditions.entries import ConditionEntry, Field
from fleetwire_consumers.rules.conditions.values import bucket, getter
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.engine.successors import HUB_FIELDS, hub_of

Combination = dict[int, Item]
"""By slot."""

MAX_TRIES = 500_000
"""Three entries with no equality between them could otherwise take hours over one event."""


class JoinBuffer:
    def __init__(self, entries: Sequence[ConditionEntry]) -> None:
        self.slots: list[dict[int, Item]] = [{} for _ in entries]
        self.gave_up = False
        self._entries = entries
        self._filled = [slot for slot, entry in enumerate(entries) if not entry.missing_fact]
        self._tests = [entry.joins for entry in entries if entry.joins]
        pairs = [pair for entry in entries for pair in entry.links]
        self._links = [*pairs, *((right, left) for left, right in pairs)]
        self._links_but_hubs = [link for link in self._links if link[0].steps not in HUB_FIELDS]
        self._indexes: dict[Field, dict[Hashable, dict[int, Item]]] = {
            field: {} for field, _ in self._links
        }
        self._tries = 0

    def add(self, item: Item, slots: Sequence[int]) -> None:
        for slot in slots:
            self.slots[slot][item.sequence] = item
        for field, index in self._indexes.items():
            if field.slot in slots:
                index.setdefault(_key(field, item), {})[item.sequence] = item

    def remove(self, item: Item, slots: Iterable[int] | None = None) -> None:
        slots = range(len(self.slots)) if slots is None else slots
        held = [slot for slot in slots if self.slots[slot].pop(item.sequence, None)]
        for field, index in self._indexes.items():
            if field.slot in held:
                key = _key(field, item)
                del index[key][item.sequence]
                if not index[key]:
                    del index[key]

    def combinations(self, item: Item, slot: int) -> Iterator[Combination]:
        """Every complete set with the item at this slot. No event fills two."""
        for other, entry in enumerate(self._entries):
            if other != slot and bool(self.slots[other]) == entry.missing_fact:
                return iter(())
        self._tries = 0
        return self._complete({slot: item})

    def waits_on_another_hub(self, item: Item, slot: int, other: int) -> bool:
        """Whether an event at `other` could join this one, if their hubs were to become one."""
        alike = self._candidates(other, {slot: item}, self._links_but_hubs)
        hub = hub_of(item.data) if alike else None
        return hub is not None and any(hub_of(each.data) != hub for each in alike.values())

    def linked_to(self, item: Item, slot: int, other: int) -> Collection[Item]:
        """Those at `other` that the indexes cannot rule out as partners of this one."""
        return self._candidates(other, {slot: item}, self._links).values()

    def holds(self, events: Mapping[int, Any]) -> bool:
        """Whether these events, by slot, pass the tests that span entries."""
        in_order = [events.get(slot) for slot in range(len(self.slots))]
        return all(test(in_order) for test in self._tests)

    def _complete(self, chosen: Combination) -> Iterator[Combination]:
        options = [
            (s, self._candidates(s, chosen, self._links)) for s in self._filled if s not in chosen
        ]
        if not options:
            if self.holds({slot: item.data for slot, item in chosen.items()}):
                yield chosen
            return
        slot, candidates = min(options, key=lambda option: len(option[1]))
        for candidate in candidates.values():
            self._tries += 1
            if self._tries > MAX_TRIES:
                self.gave_up = True
                return
            if all(candidate.sequence != each.sequence for each in chosen.values()):
                yield from self._complete({**chosen, slot: candidate})

    def _candidates(
        self, slot: int, chosen: Combination, links: Iterable[tuple[Field, Field]]
    ) -> dict[int, Item]:
        linked = (
            self._indexes[mine].get(_key(theirs, chosen[theirs.slot]), {})
            for mine, theirs in links
            if mine.slot == slot and theirs.slot in chosen
        )
        return min(linked, key=len, default=self.slots[slot])


def _key(field: Field, item: Item) -> Hashable:
    return bucket(getter(field.steps)(item.data))
