"""The history of one policy template: its order, its verdicts, and what is new in it."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from fleetwire_exporter.kinds.base import Shape, Time
from fleetwire_schemas.vocabulary import Compliance

HUB_KEEPS = 10
_HASH_BYTES = 6
_ONE_HASH = re.compile(rb"(?s).{%d}" % _HASH_BYTES)


class RawHistoryEntry(Shape):
    last_timestamp: Time | None = None
    message: str | None = None
    event_name: str | None = None


class HistoryEntry(Struct, frozen=True, order=True, gc=False):
    """Entries sort oldest first."""

    order: tuple[float, int, int]
    hash: bytes
    at: datetime | None
    message: str

    @property
    def seconds(self) -> float:
        return self.order[0]


def verdict_of(message: str | None) -> Compliance:
    """As the hub reads it: whatever is not compliant or pending is a violation."""
    return _verdict_of_start((message or "").lstrip()[:9])


@lru_cache(maxsize=64)  # it is asked several times for each entry
def _verdict_of_start(start: str) -> Compliance:
    start = start.lower()
    if start == "compliant":
        return Compliance.COMPLIANT
    return Compliance.PENDING if start.startswith("pending") else Compliance.NON_COMPLIANT


def read_history(newest_first: Sequence[RawHistoryEntry]) -> list[HistoryEntry]:
    """Oldest first."""
    entries: dict[bytes, HistoryEntry] = {}
    for position, raw in enumerate(reversed(newest_first)):
        name, at = raw.event_name, raw.last_timestamp
        seconds = at.timestamp() if at else 0.0
        digest = _hash(f"{name}\n{seconds}\n{raw.message}".encode())
        while digest in entries and not name:  # alike, with no name to tell them apart
            digest = _hash(digest)
        if digest not in entries:
            order = (seconds, _nanoseconds(name), position)
            entries[digest] = HistoryEntry(order, digest, at, raw.message or "")
    return sorted(entries.values())


def hashes_in(seen: bytes) -> dict[bytes, None]:
    """In their order."""
    return dict.fromkeys(_ONE_HASH.findall(seen))


def remember(seen: Collection[bytes], entries: Sequence[HistoryEntry]) -> bytes:
    """Hashes outlast their entries while there is room: a status can be wiped and come back."""
    current = [entry.hash for entry in entries]
    if seen and len(current) < HUB_KEEPS:
        current = ([each for each in seen if each not in current] + current)[-HUB_KEEPS:]
    return b"".join(current)


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def _nanoseconds(event_name: str | None) -> int:
    """An event's name ends in its time, in hex, which orders the entries of one second."""
    try:
        return int((event_name or "").rpartition(".")[2], 16)
    except ValueError:
        return 0
