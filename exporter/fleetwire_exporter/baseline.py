"""Decides, at the start, how far the stored ledger can be trusted."""

from datetime import UTC, datetime

from fleetwire_exporter import metrics
from fleetwire_exporter.kafka.ledger_topic import StoredLedger, newer_release
from fleetwire_exporter.kept_verdicts import KEPT_RESOURCE
from fleetwire_exporter.ledger import Ledger
from fleetwire_exporter.outlet import Outlet
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.ledger import NewerFormat
from fleetwire_schemas.state import Heartbeat
from fleetwire_schemas.tasks import TASK_RESOURCE

log = get_logger(__name__)

_WHY = {
    "lost": "the ledger is lost, though events were published before",
    "contradicted": "the ledger contradicts its last heartbeat",
    "requested": "--rebaseline was given",
}


def open_ledger(
    publisher: Outlet, settings: ExportSettings, hub_uid: str
) -> tuple[Ledger, list[str]]:
    """Takes the hub over. Returns its ledger, and the keys dropped from it, to be tombstoned."""
    # Identity comes before fencing, so that a wrong kubeconfig cannot stop the right exporter.
    _check_identity(publisher.ledger_topic.last_heartbeat(committed=False), settings, hub_uid)
    publisher.take_over()
    stored = publisher.ledger_topic.load()
    _check_identity(stored.heartbeat, settings, hub_uid)
    ledger, heartbeat = stored.ledger, stored.heartbeat
    cause = _reason_for_baseline(stored, publisher, settings)
    watched = {kind.resource for kind in settings.kinds}
    unreadable = list(ledger.unreadable)
    for error in ledger.unreadable.values():
        if isinstance(error, NewerFormat):
            raise newer_release(publisher.topics.state, error)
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


def _check_identity(heartbeat: Heartbeat | None, settings: ExportSettings, hub_uid: str) -> None:
    if heartbeat is not None and heartbeat.hub_uid != hub_uid and not settings.rebaseline:
        raise Failure(
            f"the name {settings.hub!r} belongs to another hub: its kube-system has the uid "
            f"{heartbeat.hub_uid}, and this one's has {hub_uid}. Check --hub and the kubeconfig. "
            "If this hub replaces that one, start once with --rebaseline"
        )


def _reason_for_baseline(
    stored: StoredLedger, publisher: Outlet, settings: ExportSettings
) -> str | None:
    heartbeat = stored.heartbeat
    if heartbeat is None:
        used = stored.ledger.tally.count or publisher.ledger_topic.has_records(
            publisher.topics.events
        )
        return "lost" if used else "first"
    if settings.rebaseline:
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
