"""CloudEvents 1.0 on Kafka. Writes binary mode, and reads binary and structured mode.

The headers are built and read here because the SDK takes ten times as long for it.
The tests hold both directions to the SDK.
"""

import base64
import binascii
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import ValidationError

from fleetwire_schemas.events import BODY_OF_TYPE, Event, EventBody
from fleetwire_schemas.outgoing import AnyEvent, as_json

Headers = list[tuple[str, bytes | None]]

JSON = "application/json"
MAX_RECORD_BYTES = 4 * 1024 * 1024
MAX_ATTRIBUTE_CHARS = 512
_REQUIRED = ("specversion", "id", "source", "type")


class Malformed(Exception):
    """The record can never be read, however often it is tried."""


class UnknownType(Exception):
    """A sound CloudEvent of a type that this release does not know."""


@dataclass(slots=True)
class Message:
    """What goes into one Kafka record."""

    key: bytes | None
    value: bytes | None
    headers: Headers


@dataclass(frozen=True, slots=True)
class Envelope:
    """Any CloudEvent, with its data still unread."""

    attributes: Mapping[str, str]
    data: bytes | None


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def binary_headers(attributes: Mapping[str, str], content_type: str = JSON) -> Headers:
    headers: Headers = [("ce_" + name, value.encode()) for name, value in attributes.items()]
    headers.append(("content-type", content_type.encode()))
    return headers


def attributes_of(event: AnyEvent) -> dict[str, str]:
    attributes = _shared_attributes(event.hub, event.body.event_type, event.time)
    attributes["id"] = event.id
    if event.subject:
        attributes["subject"] = event.subject
    return attributes


def _shared_attributes(hub: str, event_type: str, time: datetime) -> dict[str, str]:
    return {
        "specversion": "1.0",
        "source": hub,
        "type": event_type,
        "time": format_time(time),
        "sendmode": "single",
        "extversion": "0.1",
    }


@lru_cache(maxsize=16)  # the events of a batch have one time
def _shared_headers(
    hub: str, event_type: str, time: datetime, content_type: str, *more: tuple[str, str]
) -> Headers:
    return binary_headers(_shared_attributes(hub, event_type, time) | dict(more), content_type)


def binary_message(
    event: AnyEvent, data: bytes, content_type: str, more: Mapping[str, str]
) -> Message:
    """`data` is the event's body, encoded, and `more` are further attributes."""
    kind = event.body.event_type
    shared = _shared_headers(event.hub, kind, event.time, content_type, *more.items())
    headers = [("ce_id", event.id.encode()), *shared]
    if not event.subject:
        return Message(None, data, headers)
    key = event.subject.encode()
    return Message(key, data, [("ce_subject", key), *headers])


def encode_event(event: AnyEvent) -> Message:
    return binary_message(event, as_json(event.body), JSON, {})


def to_structured(event: Event) -> dict[str, Any]:
    """The event as one JSON object."""
    data = event.body.model_dump(mode="json")
    return {**attributes_of(event), "datacontenttype": JSON, "data": data}


def open_envelope(headers: Iterable[tuple[str, bytes | None]], value: bytes | None) -> Envelope:
    if value is not None and len(value) > MAX_RECORD_BYTES:
        raise Malformed(f"the record has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}")
    attributes = _binary_attributes(headers)
    content_type = attributes.get("datacontenttype", "").lower()
    structured = content_type.startswith("application/cloudevents")
    if structured or "specversion" not in attributes:
        envelope = _open_structured(value)
    else:
        envelope = Envelope(attributes, value)
    for name in _REQUIRED:
        text = envelope.attributes.get(name)
        if not text:
            raise Malformed(f"not a CloudEvent: it has no {name}")
        if len(text) > MAX_ATTRIBUTE_CHARS or not text.isprintable():
            raise Malformed(f"the {name} is too long, or holds a control character")
    if envelope.attributes["specversion"] != "1.0":
        raise Malformed(f"CloudEvents version {envelope.attributes['specversion']!r} is not 1.0")
    return envelope


def decode_event(envelope: Envelope, models: Mapping[str, type[EventBody]] = BODY_OF_TYPE) -> Event:
    """`models` are by type: those that its topic may carry."""
    attributes = envelope.attributes
    model = models.get(attributes["type"])
    if model is None:
        raise UnknownType(attributes["type"])
    if envelope.data is None:
        raise Malformed("the event has no body")
    try:
        body = model.model_validate_json(envelope.data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(["body", *map(str, first["loc"])])
        raise Malformed(f"{place}: {first['msg']}") from None
    time = parse_time(attributes["time"]) if "time" in attributes else body.created_at
    return Event(attributes["id"], attributes["source"], attributes.get("subject"), time, body)


def _binary_attributes(headers: Iterable[tuple[str, bytes | None]]) -> dict[str, str]:
    attributes = {}
    for header, value in headers:
        name = header.lower()
        if name == "content-type":
            name = "ce_datacontenttype"
        # The Go SDK wrote "ce-" until 2024.
        if value is not None and name.startswith(("ce_", "ce-")):
            attributes[name[3:]] = value.decode(errors="replace")
    return attributes


def _open_structured(value: bytes | None) -> Envelope:
    try:
        fields = msgspec.json.decode(value or b"", type=dict[str, msgspec.Raw])
        data = fields.pop("data", None)
        plain = {name: msgspec.json.decode(raw) for name, raw in fields.items()}
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise Malformed("not a CloudEvent: no ce_ headers, and no JSON object either") from None
    attributes = {name: str(text) for name, text in plain.items() if text is not None}
    if "data_base64" not in attributes:
        return Envelope(attributes, None if data is None else bytes(data))
    try:
        return Envelope(attributes, base64.b64decode(attributes.pop("data_base64"), validate=True))
    except (binascii.Error, ValueError):
        raise Malformed("data_base64 is not base64") from None


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Malformed(f"the time {text[:64]!r} is not RFC 3339") from None
