"""A state in as few bytes as the next diff can do with. They never leave the process.

Keeping each record as it is would take a quarter more of our memory.
"""

from datetime import UTC, datetime

from msgspec import Struct, msgpack

from fleetwire_schemas.ledger import decode_state, encode_state
from fleetwire_schemas.state import ReplicaState, State, TemplateState
from fleetwire_schemas.vocabulary import Compliance

_Names = tuple[str, str, str]


class _Replica(Struct, array_like=True, gc=False):
    """Nearly all objects are replicas. Their message is left out."""

    uid: str
    names: _Names | None
    """Of its cluster and its root, unless its key says the same."""
    compliance: Compliance
    since: datetime | None
    templates: dict[str, TemplateState]
    unexplained_changes: int
    blank_since: datetime | None
    carried_over: bool


_decode_replica = msgpack.Decoder(_Replica).decode


def pack(key: str, state: State) -> bytes:
    """Raises `OverflowError` for a time or a number that no hub gives."""
    if not isinstance(state, ReplicaState):
        return encode_state(state)
    names = (state.cluster, state.policy_namespace, state.policy_name)
    replica = _Replica(
        state.uid,
        None if names == _names_in(key) else names,
        state.compliance,
        state.since and state.since.astimezone(UTC),
        state.templates,
        state.unexplained_changes,
        state.blank_since and state.blank_since.astimezone(UTC),
        state.carried_over,
    )
    return msgpack.encode(replica)


def unpack(key: str, packed: bytes) -> State:
    if not is_replica(packed):
        return decode_state(packed)
    replica = _decode_replica(packed)
    cluster, policy_namespace, policy_name = replica.names or _names_in(key)
    return ReplicaState(
        uid=replica.uid,
        cluster=cluster,
        policy_namespace=policy_namespace,
        policy_name=policy_name,
        compliance=replica.compliance,
        since=replica.since,
        templates=replica.templates,
        unexplained_changes=replica.unexplained_changes,
        blank_since=replica.blank_since,
        carried_over=replica.carried_over,
    )


def is_replica(packed: bytes) -> bool:
    return not packed.startswith(b"{")


def _names_in(key: str) -> _Names:
    _, cluster, name = key.split("/", 2)
    policy_namespace, _, policy_name = name.partition(".")
    return cluster, policy_namespace, policy_name
