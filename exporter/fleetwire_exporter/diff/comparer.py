"""Compares one change with the object's stored state, and decides what may be published."""

from collections.abc import Iterable, Sequence
from datetime import UTC, timedelta

from fleetwire_exporter.changes import ChangeSet, ChangeType, ObservedChange
from fleetwire_exporter.diff.events import ObjectTransition
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.kept_verdicts import KeptVerdicts
from fleetwire_exporter.diff.left_out import LeftOut
from fleetwire_exporter.diff.revivals import DeletedObjects, on_revival
from fleetwire_exporter.kinds.base import AnyKind, DiffContext, Instant
from fleetwire_exporter.kinds.clusters.managed_cluster import is_in_service, is_restored
from fleetwire_exporter.kinds.policies.edits import Root
from fleetwire_exporter.kinds.policies.policy import is_hosted_copy
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.cluster import RESTORE_LABEL
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import (
    ClusterState,
    InstallerState,
    ReplicaState,
    ResourceState,
    State,
    cluster_named,
)


class Comparer:
    """Knows when an object is new only to us: in a baseline, past a filter, or after a restore."""

    def __init__(
        self,
        ledger: Ledger,
        joins: Joins,
        kept: KeptVerdicts,
        kinds: Iterable[AnyKind],
        backfill: timedelta | None,
    ) -> None:
        self._installer_kinds = frozenset(it.resource for it in kinds if it.keeps is InstallerState)
        self._ledger = ledger
        self._joins = joins
        self._kept = kept
        self._backfill = backfill
        self._left_out = LeftOut(ledger.filtered_at)
        self._deleted = DeletedObjects(ledger.horizons)

    def compare(
        self, change: ObservedChange, state: State | None, now: Instant, watched: bool
    ) -> tuple[State | None, list[ObjectTransition]]:
        """The state to keep, if any, and what is to be published. Changes no record."""
        kind, key = change.kind, ObjectKey.parse(change.key)
        transitions = []
        restored = False
        from_a_backup = state is None and self._comes_with_a_restore(change, now)
        # A definition has taken a built-in kind's place, or has given it back.
        if inherited := state is not None and not isinstance(state, kind.keeps):
            state = None
        if state is not None and change.uid and state.uid != change.uid:
            restored = isinstance(change.observed, ClusterState) and is_restored(change.observed)
            if restored:
                state = None  # it has not left, but it must join again
            elif not self._kept.stands(state, now.broker):
                transitions += self._gone(kind, key, state, now)
                state = None
        if change.observed is not None:
            quiet = state is None and (inherited or from_a_backup or change in self._left_out)
            baseline = state is None and kind.resource not in self._ledger.baselined
            name = cluster_named(key.name, change.observed)
            installer = self._joins.installer(name)
            silent = quiet or (baseline and not restored)
            context = DiffContext(
                now, silent, watched, installer, self._installer_kinds, self._ledger.hub_uid
            )
            before, (state, found) = state, kind.diff(name, state, change.observed, context)
            if before is None and not quiet and change in self._deleted:
                self._ledger.note_revival()
                found = on_revival(name, found)
            if isinstance(state, ResourceState):
                state = self._joins.api_servers.placed(state, before)
            transitions += self._publishable(kind, key, state, () if quiet else found, now)
        if change.type is ChangeType.DELETED and state is not None:
            transitions += self._gone(kind, key, state, now)
        return state if change.type is ChangeType.SEEN else None, transitions

    def note(self, change: ObservedChange) -> None:
        """Once the ledger has it."""
        self._left_out.note(change)

    def settle(self, change_set: ChangeSet) -> None:
        """Once the ledger has all of it."""
        self._left_out.settle(change_set)
        self._deleted.settle(change_set)

    def _comes_with_a_restore(self, change: ObservedChange, now: Instant) -> bool:
        """Whether it is a root policy that a hub gets from a backup, ahead of its clusters.

        The label alone is no sign: a policy that is copied from a restored one has it too.
        """
        root = change.observed
        if not (isinstance(root, Root) and RESTORE_LABEL in root.state.labels):
            return False
        return not any(is_in_service(each, now.broker) for each in self._joins.managed.values())

    def _gone(
        self, kind: AnyKind, key: ObjectKey, state: State, now: Instant
    ) -> list[ObjectTransition]:
        if isinstance(state, ReplicaState) and is_hosted_copy(key.namespace, state.cluster):
            return []  # the first release took it for a replica
        self._deleted.add(kind.resource, state)
        found = kind.vanish(cluster_named(key.name, state), state)
        return self._publishable(kind, key, state, found, now)

    def _publishable(
        self,
        kind: AnyKind,
        key: ObjectKey,
        state: State,
        found: Sequence[Transition],
        now: Instant,
    ) -> list[ObjectTransition]:
        baseline = kind.resource not in self._ledger.baselined
        backfill = self._backfill
        transitions = []
        latest = now.hub
        for transition in reversed(found):
            # A step that left no time of its own came no later than the step after it.
            latest = transition.at.astimezone(UTC) if transition.at else latest
            recent = backfill is not None and transition.at and latest >= now.hub - backfill
            if recent or not baseline:
                transitions.append(ObjectTransition(kind, key, state, transition, latest))
        return transitions[::-1]
