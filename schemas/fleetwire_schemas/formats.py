"""The forms that an event takes in a record: JSON or Avro, in binary or structured mode."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from fleetwire_schemas.avro_schema import schema_uri
from fleetwire_schemas.cloudevent import (
    JSON,
    Headers,
    Malformed,
    Message,
    attributes_of,
    binary_headers,
    binary_message,
    open_envelope,
)
from fleetwire_schemas.events import EventBody
from fleetwire_schemas.outgoing import AnyEvent, Body, as_json, as_model

AVRO = "application/avro"
STRUCTURED = "application/cloudevents+json"
CONTAINER_MAGIC = b"Obj\x01"
REGISTRY_MAGIC = b"\x00"


class BodyFormat(StrEnum):
    JSON = "json"
    AVRO = "avro"


class Mode(StrEnum):
    BINARY = "binary"
    STRUCTURED = "structured"


@dataclass(frozen=True, slots=True)
class Encoding:
    format: BodyFormat = BodyFormat.JSON
    mode: Mode = Mode.BINARY
    schema_ids: Mapping[type[EventBody], int] = field(default_factory=dict)
    """From a registry. An Avro body that has none carries its schema with it."""
    extensions: Mapping[str, str] = field(default_factory=dict)
    """More attributes, for every event."""

    def encode(self, event: AnyEvent) -> Message:
        content_type, data, more = self._encoded(event.body)
        if self.mode is Mode.BINARY:
            return binary_message(event, data, content_type, more)
        member: Mapping[str, object] = (
            {"data": msgspec.Raw(data)}
            if content_type == JSON
            else {"data_base64": base64.b64encode(data).decode()}
        )
        whole = {**attributes_of(event), **more, "datacontenttype": content_type, **member}
        key = event.subject.encode() if event.subject else None
        return Message(key, msgspec.json.encode(whole), [("content-type", STRUCTURED.encode())])

    def _encoded(self, body: Body) -> tuple[str, bytes, Mapping[str, str]]:
        """Its content type, its bytes, and the attributes beside the usual ones."""
        if self.format is BodyFormat.AVRO:
            from fleetwire_schemas import avro  # loads fastavro

            model = as_model(body)
            with suppress(avro.Unrepresentable):  # such as a number past 64 bits: better in JSON
                data = avro.encode_body(model, self.schema_ids.get(type(model)))
                return AVRO, data, {**self.extensions, "dataschema": schema_uri(type(model))}
        return JSON, as_json(body), self.extensions


def avro_as_json(
    headers: Headers, value: bytes | None, look_up: Callable[[int], str]
) -> tuple[Headers, bytes] | None:
    """A CloudEvent with an Avro body, as it would be in binary mode and JSON. Else None.

    Raises `Malformed`, and whatever `look_up` raises.
    """
    if not value or (value.startswith(b"{") and b'"data_base64"' not in value):
        return None
    try:
        envelope = open_envelope(headers, value)
    except Malformed:
        return None  # whether that matters is for the reader to say
    attributes = dict(envelope.attributes)
    if "avro" not in attributes.pop("datacontenttype", "").lower():
        return None
    from fleetwire_schemas import avro  # loads fastavro

    attributes.pop("dataschema", None)
    ours = ("ce_", "ce-", "content-type")
    others = [header for header in headers if not header[0].lower().startswith(ours)]
    return binary_headers(attributes) + others, avro.body_as_json(envelope, look_up)
