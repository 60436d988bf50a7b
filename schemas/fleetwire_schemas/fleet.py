"""The events that only the global hub can tell, since they take more than one hub's word."""

from enum import StrEnum

from fleetwire_schemas.events import EventBody

FLEET_TOPIC = "fleetwire-fleet"


class FleetReason(StrEnum):
    CLUSTER_ADDED = "ClusterAdded"
    CLUSTER_MOVED = "ClusterMoved"
    CLUSTER_RETIRED = "ClusterRetired"


class FleetEvent(EventBody):
    """A cluster has joined the fleet, has moved to another hub, or is gone from all of them."""

    event_type = "io.fleetwire.event.fleet"

    cluster_name: str
    cluster_id: str
    cluster_labels: dict[str, str]
    cloud: str | None = None
    region: str | None = None
    version: str | None = None
    previous_hub: str | None = None
    previous_name: str | None = None
    """On a move, its name on `previous_hub`."""
    added_as: str | None = None
    """The `cluster_id` of its `ClusterAdded`, if that was a stand-in and its own came later."""
