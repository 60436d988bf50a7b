"""Remembers the objects that a filter has left out."""

from collections import defaultdict
from datetime import datetime

from fleetwire_exporter.changes import ChangeSet, ChangeType, ObservedChange


class LeftOut:
    """An old object that a filter now lets in is new to us, but nothing happened to it.

    All that outlasts a restart is `newest`: for each kind, when the youngest object that was left
    out was created. Until the kind is listed, whatever is unknown and no younger was left out too.
    """

    def __init__(self, newest: dict[str, datetime]) -> None:
        self._newest = newest
        self._objects: defaultdict[str, dict[str, tuple[str, datetime | None]]] = defaultdict(dict)
        self._listed: set[str] = set()

    def __contains__(self, change: ObservedChange) -> bool:
        resource = change.kind.resource
        if known := self._objects[resource].get(change.key):
            return known[0] == change.uid
        newest = None if resource in self._listed else self._newest.get(resource)
        return bool(newest and change.created_at and change.created_at <= newest)

    def note(self, change: ObservedChange) -> None:
        objects = self._objects[change.kind.resource]
        if change.type is ChangeType.FILTERED:
            objects[change.key] = (change.uid, change.created_at)
        else:
            objects.pop(change.key, None)

    def settle(self, change_set: ChangeSet) -> None:
        """Moves `newest` on, but not within a list: a later page may hold an older new object."""
        for change in () if change_set.is_page else change_set.changes:
            if change.type is ChangeType.FILTERED:
                self._raise(change.kind.resource, change.created_at)
        for listing in change_set.listings:
            resource = listing.kind.resource
            objects = self._objects[resource]
            self._objects[resource] = {key: objects[key] for key in objects if key in listing.keys}
            self._listed.add(resource)
            self._newest.pop(resource, None)
            for _, created_at in self._objects[resource].values():
                self._raise(resource, created_at)

    def _raise(self, resource: str, created_at: datetime | None) -> None:
        if created_at is not None:
            self._newest[resource] = max(created_at, self._newest.get(resource, created_at))
