"""A few of the latest changes that watches told of, which the hub's present must bear out."""

import threading
import time
from typing import NamedTuple, Self

from fleetwire_exporter.changes import ChangeType, ObservedChange
from fleetwire_exporter.kinds.base import AnyKind

_KEPT = 3
_LULL_SECONDS = 0.5


class RecentChange(NamedTuple):
    kind: AnyKind
    key: str
    version: str
    deleted: bool

    @classmethod
    def of(cls, change: ObservedChange) -> Self:
        return cls(
            change.kind, change.key, change.resource_version, change.type is ChangeType.DELETED
        )


class RecentChanges:
    """Nothing changes while etcd is being restored, so the last change before a lull tells most."""

    def __init__(self) -> None:
        self.kept: list[RecentChange] = []
        self._lock = threading.Lock()
        self._noted_at = 0.0

    def note(self, changes: list[ObservedChange]) -> None:
        recent, keys = RecentChange.of(changes[-1]), {each.key for each in changes}
        with self._lock:
            now = time.monotonic()
            earlier = self.kept[:-1] if now - self._noted_at < _LULL_SECONDS else self.kept
            self.kept = [*(each for each in earlier if each.key not in keys), recent][-_KEPT:]
            self._noted_at = now

    def forget(self, kind: AnyKind) -> None:
        with self._lock:
            self.kept = [each for each in self.kept if each.kind is not kind]
