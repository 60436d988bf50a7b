"""Small facts that the global hub's processes share, as JSON by key."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import marks
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.database import upsert_into

ROLLED_UP = "folded"
"""The arrival of the last event that the spans hold."""
PRUNED = "pruned"
"""The second before which verdicts were pruned."""
OVERDUE = "overdue"
"""The `--overdue-after` that `serve` was last started with."""
SENDING = "sending/"
"""Then an event type or an Alertmanager: the second until which one process alone sends."""
DERIVE = "derive/"
"""Then a hub's name: an upgrade added tables that are still to be filled from its objects."""
TASKS_READ = "tasks-read/"
"""Then a tasks topic's id: the next offset to read."""
TASKS_HIDDEN = "tasks-hidden"
"""By hub, the tasks topics that we may not see."""
HIGHEST_ARRIVAL = "arrived"
"""Of any event, as it was when some were last deleted."""
RUN_BEGAN = "run-began/"
"""Then a run of the PostgreSQL server: the highest arrival that it took over."""
FOLLOWED_SINCE = "followed-since"
"""The `ms` at which we began to follow clusters; after an upgrade, also the last `arrival`."""
PAST_STAYS = "past-stays"
"""After an upgrade, the stays that were over by then are still to be found in the history."""
HUB_STANDING = "hub-standing"
"""All that the fleet's events were last judged by, beside the stays."""
READ_UP_TO = "read-up-to"
"""By hub, the time up to which its process has read."""
FLEET_LOOKED_AT = "fleet-looked-at"
"""The time as of which the fleet's events were last judged, and the first after the last gap."""
JUDGED_UNTIL = "alerts-judged-until"
"""By hub, the time as of which its alerts were last judged."""
STORM_SUMS = "storm-sums"
"""By a policy's open storm and by hub, a sum over its violations as they were last judged."""
ALERT_CHANGES = "alert-changes"
"""Rises whenever an alert has changed."""


def read(connection: sa.Connection, name: str, default: Any = 0) -> Any:
    stored = connection.scalar(sa.select(marks.c.value).where(marks.c.name == name))
    return default if stored is None else json.loads(stored)


def write(connection: sa.Connection, name: str, value: object) -> None:
    bulk.upsert(connection, marks, [{"name": name, "value": json.dumps(value)}])


def write_once(connection: sa.Connection, name: str, value: object) -> None:
    first = upsert_into(connection, marks).values(name=name, value=json.dumps(value))
    connection.execute(first.on_conflict_do_nothing())


def read_all(connection: sa.Connection, prefix: str) -> dict[str, Any]:
    """The keys that begin so, by the rest of their names."""
    rows = connection.execute(sa.select(marks).where(marks.c.name.startswith(prefix)))
    return {name.removeprefix(prefix): json.loads(value) for name, value in rows}


def count_up(connection: sa.Connection, name: str) -> None:
    """Under the jobs' lock."""
    write(connection, name, read(connection, name) + 1)


def take_all(connection: sa.Connection, prefix: str, but: Iterable[str] = ()) -> list[str]:
    """Deletes the keys that begin so, and returns the rest of their names."""
    taken = marks.c.name.startswith(prefix) & marks.c.name.not_in([prefix + it for it in but])
    deletion = marks.delete().where(taken).returning(marks.c.name)
    return [name.removeprefix(prefix) for name in connection.scalars(deletion)]
