"""The ledger in memory: what was last published about each object."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from fleetwire_schemas.ledger import Tally, decode_state, fingerprint
from fleetwire_schemas.state import State

Write = tuple[str, bytes | None]
"""A key and its new value; None is a tombstone."""


class Ledger:
    """Holds records as their encoded bytes: small, and equal exactly when nothing changed."""

    def __init__(self, records: Iterable[Write] = ()) -> None:
        self._by_resource: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self.tally = Tally()
        self.epoch = ""
        self.baselined: set[str] = set()
        self.filtered_at: dict[str, datetime] = {}
        self.lost_at: datetime | None = None
        for key, value in records:
            self.put(key, value)

    def start_new_baseline(self) -> None:
        """The records stay, so that only those that differ from the hub are written again."""
        self.epoch = uuid.uuid4().hex[:12]
        self.baselined.clear()

    def get(self, key: str) -> State | None:
        value = self._records_like(key).get(key)
        return None if value is None else decode_state(value)

    def put(self, key: str, value: bytes | None) -> bool:
        """Returns whether anything changed."""
        records = self._records_like(key)
        old = records.get(key)
        if old == value:
            return False
        raw_key = key.encode(errors="surrogateescape")
        if old is not None:
            self.tally.remove(fingerprint(raw_key, old))
        if value is None:
            del records[key]
        else:
            self.tally.add(fingerprint(raw_key, value))
            records[key] = value
        return True

    def keys(self, resource: str) -> Collection[str]:
        return self._by_resource.get(resource, {}).keys()

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        for records in self._by_resource.values():
            yield from records.items()

    def _records_like(self, key: str) -> dict[str, bytes]:
        return self._by_resource[key.partition("/")[0]]
