"""Compares each hub's rows with its heartbeat, and repairs them by replaying its state topic."""

from datetime import UTC, datetime, timedelta
from enum import Enum, auto

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.db import hubs
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest import inventory
from fleetwire_consumers.globalhub.ingest.changes import read_heartbeat
from fleetwire_consumers.storage import offsets
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.state import Heartbeat
from fleetwire_schemas.topics import Topics

log = get_logger(__name__)

FIRST_WAIT = timedelta(seconds=30)
LONGEST_WAIT = timedelta(hours=1)


class AuditStep(Enum):
    REVIVE = auto()
    SWEEP = auto()
    CONFIRM = auto()
    FLAG = auto()
    REPAIR = auto()


REPLAYS = (AuditStep.REVIVE, AuditStep.REPAIR)


def next_step(hub: Hub, *, at_end: bool, may_repair: bool) -> AuditStep | None:
    """`at_end`: the rows hold the state topic up to its last record."""
    if hub.forgotten_at is not None:
        return AuditStep.REVIVE if hub.fresh_at and hub.fresh_at > hub.forgotten_at else None
    if hub.closing_heartbeat is None:
        return None
    heartbeat = read_heartbeat(hub.closing_heartbeat)
    matches = hub.tally.matches(heartbeat)
    # Compaction takes records from under any heartbeat but the last, so a difference means
    # something only there. A match always does, and a busy hub's topic may never be at its end.
    if not at_end and not (matches and heartbeat.time == hub.last_seen):
        return None
    if hub.replaying:
        return None if _is_taking_baseline(heartbeat) else AuditStep.SWEEP
    if matches:
        return None if hub.in_sync else AuditStep.CONFIRM
    if hub.in_sync is not False:
        return AuditStep.FLAG
    return AuditStep.REPAIR if may_repair else None


def repair_is_due(hub: Hub, now: datetime) -> bool:
    """The first repair is at once. Each one that does not help doubles the wait."""
    if hub.repaired_at is None:
        return True
    wait: timedelta = FIRST_WAIT * 2 ** min(hub.repairs - 1, 10)
    return now - hub.repaired_at >= min(wait, LONGEST_WAIT)


def take(connection: sa.Connection, step: AuditStep, hub: Hub, topics: Topics) -> None:
    """A replay is asked for by dropping the saved offset, which survives a crash."""
    match step:
        case AuditStep.REVIVE:
            log.info("a forgotten hub is back", hub=hub.name)
            hubs.lock(connection, [hub.name], hubs.Lock.EVERYTHING)
            hub.forgotten_at = hub.closing_heartbeat = None
            for topic in (topics.state(hub.name), topics.events(hub.name)):
                offsets.forget(connection, CONSUMER, topic)
        case AuditStep.SWEEP if hub.closing_heartbeat:
            heartbeat = read_heartbeat(hub.closing_heartbeat)
            inventory.sweep(connection, hub)
            hub.note_health(heartbeat)
            if not hub.tally.matches(heartbeat):
                log.warning("the state topic contradicts its own heartbeat", hub=hub.name)
        case AuditStep.CONFIRM:
            log.info("in sync", hub=hub.name, records=hub.record_count)
            hub.in_sync, hub.repairs, hub.repaired_at = True, 0, None
        case AuditStep.FLAG:
            hub.in_sync = False
        case AuditStep.REPAIR:
            log.warning("out of sync; replaying its state", hub=hub.name, attempt=hub.repairs + 1)
            metrics.REPAIRS.labels(hub.name).inc()
            hub.repairs += 1
            hub.repaired_at = datetime.now(UTC)
            hub.closing_heartbeat = None
            offsets.forget(connection, CONSUMER, topics.state(hub.name))


def _is_taking_baseline(heartbeat: Heartbeat) -> bool:
    """The exporter is still filling a new topic, so what is missing from it is not gone."""
    whole = {*heartbeat.baselined, *(each.partition(".")[0] for each in heartbeat.baselined)}
    return any(
        watcher.status == "starting" and kind not in whole
        for kind, watcher in heartbeat.watchers.items()
    )
