"""Diff results that are committed together."""

from dataclasses import dataclass, field

from fleetwire_exporter.diff.result import DiffResult
from fleetwire_schemas.outgoing import OutgoingEvent

MAX_RECORDS = 5000
MAX_STATE_BYTES = 8 * 1024 * 1024


@dataclass(slots=True)
class OutgoingBatch:
    events: list[OutgoingEvent] = field(default_factory=list)
    writes: dict[str, bytes | None] = field(default_factory=dict)
    """Only each object's last state is written."""
    state_bytes: int = 0

    def add(self, result: DiffResult) -> None:
        self.events += result.events
        for key, value in result.writes:
            self.writes[key] = value
            self.state_bytes += len(value or b"")

    def __len__(self) -> int:
        return len(self.events) + len(self.writes)

    @property
    def full(self) -> bool:
        return len(self) >= MAX_RECORDS or self.state_bytes >= MAX_STATE_BYTES
