"""Checks a policy event as our exporter writes it, at a fraction of the cost of decoding it.

It refuses nothing: whatever is at all unusual is left to `decode_event`. The tests hold it to that.
"""

from datetime import datetime
from functools import lru_cache

import msgspec
from pydantic import TypeAdapter

from fleetwire_schemas.cloudevent import (
    JSON,
    MAX_ATTRIBUTE_CHARS,
    Headers,
    Malformed,
    parse_time,
)
from fleetwire_schemas.events import PolicyBody, PolicyEvent, Time
from fleetwire_schemas.vocabulary import Compliance

MAX_BYTES = 16_384

_TYPE = PolicyEvent.event_type.encode()
_JSON = JSON.encode()
_HEADERS = frozenset(
    (
        *("ce_specversion", "ce_id", "ce_source", "ce_type", "ce_time"),
        *("ce_sendmode", "ce_extversion", "ce_subject", "content-type"),
    )
)


class FastPolicyEvent(msgspec.Struct, gc=False):
    """A sound policy event of at most `MAX_BYTES`, with short names and no NUL."""

    id: str
    hub: str
    reason: str
    transition: str | None
    cluster_name: str | None
    policy_namespace: str | None
    policy_name: str | None
    compliance: Compliance
    previous_compliance: Compliance | None
    message: str
    created_at: datetime
    json: str
    """The body as it came."""


_decode_body = msgspec.json.Decoder(PolicyBody[str]).decode
# Neighbours in a burst share their stamps.
_created_at = lru_cache(1024)(TypeAdapter[datetime](Time).validator.validate_strings)


@lru_cache(64)
def _check_time(header: bytes) -> None:
    parse_time(header.decode())


def decode_fast(
    key: bytes | None, value: bytes | None, headers: Headers, hub: str
) -> FastPolicyEvent | None:
    named = dict(headers)
    if not (
        len(headers) == len(_HEADERS)
        and named.keys() == _HEADERS
        and named["ce_type"] == _TYPE
        and named["ce_specversion"] == b"1.0"
        and named["ce_source"] == hub.encode()
        and named["content-type"] == _JSON
        and not (key and key.startswith(_TYPE))  # as a Go agent's is
        and value
        and len(value) <= MAX_BYTES
    ):
        return None
    try:
        event_id, text = (named["ce_id"] or b"").decode(), value.decode()
        _check_time(named["ce_time"] or b"")
        body = _decode_body(text)
        created_at = _created_at(body.created_at)
    except (ValueError, msgspec.DecodeError, Malformed):
        return None
    has_nul = "\\" in text and "\\u0000" in text  # one character is far quicker to look for
    if has_nul or not (0 < len(event_id) <= MAX_ATTRIBUTE_CHARS and event_id.isprintable()):
        return None
    return FastPolicyEvent(
        event_id,
        hub,
        body.reason,
        body.transition,
        body.cluster_name,
        body.policy_namespace,
        body.policy_name,
        body.compliance,
        body.previous_compliance,
        body.message,
        created_at,
        text,
    )
