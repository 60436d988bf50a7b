"""What the kinds that make up a cluster have in common."""

from datetime import datetime

from fleetwire_exporter.kinds.base import word
from fleetwire_schemas.state import ClusterPart
from fleetwire_schemas.vocabulary import Phase

_PLACEHOLDERS = {"", "auto-detect", "unknown", "none", "none-platform"}
# Hive, cluster claims and ACM's label each spell a platform their own way. Ours is the label's.
_CLOUDS = {
    "aws": "Amazon",
    "amazon": "Amazon",
    "gcp": "Google",
    "google": "Google",
    "azure": "Azure",
    "ibm": "IBM",
    "ibmcloud": "IBM",
    "openstack": "OpenStack",
    "vsphere": "VSphere",
    "nutanix": "Nutanix",
    "baremetal": "BareMetal",
    "agent-baremetal": "BareMetal",
}


def first_known(*values: str | None) -> str | None:
    return next((word(each) for each in values if each and each.lower() not in _PLACEHOLDERS), None)


def cloud_of(*spellings: str | None) -> str | None:
    cloud = first_known(*spellings)
    return cloud and _CLOUDS.get(cloud.lower(), cloud)


def phase_since(
    before: ClusterPart | None, phase: Phase, stamp: datetime | None, now: datetime
) -> datetime | None:
    """The object's own stamp. With none, the time at which we saw the phase begin."""
    if stamp is not None or before is None:
        return stamp
    return before.since if before.phase is phase else now
