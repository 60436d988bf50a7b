"""The core: an event is the difference between what the hub says and what the ledger says.

No I/O happens here. A watch update, a relist and a restart are all the same operation.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_exporter.changes import ChangeSet, ChangeType, ObservedChange
from fleetwire_exporter.diff.comparer import Comparer
from fleetwire_exporter.diff.events import EventMaker, ObjectTransition
from fleetwire_exporter.diff.grouping import Run, by_cluster, in_runs
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.kept_verdicts import KeptVerdicts
from fleetwire_exporter.diff.lifecycle import in_lifecycle_order
from fleetwire_exporter.diff.moves import Move, Moves
from fleetwire_exporter.diff.rechecks import Rechecks
from fleetwire_exporter.diff.relists import is_believable, missed_deletes
from fleetwire_exporter.diff.restore import check_for_restore
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.kinds.base import AnyKind, Instant
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.kinds.resources.sliced import SlicedKind
from fleetwire_exporter.ledger.ledger import Ledger, Write
from fleetwire_schemas.ledger import ObjectKey, encode_state
from fleetwire_schemas.state import ClusterState, ReplicaState, ResourceState, State


@dataclass(frozen=True)
class DiffRules:
    kinds: tuple[AnyKind, ...] = field(default_factory=built_in_kinds)
    backfill: timedelta | None = None
    max_state_bytes: int = 1_000_000


class _Update(Struct, gc=False):
    """What one change does to its record, and what is to be published with that."""

    change: ObservedChange
    before: State | None
    after: State | None
    transitions: list[ObjectTransition]
    value: bytes | None = None
    """The record of `after`."""


class Differ:
    """Advances the ledger as it goes: the caller publishes every result, or drops the differ."""

    def __init__(self, hub: str, instance: str, ledger: Ledger, rules: DiffRules) -> None:
        self.ledger = ledger
        self.joins = Joins()
        self._max_state_bytes = rules.max_state_bytes
        self._maker = EventMaker(hub, instance, self.joins)
        self._kept = KeptVerdicts(ledger, self.joins)
        self._comparer = Comparer(ledger, self.joins, self._kept, rules.kinds, rules.backfill)
        self._moves = Moves(ledger, rules.kinds)
        self._rechecks = Rechecks(ledger, self.joins)
        kinds = {kind.resource: kind for kind in rules.kinds}
        for text, state in ledger.all_but_replicas():
            key = ObjectKey.parse(text)
            self.joins.note(key, state)
            if kind := kinds.get(key.resource):
                self._rechecks.note(ObservedChange(kind, ChangeType.SEEN, text, state.uid), state)

    def diff(
        self, change_set: ChangeSet, now: Instant, *, accept_deletes: bool = False
    ) -> Iterator[DiffResult]:
        """Raises `RestoreSuspected` before it changes anything."""
        ledger = self.ledger
        if change_set.listings and not accept_deletes:
            check_for_restore(ledger, change_set)
        listings = [it for it in change_set.listings if is_believable(ledger, it, accept_deletes)]
        missing = missed_deletes(ledger, listings, [*change_set.changes, *self._moves.held])
        deletes, set_aside = self._kept.sift(missing, now.broker)
        yield from (DiffResult(writes=[each]) for each in set_aside)
        changes = [*change_set.changes, *deletes]
        if change_set.after_gap:
            yield from self._by_cluster(changes, now)
        else:
            yield from self._as_they_came(changes, now, change_set.from_a_watch)
        if any(isinstance(listing.kind, SlicedKind) for listing in listings):
            yield from self.settled(now, all_of_them=True)
        ledger.baselined.update(listing.kind.resource for listing in listings)
        # What we may not read yet is not new when we may.
        ledger.baselined -= {each.kind.resource for each in listings if each.forbidden}
        self._comparer.settle(change_set)

    def settled(self, now: Instant, *, all_of_them: bool = False) -> Iterator[DiffResult]:
        """Removals from a slice that turned out to be no moves."""
        return self._moved(self._moves.settled(None if all_of_them else now.broker), now)

    def overdue(self, now: Instant) -> Iterator[DiffResult]:
        """What is true once some time has passed, though no object changes when it has."""
        yield from self._as_they_came(self._kept.never_came_back(now.broker), now)
        yield from (DiffResult(writes=each) for each in self._kept.expire(now.broker))
        yield from self._as_they_came(self._rechecks.due(now), now)

    def _as_they_came(
        self, changes: Iterable[ObservedChange], now: Instant, watched: bool = False
    ) -> Iterator[DiffResult]:
        for run in in_runs(changes):
            first = run[0]
            if isinstance(first.kind, SlicedKind) and first.type is not ChangeType.UNREADABLE:
                yield from self._moved(self._moves.take(first.kind, first, now.broker), now)
            else:
                yield self._apply([run], now, watched=watched)

    def _by_cluster(self, changes: list[ObservedChange], now: Instant) -> Iterator[DiffResult]:
        for group in by_cluster(changes):
            yield self._apply(in_runs(group), now, partial(in_lifecycle_order, self.ledger, group))

    def _moved(self, moves: Iterable[Move], now: Instant) -> Iterator[DiffResult]:
        return (self._apply(in_runs(move.changes.values()), now, move.net) for move in moves)

    def _apply(
        self,
        runs: Iterable[Run],
        now: Instant,
        arrange: Callable[[list[ObjectTransition]], Iterable[ObjectTransition]] = iter,
        *,
        watched: bool = False,
    ) -> DiffResult:
        """The way of every change into the ledger. `arrange` picks and orders the events."""
        result, transitions = DiffResult(), []
        for run in runs:
            # A loop for each step stays in the processor's cache: one loop costs a quarter more.
            stored = [self.ledger.get(change.key) for change in run]
            compared = [
                self._compare(change, state, now, watched, result)
                for change, state in zip(run, stored, strict=True)
            ]
            for update in [each for each in compared if each and self._encode(each, result)]:
                result.writes += self._store(update, now)
                transitions += update.transitions
        epoch = self.ledger.epoch
        result.events = [self._maker.make(each, epoch, now.hub) for each in arrange(transitions)]
        return result

    def _compare(
        self,
        change: ObservedChange,
        stored: State | None,
        now: Instant,
        watched: bool,
        result: DiffResult,
    ) -> _Update | None:
        """None if the object is refused, which `result` then says. Its last state stands."""
        if change.type is ChangeType.UNREADABLE:
            result.refused.append((change, change.problem))
            return None
        try:
            return _Update(change, stored, *self._comparer.compare(change, stored, now, watched))
        except (OverflowError, ValueError) as error:
            result.refuse(change, error)
            if change.type is ChangeType.DELETED and change.observed is not None:
                return self._compare(replace(change, observed=None), stored, now, watched, result)
            return None

    def _encode(self, update: _Update, result: DiffResult) -> bool:
        """False if the object is refused."""
        limit = self._max_state_bytes
        try:
            value = update.value = None if update.after is None else encode_state(update.after)
            if value is not None and len(value) > limit:
                raise ValueError(f"its state has {len(value)} bytes, and the topic takes {limit}")
        except (OverflowError, ValueError) as error:
            result.refuse(update.change, error)
            return False
        return True

    def _store(self, update: _Update, now: Instant) -> list[Write]:
        change, after = update.change, update.after
        self._comparer.note(change)
        self._rechecks.note(change, after)
        if not self.ledger.put(change.key, update.value, after):
            return []
        writes = [(change.key, update.value)]
        if isinstance(after, ReplicaState):
            return writes  # nothing borrows from it
        key = ObjectKey.parse(change.key)
        if update.before is not None and type(after) is not type(update.before):
            self.joins.drop(key, update.before)
        if after is not None:
            self.joins.note(key, after)
        if isinstance(after, ClusterState):
            writes += self._kept.give_back(key.name, now.broker)
            writes += self._named_by_url(after)
        return writes

    def _named_by_url(self, cluster: ClusterState) -> Iterator[Write]:
        """An object can come before the cluster whose URL it has."""
        for key in self.joins.api_servers.objects_on(cluster):
            if isinstance(state := self.ledger.get(key), ResourceState):
                yield from self.ledger.write(key, self.joins.api_servers.placed(state, state))
