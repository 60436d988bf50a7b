"""Decides, at the start, how far the stored ledger can be trusted."""

import time
from datetime import UTC, datetime

from fleetwire_exporter import metrics
from fleetwire_exporter.diff.kept_verdicts import KEPT_RESOURCE
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.publish.ledger_store import StoredLedger, newer_release
from fleetwire_exporter.publish.restore_flags import REBASELINE, RestoreFlag, restore_id
from fleetwire_exporter.publish.sink import Sink
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.ledger import NewerFormat
from fleetwire_schemas.state import Heartbeat
from fleetwire_schemas.tasks import TASK_RESOURCE

log = get_logger(__name__)

_SILENT_HEARTBEATS = 1.5
_WHY = {
    "lost": "the ledger is lost, though events were published before",
    "contradicted": "the ledger contradicts its last heartbeat",
    "requested": "--rebaseline was given",
}


def open_ledger(
    sink: Sink, settings: ExportSettings, hub_uid: str, flag: RestoreFlag
) -> tuple[Ledger, list[str]]:
    """Takes the hub over. Returns its ledger, and the keys dropped from it, to be tombstoned."""
    # Identity comes before fencing, so that a wrong kubeconfig cannot stop the right exporter.
    last = sink.ledger_store.last_heartbeat(committed=False)
    _check_identity(last, settings, hub_uid, flag)
    sure = settings.restore_id or sink.ledger_store.is_locked  # an id names both hubs
    if last and last.hub_uid != hub_uid and not sure:
        _check_abandoned(last, sink, settings, hub_uid)
    sink.take_over()
    stored = sink.ledger_store.load()
    _check_identity(stored.heartbeat, settings, hub_uid, flag)
    flag.begin(stored.heartbeat, hub_uid)
    ledger, heartbeat = stored.ledger, stored.heartbeat
    ledger.hub_uid = hub_uid
    cause = _reason_for_baseline(stored, sink, flag)
    watched = {kind.resource for kind in settings.kinds}
    unreadable = list(ledger.unreadable)
    for error in ledger.unreadable.values():
        if isinstance(error, NewerFormat):
            raise newer_release(sink.topics.state, error)
    if heartbeat is not None and cause is None and not unreadable:
        ledger.epoch = heartbeat.epoch
        ledger.baselined = watched.intersection(heartbeat.baselined)
        ledger.filtered_at = dict(heartbeat.filtered_at)
        ledger.horizons = dict(heartbeat.horizons)
    else:
        _report(settings.hub, cause or "contradicted")
        ledger.start_new_baseline()
    damaged = unreadable or cause in ("lost", "contradicted")
    ledger.lost_at = datetime.now(UTC) if damaged else heartbeat.lost_at if heartbeat else None
    ledger.tasks_answered = dict(heartbeat.tasks_answered) if heartbeat and not damaged else {}
    unwatched = set(ledger.resources()) - {*watched, TASK_RESOURCE, KEPT_RESOURCE}
    dropped = {*unreadable, *(key for resource in unwatched for key in ledger.keys(resource))}
    for key in dropped:
        ledger.load(key, None)
    return ledger, sorted(dropped)


def _check_identity(
    last: Heartbeat | None, settings: ExportSettings, hub_uid: str, flag: RestoreFlag
) -> None:
    if last is not None and last.hub_uid != hub_uid and not flag.may_replace(last, hub_uid):
        raise _another_hubs(last, settings, hub_uid)


def _check_abandoned(last: Heartbeat, sink: Sink, settings: ExportSettings, hub_uid: str) -> None:
    """Tells a hub that was replaced from one that a wrong --hub names. Clocks need not agree."""
    seconds = settings.heartbeat_every.total_seconds() * _SILENT_HEARTBEATS
    log.info("making sure that the other hub's exporter has stopped", seconds=round(seconds))
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 0.5))
        if sink.ledger_store.last_heartbeat(committed=False) != last:
            raise _another_hubs(last, settings, hub_uid, ", whose exporter is still running")


def _another_hubs(
    last: Heartbeat, settings: ExportSettings, hub_uid: str, how: str = ""
) -> Failure:
    return Failure(
        f"the name {settings.hub!r} belongs to another hub{how}: its kube-system has the uid "
        f"{last.hub_uid}, and this one's has {hub_uid}. Check --hub and the kubeconfig. "
        "If this hub replaces that one, start with "
        f"--rebaseline --restore-id {restore_id(last.decisions, last.hub_uid, hub_uid)}"
    )


def _reason_for_baseline(stored: StoredLedger, sink: Sink, flag: RestoreFlag) -> str | None:
    heartbeat = stored.heartbeat
    if heartbeat is None:
        used = stored.ledger.tally.count or sink.ledger_store.has_records(sink.topics.events)
        return "lost" if used else "first"
    if flag.in_force == REBASELINE:
        return "requested"
    if not stored.sealed and not heartbeat.atomic:
        return None  # half a batch, which nothing vouches for or against
    return None if stored.ledger.tally.matches(heartbeat) else "contradicted"


def _report(hub: str, cause: str) -> None:
    metrics.BASELINES.labels(hub, cause).inc()
    if cause in _WHY:
        log.warning(
            "taking a new baseline; changes since the last run give no events",
            hub=hub,
            cause=_WHY[cause],
        )
    else:
        log.info("first sight of this hub: taking a baseline, which gives no events", hub=hub)
