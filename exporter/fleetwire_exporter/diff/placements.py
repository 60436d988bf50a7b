"""Diffs a placement's decisions together, since a cluster can move from one to another.

A move is two writes. If the removal comes first, it is held for a moment, outside the ledger:
a restart finds it again.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from msgspec import structs

from fleetwire_exporter.changes import ChangeType, ObjectChange
from fleetwire_exporter.diff.events import ObjectTransition
from fleetwire_exporter.kinds.resources.placement_decision import PlacementDecision
from fleetwire_exporter.kinds.transitions import ResourceTransition
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ResourceState

SETTLING_TIME = timedelta(seconds=3)

_Placement = tuple[str, str]


@dataclass(slots=True)
class Move:
    """Changes to one placement's objects, to be applied as one."""

    due: datetime
    changes: dict[str, ObjectChange] = field(default_factory=dict)
    before: set[str] = field(default_factory=set)
    after: set[str] = field(default_factory=set)

    def net(self, transitions: list[ObjectTransition]) -> Iterator[ObjectTransition]:
        """Of what the objects say by themselves, that which changed the placement."""
        untold = self.before ^ self.after
        for occurred in transitions:
            step = occurred.transition
            assert isinstance(step, ResourceTransition)
            added = step.current is not None
            if step.member in untold and added == (step.member in self.after):
                untold.remove(step.member)
                placement = (step.current or step.previous or {}).get("placement")
                verb = "now selects" if added else "no longer selects"
                message = f"The placement {placement} {verb} {step.member}"
                yield structs.replace(occurred, transition=replace(step, message=message))


class Placements:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._keys: defaultdict[_Placement, set[str]] = defaultdict(set)
        self._held: dict[_Placement, Move] = {}
        for key in ledger.keys(f"{PlacementDecision.name}.{PlacementDecision.group}"):
            self._keys[_placement(key, self._stored(key))].add(key)

    @property
    def held(self) -> list[ObjectChange]:
        return [change for move in self._held.values() for change in move.changes.values()]

    def take(self, change: ObjectChange, now: datetime) -> Iterator[Move]:
        """The moves that are ready. Each must be applied before the next is asked for."""
        state = change.observed.state if change.observed else self._stored(change.key)
        placement = _placement(change.key, state)
        earlier = self._held[placement].changes.get(change.key) if placement in self._held else None
        if earlier and (earlier.uid, _clusters(earlier)) != (change.uid, _clusters(change)):
            yield from self._release(placement)  # a second decision, so the first one stood
        move = self._held.setdefault(placement, Move(now + SETTLING_TIME))
        move.changes[change.key] = change
        self._keys[placement].add(change.key)
        move.before, move.after = set(), set()
        for key in self._keys[placement]:
            stored = self._stored(key)
            # An object that was relabelled is still in its old placement's list.
            published = set(stored.members) if stored else set()
            if key not in move.changes and _placement(key, stored) != placement:
                continue
            move.before |= published
            move.after |= _clusters(move.changes[key]) if key in move.changes else published
        if move.before <= move.after:
            yield from self._release(placement)

    def settled(self, now: datetime | None) -> Iterator[Move]:
        """The moves that have waited long enough; with None, all."""
        for placement, move in list(self._held.items()):
            if now is None or now >= move.due:
                yield from self._release(placement)

    def _release(self, placement: _Placement) -> Iterator[Move]:
        move = self._held.pop(placement)
        yield move
        self._keys[placement] -= {key for key in move.changes if self._stored(key) is None}
        if not self._keys[placement]:
            del self._keys[placement]

    def _stored(self, key: str) -> ResourceState | None:
        state = self._ledger.get(key)
        return state if isinstance(state, ResourceState) else None


def _placement(key: str, state: ResourceState | None) -> _Placement:
    _, namespace, name = ObjectKey.parse(key)
    return namespace, str(state.fields.get("placement", name)) if state else name


def _clusters(change: ObjectChange) -> set[str]:
    return set(change.observed.state.members) if change.type is ChangeType.SEEN else set()
