"""A hub's objects and their recent changes, kept as encoded bytes."""

import bisect
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from fleetwire.simulator.writes import ALL_KINDS, ApiResource, Verb, Write
from fleetwire_runtime.selectors import Selector


class Expired(Exception):
    """The changes since that version are no longer kept."""


class Stored(NamedTuple):
    namespace: str
    labels: Mapping[str, str]
    encoded: bytes


class Revision(NamedTuple):
    version: int
    before: Stored | None
    after: Stored
    removed: bool


@dataclass(frozen=True)
class Selection:
    """What one list or watch asks for."""

    kind: ApiResource
    namespace: str | None
    selector: Selector

    def holds(self, stored: Stored | None) -> bool:
        if stored is None or self.namespace not in (None, stored.namespace):
            return False
        return self.selector.matches(stored.labels)

    def event_type(self, change: Revision) -> str | None:
        """An object whose labels change enters and leaves a selection."""
        was_in, is_in = self.holds(change.before), not change.removed and self.holds(change.after)
        if is_in:
            return "MODIFIED" if was_in else "ADDED"
        return "DELETED" if was_in else None


@dataclass
class _Table:
    objects: dict[str, Stored] = field(default_factory=dict)
    changes: list[Revision] = field(default_factory=list)
    forgotten: int = 0
    """The latest version that is no longer in `changes`."""


class Store:
    def __init__(self, history: int) -> None:
        """Keeps at least the last `history` changes of each kind."""
        self._history = history
        self._tables = {kind: _Table() for kind in ALL_KINDS}
        self._version = 1
        self._changed = threading.Condition()
        self.closed = False

    def apply(self, write: Write) -> None:
        metadata = write.object["metadata"]
        namespace = metadata.get("namespace", "")
        key = f"{namespace}/{metadata['name']}"
        table = self._tables[write.kind]
        with self._changed:
            self._version += 1
            versioned = {"metadata": metadata | {"resourceVersion": str(self._version)}}
            encoded = msgspec.json.encode(write.object | versioned)
            # The encoder's buffer has room to spare, which a copy does not keep.
            stored = Stored(namespace, metadata.get("labels", {}), bytes(memoryview(encoded)))
            removed = write.verb is Verb.REMOVE
            before = table.objects.pop(key, None)
            if not removed:
                table.objects[key] = stored
            # A watch needs only the earlier labels, not the earlier bytes.
            before = before._replace(encoded=b"") if before else None
            table.changes.append(Revision(self._version, before, stored, removed))
            if len(table.changes) > 2 * self._history:
                table.forgotten = table.changes[-self._history - 1].version
                del table.changes[: -self._history]
            self._changed.notify_all()

    def expire(self) -> None:
        """Forgets every change, as a restart does: all watches must list again."""
        with self._changed:
            self._version += 1
            for table in self._tables.values():
                table.changes, table.forgotten = [], self._version
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def get(self, kind: ApiResource, namespace: str | None, name: str) -> bytes | None:
        stored = self._tables[kind].objects.get(f"{namespace or ''}/{name}")
        return stored.encoded if stored else None

    def snapshot(self, scope: Selection) -> tuple[int, list[bytes]]:
        with self._changed:
            version, objects = self._version, dict(self._tables[scope.kind].objects)
        ordered = (objects[key] for key in sorted(objects))
        return version, [stored.encoded for stored in ordered if scope.holds(stored)]

    def changes_after(
        self, kind: ApiResource, version: int, wait: float
    ) -> tuple[int, list[Revision]]:
        """Waits a while for some. The number is the version that the reader has then reached."""
        table = self._tables[kind]

        def has_news() -> bool:
            latest = table.changes[-1].version if table.changes else table.forgotten
            return self.closed or latest > version

        with self._changed:
            self._changed.wait_for(has_news, wait)
            if version < table.forgotten:
                raise Expired(f"too old resource version: {version} ({table.forgotten})")
            first = bisect.bisect(table.changes, version, key=lambda change: change.version)
            return max(version, self._version), table.changes[first:]
