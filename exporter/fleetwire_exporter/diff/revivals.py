"""Objects that were deleted and are there again, under the same uid: only etcd's restore does that.

Their past was published before they went, so it is not published again.
"""

import dataclasses
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from fleetwire_exporter.changes import (
    ChangeSet,
    ChangeType,
    CompleteList,
    ObservedChange,
    revision_of,
)
from fleetwire_exporter.kinds.transitions import (
    ClusterTransition,
    PolicyTransition,
    ResourceTransition,
    Transition,
)
from fleetwire_schemas.state import ClusterPart, Horizon, State
from fleetwire_schemas.vocabulary import ClusterReason, Compliance, ResourceReason

_GENERATION = 50_000  # 3 MB
_AVAILABILITY = (ClusterReason.AVAILABLE, ClusterReason.UNAVAILABLE)
_JOINING = (ClusterReason.IMPORTED, ClusterReason.RESTORED)


class DeletedObjects:
    """Tells whether an object that the ledger lacks was in it once.

    The uids of the latest deletions are in memory. For those before a restart there are `horizons`,
    which the heartbeat keeps: an object that is really new was created, and last written, after
    every one that we have seen go.
    """

    def __init__(self, horizons: dict[str, Horizon]) -> None:
        self._horizons = horizons
        self._newer: set[int] = set()
        self._older: set[int] = set()
        self._youngest: dict[str, datetime] = {}
        """By kind, the latest creation among the objects that were listed or have gone."""
        self._with_deletes: set[str] = set()

    def __contains__(self, change: ObservedChange) -> bool:
        if hash(change.uid) in self._newer or hash(change.uid) in self._older:
            return True
        horizon = self._horizons.get(change.kind.resource)
        if not (change.listed and horizon and change.created_at):
            return False
        unchanged = 0 < revision_of(change.resource_version) <= horizon.revision
        return unchanged and change.created_at <= horizon.created_at

    def add(self, resource: str, state: State) -> None:
        if len(self._newer) >= _GENERATION:
            self._older, self._newer = self._newer, set()
        if state.uid:
            self._newer.add(hash(state.uid))
        self._with_deletes.add(resource)
        if isinstance(state, ClusterPart):
            self._note_creation(resource, state.created_at)

    def settle(self, change_set: ChangeSet) -> None:
        """Moves the horizons on, but only to where the ledger has all that came before."""
        for change in change_set.changes:
            if change.listed or change.type is ChangeType.DELETED:
                self._note_creation(change.kind.resource, change.created_at)
        if self._with_deletes and not change_set.is_page:
            deleted = [each for each in change_set.changes if each.type is ChangeType.DELETED]
            marks: list[ObservedChange | CompleteList] = [*deleted, *change_set.listings]
            for each in marks:
                self._move_on(each.kind.resource, revision_of(each.resource_version))
            self._with_deletes -= {listing.kind.resource for listing in change_set.listings}

    def _note_creation(self, resource: str, at: datetime | None) -> None:
        if at is not None:
            self._youngest[resource] = max(at, self._youngest.get(resource, at))

    def _move_on(self, resource: str, revision: int) -> None:
        if (
            resource in self._with_deletes
            and revision
            and (youngest := self._youngest.get(resource))
        ):
            known = self._horizons.get(resource, Horizon(youngest, revision))
            self._horizons[resource] = Horizon(max(youngest, known.created_at), revision)


def on_revival(name: str, found: Sequence[Transition]) -> list[Transition]:
    """Of what an object gives at first sight, what says how it stands now."""
    news: list[Transition] = []
    for each in found:
        match each:
            case PolicyTransition() if each is found[-1]:
                verdict = None if each.compliance is Compliance.UNKNOWN else str(each.compliance)
                news.append(replace(each, at=None, previous=None, transition=verdict))
            case ClusterTransition() if each.reason in _JOINING:
                message = f"{name} is back on the hub, whose etcd was restored"
                restored = ClusterReason.RESTORED
                news.append(dataclasses.replace(each, reason=restored, at=None, message=message))
            case ClusterTransition() if each.reason in _AVAILABILITY:
                news.append(dataclasses.replace(each, at=None))
            case ResourceTransition(reason=ResourceReason.POLICY_CREATED):
                message = f"Policy {name} is back on the hub, whose etcd was restored"
                news.append(dataclasses.replace(each, at=None, message=message))
            case ResourceTransition(at=None):
                news.append(each)
    return news
