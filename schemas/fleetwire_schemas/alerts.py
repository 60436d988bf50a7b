"""The events on the global hub's own topic: an alert opens, and later it resolves."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from fleetwire_schemas.events import EventBody, Time

ALERTS_TOPIC = "fleetwire-alerts"
RESOLVED_REASON = "AlertResolved"
FLEET_SOURCE = "/fleet"
"""The `source` of an alert that has no hub. No hub can have this name."""


class AlertName(StrEnum):
    PROVISION_OVERDUE = "ProvisionOverdue"
    PROVISION_FAILED = "ProvisionFailed"
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    HUB_STALE = "HubStale"
    HUB_OUT_OF_SYNC = "HubOutOfSync"
    COMPLIANCE_FLAPPING = "ComplianceFlapping"
    DUPLICATE_CLUSTER = "DuplicateCluster"
    POLICY_STORM = "PolicyStorm"
    CLUSTERS_UNAVAILABLE = "ClustersUnavailable"
    UPGRADE_FAILED = "UpgradeFailed"
    DELIVERY_FAILED = "DeliveryFailed"
    ACTIONS_HELD = "ActionsHeld"


FLEET_WIDE = (AlertName.POLICY_STORM, AlertName.DELIVERY_FAILED, AlertName.ACTIONS_HELD)
"""These have no hub: their `leafHubName` is empty."""


class AlertEvent(EventBody):
    """`reason` is the alert's name when it opens, and `AlertResolved` when it resolves.

    So a rule on the name alone does not act a second time when the trouble is over.
    """

    event_type = "io.fleetwire.event.alert"

    alert: str
    alert_id: str
    """The same in both events."""
    status: Literal["open", "resolved"]
    severity: str
    policy_namespace: str | None = None
    policy_name: str | None = None
    since: Time
    """When the trouble began."""
    opened_at: Time
    details: dict[str, Any] = Field(default_factory=dict)
    cluster_labels: dict[str, str] | None = None
    storm: str | None = None
    """The `alertId` of the storm that it belongs to at this step."""
