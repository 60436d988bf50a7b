"""What the objects that install a cluster say together. No I/O."""

from datetime import timedelta
from typing import Any

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.globalhub.db.clock import corrected
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_schemas.cluster import join_installers, leading_installer, predates_reinstall
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import InstallerState
from fleetwire_schemas.vocabulary import Phase

Installers = dict[ObjectKey, InstallerState]
"""Those of one cluster."""

_NOT_INSTALLED = (Phase.PENDING, Phase.PROVISIONING, Phase.PROVISION_FAILED)


def install_row(hub: Hub, name: str, installers: Installers) -> dict[str, Any] | None:
    """For `installs`, unless the install has succeeded."""
    current = {
        key: state
        for key, state in installers.items()
        if not any(_replaces(each, state) for each in installers.values())
    }
    installer = join_installers(name, current)
    if installer is None or installer.phase not in _NOT_INSTALLED:
        return None
    resource, namespace, own_name = leading_installer(name, current)
    kind, created_at = resource.partition(".")[0], installer.reinstall_at or installer.created_at
    failure = installer.gave_up or installer.failure
    began = installer.started_at or installer.released_at or created_at
    counts_from = began and began + timedelta(seconds=installer.held_seconds)
    blockers = [
        {"type": condition, "reason": each.reason, "message": each.message}
        for condition, each in sorted(installer.blockers.items())
    ]
    return {
        "hub": hub.name,
        "name": name,
        "object": {"kind": kind, "namespace": namespace, "name": own_name, "uid": installer.uid},
        "phase": installer.phase.value,
        "platform": installer.platform,
        "created_at": corrected(hub.clock, created_at),
        "started_at": corrected(hub.clock, installer.started_at),
        "counts_from": None if installer.held else corrected(hub.clock, counts_from),
        "gave_up_at": installer.gave_up
        and corrected(hub.clock, installer.gave_up.at or installer.since),
        "attempt": min(max(installer.attempt, 0), values.MAX_NUMBER),
        "stage": installer.waiting_for or (installer.stage and installer.stage.reason),
        "percent": installer.percent and min(max(installer.percent, 0), 100),
        "blockers": blockers,
        "failure_reason": failure and failure.reason,
        "failure_message": failure and values.text(failure.message),
    }


def _replaces(request: InstallerState, state: InstallerState) -> bool:
    """A reinstall is under way from its request on, while the old objects are still there."""
    return request.phase in _NOT_INSTALLED and predates_reinstall(state, request)
