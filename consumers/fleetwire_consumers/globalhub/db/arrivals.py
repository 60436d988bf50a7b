"""Each stored event has a number, its `arrival`, by which readers follow the history."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.db.tables import events
from fleetwire_consumers.storage.server_run import server_run

_APPENDING = 0x6576656E7473  # any number that all our processes agree on


def before_appending(connection: sa.Connection) -> None:
    """Holds up `last_arrival` until the transaction ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_APPENDING)))
        began = f"{kv_store.RUN_BEGAN}{server_run(connection)}"
        if kv_store.read(connection, began, None) is None:
            kv_store.write_once(connection, began, highest_arrival(connection))


def surviving(connection: sa.Connection, arrival: int, run: int) -> int:
    """Where to go on from an arrival of an earlier run, whose last numbers may be in use again."""
    began = kv_store.read_all(connection, kv_store.RUN_BEGAN)
    later = [each for each in began.values() if each > began.get(str(run), arrival)]
    now = began.get(str(server_run(connection)), highest_arrival(connection))
    return int(min(arrival, now, *later))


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
