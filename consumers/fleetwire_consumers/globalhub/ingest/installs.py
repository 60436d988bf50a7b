"""What the objects that install a cluster say together. No I/O."""

from datetime import timedelta
from typing import Any

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.globalhub.db.clock import corrected
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_schemas.cluster import choose_installer
from fleetwire_schemas.state import InstallerState
from fleetwire_schemas.vocabulary import Phase

Installers = dict[str, InstallerState]
"""Those of one cluster, by their keys in the state topic."""

_NOT_INSTALLED = (Phase.PENDING, Phase.PROVISIONING, Phase.PROVISION_FAILED)


def installer_of(name: str, installers: Installers) -> InstallerState | None:
    return choose_installer(name, {_parts(key)[1]: state for key, state in installers.items()})


def install_row(hub: Hub, name: str, installers: Installers) -> dict[str, Any] | None:
    """For `installs`, unless the install has succeeded."""
    installer = installer_of(name, installers)
    if installer is None or installer.phase not in _NOT_INSTALLED:
        return None
    kind, namespace, own_name = _parts(next(k for k, it in installers.items() if it is installer))
    failure = installer.gave_up or installer.failure
    began = installer.started_at or installer.released_at or installer.created_at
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
        "created_at": corrected(hub.clock, installer.created_at),
        "started_at": corrected(hub.clock, installer.started_at),
        "counts_from": None if installer.held else corrected(hub.clock, counts_from),
        "gave_up_at": installer.gave_up
        and corrected(hub.clock, installer.gave_up.at or installer.since),
        "attempt": min(max(installer.attempt, 0), values.MAX_NUMBER),
        "stage": installer.waiting_for or (installer.stage and installer.stage.reason),
        "blockers": blockers,
        "failure_reason": failure and failure.reason,
        "failure_message": failure and values.text(failure.message),
    }


def _parts(key: str) -> tuple[str, str, str]:
    """Kind, namespace and name. A key that no hub could have made is stored as its digest."""
    resource, _, rest = key.partition("/")
    return resource.partition(".")[0], rest.partition("/")[0], key.rpartition("/")[2]
