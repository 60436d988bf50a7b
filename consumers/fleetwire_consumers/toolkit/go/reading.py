"""Turns an agent's whole records into events and state messages."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from fleetwire_consumers.toolkit.records import Record, SetAside
from fleetwire_schemas.cloudevent import Malformed, encode_event, open_envelope
from fleetwire_schemas.events import Event
from fleetwire_schemas.go import events, wire
from fleetwire_schemas.topics import is_hub_name


@dataclass(frozen=True, slots=True)
class AgentMessage:
    record: Record
    hub: str
    type: str
    time: datetime
    attributes: Mapping[str, str]

    def version(self, name: str = "extversion") -> wire.Version:
        return wire.Version.parse(self.attributes.get(name), name)


def is_from_an_agent(record: Record) -> bool:
    return wire.is_from_an_agent(record.key, record.value, record.headers)


def open_message(record: Record, owner: str | None) -> AgentMessage:
    """`owner` is the hub whose topic it is on. On a shared topic the source is taken on trust."""
    attributes = open_envelope(record.headers, None).attributes  # the body has a limit of its own
    hub = attributes["source"]
    if owner is not None and hub != owner:
        raise Malformed(f"it claims to come from {hub!r}, on the topic of {owner!r}")
    if not is_hub_name(hub):
        raise Malformed(f"the source {hub!r} cannot be a hub's name")
    if len(record.value or b"") > wire.MAX_MESSAGE_BYTES:
        raise Malformed(f"the record is larger than the limit of {wire.MAX_MESSAGE_BYTES} bytes")
    time = wire.time_of(attributes.get("time")) or _published(record)
    return AgentMessage(record, hub, attributes["type"], time, attributes)


def read_events(record: Record, owner: str | None) -> list[Event | SetAside]:
    """None of a state message. A broken event sets its batch aside, but the others still come."""
    try:
        message = open_message(record, owner)
        parts = [] if message.type in wire.STATE_TYPES else events.split(record.value)
    except Malformed as error:
        return [SetAside(record, str(error))]
    found: list[Event | SetAside] = []
    faults = []
    for number, raw in enumerate(parts, 1):
        try:
            found.append(events.read_event(message.hub, message.type, message.time, raw))
        except Malformed as error:
            faults.append(SetAside(record, f"event {number} of {len(parts)}: {error}"))
    return found + faults[:1]


def as_single_events(record: Record, owner: str | None) -> Iterator[Record]:
    """As our exporter would have written them. Raises `Malformed` after the sound ones."""
    if not is_from_an_agent(record):
        yield record
        return
    for each in read_events(record, owner):
        if isinstance(each, SetAside):
            raise Malformed(each.reason)
        message = encode_event(each)
        yield replace(record, key=message.key, value=message.value, headers=message.headers)


def _published(record: Record) -> datetime:
    with suppress(OverflowError, ValueError, OSError):
        if record.timestamp_ms:
            return datetime.fromtimestamp(record.timestamp_ms / 1000, UTC)
    return datetime.now(UTC)
