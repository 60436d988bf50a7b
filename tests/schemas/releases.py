"""Cluster events as an older and a newer release would write them."""

from datetime import UTC, datetime

from pydantic import create_model

from fleetwire_schemas.events import ClusterEvent, Event, EventBody, Provision

NewerProvision = create_model("Provision", __base__=Provision, zone=(str | None, None))
Newer = create_model(
    "ClusterEvent",
    __base__=ClusterEvent,
    provision=(NewerProvision | None, None),
    novelty=(int, 0),
)
Older = create_model("ClusterEvent", __base__=EventBody)
Older.event_type = ClusterEvent.event_type


def event_of(model, hub="eu", cluster="edge-1", **fields):
    now = datetime.now(UTC)
    body = model(
        leaf_hub_name=hub, cluster_name=cluster, reason="Imported", created_at=now, **fields
    )
    return Event(f"id-{cluster}", hub, cluster, now, body)
