"""`all`: several events, in any order."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations, islice

from fleetwire_consumers.rules.engine.join_buffer import Combination, JoinBuffer
from fleetwire_consumers.rules.engine.matchers import Matcher, Renamed, RulesetScope
from fleetwire_consumers.rules.engine.memory import Item, StateMap
from fleetwire_consumers.rules.rulebook.model import Rule
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


class AllOf(Matcher):
    def __init__(self, rule: Rule, scope: RulesetScope) -> None:
        super().__init__(rule, scope)
        self.buffer = JoinBuffer(rule.entries)
        self._events = StateMap(
            scope.memory,
            self.state_id("all"),
            Item,
            self._expiry,
            on_restore=lambda item: self._admit(item, self.slots_of(item)),
            on_remove=self._release,
        )
        self._round = 0
        self._rounds: dict[int, int] = {}

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        if not self._admit(item, slots):
            return ()
        if not item.fact:
            self._events.put(str(item.sequence), item)
        return self._fire_sets(item, slots, self._in_time)

    def rejoin(self, renamed: Renamed) -> None:
        def is_new(last: Item, combination: Combination) -> bool:
            if any(each.sequence > last.sequence for each in combination.values() if not each.fact):
                return False
            before = {s: renamed.get(each.sequence, each.data) for s, each in combination.items()}
            return self._in_time(combination) and not self.buffer.holds(before)

        for key, item in list(self._events.values.items()) if renamed else ():
            if key in self._events.values:
                used = self._fire_sets(item, self.slots_of(item), partial(is_new, item))
                self.scope.use_up(used)
                for each in () if self.scope.ruleset.match_multiple else used:
                    self._events.remove(str(each.sequence))  # a shadow uses up only its own

    def _fire_sets(
        self, item: Item, slots: list[int], wanted: Callable[[Combination], bool]
    ) -> Sequence[Item]:
        entries, most = self.rule.entries, self.scope.memory.limit
        found: list[Combination] = []
        # An event that could fill every entry would give each set again, in every other order.
        interchangeable = len(slots) == len(entries) and not self.scope.ruleset.match_multiple
        for slot in slots:
            if not entries[slot].missing_fact:
                timely = filter(wanted, self.buffer.combinations(item, slot))
                found += sorted(islice(timely, most), key=self._rank)
        if self.buffer.gave_up or len(found) >= most:
            self.buffer.gave_up = False
            log.warning("an event has too many partners to try them all", rule=self.rule.name)
        if interchangeable and self._joins_with_itself(item):
            found = _one_order_of_each(found)
        for combination in found:
            self.fire({entries[s].name: combination[s] for s in sorted(combination)}, item.arrived)
        return [each for combination in found for each in combination.values()]

    def remember_fact(self, fact: Item) -> None:
        self._admit(fact, self.slots_of(fact))

    def retract(self, item: Item, facts: Iterable[Item]) -> None:
        if item.fact:
            self._release(item)

    def waiting_events(self) -> Iterable[Item]:
        return self._events.values.values()

    def _admit(self, item: Item, slots: list[int]) -> bool:
        slots = [slot for slot in slots if item.fact or not self.rule.entries[slot].missing_fact]
        if not slots:
            return False
        self.buffer.add(item, slots)
        if not item.fact:
            self.scope.holders.setdefault(item.sequence, []).append(self._events.remove)
        self._rounds[item.sequence] = self._round
        self._round += (0 in slots and not item.fact) or all(self.buffer.slots)
        return True

    def _release(self, item: Item) -> None:
        self.buffer.remove(item)
        self._rounds.pop(item.sequence, None)
        if holders := self.scope.holders.get(item.sequence):
            holders.remove(self._events.remove)
            if not holders:
                del self.scope.holders[item.sequence]

    def _expiry(self, item: Item) -> float:
        if self.rule.timeout is None:
            return item.arrived + self.scope.ruleset.ttl
        return max(item.time, item.arrived) + self.rule.timeout

    def _in_time(self, combination: Combination) -> bool:
        """Timers wait while there is a backlog, so what is held may be past its time."""
        timeout = self.rule.timeout
        events = [item for item in combination.values() if not item.fact]
        if timeout is not None:
            return all(one.is_near(other, timeout) for one, other in combinations(events, 2))
        times = [item.arrived for item in events] or [0]
        return max(times) - min(times) <= self.scope.ruleset.ttl

    def _joins_with_itself(self, item: Item) -> bool:
        everywhere = [item.data] * len(self.rule.entries)
        return all(entry.joins(everywhere) for entry in self.rule.entries if entry.joins)

    def _rank(self, combination: Combination) -> list[tuple[int, int]]:
        """The order in which ansible-rulebook fires the sets that one event completes.

        Mostly it is newest first. Its engine takes in, last first, what came since it last looked
        at the rule (a round), and turns the list over once more at each join.
        """
        ranks = []
        for slot in sorted(combination, key=lambda slot: slot != 1):
            sign = (-1) ** (len(self.rule.entries) - max(slot, 1))
            sequence = combination[slot].sequence
            ranks.append((sign * self._rounds[sequence], -sign * sequence))
        return ranks


def _one_order_of_each(found: list[Combination]) -> list[Combination]:
    def order(combination: Combination) -> list[int]:
        return [combination[slot].sequence for slot in sorted(combination)]

    kept: dict[frozenset[int], Combination] = {}
    for combination in found:
        members = frozenset(order(combination))
        kept[members] = min(kept.get(members, combination), combination, key=order)
    return list(kept.values())
