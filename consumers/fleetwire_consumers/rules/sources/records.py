"""Turns a Kafka record into an event of the shape that `ansible.eda.kafka` gives."""

import uuid
from typing import Any, NamedTuple

import msgspec

from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_consumers.rules.rulebook.sources.meta import LATEST_TIME, timestamp
from fleetwire_consumers.toolkit.records import Record
from fleetwire_runtime.documents.json_text import nests_too_deep
from fleetwire_runtime.documents.nodes import MAX_DEPTH
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, Malformed

_decode = msgspec.json.Decoder().decode


class DecodedRecord(NamedTuple):
    event: Event
    id: str
    repeatable: bool
    """The id is the sender's, so the same event may come again in another record."""
    arrived: float


def read_record(record: Record, hub: str | None, encoding: str, now: float) -> DecodedRecord | None:
    """None for a record with no body. `hub` owns the topic, if any does. Raises `Malformed`."""
    if not record.value:
        return None
    if record.defect:
        raise Malformed(record.defect)
    if len(record.value) > MAX_RECORD_BYTES:
        raise Malformed(f"the record is larger than the limit of {MAX_RECORD_BYTES:,} bytes")
    headers = _headers(record, encoding)
    body = read_body(record.value, encoding, strict=hub is not None)
    if hub is not None:
        body = _on_a_hubs_topic(record, hub, headers, body)
    if body == {} or body is None:
        return None
    place = f"{record.topic}:{record.partition}:{record.offset}"
    stamp = record.timestamp_ms if 0 < (record.timestamp_ms or 0) < LATEST_TIME * 1000 else None
    arrived = stamp / 1000 if stamp else now
    meta = {"headers": headers, "source_offset": place, "produced_at": timestamp(arrived)}
    given = headers.get("message_uuid") or (isinstance(body, dict) and body.get("message_uuid"))
    if given and _is_uuid(given):
        meta["uuid"] = str(given)
    else:
        meta["uuid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, place))
        if given:
            meta["message_id"] = str(given)
    if "ce_id" in headers:
        given = f"{headers.get('ce_source', record.topic)}/{headers['ce_id']}"
    identity = str(given or f"{place}:{stamp}")
    return DecodedRecord({"body": body, "meta": meta}, identity, bool(given), arrived)


def usual_body(record: Record, hub: str | None) -> Any:
    """Without its `meta`, the body of a sound UTF-8 record in binary mode. None for any other."""
    if record.defect or not record.value or len(record.value) > MAX_RECORD_BYTES:
        return None
    if hub is not None and dict(record.headers).get("ce_source") != hub.encode():
        return None
    body = read_body(record.value, "utf-8", strict=hub is not None)
    return body if type(body) is dict else None


def _headers(record: Record, encoding: str) -> dict[str, str]:
    headers = {}
    for name, value in record.headers:
        if value is not None:
            headers[name] = text = value.decode(encoding, "replace")
            if name.startswith("ce-"):
                headers.setdefault("ce_" + name[3:], text)
    return headers


def read_body(value: bytes, encoding: str, *, strict: bool = True) -> Any:
    """Unless `strict`, text that is not JSON is a string. Raises `Malformed`."""
    try:
        text = value.decode(encoding)
        body = _decode(text.removeprefix("\ufeff"))
    except UnicodeError:
        raise Malformed(f"the body is not {encoding} text") from None
    except RecursionError:
        body = ...
    except msgspec.DecodeError as error:
        if strict:
            raise Malformed(f"the body is not JSON: {error}") from None
        return text
    # Counting brackets is far cheaper than walking the body, and clears nearly every one.
    if body is ... or (text.count("{") + text.count("[") > MAX_DEPTH and nests_too_deep(body)):
        raise Malformed(f"the body is nested deeper than {MAX_DEPTH} levels")
    return body


def _on_a_hubs_topic(record: Record, hub: str, headers: dict[str, str], body: Any) -> Any:
    """A structured CloudEvent is unwrapped, so that one rule reads every mode."""
    if headers.get("ce_source") != hub:
        structured = isinstance(body, dict) and "specversion" in body
        if structured or any(name.lower() in ("ce_source", "ce-source") for name in headers):
            envelope = record.envelope(hub)
            headers.update({f"ce_{name}": text for name, text in envelope.attributes.items()})
            body = read_body(envelope.data or b"{}", "utf-8")
    if not isinstance(body, dict | list):
        raise Malformed("the body is not a JSON object or list")
    return body


def _is_uuid(value: Any) -> bool:
    try:
        return bool(uuid.UUID(str(value)))
    except ValueError:
        return False
