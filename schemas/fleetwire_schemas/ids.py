"""Ids that a Go manager can store."""

import uuid

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "ids.fleetwire.io")


def as_uuid(text: str) -> str:
    """Every id column of the manager's is a `uuid`, and anything else stalls it."""
    try:
        return str(uuid.UUID(text))
    except ValueError:
        return str(uuid.uuid5(_NAMESPACE, text))
