"""The topics that carry events, and the events on each."""

from typing import NamedTuple

from fleetwire_schemas.alerts import ALERTS_TOPIC, AlertEvent
from fleetwire_schemas.events import BODY_OF_TYPE, EventBody
from fleetwire_schemas.fleet import FLEET_TOPIC, FleetEvent
from fleetwire_schemas.topics import DEFAULT_TOPICS


class PublicTopic(NamedTuple):
    name: str
    address: str
    description: str
    models: tuple[type[EventBody], ...]


HUB_EVENTS = PublicTopic(
    "events",
    DEFAULT_TOPICS.events("{hub}"),
    "What happens on one hub. The key is the cluster's name, else the object's namespace/name.",
    tuple(model for model in dict.fromkeys(BODY_OF_TYPE.values()) if model is not AlertEvent),
)
ALERTS = PublicTopic(
    "alerts",
    ALERTS_TOPIC,
    "The global hub's alerts, as they open and resolve. The key is the cluster's or hub's name.",
    (AlertEvent,),
)
FLEET = PublicTopic(
    "fleet",
    FLEET_TOPIC,
    "Clusters that join the fleet, move between its hubs or leave it. The key is their name.",
    (FleetEvent,),
)
PUBLIC_TOPICS = (HUB_EVENTS, ALERTS, FLEET)


def event_models() -> list[type[EventBody]]:
    return [model for topic in PUBLIC_TOPICS for model in topic.models]
