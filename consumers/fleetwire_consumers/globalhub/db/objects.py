"""Reads the `objects` table, which mirrors the hubs' state topics."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import hubs, objects
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import NewerFormat, decode_state
from fleetwire_schemas.state import State

_owner = hubs.alias("owner")
_repairing = sa.exists().where(_owner.c.generation != _owner.c.shown_generation)
_shown = sa.select(_owner.c.shown_generation).where(_owner.c.name == objects.c.hub)
# Only a repair makes a hidden copy. Asking that once spares a look at its hub for every row.
SHOWN_REPLICA = objects.c.policy_name.is_not(None) & (
    ~_repairing | (objects.c.generation == _shown.scalar_subquery())
)


def read_state(stored: str) -> State | None:
    """None for a record that a later release stored, before this one was put back."""
    try:
        return decode_state(stored.encode())
    except (Malformed, NewerFormat):
        return None
