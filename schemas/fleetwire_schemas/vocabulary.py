"""The closed sets of words that events and state records use."""

from enum import StrEnum


class ClusterReason(StrEnum):
    """What can happen to a cluster."""

    PROVISION_BLOCKED = "ProvisionBlocked"
    PROVISION_STARTED = "ProvisionStarted"
    PROVISION_PROGRESS = "ProvisionProgress"
    PROVISION_ATTEMPT_FAILED = "ProvisionAttemptFailed"
    PROVISION_FAILED = "ProvisionFailed"
    PROVISION_COMPLETED = "ProvisionCompleted"
    IMPORT_FAILED = "ImportFailed"
    IMPORTED = "Imported"
    AVAILABLE = "Available"
    UNAVAILABLE = "Unavailable"
    UPGRADED = "Upgraded"
    HIBERNATING = "Hibernating"
    RESUMED = "Resumed"
    DETACHING = "Detaching"
    DETACHED = "Detached"
    DEPROVISION_STARTED = "DeprovisionStarted"
    DEPROVISION_FAILED = "DeprovisionFailed"
    DEPROVISIONED = "Deprovisioned"


class Phase(StrEnum):
    PENDING = "Pending"
    PROVISIONING = "Provisioning"
    PROVISION_FAILED = "ProvisionFailed"
    PROVISIONED = "Provisioned"
    IMPORTING = "Importing"
    AVAILABLE = "Available"
    UNAVAILABLE = "Unavailable"
    HIBERNATING = "Hibernating"
    DETACHING = "Detaching"
    DEPROVISIONING = "Deprovisioning"


class Compliance(StrEnum):
    COMPLIANT = "Compliant"
    NON_COMPLIANT = "NonCompliant"
    PENDING = "Pending"
    UNKNOWN = "Unknown"


POLICY_REASON = "PolicyStatusSync"
POLICY_REMOVED = "Removed"
