"""Reads the records of a state topic. No I/O."""

from hashlib import sha256
from typing import Any

import msgspec

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import (
    NewerFormat,
    ObjectKey,
    decode_heartbeat,
    decode_state,
    fingerprint,
)
from fleetwire_schemas.state import (
    FORMAT,
    Heartbeat,
    ReplicaState,
    ResourceState,
    State,
    cluster_named,
)

PLACE = ("cluster", "policy_namespace", "policy_name", "namespace", "name")
"""The columns that indexes hold. They hardly ever change."""
CONTENT = ("compliance", "message", "since", "state")

Columns = tuple[tuple[Any, ...], tuple[Any, ...]]
"""The values of `PLACE`, and those of `CONTENT`."""
NO_COLUMNS: Columns = (None,) * len(PLACE), (None,) * len(CONTENT)

_MAX_KEY_BYTES = 1000


class Change(msgspec.Struct, gc=False):
    """What one record does to its key's row."""

    record: Record
    key: str
    fingerprint: int | None
    """None for a tombstone."""
    columns: Columns | None = None
    """None leaves them as the last record that could be read had them."""
    fault: str | None = None
    """Why the record cannot be read. It counts in the tally all the same."""


class _Whole(msgspec.Struct, gc=False):
    format: int
    state: State


_decode_whole = msgspec.json.Decoder(_Whole).decode


def read_change(record: Record, hub: str) -> Change:
    """Raises `Malformed` for a record that must have no effect at all."""
    if record.key is None:
        raise Malformed("the state record has no key")
    text = record.key.decode(errors="surrogateescape")
    fits = len(text) <= _MAX_KEY_BYTES and text.isascii() and "/" in text and "\0" not in text
    key = text if fits else sha256(record.key).hexdigest()
    if record.value is None:
        if record.headers:  # Kafka's own tools write tombstones with none
            record.envelope(hub)
        return Change(record, key, None, NO_COLUMNS)
    change = Change(record, key, fingerprint(record.key, record.value))
    try:
        if ("ce_source", hub.encode()) not in record.headers:  # the usual case, without parsing
            record.envelope(hub)
        change.columns = _columns(text, record.value)
    except (Malformed, NewerFormat) as error:
        change.fault = str(error)
    return change


def read_heartbeat(value: bytes) -> Heartbeat:
    heartbeat = decode_heartbeat(value)
    if (time := values.time(heartbeat.time)) is None:
        raise Malformed("the heartbeat's time is out of range")
    return msgspec.structs.replace(heartbeat, time=time)


def _state(value: bytes) -> State:
    """In one pass, where `decode_state` takes two so that it can say what is wrong."""
    try:
        whole = _decode_whole(value)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return decode_state(value)
    return whole.state if whole.format == FORMAT else decode_state(value)


def _columns(key_text: str, value: bytes) -> Columns:
    if key_text.count("/") != 2 or not key_text.isprintable():
        ObjectKey.parse(key_text)  # says why not
    state = _state(value)
    if isinstance(state, ReplicaState):
        names = state.cluster, state.policy_namespace, state.policy_name
        verdict = values.VERDICTS[state.compliance]
        return (
            (*values.names(names), None, None),
            (verdict, values.text(state.message), values.time(state.since), None),
        )
    key = ObjectKey.parse(key_text)
    # A name joins objects. Resources join none, and thousands of them can share one.
    name = None if isinstance(state, ResourceState) else values.name(cluster_named(key.name, state))
    # As it came, so that a later release finds the fields that this one does not know.
    whole = values.json_text(value.decode(errors="replace"))
    return (None, None, None, values.name(key.namespace), name), (None, None, None, whole)
