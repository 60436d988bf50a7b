"""The history of one policy template: its order, its verdicts, and what is new in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b

from fleetwire_exporter.kinds.base import Shape, Time
from fleetwire_schemas.vocabulary import Compliance

_HASH_BYTES = 6
_HUB_KEEPS = 10


class RawEntry(Shape):
    last_timestamp: Time | None = None
    message: str | None = None
    event_name: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    order: tuple[float, int, int]
    hash: bytes
    at: datetime | None
    message: str

    @property
    def verdict(self) -> Compliance:
        return verdict_of(self.message)


def verdict_of(message: str | None) -> Compliance:
    """As the hub reads it: whatever is not compliant or pending is a violation."""
    start = (message or "").lstrip()[:9].lower()
    if start == "compliant":
        return Compliance.COMPLIANT
    return Compliance.PENDING if start.startswith("pending") else Compliance.NON_COMPLIANT


def read_history(newest_first: Sequence[RawEntry]) -> list[Entry]:
    """Oldest first."""
    entries = []
    hashes: set[bytes] = set()
    for position, raw in enumerate(reversed(newest_first)):
        seconds = raw.last_timestamp.timestamp() if raw.last_timestamp else 0.0
        digest = _hash(f"{raw.event_name}\n{seconds}\n{raw.message}".encode())
        while digest in hashes and not raw.event_name:  # alike, with no name to tell them apart
            digest = _hash(digest)
        if digest not in hashes:
            hashes.add(digest)
            order = (seconds, _nanoseconds(raw.event_name), position)
            entries.append(Entry(order, digest, raw.last_timestamp, raw.message or ""))
    return sorted(entries, key=lambda entry: entry.order)


def hashes_in(seen: bytes) -> list[bytes]:
    return [seen[start : start + _HASH_BYTES] for start in range(0, len(seen), _HASH_BYTES)]


def remember(seen: bytes, entries: Sequence[Entry]) -> bytes:
    """Hashes outlast their entries while there is room: a status can be wiped and come back."""
    current = [entry.hash for entry in entries]
    departed = [each for each in hashes_in(seen) if each not in current]
    return b"".join([*departed, *current][-max(_HUB_KEEPS, len(current)) :])


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


def _nanoseconds(event_name: str | None) -> int:
    """An event's name ends in its time, in hex, which orders the entries of one second."""
    try:
        return int((event_name or "").rpartition(".")[2], 16)
    except ValueError:
        return 0
