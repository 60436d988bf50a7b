"""Reads the records of a state topic. No I/O."""

from datetime import datetime
from hashlib import sha256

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
    Heartbeat,
    ReplicaState,
    ResourceState,
    cluster_named,
)

_MAX_KEY_BYTES = 1000


class Identity(msgspec.Struct, frozen=True, gc=False):
    """The columns of `objects` that indexes hold. They hardly ever change."""

    cluster: str | None = None
    policy_namespace: str | None = None
    policy_name: str | None = None
    namespace: str | None = None
    name: str | None = None


class Content(msgspec.Struct, gc=False):
    """The other columns: a replica's verdict, or the `state` of anything else."""

    compliance: str | None = None
    message: str | None = None
    since: datetime | None = None
    state: str | None = None


Columns = tuple[Identity, Content]
NO_COLUMNS: Columns = Identity(), Content()


class ObjectChange(msgspec.Struct, gc=False):
    """What one record does to its key's row."""

    record: Record
    key: str
    fingerprint: int | None
    """None for a tombstone."""
    columns: Columns | None = None
    """None leaves them as the last record that could be read had them."""
    fault: str | None = None
    """Why the record cannot be read. It counts in the tally all the same."""


def read_change(record: Record, hub: str) -> ObjectChange:
    """Raises `Malformed` for a record that must have no effect at all."""
    if record.key is None:
        raise Malformed("the state record has no key")
    text = record.key.decode(errors="surrogateescape")
    fits = len(text) <= _MAX_KEY_BYTES and text.isascii() and "/" in text and "\0" not in text
    key = text if fits else sha256(record.key).hexdigest()
    if record.value is None:
        if record.headers:  # Kafka's own tools write tombstones with none
            record.envelope(hub)
        return ObjectChange(record, key, None, NO_COLUMNS)
    change = ObjectChange(record, key, fingerprint(record.key, record.value))
    try:
        # Opening the envelope only to learn its source would add an eighth to a first sync.
        if ("ce_source", hub.encode()) not in record.headers:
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


def _columns(key_text: str, value: bytes) -> Columns:
    if key_text.count("/") != 2 or not key_text.isprintable():  # a replica needs none of its parts
        ObjectKey.parse(key_text)  # says why not
    state = decode_state(value)
    if isinstance(state, ReplicaState):
        namespace, policy = values.name(state.policy_namespace), values.name(state.policy_name)
        verdict = values.VERDICTS[state.compliance]
        return (
            Identity(values.name(state.cluster), namespace, policy),
            Content(verdict, values.text(state.message), values.time(state.since)),
        )
    key = ObjectKey.parse(key_text)
    # A name joins objects. Resources join none, and thousands of them can share one.
    name = None if isinstance(state, ResourceState) else values.name(cluster_named(key.name, state))
    # As it came, so that a later release finds the fields that this one does not know.
    whole = values.json_text(value.decode(errors="replace"))
    return Identity(namespace=values.name(key.namespace), name=name), Content(state=whole)
