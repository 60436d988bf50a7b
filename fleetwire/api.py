"""The public Python API, which `fleetwire` passes on."""

from fleetwire_consumers.toolkit.records import Record, SetAside
from fleetwire_consumers.toolkit.subscribing.dispatch import NeverValid, RetryLater
from fleetwire_consumers.toolkit.subscribing.handlers import Handlers
from fleetwire_consumers.toolkit.subscribing.subscription import subscribe
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.alerts import AlertEvent, AlertName
from fleetwire_schemas.events import (
    ClusterEvent,
    Event,
    EventBody,
    ObjectReference,
    PolicyEvent,
    Provision,
    ResourceEvent,
    UpgradeEvent,
)
from fleetwire_schemas.fleet import FleetEvent, FleetReason
from fleetwire_schemas.vocabulary import ClusterReason, Compliance

__all__ = [
    "AlertEvent",
    "AlertName",
    "ClusterEvent",
    "ClusterReason",
    "Compliance",
    "Event",
    "EventBody",
    "Failure",
    "FleetEvent",
    "FleetReason",
    "Handlers",
    "NeverValid",
    "ObjectReference",
    "PolicyEvent",
    "Provision",
    "Record",
    "ResourceEvent",
    "RetryLater",
    "SetAside",
    "UpgradeEvent",
    "subscribe",
]
