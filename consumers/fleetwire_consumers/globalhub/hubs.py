"""What the global hub knows about each hub as a whole."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, tables, values
from fleetwire_consumers.globalhub.filters import GO_GRACE
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.columns import storable
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.ledger import Tally
from fleetwire_schemas.state import Heartbeat


@dataclass
class Hub:
    name: str
    last_seen: datetime | None = None
    """The latest heartbeat's own time."""
    fresh_at: datetime | None = None
    """The same, but never after it arrived: a clock that runs ahead must not hide a silence."""
    problem: str | None = None
    watchers: dict[str, str] = field(default_factory=dict)
    closing_heartbeat: bytes | None = None
    """The heartbeat to compare with; None once an object record has followed it."""
    in_sync: bool | None = None
    generation: int = 0
    """The copy of the state topic that is being written, and that the counts describe."""
    shown_generation: int = 0
    """The copy that answers questions. During a replay it is the one before."""
    record_count: int = 0
    record_bits: int = 0
    unread_count: int = 0
    repairs: int = 0
    """Since the hub was last in sync."""
    repaired_at: datetime | None = None
    forgotten_at: datetime | None = None
    go_agent: bool | None = None
    """Its state comes from a Go agent's messages, which also bring the next two."""
    info: dict[str, Any] | None = None
    security_alerts: list[dict[str, Any]] | None = None

    @property
    def replaying(self) -> bool:
        return self.generation != self.shown_generation

    @property
    def tally(self) -> Tally:
        return Tally(self.record_count, self.record_bits)

    @tally.setter
    def tally(self, tally: Tally) -> None:
        self.record_count, self.record_bits = tally.count, tally.bits

    def is_stale(self, now: datetime, after: timedelta) -> bool:
        grace = GO_GRACE if self.go_agent else timedelta(0)
        return self.fresh_at is None or now - self.fresh_at - grace > after

    def is_news(self, heartbeat: Heartbeat) -> bool:
        return self.last_seen is None or bool(self.go_agent) or heartbeat.time >= self.last_seen

    def hear(self, heartbeat: Heartbeat) -> None:
        self.go_agent = self.info = self.security_alerts = None
        self.last_seen = heartbeat.time
        self.fresh_at = min(heartbeat.time, datetime.now(UTC))
        self.problem = None if heartbeat.healthy else values.text(_why_unhealthy(heartbeat))
        self.watchers = {storable(kind): each.status for kind, each in heartbeat.watchers.items()}


class Lock(Enum):
    """What a transaction means to change. A hub's history and state can be written side by side."""

    HISTORY = (True, True)  # FOR KEY SHARE
    STATE = (False, True)  # FOR NO KEY UPDATE
    EVERYTHING = (False, False)  # FOR UPDATE


def load_all(connection: sa.Connection) -> list[Hub]:
    return [Hub(**row) for row in connection.execute(sa.select(tables.hubs)).mappings()]


def lock(connection: sa.Connection, names: Collection[str], purpose: Lock) -> dict[str, Hub]:
    """The hubs of these names that are known."""
    if not names:
        return {}
    read, key_share = purpose.value
    query = sa.select(tables.hubs).where(tables.hubs.c.name.in_(names)).order_by("name")
    rows = connection.execute(query.with_for_update(read=read, key_share=key_share))
    return {row["name"]: Hub(**row) for row in rows.mappings()}


def lock_or_add(connection: sa.Connection, names: Collection[str], purpose: Lock) -> dict[str, Hub]:
    known = lock(connection, names, purpose)
    new = sorted(set(names) - known.keys())
    rows = [
        {key: each for key, each in vars(Hub(name)).items() if each is not None} for name in new
    ]
    bulk.insert_new(connection, tables.hubs, rows)
    return known | lock(connection, new, purpose)


def save(connection: sa.Connection, hub: Hub) -> None:
    changes = {column: value for column, value in vars(hub).items() if column != "name"}
    connection.execute(tables.hubs.update().filter_by(name=hub.name), changes)


def forget(connection: sa.Connection, name: str) -> None:
    """Drops all of a hub's data. Its row stays, so that its old records are passed over."""
    marks.take_turn(connection)
    if name not in lock(connection, [name], Lock.EVERYTHING):
        known = [hub.name for hub in load_all(connection) if hub.forgotten_at is None]
        raise Failure(f"there is no hub called {name!r}.{did_you_mean(name, known)}")
    marks.before_deleting_events(connection)
    for table in tables.metadata.sorted_tables:
        if "hub" in table.c and table is not tables.alerts:  # `serve` resolves its alerts
            connection.execute(table.delete().filter_by(hub=name))
    save(connection, Hub(name, forgotten_at=datetime.now(UTC)))


def _why_unhealthy(heartbeat: Heartbeat) -> str:
    causes = [] if heartbeat.paused is None else [f"paused: {heartbeat.paused}"]
    causes += [
        f"{kind}: {watcher.cause or watcher.status}"
        for kind, watcher in sorted(heartbeat.watchers.items())
        if not watcher.healthy
    ]
    return "; ".join(causes)
