"""Judges the clusters that are due. Each event commits together with what it says was told."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import kv_store, locks
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.spans import FOREVER
from fleetwire_consumers.globalhub.db.tables import clusters, events, fleet_history, outbox, stays
from fleetwire_consumers.globalhub.identity import labels
from fleetwire_consumers.globalhub.identity.news import ID_WAIT, Judge, News
from fleetwire_consumers.globalhub.identity.stays import Stay, Told
from fleetwire_consumers.globalhub.identity.store import StayEditor, database_made_ms
from fleetwire_consumers.globalhub.jobs import copies
from fleetwire_consumers.globalhub.jobs.cluster_history import JOININGS, OF_CLUSTERS, uid_in
from fleetwire_consumers.globalhub.jobs.fleet_view import FleetView
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import bulk
from fleetwire_schemas.events import ObjectReference
from fleetwire_schemas.fleet import FleetEvent, FleetReason
from fleetwire_schemas.vocabulary import ClusterReason

STAYS_AT_A_TIME = 250

_IDS = uuid.UUID("b3a5d0c4-7e19-4f62-8c3d-5a9e2f61d708")
_MANAGED_CLUSTER = {
    "api_version": "cluster.open-cluster-management.io/v1",
    "kind": "ManagedCluster",
}


def step(connection: sa.Connection, fleet: FleetView, settings: JobSettings) -> bool:
    """Whether more may be due."""
    locks.lock_jobs(connection)
    due = sa.select(stays.c.key).where(stays.c.due_at <= fleet.now).limit(STAYS_AT_A_TIME)
    if not (keys := connection.scalars(due).all()):
        return False
    editor = StayEditor(connection)
    related = editor.related(editor.load(bulk.among(connection, stays.c.key, keys)))
    _end_waits(connection, related, fleet.now)
    _note_arrivals(connection, related)
    judge = Judge(
        fleet.now,
        database_made_ms(connection) // 1000,
        round(settings.retire_after.total_seconds()),
        fleet.may_retire_from.__contains__,
        lambda stay: _was_detached(connection, stay, fleet.hubs.get(stay.hub)),
    )
    found = editor.grouped(related)
    for cluster in found:
        if news := judge.review(cluster):
            _announce(connection, news, cluster.id, settings)
    forgotten = {hub.name for hub in fleet.hubs.values() if hub.forgotten_at}
    for stay in (each for each in related if each.hub in forgotten):
        stay.due_at = None  # nothing is retired on its word, so there is nothing to wait for
    editor.save(found)
    copies.keep_up(connection, found)
    return len(keys) == STAYS_AT_A_TIME


def _end_waits(connection: sa.Connection, related: Sequence[Stay], now: int) -> None:
    if waiting := [stay for stay in related if stay.awaits_id]:
        has_ids = connection.scalar(sa.select(sa.exists().where(stays.c.claim.is_not(None))))
        for stay in waiting:  # plain OCM gives no cluster an id
            stay.awaits_id = bool(has_ids) and now < stay.changed_at + ID_WAIT


def _note_arrivals(connection: sa.Connection, related: Sequence[Stay]) -> None:
    """A hub knows best whether a cluster is new to it, or only to its baseline or its filter."""
    untold = [
        stay
        for stay in related
        if stay.joined_at is not None and not stay.arrived_by and stay.told in (None, Told.FOUND)
    ]
    since = kv_store.read(connection, kv_store.FOLLOWED_SINCE)
    is_news = (
        events.c.arrival + 0 > since["arrival"]
        if "arrival" in since
        else events.c.published_ms + 0 >= since["ms"]
    )
    query = sa.select(*events.c["cluster", "hub", "reason", "published_ms", "body"]).where(
        OF_CLUSTERS, (events.c.reason + "").in_(JOININGS), is_news
    )
    places = {(stay.name, stay.hub) for stay in untold}
    for *place, reason, ms, body in bulk.find(
        connection, query, [*events.c["cluster", "hub"]], places
    ):
        uid = uid_in(json.loads(body))
        for stay in (each for each in untold if [each.name, each.hub] == place):
            if uid == stay.uid if uid else stay.began <= ms // 1000 < stay.ended:
                stay.arrived_by = reason


def _was_detached(connection: sa.Connection, stay: Stay, hub: Hub | None) -> bool:
    if hub and hub.go_agent:  # which has no filter and no baseline, and may send no events
        return True
    query = sa.select(events.c.body).where(
        OF_CLUSTERS, events.c.reason == ClusterReason.DETACHED.value
    )
    bodies = connection.scalars(query.filter_by(cluster=stay.name, hub=stay.hub))
    return any(uid_in(json.loads(body)) == stay.uid for body in bodies)


def _announce(
    connection: sa.Connection, news: News, cluster_id: str, settings: JobSettings
) -> None:
    body = _body(connection, news, cluster_id)
    # The id follows from the step itself, so a database that tells it again gives the same one.
    event_id = uuid.uuid5(_IDS, f"{news.reason} {news.stay.hub} {news.stay.uid}")
    while connection.scalar(sa.select(fleet_history.c.id).filter_by(id=str(event_id))):
        event_id = uuid.uuid5(event_id, "again")
    row: dict[str, object] = {
        "id": str(event_id),
        "hub": body.leaf_hub_name,
        "cluster": body.cluster_name,
    }
    row |= {"stay": news.stay.key, "labels": body.cluster_labels}
    told = {"cluster_id", "reason", "previous_hub", "message", "created_at"}
    connection.execute(fleet_history.insert(), row | body.model_dump(include=told, by_alias=False))
    if settings.fleet_topic:
        queued = {"id": row["id"], "type": body.event_type, "body": body.model_dump_json()}
        connection.execute(outbox.insert(), queued)


def _body(connection: sa.Connection, news: News, cluster_id: str) -> FleetEvent:
    stay, previous = news.stay, news.previous
    facts = sa.select(*clusters.c["cloud", "region", "version"])
    row = connection.execute(facts.filter_by(hub=stay.hub, name=stay.name)).first()
    messages = {
        FleetReason.CLUSTER_ADDED: f"{stay.name} has joined the fleet, on {stay.hub}",
        FleetReason.CLUSTER_MOVED: f"{stay.name} has moved from {previous and previous.hub} "
        f"to {stay.hub}",
        FleetReason.CLUSTER_RETIRED: f"{stay.name} has left the fleet, from {stay.hub}",
    }
    return FleetEvent(
        leaf_hub_name=stay.hub,
        cluster_name=stay.name,
        reason=news.reason.value,
        message=messages[news.reason],
        created_at=datetime.fromtimestamp(news.at, UTC),
        object=ObjectReference(**_MANAGED_CLUSTER, name=stay.name, uid=stay.uid or ""),
        cluster_id=cluster_id,
        cluster_labels=labels.last_known(connection, stay.hub, stay.name, stay.left_at or FOREVER)
        or {},
        previous_hub=previous and previous.hub,
        previous_name=previous and previous.name,
        added_as=None if news.added_as == cluster_id else news.added_as,
        **(row._asdict() if row and stay.left_at is None else {}),
    )
