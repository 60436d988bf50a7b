"""How far all hubs have been read, by all processes, and which of them can be believed."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import hubs, kv_store, locks
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.db.tables import stays
from fleetwire_consumers.globalhub.identity.stays import AT_ONCE
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import successors


@dataclass(frozen=True, slots=True)
class FleetView:
    now: int
    """Every hub that can be read has been, up to here."""
    hubs: Mapping[str, Hub]
    may_retire_from: Collection[str]


def look(
    connection: sa.Connection, progress: IngestProgress, settings: JobSettings, *, last: bool
) -> FleetView | None:
    """None while some process has a backlog. The `last` look of a run cannot wait for a hub."""
    locks.lock_jobs(connection)
    every_hub = {hub.name: hub for hub in hubs.load_all(connection)}
    at = _read_up_to(connection, progress, every_hub)
    looked_at, resumed_at = kv_store.read(connection, kv_store.FLEET_LOOKED_AT, (0, 0))
    if not at or at < looked_at <= time.time():
        return None
    patience = settings.stale_after.total_seconds()
    resumed_at = at if at - looked_at > patience else resumed_at
    kv_store.write(connection, kv_store.FLEET_LOOKED_AT, (at, resumed_at))

    replaced = successors.load(connection)
    ignored = {*replaced, *(hub.name for hub in every_hub.values() if hub.forgotten_at)}
    heeded = [hub for hub in every_hub.values() if hub.name not in ignored]
    now = datetime.fromtimestamp(at, UTC)
    stale = {hub.name for hub in heeded if hub.is_stale(now, settings.stale_after)}
    unread = {hub.name for hub in heeded if not hub.has_told_its_clusters} - stale
    unread |= {hub.name for hub in heeded if hub.unreadable} | (progress.unreadable_hubs - ignored)
    # What kept us from reading may have kept exporters from writing.
    may_be_back_soon = stale and not last and at - resumed_at < patience
    live = set() if unread or may_be_back_soon else {hub.name for hub in heeded} - stale
    live |= {old for old, new in replaced.items() if new in live}
    standing = {"doubted": sorted(stale | unread), "live": sorted(live), "replaced": replaced}
    _wake_on_change(connection, standing | {"retireAfter": settings.retire_after.total_seconds()})
    return FleetView(int(at), every_hub, live)


def _read_up_to(
    connection: sa.Connection, progress: IngestProgress, every_hub: Mapping[str, Hub]
) -> float:
    """Each process notes its own time for the hubs that it reads."""
    ours = progress.where_readable.timestamp() if progress.where_readable else 0
    times = kv_store.read(connection, kv_store.READ_UP_TO, {})
    times |= dict.fromkeys(progress.own_hubs, ours)
    kv_store.write(connection, kv_store.READ_UP_TO, times)
    awaited = progress.others - {hub.name for hub in every_hub.values() if hub.unreadable}
    return float(min([ours, *(times.get(hub, 0) for hub in awaited)]))


def _wake_on_change(connection: sa.Connection, standing: Mapping[str, object]) -> None:
    if standing != kv_store.read(connection, kv_store.HUB_STANDING):
        locks.lock_clusters(connection)
        kv_store.write(connection, kv_store.HUB_STANDING, standing)
        affected = stays.c.due_at.is_not(None) | stays.c.is_copy
        connection.execute(stays.update().where(affected).values(due_at=AT_ONCE))
