"""Diffs the slices of one set together, since a cluster can move from one to another.

A move is two writes. If the removal comes first, it is held for a moment, outside the ledger:
a restart finds it again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from msgspec import structs

from fleetwire_exporter.changes import ChangeType, ObservedChange
from fleetwire_exporter.diff.events import ObjectTransition
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.resources.sliced import SlicedKind
from fleetwire_exporter.kinds.transitions import ResourceTransition
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ResourceState

SETTLING_TIME = timedelta(seconds=3)


@dataclass(slots=True)
class Move:
    """Changes to one set's slices, to be applied as one."""

    kind: SlicedKind
    due: datetime
    changes: dict[str, ObservedChange] = field(default_factory=dict)
    before: set[str] = field(default_factory=set)
    after: set[str] = field(default_factory=set)

    def net(self, transitions: list[ObjectTransition]) -> Iterator[ObjectTransition]:
        """Of what the slices say by themselves, that which changed the set."""
        untold = self.before ^ self.after
        for each in transitions:
            step = each.transition
            assert isinstance(step, ResourceTransition)
            added = step.current is not None
            if step.member in untold and added == (step.member in self.after):
                untold.remove(step.member)
                message = self.kind.message_for_set(step)
                yield structs.replace(each, transition=replace(step, message=message))


class Moves:
    """A set has a key like that of an object."""

    def __init__(self, ledger: Ledger, kinds: Iterable[AnyKind]) -> None:
        self._ledger = ledger
        self._slices: defaultdict[ObjectKey, set[str]] = defaultdict(set)
        self._held: dict[ObjectKey, Move] = {}
        for kind in kinds:
            if isinstance(kind, SlicedKind):
                for key in ledger.keys(kind.resource):
                    self._slices[_set_of(kind, key, self._stored(key))].add(key)

    @property
    def held(self) -> list[ObservedChange]:
        return [change for move in self._held.values() for change in move.changes.values()]

    def take(self, kind: SlicedKind, change: ObservedChange, now: datetime) -> Iterator[Move]:
        """The moves that are ready. Each must be applied before the next is asked for."""
        state = change.observed.state if change.observed else self._stored(change.key)
        whole = _set_of(kind, change.key, state)
        earlier = self._held[whole].changes.get(change.key) if whole in self._held else None
        if earlier and (earlier.uid, _members(earlier)) != (change.uid, _members(change)):
            yield from self._release(whole)  # a second decision, so the first one stood
        move = self._held.setdefault(whole, Move(kind, now + SETTLING_TIME))
        move.changes[change.key] = change
        self._slices[whole].add(change.key)
        move.before, move.after = set(), set()
        for key in self._slices[whole]:
            stored = self._stored(key)
            # An object that was relabelled is still in its old set's list.
            published = set(stored.members) if stored else set()
            if key not in move.changes and _set_of(kind, key, stored) != whole:
                continue
            move.before |= published
            move.after |= _members(move.changes[key]) if key in move.changes else published
        if move.before <= move.after:
            yield from self._release(whole)

    def settled(self, now: datetime | None) -> Iterator[Move]:
        """The moves that have waited long enough; with None, all."""
        for whole, move in list(self._held.items()):
            if now is None or now >= move.due:
                yield from self._release(whole)

    def _release(self, whole: ObjectKey) -> Iterator[Move]:
        move = self._held.pop(whole)
        yield move
        self._slices[whole] -= {key for key in move.changes if self._stored(key) is None}
        if not self._slices[whole]:
            del self._slices[whole]

    def _stored(self, key: str) -> ResourceState | None:
        state = self._ledger.get(key)
        return state if isinstance(state, ResourceState) else None


def _set_of(kind: SlicedKind, key: str, state: ResourceState | None) -> ObjectKey:
    own = ObjectKey.parse(key)
    return own._replace(name=kind.set_of(own.name, state)) if state else own


def _members(change: ObservedChange) -> set[str]:
    return set(change.observed.state.members) if change.type is ChangeType.SEEN else set()
