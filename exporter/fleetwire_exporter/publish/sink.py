"""Where a session's batches go, whichever dialect they leave in."""

from collections.abc import Callable
from typing import Protocol

from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.kafka.ledger_topic import StoredLedger
from fleetwire_exporter.publish.kafka.topics import HubTopics
from fleetwire_schemas.state import Heartbeat


class LedgerStore(Protocol):
    def last_heartbeat(self, *, committed: bool) -> Heartbeat | None: ...
    def load(self) -> StoredLedger: ...
    def has_records(self, topic: str) -> bool: ...


class Sink(Protocol):
    topics: HubTopics
    problem: str | None
    raise_if_cancelled: Callable[[], None]

    @property
    def ledger_store(self) -> LedgerStore: ...
    def take_over(self) -> None: ...
    def commit(self, batch: OutgoingBatch, heartbeat: Heartbeat) -> None: ...
    def tick(self) -> None:
        """Called several times a second, between batches."""

    def close(self) -> None: ...
