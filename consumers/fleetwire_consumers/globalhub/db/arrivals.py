"""Each stored event has a number, its `arrival`, by which readers follow the history."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.db.tables import events

_APPENDING = 0x6576656E7473  # any number that all our processes agree on


def before_appending(connection: sa.Connection) -> None:
    """Holds up `last_arrival` until the transaction ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_APPENDING)))


def last_arrival(connection: sa.Connection) -> int:
    """No event will appear at or below it. Holds up appending until the transaction ends."""
    if connection.dialect.name == "postgresql":  # where numbers are not committed in their order
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_APPENDING)))
    return connection.scalar(sa.select(sa.func.max(events.c.arrival))) or 0


def highest_arrival(connection: sa.Connection) -> int:
    """Of any event that was ever stored."""
    stored = connection.scalar(sa.select(sa.func.max(events.c.arrival))) or 0
    return max(stored, int(kv_store.read(connection, kv_store.HIGHEST_ARRIVAL)))


def before_deleting_events(connection: sa.Connection) -> None:
    """Their numbers must not be given out again: readers would pass over the new events."""
    kv_store.write(connection, kv_store.HIGHEST_ARRIVAL, highest_arrival(connection))
