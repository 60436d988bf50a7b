"""What every kind of rule has in common, and the kind that needs no memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.memory import Item, StateId, StateMap, WorkingMemory
from fleetwire_consumers.rules.rulebook.model import Rule, Ruleset
from fleetwire_consumers.rules.rulebook.sources.filters import Event

Renamed = Mapping[int, Event]
"""By its sequence number, each event that has just taken a successor's name, as it was before."""


@dataclass(slots=True)
class RulesetScope:
    """What the rules of one ruleset share."""

    ruleset: Ruleset
    memory: WorkingMemory
    use_up: Callable[[Iterable[Item]], None]
    """Takes events out of the partial matches of every rule."""
    holders: dict[int, list[Callable[[str], object]]] = field(default_factory=dict)
    """By an event's sequence number: how to take it out of each `all` that holds it."""
    matches: list[Match] = field(default_factory=list)
    key: str = ""
    """See `Match.ruleset_key`."""
    version: str = ""
    """Its id, for a rule that is in shadow."""
    shadows: dict[str, list[StateMap[Any]]] = field(default_factory=dict)
    """By a rule's name: the maps of its earlier versions."""


class Matcher:
    sees_used_events: ClassVar[bool] = False
    """An event that an earlier rule used up still counts towards a deadline or a total."""
    remembers: ClassVar[bool] = True
    """It takes a replaced hub's events as the successor's."""

    def __init__(self, rule: Rule, scope: RulesetScope) -> None:
        self.rule = rule
        self.scope = scope

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        """The item fits the entries at `slots`. Returns what this used up, itself included."""
        raise NotImplementedError

    def remember_fact(self, fact: Item) -> None:
        """After a restart. Nothing fires."""

    def rejoin(self, renamed: Renamed) -> None:
        """After a restart: settles what a hub and its successor have left waiting apart."""

    def retract(self, item: Item, facts: Iterable[Item]) -> None:
        """`facts` are the ones that remain."""

    def state_id(self, kind: str) -> StateId:
        scope = self.scope
        kind = f"{kind}@{scope.version}" if scope.version else kind
        return StateId(scope.ruleset.name, self.rule.name, kind)

    def slots_of(self, item: Item) -> list[int]:
        return [slot for slot, entry in enumerate(self.rule.entries) if entry.fits(item.data)]

    def fire(self, bound: Mapping[str, Item], time: float, *, first: bool = False) -> None:
        events = {name: item.data for name, item in bound.items()}
        ids = {name: item.id for name, item in bound.items()}
        scope, successors = self.scope, self.scope.memory.successors
        match = Match(scope.ruleset.name, self.rule.name, events, ids, time, scope.key, successors)
        scope.matches.insert(0 if first else len(scope.matches), match)

    def spend(self, item: Item) -> None:
        """It has raised its alarm, which a revert must not raise again."""
        for state_map in self.scope.shadows.get(self.rule.name, ()):
            state_map.remove(str(item.sequence))


class AnyOf(Matcher):
    """A single condition, or `any`."""

    remembers = False

    def offer(self, item: Item, slots: list[int]) -> Sequence[Item]:
        for slot in slots:
            entry = self.rule.entries[slot]
            if not entry.joins and not entry.missing_fact:
                self.fire({entry.name: item}, item.arrived)
                return (item,)
        return ()

    def retract(self, item: Item, facts: Iterable[Item]) -> None:
        for entry in self.rule.entries:
            if not (item.fact and entry.defined_by and entry.defined_by(item.data)):
                continue
            if not any(entry.defined_by(fact.data) for fact in facts):
                self.fire({entry.name: item}, self.scope.memory.now)
                return
