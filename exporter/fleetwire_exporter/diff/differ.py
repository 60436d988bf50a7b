"""The core: an event is the difference between what the hub says and what the ledger says.

No I/O happens here. A watch update, a relist and a restart are all the same operation.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from itertools import chain, repeat

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_exporter.changes import ChangeSet, ChangeType, CompleteList, ObjectChange, key_of
from fleetwire_exporter.diff.blank_replicas import BlankReplicas
from fleetwire_exporter.diff.events import EventMaker, ObjectTransition
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.kept_verdicts import KeptVerdicts
from fleetwire_exporter.diff.left_out import LeftOut
from fleetwire_exporter.diff.lifecycle import in_lifecycle_order
from fleetwire_exporter.diff.outgoing import OutgoingEvent
from fleetwire_exporter.diff.placements import Move, Placements
from fleetwire_exporter.diff.restore import check_for_restore
from fleetwire_exporter.diff.revivals import DeletedObjects, on_revival
from fleetwire_exporter.kinds import MANAGED_CLUSTER
from fleetwire_exporter.kinds.base import AnyKind, DiffContext, Instant
from fleetwire_exporter.kinds.clusters.installer import is_asleep
from fleetwire_exporter.kinds.clusters.managed_cluster import has_unannounced_outage, is_restored
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.kinds.policies.compliance import Replica
from fleetwire_exporter.kinds.policies.policy import is_hosted_copy
from fleetwire_exporter.kinds.resources.placement_decision import PlacementDecision
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_exporter.ledger.ledger import Ledger, Write
from fleetwire_schemas.ledger import ObjectKey, encode_state
from fleetwire_schemas.state import ClusterState, ReplicaState, ResourceState, State, cluster_named

_LONGEST_RUN = 100  # what the processor's cache can hold


@dataclass(frozen=True)
class DiffRules:
    backfill: timedelta | None = None
    filters: ObjectFilter = field(default_factory=ObjectFilter)
    max_state_bytes: int = 1_000_000


class DiffResult(Struct, gc=False):
    """Events and the state that they lead to. They are published together or not at all."""

    events: list[OutgoingEvent] = []
    writes: list[Write] = []
    refused: list[tuple[ObjectChange, str]] = []
    """The objects that cannot be exported, and why."""


class Differ:
    """Advances the ledger as it goes: the caller publishes every outcome, or drops the differ."""

    def __init__(self, hub: str, instance: str, ledger: Ledger, rules: DiffRules) -> None:
        self.ledger = ledger
        self.joins = Joins()
        self._rules = rules
        self._maker = EventMaker(hub, instance, self.joins)
        self._left_out = LeftOut(ledger.filtered_at)
        self._placements = Placements(ledger)
        self._blank = BlankReplicas()
        self._departed = DeletedObjects(ledger.horizons)
        self._kept = KeptVerdicts(ledger, self.joins)
        self._watched = False
        for key, state in ledger.all_but_replicas():
            self.joins.note(ObjectKey.parse(key), state)

    def diff(
        self, change_set: ChangeSet, now: Instant, *, accept_deletes: bool = False
    ) -> Iterator[DiffResult]:
        """Raises `RestoreSuspected` before it changes anything."""
        if change_set.listings and not accept_deletes:
            check_for_restore(self.ledger, change_set)
        self._watched = change_set.from_a_watch
        listings = [
            each for each in change_set.listings if self._is_believable(each, accept_deletes)
        ]
        missing, set_aside = self._kept.sift(self._missed_deletes(listings, change_set), now.broker)
        yield from (DiffResult(writes=[each]) for each in set_aside)
        changes = [*change_set.changes, *missing]
        for together in _by_cluster(changes) if change_set.after_gap else _in_runs(changes):
            first = together[0]
            if type(first.kind) is PlacementDecision and first.type is not ChangeType.UNREADABLE:
                yield from self._moved(self._placements.take(first, now.broker), now)
            elif len(together) > 1 and not change_set.after_gap:
                yield from self._side_by_side(together, now)
            else:
                yield self._outcome(together, now)
        if any(isinstance(listing.kind, PlacementDecision) for listing in listings):
            yield from self.settled(now, all_of_them=True)
        self.ledger.baselined.update(listing.kind.resource for listing in listings)
        # What we may not read yet is not new when we may.
        self.ledger.baselined -= {each.kind.resource for each in listings if each.forbidden}
        self._left_out.settle(change_set)
        self._departed.settle(change_set)

    def settled(self, now: Instant, *, all_of_them: bool = False) -> Iterator[DiffResult]:
        """Removals from placements that turned out to be no moves."""
        return self._moved(self._placements.settled(None if all_of_them else now.broker), now)

    def _moved(self, moves: Iterable[Move], now: Instant) -> Iterator[DiffResult]:
        for move in moves:
            result = DiffResult()
            told = [
                occurred
                for change in move.changes.values()
                for occurred in self._apply(change, now, result)
            ]
            epoch = self.ledger.epoch
            result.events = [self._maker.make(each, epoch, now.hub) for each in move.net(told)]
            yield result

    def overdue(self, now: Instant) -> Iterator[DiffResult]:
        """What is true once some time has passed, though no object changes when it has."""
        yield from (self._outcome([each], now) for each in self._kept.never_came_back(now.broker))
        yield from (DiffResult(writes=each) for each in self._kept.expire(now.broker))
        yield from (self._outcome([each], now) for each in self._blank.overdue(now.broker))
        for name, state in list(self.joins.managed.items()):
            if has_unannounced_outage(state) and not self._around(name, now).asleep:
                key = key_of(MANAGED_CLUSTER, None, name)
                yield self._outcome(
                    [ObjectChange(MANAGED_CLUSTER, ChangeType.SEEN, key, state.uid, state)], now
                )

    def _is_believable(self, listing: CompleteList, accept_deletes: bool) -> bool:
        """A 403 or 404 is no empty list for a kind that had objects."""
        had_objects = bool(self.ledger.keys(listing.kind.resource))
        silent = listing.kind.resource not in self.ledger.baselined
        accepted = accept_deletes and not listing.forbidden
        return not listing.absent or not had_objects or silent or accepted

    def _missed_deletes(
        self, listings: list[CompleteList], change_set: ChangeSet
    ) -> Iterator[ObjectChange]:
        for listing in listings:
            changes = [*change_set.changes, *self._placements.held]
            coming = (each.key for each in changes if each.kind is listing.kind)
            known = chain(self.ledger.keys(listing.kind.resource), coming)
            for key in dict.fromkeys(key for key in known if key not in listing.keys):
                yield ObjectChange(listing.kind, ChangeType.DELETED, key)

    def _outcome(self, changes: Sequence[ObjectChange], now: Instant) -> DiffResult:
        result = DiffResult()
        if len(changes) == 1:
            transitions = self._apply(changes[0], now, result)
        else:
            by_key: defaultdict[str, list[ObjectTransition]] = defaultdict(list)
            for change in changes:
                by_key[change.key] += self._apply(change, now, result)
            transitions = in_lifecycle_order((each, self._uid(key)) for key, each in by_key.items())
        for occurred in transitions:
            result.events.append(self._maker.make(occurred, self.ledger.epoch, now.hub))
        return result

    def _side_by_side(self, changes: Sequence[ObjectChange], now: Instant) -> Iterator[DiffResult]:
        """The `_outcome` of each. A step that is taken for all in one loop is far quicker."""
        ledger, make = self.ledger, self._maker.make
        keys = [ObjectKey.parse(each.key) for each in changes]
        stored = [ledger.get(each.key) for each in changes]
        try:
            compared = list(map(self._compare, changes, keys, stored, repeat(now)))
            values = [self._encoded(kept) for kept, _ in compared]
        except (OverflowError, ValueError):
            yield from (self._outcome([each], now) for each in changes)
            return
        events = [[make(each, ledger.epoch, now.hub) for each in told] for _, told in compared]
        for change, (kept, _), value, its in zip(changes, compared, values, events, strict=True):
            self._left_out.note(change)
            self._blank.note(change, kept)
            yield DiffResult(
                its, [(change.key, value)] if ledger.put(change.key, value, kept) else []
            )

    def _uid(self, key: str) -> str | None:
        state = self.ledger.get(key)
        return state.uid if state else None

    def _apply(
        self, change: ObjectChange, now: Instant, result: DiffResult
    ) -> list[ObjectTransition]:
        if change.type is ChangeType.UNREADABLE:
            result.refused.append((change, change.problem))
            return []
        key, stored = ObjectKey.parse(change.key), self.ledger.get(change.key)
        try:
            kept, transitions = self._compare(change, key, stored, now)
            value = self._encoded(kept)
        except (OverflowError, ValueError) as error:
            result.refused.append((change, f"its status cannot be exported: {error}"))
            if change.type is ChangeType.DELETED and change.observed is not None:
                return self._apply(replace(change, observed=None), now, result)
            return []
        if self.ledger.put(change.key, value, kept):
            result.writes.append((change.key, value))
            if kept is None and stored is not None:
                self.joins.drop(key, stored)
            elif kept is not None and not isinstance(kept, ReplicaState):
                self.joins.note(key, kept)
            if isinstance(kept, ClusterState):
                result.writes += self._kept.give_back(key.name, now.broker)
                result.writes += self._named_by_url(kept)
        self._left_out.note(change)
        self._blank.note(change, kept)
        return transitions

    def _named_by_url(self, cluster: ClusterState) -> Iterator[Write]:
        """An object can come before the cluster whose URL it has."""
        for key in self.joins.api_servers.objects_on(cluster):
            if isinstance(state := self.ledger.get(key), ResourceState):
                yield from self.ledger.write(key, self.joins.api_servers.placed(state, state))

    def _compare(
        self, change: ObjectChange, key: ObjectKey, state: State | None, now: Instant
    ) -> tuple[State | None, list[ObjectTransition]]:
        """The state to keep, if any, and what is to be published. Changes no record."""
        kind = change.kind
        transitions = []
        restored = False
        if state is not None and change.uid and state.uid != change.uid:
            restored = isinstance(change.observed, ClusterState) and is_restored(change.observed)
            if restored:
                state = None  # it has not left, but it must join again
            elif not self._kept.stands(state, now.broker):
                transitions += self._gone(kind, key, state, now)
                state = None
        if change.observed is not None:
            quiet = state is None and change in self._left_out
            baseline = state is None and kind.resource not in self.ledger.baselined
            name = cluster_named(key.name, change.observed)
            context = self._around(name, now, quiet or (baseline and not restored))
            before, (state, found) = state, kind.diff(name, state, change.observed, context)
            if before is None and not quiet and change in self._departed:
                self.ledger.note_revival()
                found = on_revival(name, found)
            if isinstance(state, ResourceState):
                state = self.joins.api_servers.placed(state, before)
            transitions += self._publishable(kind, key, state, () if quiet else found, now)
        if change.type is ChangeType.DELETED and state is not None:
            transitions += self._gone(kind, key, state, now)
        return state if change.type is ChangeType.SEEN else None, transitions

    def _gone(
        self, kind: AnyKind, key: ObjectKey, state: State, now: Instant
    ) -> list[ObjectTransition]:
        if isinstance(state, ReplicaState) and is_hosted_copy(key.namespace, state.cluster):
            return []  # the first release took it for a replica
        self._departed.add(kind.resource, state)
        found = kind.vanish(cluster_named(key.name, state), state)
        return self._publishable(kind, key, state, found, now)

    def _encoded(self, state: State | None) -> bytes | None:
        value = None if state is None else encode_state(state)
        limit = self._rules.max_state_bytes
        if value is not None and len(value) > limit:
            raise ValueError(f"its state has {len(value)} bytes, and the topic takes {limit}")
        return value

    def _around(self, name: str, now: Instant, quiet: bool = False) -> DiffContext:
        installer = self.joins.installer(name)
        if installer is None:
            return DiffContext(now, quiet=quiet, watched=self._watched)
        running_since = installer.power_since if installer.power_state == "Running" else None
        asleep = is_asleep(installer, now.broker)
        return DiffContext(now, asleep, quiet, running_since, self._watched)

    def _publishable(
        self,
        kind: AnyKind,
        key: ObjectKey,
        state: State,
        found: Sequence[Transition],
        now: Instant,
    ) -> list[ObjectTransition]:
        baseline = kind.resource not in self.ledger.baselined
        backfill = self._rules.backfill
        transitions = []
        latest = now.hub
        for transition in reversed(found):
            # A step that left no time of its own came no later than the step after it.
            latest = transition.at.astimezone(UTC) if transition.at else latest
            recent = backfill is not None and transition.at and latest >= now.hub - backfill
            if recent or not baseline:
                transitions.append(ObjectTransition(kind, key, state, transition, latest))
        return transitions[::-1]


def _in_runs(changes: list[ObjectChange]) -> Iterator[list[ObjectChange]]:
    """Nothing borrows from a replica, so different ones go together. All else goes alone."""
    run: dict[str, ObjectChange] = {}
    seen = ChangeType.SEEN
    for change in changes:
        is_replica = type(change.observed) is Replica and change.type is seen
        if run and (not is_replica or change.key in run or len(run) == _LONGEST_RUN):
            yield list(run.values())
            run = {}
        if is_replica:
            run[change.key] = change
        else:
            yield [change]
    if run:
        yield list(run.values())


def _by_cluster(changes: list[ObjectChange]) -> Iterator[list[ObjectChange]]:
    groups: defaultdict[str, list[ObjectChange]] = defaultdict(list)
    for change in changes:
        borrowed = change.observed and not change.kind.named_after_cluster
        name = change.observed.state.cluster if borrowed else change.key.rpartition("/")[2]
        groups[cluster_named(name, change.observed)].append(change)
    # Installers come first: whether a cluster hibernates decides what its silence means.
    for group in groups.values():
        yield sorted(group, key=lambda change: change.kind.resource == MANAGED_CLUSTER.resource)
