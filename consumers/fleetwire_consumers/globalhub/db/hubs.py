"""What the global hub knows about each hub as a whole."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import tables, values
from fleetwire_consumers.globalhub.db.clock import ArrivalTime, Clock
from fleetwire_consumers.globalhub.db.staleness import GO_GRACE, STALE_AFTER
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.columns import storable
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS
from fleetwire_schemas.ledger import Tally
from fleetwire_schemas.state import Heartbeat

_PAUSED = "paused: "
_TWO_HEARTBEATS = timedelta(seconds=30)
_MOST_SKEW_SECONDS = 100 * 365 * 86400


@dataclass
class Hub:
    name: str
    last_seen: datetime | None = None
    """The latest heartbeat's own stamp, which only tells it from the others."""
    fresh_at: datetime | None = None
    """When that reached the broker."""
    in_doubt_at: datetime | None = None
    """When we read it, if we have only the hub's word for `fresh_at`, and wait for another."""
    heard_topic_id: str | None = None
    heard_offset: int | None = None
    """Its place, by which a replay tells old heartbeats from new ones."""
    clock: Clock = field(default_factory=Clock)
    unreadable: str | None = None
    """Why its topics cannot be read, so that its silence says nothing of it."""
    problem: str | None = None
    watchers: dict[str, str] = field(default_factory=dict)
    closing_heartbeat: bytes | None = None
    """The heartbeat to compare with; None once an object record has followed it."""
    in_sync: bool | None = None
    generation: int = 0
    """The copy of the state topic that is being written, and that the counts describe."""
    shown_generation: int = 0
    """The copy that answers queries. During a replay it is the one before."""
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
    tasks_answered: dict[str, int] | None = None
    """By a tasks topic's id, the offset up to which a task with no result had one once."""

    @property
    def replaying(self) -> bool:
        return self.generation != self.shown_generation

    @property
    def has_told_its_clusters(self) -> bool:
        """Its rows are all that its exporter sees: none is awaited, or held back."""
        is_paused = (self.problem or "").startswith(_PAUSED)
        watcher = self.watchers.get("ManagedCluster")
        return not (self.replaying or is_paused or watcher in ("starting", "failing"))

    @property
    def tally(self) -> Tally:
        return Tally(self.record_count, self.record_bits)

    @tally.setter
    def tally(self, tally: Tally) -> None:
        self.record_count, self.record_bits = tally.count, tally.bits

    @property
    def _grace(self) -> timedelta:
        return GO_GRACE if self.go_agent else timedelta(0)

    def is_stale(self, now: datetime, after: timedelta) -> bool:
        return self.fresh_at is None or now - self.fresh_at - self._grace > after

    def is_in_doubt(self, now: datetime, after: timedelta) -> bool:
        """Whether it may only seem stale by its own clock, and its next heartbeat is not due."""
        patience = min(after, _TWO_HEARTBEATS) + self._grace
        return self.in_doubt_at is not None and now - self.in_doubt_at <= patience

    def is_news(self, heartbeat: Heartbeat, topic_id: str, offset: int) -> bool:
        if self.last_seen is None or self.go_agent:
            return True
        if self.heard_offset is None:  # none has come since the column was added
            return heartbeat.time >= self.last_seen
        return topic_id != self.heard_topic_id or offset > self.heard_offset

    def reached(self, stamp: datetime, arrival: ArrivalTime) -> datetime:
        """When a record that it stamped so reached the broker, as nearly as we can tell."""
        skew = self.clock.skew_at(stamp.timestamp(), arrival.latest)
        return datetime.fromtimestamp(arrival.nearest(stamp.timestamp() - skew), UTC)

    def note_heartbeat_time(
        self, stamp: datetime, skew: float | None, arrival: ArrivalTime, *, watching: bool
    ) -> None:
        """Of a new heartbeat. `skew` is what it says of the clock that stamped it."""
        now = datetime.fromtimestamp(arrival.latest, UTC)
        since = min(self.fresh_at or now, now).timestamp()
        settled = self.clock.eras[-1].skew if self.clock.eras else 0
        if is_told := skew is not None and abs(skew) <= _MOST_SKEW_SECONDS:
            self.clock = self.clock.told(skew or 0, since)
        else:
            self.clock = self.clock.measured(stamp.timestamp(), arrival, since)
        in_doubt = watching and not (is_told or arrival.is_known)
        self.last_seen, self.in_doubt_at = stamp, now if in_doubt else None
        if in_doubt and stamp.timestamp() - settled > arrival.latest + NOTICEABLE_SKEW_SECONDS:
            # Its clock is ahead by who knows how much, so the whole backlog may be of any age.
            long_ago = (now - STALE_AFTER - self._grace).timestamp()
            earliest = arrival.earliest if math.isfinite(arrival.earliest) else long_ago
            self.fresh_at = datetime.fromtimestamp(earliest, UTC)
        else:
            reached = self.reached(stamp, arrival)
            self.fresh_at = min(max(self.fresh_at or reached, reached), now)

    def note_health(self, heartbeat: Heartbeat) -> None:
        """What it says of the exporter."""
        self.go_agent = self.info = self.security_alerts = None
        self.problem = None if heartbeat.healthy else values.text(_why_unhealthy(heartbeat))
        self.tasks_answered = {storable(key): at for key, at in heartbeat.tasks_answered.items()}
        self.watchers = {storable(kind): each.status for kind, each in heartbeat.watchers.items()}


class Lock(Enum):
    """What a transaction means to change. A hub's history and state can be written side by side."""

    HISTORY = (True, True)  # FOR KEY SHARE
    STATE = (False, True)  # FOR NO KEY UPDATE
    EVERYTHING = (False, False)  # FOR UPDATE


_COLUMNS = [tables.hubs.c[each.name] for each in fields(Hub)]


def load_all(connection: sa.Connection) -> list[Hub]:
    return [Hub(**row) for row in connection.execute(sa.select(*_COLUMNS)).mappings()]


def lock(connection: sa.Connection, names: Collection[str], purpose: Lock) -> dict[str, Hub]:
    """The hubs of these names that are known."""
    if not names:
        return {}
    read, key_share = purpose.value
    query = sa.select(*_COLUMNS).where(tables.hubs.c.name.in_(names)).order_by("name")
    rows = connection.execute(query.with_for_update(read=read, key_share=key_share))
    return {row["name"]: Hub(**row) for row in rows.mappings()}


def lock_or_add(connection: sa.Connection, names: Collection[str], purpose: Lock) -> dict[str, Hub]:
    known = lock(connection, names, purpose)
    new = sorted(set(names) - known.keys())
    needed = [column.name for column in _COLUMNS if not column.nullable]
    rows = [{column: getattr(Hub(name), column) for column in needed} for name in new]
    bulk.insert_new(connection, tables.hubs, rows)
    return known | lock(connection, new, purpose)


def save(connection: sa.Connection, hub: Hub) -> None:
    changes = {column: value for column, value in vars(hub).items() if column != "name"}
    changes["clock_skew"] = hub.clock.skew  # for the queries and the views
    connection.execute(tables.hubs.update().filter_by(name=hub.name), changes)


def _why_unhealthy(heartbeat: Heartbeat) -> str:
    causes = [] if heartbeat.paused is None else [_PAUSED + heartbeat.paused.removeprefix(_PAUSED)]
    causes += [
        f"{kind}: {watcher.cause or watcher.status}"
        for kind, watcher in sorted(heartbeat.watchers.items())
        if not watcher.healthy
    ]
    return "; ".join(causes)
