"""A few of the latest changes that watches told of, which the hub's present must bear out."""

import threading
import time
from typing import NamedTuple

from fleetwire_exporter.changes import Change, Verb
from fleetwire_exporter.kinds.base import AnyKind

_KEPT = 3
_LULL_SECONDS = 0.5


class Witness(NamedTuple):
    kind: AnyKind
    key: str
    version: str
    deleted: bool


class Witnesses:
    """Nothing changes while etcd is being restored, so the last change before a lull tells most."""

    def __init__(self) -> None:
        self.kept: list[Witness] = []
        self._lock = threading.Lock()
        self._noted_at = 0.0

    def note(self, changes: list[Change]) -> None:
        last, keys = changes[-1], {each.key for each in changes}
        witness = Witness(last.kind, last.key, last.resource_version, last.verb is Verb.DELETED)
        with self._lock:
            now = time.monotonic()
            earlier = self.kept[:-1] if now - self._noted_at < _LULL_SECONDS else self.kept
            self.kept = [*(each for each in earlier if each.key not in keys), witness][-_KEPT:]
            self._noted_at = now

    def dismiss(self, kind: AnyKind) -> None:
        with self._lock:
            self.kept = [each for each in self.kept if each.kind is not kind]
