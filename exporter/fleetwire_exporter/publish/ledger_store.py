"""Where a sink keeps the ledger: in a topic, or in a file."""

from dataclasses import dataclass
from typing import Protocol

from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import NewerFormat, decode_heartbeat
from fleetwire_schemas.state import Heartbeat


@dataclass(frozen=True)
class StoredLedger:
    ledger: Ledger
    heartbeat: Heartbeat | None
    sealed: bool
    """The heartbeat is the last record."""


class LedgerStore(Protocol):
    is_locked: bool
    """While we have it open, no other exporter can."""

    def last_heartbeat(self, *, committed: bool) -> Heartbeat | None: ...

    def load(self) -> StoredLedger: ...

    def has_records(self, topic: str) -> bool:
        """Whether events are known to have been published there."""


def read_heartbeat(value: bytes | None, place: str) -> Heartbeat | None:
    try:
        return None if value is None else decode_heartbeat(value)
    except Malformed:
        return None
    except NewerFormat as error:
        raise newer_release(place, error) from None


def newer_release(place: str, error: NewerFormat) -> Failure:
    return Failure(f"a later release of Fleetwire wrote {place} ({error}); upgrade this one")
