"""Keys, values and the digest of a hub's state topic."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Self

import msgspec

from fleetwire_schemas.cloudevent import Headers, Malformed, Message, binary_headers
from fleetwire_schemas.state import FORMAT, Heartbeat, State

HEARTBEAT_KEY = "heartbeat"
HEARTBEAT_SECONDS = 15
STATE_TYPE = "io.fleetwire.state"
HEARTBEAT_TYPE = "io.fleetwire.heartbeat"


class NewerFormat(Exception):
    """A later release wrote the record. An upgrade will read it."""


class ObjectKey(NamedTuple):
    resource: str
    """`Kind.group`"""
    namespace: str
    """Empty for a cluster-scoped object."""
    name: str

    @classmethod
    def parse(cls, key: str) -> Self:
        parts = key.split("/")
        if len(parts) != 3 or not key.isprintable():
            raise Malformed(f"the key {key[:100]!r} is not kind.group/namespace/name")
        return cls._make(parts)

    def __str__(self) -> str:
        return "/".join(self)


class _Versioned(msgspec.Struct):
    format: int
    state: msgspec.Raw = msgspec.Raw(b"null")


_versioned = msgspec.json.Decoder(_Versioned)
_states: msgspec.json.Decoder[State] = msgspec.json.Decoder(State)
_heartbeats = msgspec.json.Decoder(Heartbeat)


def encode_state(state: State | Heartbeat) -> bytes:
    return b'{"format":%d,"state":%b}' % (FORMAT, msgspec.json.encode(state))


def decode_state(value: bytes) -> State:
    try:
        return _states.decode(_unwrap(value))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Malformed(f"not a state record: {error}") from None


def decode_heartbeat(value: bytes) -> Heartbeat:
    try:
        return _heartbeats.decode(_unwrap(value))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Malformed(f"not a heartbeat: {error}") from None


def _unwrap(value: bytes) -> msgspec.Raw:
    versioned = _versioned.decode(value)
    if versioned.format > FORMAT:
        raise NewerFormat(f"state format {versioned.format}; this release reads up to {FORMAT}")
    return versioned.state


def state_message(hub: str, record_id: str, key: str, value: bytes | None) -> Message:
    """A state record or heartbeat as a CloudEvent. With no value it is a tombstone."""
    kind = HEARTBEAT_TYPE if key == HEARTBEAT_KEY else STATE_TYPE
    headers = [("ce_id", record_id.encode()), *_shared_headers(hub, kind)]
    return Message(key.encode(errors="surrogateescape"), value, headers)


@lru_cache(maxsize=16)
def _shared_headers(hub: str, kind: str) -> Headers:
    return binary_headers({"specversion": "1.0", "source": hub, "type": kind})


def fingerprint(key: bytes, value: bytes) -> int:
    """A hash of one raw record, in 63 bits so that it fits a database's BIGINT."""
    return int.from_bytes(blake2b(key + b"\0" + value, digest_size=8).digest()) >> 1


@dataclass(slots=True)
class Tally:
    """The count and order-free digest (the XOR of fingerprints) of live object records."""

    count: int = 0
    bits: int = 0

    def add(self, record_fingerprint: int) -> None:
        self.count += 1
        self.bits ^= record_fingerprint

    def remove(self, record_fingerprint: int) -> None:
        self.count -= 1
        self.bits ^= record_fingerprint

    @property
    def digest(self) -> str:
        return f"{self.bits:016x}"

    def matches(self, heartbeat: Heartbeat) -> bool:
        return (self.count, self.digest) == (heartbeat.count, heartbeat.digest)
