"""A batch as the records that a sink writes. Each body is encoded here, once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleetwire_exporter import metrics
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_schemas.clock import skew_attributes
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.formats import Encoding
from fleetwire_schemas.ledger import HEARTBEAT_KEY, encode_state, state_message
from fleetwire_schemas.outgoing import OutgoingEvent
from fleetwire_schemas.state import Heartbeat

RECORD_OVERHEAD = 1536
"""Room for a record's key and headers."""

_TRIMMED_MESSAGE_CHARS = 500
_BULKY_FIELDS = (
    "labels",
    "cluster_labels",
    "previous_labels",
    "standards",
    "categories",
    "controls",
    "previous",
    "current",
    "completed_clusters",
    "timed_out_clusters",
)


@dataclass(frozen=True, slots=True)
class WireBatch:
    events: Sequence[Message]
    states: Sequence[Message]
    heartbeat: Message


def encode_batch(
    batch: OutgoingBatch, hub: str, heartbeat: Heartbeat, max_record_bytes: int, encoding: Encoding
) -> WireBatch:
    encoding = replace(encoding, extensions=skew_attributes(heartbeat.clock_skew))
    limit = max_record_bytes - RECORD_OVERHEAD
    return WireBatch(
        [fitted(event, limit, encoding) for event in batch.events],
        [
            state_message(hub, f"{heartbeat.id}-{index}", key, value)
            for index, (key, value) in enumerate(batch.writes.items())
        ],
        state_message(hub, heartbeat.id, HEARTBEAT_KEY, encode_state(heartbeat)),
    )


def fitted(outgoing: OutgoingEvent, limit: int, encoding: Encoding) -> Message:
    """An event that is too big for its topic still goes out, without its bulk and marked so."""
    if len((message := encoding.encode(outgoing)).value or b"") <= limit:
        return message
    event = outgoing.as_event()
    metrics.TRIMMED.labels(event.hub).inc()
    fields = type(event.body).model_fields
    emptied = {
        name: fields[name].get_default(call_default_factory=True)
        for name in _BULKY_FIELDS
        if name in fields
    }
    short = {"message": event.body.message[:_TRIMMED_MESSAGE_CHARS], "trimmed": True}
    return encoding.encode(replace(event, body=event.body.model_copy(update=emptied | short)))
