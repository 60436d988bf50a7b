"""What a stream hands to its reader."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fleetwire_schemas.cloudevent import JSON, Envelope, Headers, Malformed, open_envelope
from fleetwire_schemas.events import PolicyEvent
from fleetwire_schemas.ledger import STATE_TYPE

ANY_TOPIC = ""
"""The topic id of an offset that was saved without one, as Kafka's own tools do."""

_JSON = JSON.encode()
_OF_STATE = frozenset(("ce_specversion", "ce_id", "ce_source", "ce_type", "content-type"))
_OF_AN_EVENT = _OF_STATE | {"ce_subject", "ce_time", "ce_sendmode", "ce_extversion"}
_ROUTINE_HEADERS: dict[bytes | None, frozenset[str]] = {
    STATE_TYPE.encode(): _OF_STATE,
    PolicyEvent.event_type.encode(): _OF_AN_EVENT,
}


class Partition(NamedTuple):
    topic: str
    number: int


class Offset(NamedTuple):
    topic_id: str
    """An offset means nothing in a later topic of the same name."""
    offset: int
    """The next one to read."""


START = Offset(ANY_TOPIC, 0)
"""Whatever a partition still begins with."""


class Advance(NamedTuple):
    before: Offset | None
    """What was saved when reading began, so that a store can compare and set."""
    after: Offset

    @property
    def topic_replaced(self) -> bool:
        return self.before is not None and self.before.topic_id != self.after.topic_id


@dataclass(slots=True)  # a frozen one takes four times as long to make
class Record:
    """Dead letters are stored as these fields, and known by their digest, so none may change."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp_ms: int | None = None
    defect: str | None = None
    """Why its Avro body could not be turned into JSON."""
    routine: bool = field(default=False, compare=False)
    """See `is_routine`."""
    stamped_by_broker: bool = field(default=False, compare=False)
    """Its timestamp is the broker's, from when it was appended, and not the writer's."""

    def envelope(self, hub: str | None) -> Envelope:
        """The CloudEvent inside. On a hub's own topic, it must come from that hub."""
        if self.defect:
            raise Malformed(self.defect)
        envelope = open_envelope(self.headers, self.value)
        source = envelope.attributes["source"]
        if hub is not None and source != hub:
            raise Malformed(f"it claims to come from {source!r}, on the topic of {hub!r}")
        return envelope


def is_routine(headers: Headers) -> bool:
    """Whether these are just the headers that our exporter gives a state or a policy event in JSON.

    Such a record is neither Avro, nor a chunk, nor a Go agent's state, so no reader checks again.
    """
    named = dict(headers)
    return (
        named.keys() == _ROUTINE_HEADERS.get(named.get("ce_type"))
        and len(named) == len(headers)
        and named["ce_specversion"] == b"1.0"
        and named["content-type"] == _JSON
    )


@dataclass(frozen=True, slots=True)
class SetAside:
    """A record that this release cannot read, and why."""

    record: Record
    reason: str


@dataclass(slots=True)
class RecordBatch:
    """Records in order within each partition, and the offsets to save once they are done."""

    records: list[Record] = field(default_factory=list)
    advances: dict[Partition, Advance] = field(default_factory=dict)
    at_end: set[Partition] = field(default_factory=set)
    """The partitions whose last committed record was in this batch, or came before it."""
    lost: dict[Partition, int] = field(default_factory=dict)
    """How many offsets retention removed before they were read. Each partition has an advance."""
    written_after: dict[Partition, float] = field(default_factory=dict)
    """Where it is known, a time by our clock at which none of the records was committed yet."""
    replayed: bool = False
    """The records are dead letters on a second try, so later ones have been handled already."""
