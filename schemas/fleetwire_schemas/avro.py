"""Event bodies in Avro: behind a registry's schema id, or in a container with their schema."""

import io
import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import fastavro
import msgspec

from fleetwire_schemas.avro_mapping import Mapping, mapping_of
from fleetwire_schemas.avro_schema import schema_text, schema_uri
from fleetwire_schemas.catalog import event_models
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, Envelope, Malformed
from fleetwire_schemas.events import EventBody
from fleetwire_schemas.formats import CONTAINER_MAGIC, REGISTRY_MAGIC

MAX_SCHEMA_CHARS = 64 * 1024
MAX_BODY_BYTES = 128 * 1024
"""Under a stranger's schema, each byte can become several objects in memory."""

_SYNC = b"fleetwire.events"  # any 16 bytes; fixed, so that a retry writes the same record
_METADATA = fastavro.parse_schema({"type": "map", "values": "bytes"})
_LONG = fastavro.parse_schema("long")
_ID_END = len(REGISTRY_MAGIC) + 4


class Unrepresentable(Exception):
    """The body is too large, or holds a value that its Avro schema has no room for."""


class _Codec(NamedTuple):
    schema: Any
    mapping: Mapping


def encode_body(body: EventBody, schema_id: int | None) -> bytes:
    """In Confluent's framing, or without an id as a container file of one record."""
    text = schema_text(type(body))
    codec = _codec(text)
    try:
        datum = _write(codec.schema, codec.mapping.to_avro(body.model_dump(mode="json")))
    except (ValueError, TypeError, OverflowError) as error:
        raise Unrepresentable(type(error).__name__) from None
    if len(datum) > MAX_BODY_BYTES:
        raise Unrepresentable("too large")
    if schema_id is not None:
        return REGISTRY_MAGIC + schema_id.to_bytes(4) + datum
    return _container_header(text) + _write(_LONG, 1) + _write(_LONG, len(datum)) + datum + _SYNC


def body_as_json(envelope: Envelope, look_up: Callable[[int], str]) -> bytes:
    """The body as its writer would have put it in JSON, whichever release that was.

    `look_up` gives a registry's schema by its id. It is not asked for this release's own.
    """
    data = envelope.data or b""
    if data.startswith(CONTAINER_MAGIC):
        text, datum = _open_container(data)
    elif data.startswith(REGISTRY_MAGIC) and len(data) >= _ID_END:
        own = _own_schemas().get(envelope.attributes.get("dataschema", ""))
        text, datum = own or look_up(int.from_bytes(data[1:_ID_END])), data[_ID_END:]
    else:
        raise Malformed("the Avro body has neither a schema id nor a container's header")
    return _as_json(datum, _codec(text))


def plain_as_json(data: bytes, schema: str | None, look_up: Callable[[int], str] | None) -> bytes:
    """Of a record with no envelope. One that brings its own schema is read into `schema`."""
    if look_up and data.startswith(REGISTRY_MAGIC) and len(data) >= _ID_END:
        text, datum = look_up(int.from_bytes(data[1:_ID_END])), data[_ID_END:]
    elif data.startswith(CONTAINER_MAGIC):
        text, datum = _open_container(data)
    elif schema:
        text, datum = schema, data
    else:
        raise Malformed("the body is no Avro container, and no schema or registry fits it")
    return _as_json(datum, _codec(text), _codec(schema) if schema not in (None, text) else None)


def check_schema(text: str) -> None:
    """Raises `Malformed`."""
    _codec(text)


def _as_json(datum: bytes, writer: _Codec, reader: _Codec | None = None) -> bytes:
    if len(datum) > MAX_BODY_BYTES:
        raise Malformed(f"the Avro body has more than {MAX_BODY_BYTES} bytes")
    source = io.BytesIO(datum)
    try:
        record = fastavro.schemaless_reader(source, writer.schema, reader and reader.schema)
        body = msgspec.json.encode((reader or writer).mapping.to_json(record))
    except Exception as error:  # fastavro has no error class for bad bytes
        raise Malformed(f"the Avro body does not fit its schema ({type(error).__name__})") from None
    if source.read(1):
        raise Malformed("the Avro body is longer than its schema says")
    if len(body) > MAX_RECORD_BYTES:
        raise Malformed(f"as JSON the Avro body has more than {MAX_RECORD_BYTES} bytes")
    return body


@cache
def _own_schemas() -> dict[str, str]:
    return {schema_uri(model): schema_text(model) for model in event_models()}


@lru_cache(maxsize=128)
def _codec(text: str) -> _Codec:
    if len(text) > MAX_SCHEMA_CHARS:
        raise Malformed(f"the Avro schema has more than {MAX_SCHEMA_CHARS} characters")
    try:
        schema = json.loads(text)
        mapping = mapping_of(schema)
        return _Codec(fastavro.parse_schema(schema), mapping)
    except Exception as error:  # nor has it one for bad schemas
        raise Malformed(f"the Avro schema cannot be used: {str(error)[:200]}") from None


def _write(schema: Any, value: Any) -> bytes:
    target = io.BytesIO()
    fastavro.schemaless_writer(target, schema, value)
    return target.getvalue()


@cache
def _container_header(text: str) -> bytes:
    metadata = {"avro.schema": text.encode(), "avro.codec": b"null"}
    return CONTAINER_MAGIC + _write(_METADATA, metadata) + _SYNC


def _open_container(data: bytes) -> tuple[str, bytes]:
    """By hand, since `fastavro.reader` would parse the schema for each record, and unchecked."""
    source = io.BytesIO(data[len(CONTAINER_MAGIC) :])
    try:
        metadata: Any = fastavro.schemaless_reader(source, _METADATA)
        text, sync = metadata["avro.schema"].decode(), source.read(len(_SYNC))
        count, size = (fastavro.schemaless_reader(source, _LONG) for _ in range(2))
    except Exception:
        raise Malformed("the Avro container's header is broken") from None
    datum, end = (rest := source.read())[: -len(_SYNC)], rest[-len(_SYNC) :]
    if metadata.get("avro.codec", b"null") != b"null" or (count, size, end) != (
        1,
        len(datum),
        sync,
    ):
        raise Malformed("an Avro container must hold one whole record, uncompressed")
    return text, datum
