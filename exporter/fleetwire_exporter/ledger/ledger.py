"""The ledger in memory: what was last published about each object."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from fleetwire_exporter.ledger.by_key import ByKey
from fleetwire_exporter.ledger.packing import is_replica, pack, unpack
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import (
    NewerFormat,
    ObjectKey,
    Tally,
    decode_state,
    encode_state,
    fingerprint,
)
from fleetwire_schemas.state import Horizon, State

Write = tuple[str, bytes | None]
"""A key and its new value; None is a tombstone."""

REVIVED = "+"
"""In an epoch, it comes before the count of objects that a restore has brought back."""

_FINGERPRINT_BYTES = 8


class Ledger:
    """For each record, its fingerprint and then its state, packed: objects would be far larger."""

    def __init__(self, records: Iterable[Write] = ()) -> None:
        self._by_resource: defaultdict[str, ByKey[bytes]] = defaultdict(ByKey)
        self.tally = Tally()
        self.hub_uid = ""
        self.epoch = ""
        self.baselined: set[str] = set()
        self.filtered_at: dict[str, datetime] = {}
        self.horizons: dict[str, Horizon] = {}
        self.lost_at: datetime | None = None
        self.tasks_answered: dict[str, int] = {}
        self.unreadable: dict[str, Exception] = {}
        """Stored records that count in the tally, and have no state."""
        for key, value in records:
            self.load(key, value)

    def start_new_baseline(self) -> None:
        """The records stay, so that only those that differ from the hub are written again."""
        self.epoch = uuid.uuid4().hex[:12]
        self.baselined.clear()

    def note_revival(self) -> None:
        """An object is back that has used its ids up. From now on every id rests on the epoch."""
        baseline, _, revivals = self.epoch.partition(REVIVED)
        self.epoch = f"{baseline}{REVIVED}{int(revivals or 0) + 1}"

    def get(self, key: str) -> State | None:
        """A replica comes without its message."""
        kept = self._by_resource[key.partition("/")[0]].find(key)
        return None if kept is None else unpack(key, kept[_FINGERPRINT_BYTES:])

    def load(self, key: str, value: bytes | None) -> None:
        """Takes a stored record, whatever it holds."""
        self.unreadable.pop(key, None)
        if value is None:
            self.put(key, None, None)
            return
        try:
            ObjectKey.parse(key)
            self.put(key, value, decode_state(value))
        except (Malformed, NewerFormat, OverflowError) as error:
            self.unreadable[key] = error.with_traceback(None)
            self.put(key, value, None)

    def put(self, key: str, value: bytes | None, state: State | None) -> bool:
        """`value` is the record of `state`. Returns whether anything changed."""
        records = self._by_resource[key.partition("/")[0]]
        old = records.find(key)
        before = None if old is None else int.from_bytes(old[:_FINGERPRINT_BYTES])
        after = None if value is None else fingerprint(key.encode(errors="surrogateescape"), value)
        if before == after:
            return False
        if after is None:
            del records[key]
        else:
            records[key] = after.to_bytes(_FINGERPRINT_BYTES) + (pack(key, state) if state else b"")
            self.tally.add(after)
        if before is not None:
            self.tally.remove(before)
        return True

    def write(self, key: str, state: State | None) -> list[Write]:
        """Puts a state that is known to fit. Returns what is to be published for it."""
        value = None if state is None else encode_state(state)
        return [(key, value)] if self.put(key, value, state) else []

    def keys(self, resource: str) -> Collection[str]:
        return self._by_resource.get(resource, ())

    def resources(self) -> list[str]:
        return list(self._by_resource)

    def all_but_replicas(self) -> Iterator[tuple[str, State]]:
        for records in self._by_resource.values():
            for key, kept in records.items():
                if not is_replica(kept[_FINGERPRINT_BYTES:]):
                    yield key, unpack(key, kept[_FINGERPRINT_BYTES:])
