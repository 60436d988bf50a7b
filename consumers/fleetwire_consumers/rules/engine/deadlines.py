"""`not_all`: fires when a set of events is not complete in time."""

from collections.abc import Sequence

from fleetwire_consumers.rules.engine.hubs import hubs_that_settle
from fleetwire_consumers.rules.engine.join_buffer import JoinBuffer
from fleetwire_consumers.rules.engine.matchers import Matcher, Renamed, RulesetScope
from fleetwire_consumers.rules.engine.memory import Item, StateMap
from fleetwire_consumers.rules.rulebook.model import Rule
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS


class _Deadline(Matcher):
    sees_used_events = True

    def __init__(self, rule: Rule, scope: RulesetScope) -> None:
        super().__init__(rule, scope)
        self._timeout = rule.timeout or 0.0
        self.buffer = JoinBuffer(rule.entries)

    def _deadline(self, item: Item) -> float:
        return item.time + self._timeout

    def _admit(self, item: Item, slots: list[int]) -> bool:
        self.buffer.add(item, slots)
        return bool(slots)


class NotAll(_Deadline):
    """With no join, every event opens a window, and one complete set silences them all."""

    def __init__(self, rule: Rule, scope: RulesetScope) -> None:
        super().__init__(rule, scope)
        self._waiting = StateMap(
            scope.memory,
            self.state_id("not_all"),
            Item,
            self._deadline,
            hubs=hubs_that_settle(rule.entries, first=0),
            on_due=self._alarm,
            on_restore=lambda item: self._admit(item, self.slots_of(item)),
            on_remove=self.buffer.remove,
        )

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        def near(other: Item) -> bool:
            return item.is_near(other, self._timeout)

        self._admit(item, slots)
        self._waiting.put(str(item.sequence), item)
        held = self.buffer.slots
        if not (all(held) and all(any(map(near, reversed(each.values()))) for each in held)):
            return ()
        silenced = list(filter(near, self._waiting.values.values()))
        for each in silenced:
            self._waiting.remove(str(each.sequence))
        return silenced

    def _alarm(self, key: str) -> None:
        item = self._waiting.values[key]
        slot = next(slot for slot, held in enumerate(self.buffer.slots) if item.sequence in held)
        self._waiting.remove(key)
        self.fire({self.rule.entries[slot].name: item}, self._deadline(item))
        self.spend(item)
        self.scope.use_up([item])


class JoinedNotAll(_Deadline):
    """Only the first entry opens a window, and only its own partners close it.

    It uses no event up, so other rules can still act on the start and on the completion.
    """

    def __init__(self, rule: Rule, scope: RulesetScope) -> None:
        super().__init__(rule, scope)
        self._later_slots = range(1, len(rule.entries))
        self._openers = StateMap(
            scope.memory,
            self.state_id("opener"),
            Item,
            self._deadline,
            hubs=hubs_that_settle(rule.entries, first=1),
            on_due=self._alarm,
            on_restore=lambda item: self._admit(item, [0] if 0 in self.slots_of(item) else []),
            on_remove=lambda item: self.buffer.remove(item, [0]),
        )
        # Kept for a set of three or more, and for an opener that is read after its partner.
        self._partners = StateMap(
            scope.memory,
            self.state_id("partner"),
            Item,
            lambda item: max(item.time, item.arrived) + self._timeout,
            on_restore=lambda item: self._admit(item, [s for s in self.slots_of(item) if s]),
            on_remove=lambda item: self.buffer.remove(item, self._later_slots),
        )

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        closed, late = self._close(item, slots)
        if slots[0] == 0 and item.sequence not in closed:
            self.buffer.add(item, [0])
            self._openers.put(str(item.sequence), item)
        spent = len(self.rule.entries) == 2 and (closed | late) - {item.sequence}
        kept = not spent or self._may_close_another_hubs(item)
        if kept and self._admit(item, [slot for slot in slots if slot]):
            self._partners.put(str(item.sequence), item)
        # A late partner proves the alarm, which must precede whatever else that partner sets off.
        for sequence in sorted(late - closed, reverse=True):
            self._alarm(str(sequence), first=True)
        return ()

    def rejoin(self, renamed: Renamed) -> None:
        for opener in list(self._openers.values.values()) if renamed else ():
            self._close(opener, [0])

    def _close(self, item: Item, slots: list[int]) -> tuple[set[int], set[int]]:
        """The windows that the item completes a set for: in time, which closes them, and late."""
        closed: set[int] = set()
        late: set[int] = set()
        for slot in slots:
            for combination in self.buffer.combinations(item, slot):
                opener = combination[0]
                gaps = [_gap(opener, each) for each in combination.values() if each is not opener]
                if None not in gaps:
                    in_time = all((gap or 0) <= self._timeout for gap in gaps)
                    (closed if in_time else late).add(opener.sequence)
        for sequence in closed:
            self._openers.remove(str(sequence))
        return closed, late

    def _may_close_another_hubs(self, partner: Item) -> bool:
        """That of a hub which its own has replaced, or may yet be said to."""
        succeeded = self.scope.memory.successors.under_aliases(partner.data)
        return bool(succeeded) or self.buffer.waits_on_another_hub(partner, 1, 0)

    def _alarm(self, key: str, *, first: bool = False) -> None:
        if opener := self._openers.remove(key):
            self.fire({self.rule.entries[0].name: opener}, self._deadline(opener), first=first)
            self.spend(opener)


def _gap(opener: Item, partner: Item) -> float | None:
    """How long after the opener the partner may have come, at the least. None if it was before."""
    # A skew is known to some seconds, so two hubs' events cannot be ordered more finely.
    rough = opener.hub != partner.hub and (opener.skew or partner.skew)
    earliest = (-NOTICEABLE_SKEW_SECONDS if rough else 0, opener.sequence)
    gaps = opener.gaps_to(partner)
    return min((gap for gap in gaps if (gap, partner.sequence) > earliest), default=None)
