"""Reads from a cluster's objects what tells it from others, and whether it has joined. No I/O."""

from datetime import datetime

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.globalhub.db.clock import Clock, corrected
from fleetwire_consumers.globalhub.db.times import second_of
from fleetwire_consumers.globalhub.identity.stays import (
    ID_LABEL,
    Origin,
    Presence,
    Sighting,
    own_id,
)
from fleetwire_schemas.cluster import RESTORE_LABEL
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.state import ClusterState, InstallerState
from fleetwire_schemas.vocabulary import Phase


def sighting(
    clock: Clock, managed: ClusterState | None, installer: InstallerState | None
) -> Sighting:
    """At least one of the two must be there."""

    def second(stamp: datetime | None) -> int | None:
        return second_of(moment) if (moment := corrected(clock, stamp)) else None

    part = managed or installer
    assert part is not None
    seen = Sighting(
        installer_uid=values.name(installer.uid) if installer else None,
        stand_in=as_uuid(part.uid),
        origin=_origin(managed, installer),
        created_at=second(part.created_at) or 0,
    )
    if managed:
        seen.uid, seen.claim = values.name(managed.uid), own_id(managed.cluster_id, managed.uid)
        claimed = managed.openshift_id or managed.labels.get(ID_LABEL)
        seen.openshift_id = own_id(claimed, managed.uid)
        seen.api_server = values.name(min(managed.api_servers, default=None))
        seen.presence = _presence(managed)
        seen.joined_stamp = second(managed.joined_at or managed.since)
        seen.available_stamp = second(managed.since)
    if installer and not seen.ids:  # else it may be left over from an earlier cluster of the name
        seen.openshift_id = own_id(installer.openshift_id, installer.uid)
    return seen


def _presence(managed: ClusterState) -> Presence:
    if managed.phase is Phase.AVAILABLE:
        return Presence.AVAILABLE
    # A Go agent's state has only its phase.
    has_joined = managed.imported or managed.phase in (Phase.UNAVAILABLE, Phase.HIBERNATING)
    return Presence.JOINED if has_joined and not managed.detaching else Presence.LISTED


def _origin(managed: ClusterState | None, installer: InstallerState | None) -> Origin:
    if managed and managed.labels.get("local-cluster") == "true":
        return Origin.HERE
    if managed and RESTORE_LABEL in managed.labels and not managed.predates_restore:
        return Origin.RESTORED
    if installer and RESTORE_LABEL in installer.labels:  # which it keeps through a later import
        return Origin.IMPORTED if managed else Origin.RESTORED
    was_adopted = installer and installer.installed and installer.started_at is None
    return Origin.HERE if installer and not was_adopted else Origin.IMPORTED
