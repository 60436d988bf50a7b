"""What a diff hands to the batch."""

from msgspec import Struct

from fleetwire_exporter.changes import ObservedChange
from fleetwire_exporter.ledger.ledger import Write
from fleetwire_schemas.outgoing import OutgoingEvent


class DiffResult(Struct):
    """Events and the state that they lead to. They are published together or not at all."""

    events: list[OutgoingEvent] = []
    writes: list[Write] = []
    refused: list[tuple[ObservedChange, str]] = []
    """The objects that cannot be exported, and why."""

    def refuse(self, change: ObservedChange, error: Exception) -> None:
        self.refused.append((change, f"its status cannot be exported: {error}"))
