"""Outcomes that are committed together."""

from dataclasses import dataclass, field, replace

from fleetwire_exporter import metrics
from fleetwire_exporter.diff.differ import DiffResult
from fleetwire_exporter.diff.outgoing import OutgoingEvent
from fleetwire_exporter.publish.kafka.writer import WireBatch
from fleetwire_schemas.clock import skew_attributes
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.formats import DEFAULT_ENCODING, Encoding
from fleetwire_schemas.ledger import HEARTBEAT_KEY, encode_state, state_message
from fleetwire_schemas.state import Heartbeat

MAX_RECORDS = 5000
MAX_STATE_BYTES = 8 * 1024 * 1024
RECORD_OVERHEAD = 1536
"""Room for a record's key and headers."""

_TRIMMED_MESSAGE_CHARS = 500
_BULKY_FIELDS = (
    "labels",
    "cluster_labels",
    "standards",
    "categories",
    "controls",
    "previous",
    "current",
    "completed_clusters",
    "timed_out_clusters",
)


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

    def encode(
        self,
        hub: str,
        heartbeat: Heartbeat,
        max_record_bytes: int,
        encoding: Encoding = DEFAULT_ENCODING,
    ) -> WireBatch:
        states = [
            state_message(hub, f"{heartbeat.id}-{index}", key, value)
            for index, (key, value) in enumerate(self.writes.items())
        ]
        encoding = replace(encoding, extensions=skew_attributes(heartbeat.clock_skew))
        limit, plain = max_record_bytes - RECORD_OVERHEAD, encoding.is_plain
        return WireBatch(
            [
                it.as_message() if plain and len(it.body) <= limit else _fitted(it, limit, encoding)
                for it in self.events
            ],
            states,
            state_message(hub, heartbeat.id, HEARTBEAT_KEY, encode_state(heartbeat)),
        )


def _fitted(outgoing: OutgoingEvent, limit: int, encoding: Encoding) -> Message:
    """An event that is too big for its topic still goes out, without its bulk and marked so."""
    event = outgoing.as_event()
    if len((message := encoding.encode(event)).value or b"") <= limit:
        return message
    metrics.TRIMMED.labels(event.hub).inc()
    fields = type(event.body).model_fields
    emptied = {
        name: fields[name].get_default(call_default_factory=True)
        for name in _BULKY_FIELDS
        if name in fields
    }
    short = {"message": event.body.message[:_TRIMMED_MESSAGE_CHARS], "trimmed": True}
    return encoding.encode(replace(event, body=event.body.model_copy(update=emptied | short)))
