"""Reads the records of a state topic. No I/O."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec

from fleetwire_consumers.globalhub import values
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import (
    NewerFormat,
    ObjectKey,
    decode_heartbeat,
    decode_state,
    fingerprint,
)
from fleetwire_schemas.state import Heartbeat, ReplicaState, ResourceState

_MAX_KEY_BYTES = 1000

NO_COLUMNS: dict[str, Any] = dict.fromkeys(
    (
        *("namespace", "name", "state"),
        *("cluster", "policy_namespace", "policy_name", "compliance", "message", "since"),
    )
)


@dataclass(slots=True)
class Change:
    """What one record does to its key's row."""

    key: str
    fingerprint: int | None
    """None for a tombstone."""
    columns: dict[str, Any] | None = None
    """None leaves them as the last record that could be read had them."""
    fault: str | None = None
    """Why the record cannot be read. It counts in the tally all the same."""


def read_change(record: Record, hub: str) -> Change:
    """Raises `Malformed` for a record that must have no effect at all."""
    if record.key is None:
        raise Malformed("the state record has no key")
    key = _storable_key(record.key)
    if record.value is None:
        if record.headers:  # Kafka's own tools write tombstones with none
            record.envelope(hub)
        return Change(key, None, NO_COLUMNS)
    change = Change(key, fingerprint(record.key, record.value))
    try:
        if ("ce_source", hub.encode()) not in record.headers:  # the usual case, without parsing
            record.envelope(hub)
        change.columns = _columns(record.key, record.value)
    except (Malformed, NewerFormat) as error:
        change.fault = str(error)
    return change


def read_heartbeat(value: bytes) -> Heartbeat:
    heartbeat = decode_heartbeat(value)
    if (time := values.time(heartbeat.time)) is None:
        raise Malformed("the heartbeat's time is out of range")
    return msgspec.structs.replace(heartbeat, time=time)


def _storable_key(raw: bytes) -> str:
    if len(raw) <= _MAX_KEY_BYTES and raw.isascii() and b"/" in raw and b"\0" not in raw:
        return raw.decode()
    return sha256(raw).hexdigest()


def _columns(raw_key: bytes, value: bytes) -> dict[str, Any]:
    key = ObjectKey.parse(raw_key.decode(errors="surrogateescape"))
    state = decode_state(value)
    if isinstance(state, ReplicaState):
        return NO_COLUMNS | {
            "cluster": values.name(state.cluster),
            "policy_namespace": values.name(state.policy_namespace),
            "policy_name": values.name(state.policy_name),
            "compliance": state.compliance.value,
            "message": values.text(state.message),
            "since": values.time(state.since),
        }
    return NO_COLUMNS | {
        "namespace": values.name(key.namespace),
        # A name joins objects. Resources join none, and thousands of them can share one.
        "name": None if isinstance(state, ResourceState) else values.name(key.name),
        # As it came, so that a later release finds the fields that this one does not know.
        "state": values.json_text(value.decode(errors="replace")),
    }
